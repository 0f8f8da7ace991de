// Package external keeps the users and databases of servers that run elsewhere.
// Each server has a goroutine of its own, so one that hangs delays no other.
package external

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const connectTimeout = 5 * time.Second

// safeMethods give a server nothing with which it could log in elsewhere. An MD5 response
// is not among them: it is cheap to crack, and whoever passes it on is logged in.
const safeMethods = "scram-sha-256,none"

// verified reports whether a server must show a certificate that the spec's CA has signed.
func verified(a desired.Server) bool { return a.CA != "" && v1.SSLMode(a.SSLMode) != v1.SSLDisable }

// heldBackError says that a login was given up, because a server that is not verified
// asked for the password by a method that is not safe.
type heldBackError struct {
	// method is one of pgproto3's types of authentication.
	method uint32
}

func (e heldBackError) Error() string {
	how := "in clear"
	if e.method == pgproto3.AuthTypeMD5Password {
		how = "as an MD5 hash"
	}
	return "the server asks for the administrator's password " + how + ", " +
		"and was not sent it because it is not verified; " +
		"set spec.external.ca and an sslMode other than disable, or have the server use scram-sha-256"
}

// loginWatch sees what the server asked for in the latest login. The error with which
// pgx refuses a method tells that only in words.
type loginWatch struct {
	// restricted is set if only safeMethods are allowed.
	restricted bool
	latest     atomic.Pointer[pgproto3.Frontend]
}

// watchLogins covers the logins that are made with a configuration, and with its copies.
func watchLogins(config *pgx.ConnConfig) *loginWatch {
	watch := &loginWatch{restricted: config.RequireAuth == safeMethods}
	build := config.BuildFrontend
	config.BuildFrontend = func(r io.Reader, w io.Writer) *pgproto3.Frontend {
		frontend := build(r, w)
		watch.latest.Store(frontend)
		return frontend
	}
	return watch
}

// explain turns an error into a heldBackError if that is why the latest login failed.
func (w *loginWatch) explain(err error) error {
	_, failedToConnect := errors.AsType[*pgconn.ConnectError](err)
	frontend := w.latest.Load()
	if !failedToConnect || !w.restricted || frontend == nil {
		return err
	}
	method := frontend.GetAuthType()
	if method == pgproto3.AuthTypeCleartextPassword || method == pgproto3.AuthTypeMD5Password {
		return heldBackError{method}
	}
	return err
}

func noticesOf(a desired.Server) []report.Notice {
	if verified(a) {
		return nil
	}
	const message = "the server is not verified, " +
		"so whoever can intercept the connection could act as the administrator; " +
		"set spec.external.ca and an sslMode other than disable"
	return []report.Notice{{Reason: report.ServerNotVerified, Message: message}}
}

// connConfig takes nothing from the operator's own environment or files.
func connConfig(a desired.Server) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(pgtext.Conninfo(map[string]string{
		"host":                 a.Host,
		"port":                 strconv.Itoa(a.Port),
		"dbname":               a.Database,
		"user":                 a.Login.Name,
		"sslmode":              "disable",
		"passfile":             os.DevNull,
		"target_session_attrs": "any",
		"channel_binding":      "prefer",
	}))
	if err != nil {
		return nil, fmt.Errorf("describe the connection: %w", err)
	}
	config.Password = a.Login.Password
	config.ConnectTimeout = connectTimeout
	config.RuntimeParams = map[string]string{"application_name": "howdah"}
	// A long statement and a host that has gone look the same without keep-alives.
	keepAlive := net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}
	config.DialFunc = (&net.Dialer{KeepAliveConfig: keepAlive}).DialContext
	// The logins that are tried with users' passwords copy this too.
	config.RequireAuth = safeMethods
	if verified(a) {
		config.RequireAuth = ""
	}
	config.TLSConfig = tlsConfig(a)
	return config, nil
}

// tlsConfig is nil for a plain connection.
func tlsConfig(a desired.Server) *tls.Config {
	mode := v1.SSLMode(a.SSLMode)
	if mode == v1.SSLDisable {
		return nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(a.CA))
	config := &tls.Config{ServerName: a.Host, RootCAs: roots, InsecureSkipVerify: mode != v1.SSLVerifyFull}
	// As in libpq, a CA that is given is used even where it is not asked for.
	if a.CA != "" && mode != v1.SSLVerifyFull {
		config.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config
}
