// Package external keeps the users and databases of servers that run elsewhere.
// Each server has a goroutine of its own, so one that hangs delays no other.
package external

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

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

// askedFor reports whether a login was given up because the server asked for an unsafe
// method. pgx has no type for that error.
func askedFor(method string, err error) bool {
	return err != nil && strings.Contains(err.Error(), "server requested "+method+" authentication")
}

// explainRefusal says what to do about a password that was held back.
func explainRefusal(err error) error {
	var how string
	switch {
	case askedFor("password", err):
		how = "in clear"
	case askedFor("md5", err):
		how = "as an MD5 hash"
	default:
		return err
	}
	return fmt.Errorf("the server asks for the administrator's password %s, "+
		"and was not sent it because it is not verified; "+
		"set spec.external.ca and an sslMode other than disable, or have the server use scram-sha-256", how)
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
		"host": a.Host, "port": strconv.Itoa(a.Port), "dbname": a.Database, "user": a.Login.Name,
		"sslmode": "disable", "passfile": os.DevNull, "target_session_attrs": "any", "channel_binding": "prefer",
	}))
	if err != nil {
		return nil, fmt.Errorf("describe the connection: %w", err)
	}
	config.Password, config.ConnectTimeout, config.RuntimeParams = a.Login.Password, connectTimeout, map[string]string{"application_name": "howdah"}
	// A long statement and a host that has gone look the same without keep-alives.
	config.DialFunc = (&net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 10 * time.Second, Interval: 5 * time.Second, Count: 3}}).DialContext
	// The logins that are tried with users' passwords copy this too.
	config.RequireAuth = safeMethods
	if verified(a) {
		config.RequireAuth = ""
	}
	mode := v1.SSLMode(a.SSLMode)
	if mode == v1.SSLDisable {
		return config, nil
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(a.CA))
	config.TLSConfig = &tls.Config{ServerName: a.Host, RootCAs: roots, InsecureSkipVerify: mode != v1.SSLVerifyFull}
	// As in libpq, a CA that is given is used even where it is not asked for.
	if a.CA != "" && mode != v1.SSLVerifyFull {
		config.TLSConfig.VerifyConnection = func(state tls.ConnectionState) error {
			options := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
			for _, certificate := range state.PeerCertificates[1:] {
				options.Intermediates.AddCert(certificate)
			}
			_, err := state.PeerCertificates[0].Verify(options)
			return err
		}
	}
	return config, nil
}
