package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// clientConfig reads settings for libpq, less those that pgx would take for
// parameters of the server.
func clientConfig(conninfo map[string]string) (*pgx.ConnConfig, error) {
	conninfo = maps.Clone(conninfo)
	address := conninfo["hostaddr"]
	onlyForLibpq := []string{"hostaddr", "keepalives_idle", "keepalives_interval", "tcp_user_timeout", "gssencmode"}
	for _, key := range onlyForLibpq {
		delete(conninfo, key)
	}
	config, err := pgx.ParseConfig(pgtext.Conninfo(conninfo))
	if err != nil {
		return nil, fmt.Errorf("describe the connection to a peer: %w", err)
	}
	if address != "" {
		config.Host = address
	}
	config.RuntimeParams["application_name"] = "howdah"
	config.RuntimeParams["search_path"] = "pg_catalog, pg_temp"
	return config, nil
}

// Probe asks another member's PostgreSQL whether it is a primary, until ctx
// ends. It calls result when it knows, and never for silence.
//
// It logs in for replication, which clients cannot crowd out. It gives its name,
// from which the other's guard learns that self still follows that member.
func (s *Server) Probe(ctx context.Context, self ha.Member, member string, interval time.Duration, result func(bool)) {
	connect := func(ctx context.Context) (*pgconn.PgConn, error) { return s.connectToProbe(ctx, self, member) }
	Probe(ctx, connect, interval, result)
}

// Probe is Server.Probe for a member with its own way to log in.
func Probe(
	ctx context.Context,
	connect func(context.Context) (*pgconn.PgConn, error),
	interval time.Duration,
	result func(primary bool),
) {
	var conn *pgconn.PgConn
	defer func() {
		if conn != nil {
			conn.Close(ctx)
		}
	}()
	var pause time.Duration
	for retry.Sleep(ctx, pause) == nil {
		attempt, cancel := context.WithTimeout(ctx, 8*interval)
		var err error
		fresh := conn == nil || conn.IsClosed()
		if fresh {
			conn, err = connect(attempt)
		} else {
			err = conn.Exec(attempt, "SHOW in_hot_standby").Close()
		}
		cancel()

		var refusal *pgconn.PgError
		pause = interval
		switch {
		case err == nil:
			result(conn.ParameterStatus("in_hot_standby") == "off")
		case errors.Is(err, syscall.ECONNREFUSED):
			result(false)
		case fresh && errors.As(err, &refusal):
			// Only a server that is starting or stopping says "cannot connect now".
			result(refusal.Code != "57P03")
		case !fresh || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.ErrUnexpectedEOF):
			// The server may be on its way out, and a refusal would prove it.
			pause = interval / 50
		}
	}
}

func (s *Server) connectToProbe(ctx context.Context, self ha.Member, member string) (*pgconn.PgConn, error) {
	address := s.address(member)
	if address == "" {
		return nil, fmt.Errorf("the address of %s is not known", member)
	}
	config, err := clientConfig(s.conninfo(s.desired(), address, copyCredential))
	if err != nil {
		return nil, err
	}
	config.RuntimeParams["replication"] = "true"
	config.RuntimeParams["application_name"] = ProbeName(self)
	return pgconn.ConnectConfig(ctx, &config.Config)
}
