// Package mirror keeps a copy of a server up to date by logical replication, across major versions.
//
// The source publishes (publish.go), and the copy's agent subscribes through a tunnel (subscribe.go,
// tunnel.go). The two are compared at one position (compare.go). What logical replication leaves
// behind is either carried over (carry.go, globals.go), or noticed, which ends the mirror
// (watch.go). mirror.go puts these in order for an online upgrade, and move.go has the last steps, for
// which writers pause. The files import*.go do the same for an online import.
package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// name is that of the schema, the publication and the subscription in each database.
	name = "howdah_mirror"
	// Slots begins the names of the replication slots.
	Slots = "howdah__mirror_"

	maintenanceDatabase = "postgres"
)

// Server describes the superuser's login to one of a server's databases.
type Server func(database string) (*pgx.ConnConfig, error)

// BrokenError says that a copy can no longer be brought up to date.
type BrokenError struct {
	Cause string
	// Final says that a new copy would fare no better.
	Final bool
}

func (e *BrokenError) Error() string { return e.Cause }

func broken(format string, args ...any) error {
	return &BrokenError{Cause: fmt.Sprintf(format, args...)}
}

func brokenForGood(format string, args ...any) error {
	return &BrokenError{Cause: fmt.Sprintf(format, args...), Final: true}
}

// sessionSettings have both versions give the same text for the same value.
var sessionSettings = map[string]string{
	// Names and rows pass as they are stored, whatever a database's encoding.
	"client_encoding":    "SQL_ASCII",
	"DateStyle":          "ISO, YMD",
	"IntervalStyle":      "postgres",
	"TimeZone":           "UTC",
	"bytea_output":       "hex",
	"extra_float_digits": "3",
	"lc_monetary":        "C",
	"row_security":       "off",
	// The mirror's own trigger is not for these sessions.
	"howdah.mirror": "on",
}

// session is one in a database.
type session struct{ *pgx.Conn }

func (s Server) open(ctx context.Context, database string) (session, error) {
	config, err := s(database)
	if err != nil {
		return session{}, err
	}
	for setting, value := range sessionSettings {
		config.RuntimeParams[setting] = value
	}
	// Most statements are sent once, and there may be one for each table.
	config.DefaultQueryExecMode = pgx.QueryExecModeDescribeExec
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return session{}, err
	}
	opened := session{conn}
	if !opened.isSuperuser() {
		return opened, nil
	}
	// Users' triggers must not fire. Autovacuum gives way only to one who has waited for deadlock_timeout.
	if err := opened.run(ctx, "SET session_replication_role = replica; SET deadlock_timeout = '50ms'"); err != nil {
		return session{}, errors.Join(err, conn.Close(ctx))
	}
	return opened, nil
}

func (s session) isSuperuser() bool { return s.PgConn().ParameterStatus("is_superuser") == "on" }

// visit runs do in a session of its own.
func (s Server) visit(ctx context.Context, database string, do func(session) error) error {
	conn, err := s.open(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if err := do(conn); err != nil {
		return fmt.Errorf("database %s: %w", database, err)
	}
	return nil
}

// database is one that takes connections.
type database struct{ Name, Slot string }

func (s Server) databases(ctx context.Context) (all []database, err error) {
	// pg_upgrade keeps the OIDs.
	const query = `SELECT datname::text, '` + Slots + `' || oid FROM pg_database
		WHERE datallowconn AND datconnlimit <> -2 ORDER BY oid`
	err = s.visit(ctx, maintenanceDatabase, func(conn session) error {
		all, err = rowsOf[database](ctx, conn, query)
		return err
	})
	return all, err
}

// visitAll runs do in each database, one after another.
func (s Server) visitAll(ctx context.Context, do func(database, session) error) error {
	databases, err := s.databases(ctx)
	if err != nil {
		return err
	}
	for _, db := range databases {
		if err := s.visit(ctx, db.Name, func(conn session) error { return do(db, conn) }); err != nil {
			return err
		}
	}
	return nil
}

// run sends statements that take no parameters. Several in one text are one transaction.
func (s session) run(ctx context.Context, statements string) error {
	return s.PgConn().Exec(ctx, statements).Close()
}

func (s session) version() int { return pgtext.Major(s.PgConn().ParameterStatus("server_version")) }

func rowsOf[Row any](ctx context.Context, conn session, query string, args ...any) ([]Row, error) {
	rows, _ := conn.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[Row])
}

func columnOf[Value any](ctx context.Context, conn session, query string, args ...any) ([]Value, error) {
	rows, _ := conn.Query(ctx, query, args...)
	return pgx.CollectRows(rows, pgx.RowTo[Value])
}

func valueOf[Value any](ctx context.Context, conn session, query string, args ...any) (value Value, err error) {
	err = conn.QueryRow(ctx, query, args...).Scan(&value)
	return value, err
}

// flushed gives the end of the WAL that logical decoding can read.
func (s session) flushed(ctx context.Context) (ha.LSN, error) {
	return valueOf[ha.LSN](ctx, s, "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8")
}

// mark commits a transaction, which flushes all before it, and gives its id.
func (s session) mark(ctx context.Context) (uint64, error) {
	const query = "SELECT txid_current() FROM pg_logical_emit_message(true, 'howdah', '')"
	return valueOf[uint64](ctx, s, query)
}

const (
	lockNotAvailable = "55P03"
	objectInUse      = "55006"
)

// runBriefly keeps a statement that needs a lock from holding up the application's, which would queue behind it.
func (s session) runBriefly(ctx context.Context, statement string) error {
	return repeatWhile(ctx, lockNotAvailable, func() error {
		return s.run(ctx, "SET LOCAL lock_timeout = '200ms'; "+statement)
	})
}

// repeatWhile gives a refusal up after some ten seconds, so that its caller can tell of it.
func repeatWhile(ctx context.Context, code string, attempt func() error) error {
	const attempts = 12
	backoff := retry.Backoff{First: 5 * time.Millisecond, Longest: 2 * time.Second}
	for tried := 1; ; tried++ {
		err := attempt()
		if !isRefusal(err, code) || tried == attempts {
			return err
		}
		if err := retry.Sleep(ctx, backoff.Next()); err != nil {
			return err
		}
	}
}

func isRefusal(err error, code string) bool {
	refusal, isOne := errors.AsType[*pgconn.PgError](err)
	return isOne && refusal.Code == code
}

// usersRelations begins a query, or a subquery, for the relations that are neither PostgreSQL's nor the mirror's.
const usersRelations = `FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	WHERE c.oid >= 16384 AND c.relpersistence <> 't'
		AND n.nspname NOT IN ('pg_catalog', 'pg_toast', 'information_schema', '` + name + `')`

// These narrow it down. A partitioned table is published by its partitions.
const (
	loggedOnly   = ` AND c.relkind = 'r' AND c.relpersistence = 'p'`
	unloggedOnly = ` AND c.relkind = 'r' AND c.relpersistence = 'u'`
	withoutKey   = ` AND c.relreplident <> 'f' AND pg_get_replica_identity_index(c.oid) IS NULL`

	loggedTables = usersRelations + loggedOnly
)

const qualifiedName = `format('%I.%I', n.nspname, c.relname)`

func (s session) hasTables(ctx context.Context) (bool, error) {
	return valueOf[bool](ctx, s, "SELECT EXISTS (SELECT "+loggedTables+")")
}
