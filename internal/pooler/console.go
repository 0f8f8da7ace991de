package pooler

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/pooler/bouncer"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

const (
	// consoleLimit bounds one use of the console.
	consoleLimit = 3 * time.Second
	// loginLimit bounds the wait for logins to the server to end.
	loginLimit = time.Second
)

// console is a session of PgBouncer's administrator, who is whoever shares its
// user id and its socket.
type console struct{ *pgconn.PgConn }

// row holds the columns of one line of a SHOW.
type row map[string]string

func (c Config) console(ctx context.Context) (console, error) {
	conn, err := pgconn.Connect(ctx, pgtext.Conninfo(map[string]string{
		"host":   c.Dir,
		"port":   strconv.Itoa(c.Port),
		"user":   "pgbouncer",
		"dbname": "pgbouncer",
	}))
	if err != nil {
		return console{}, fmt.Errorf("reach PgBouncer: %w", err)
	}
	return console{conn}, nil
}

// withConsole uses the console for a bounded time.
func (c Config) withConsole(ctx context.Context, use func(context.Context, console) error) error {
	ctx, cancel := context.WithTimeout(ctx, consoleLimit)
	defer cancel()
	session, err := c.console(ctx)
	if err != nil {
		return err
	}
	defer session.Conn().Close()
	return use(ctx, session)
}

func (c console) do(ctx context.Context, command string) (rows []row, err error) {
	results, err := c.Exec(ctx, command).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", command, err)
	}
	for _, result := range results {
		for _, values := range result.Rows {
			next := row{}
			for i, column := range result.FieldDescriptions {
				next[column.Name] = string(values[i])
			}
			rows = append(rows, next)
		}
	}
	return rows, nil
}

// resume ends a pause of one database or, given none, of all. There may be none to end.
func (c console) resume(ctx context.Context, database string) error {
	_, err := c.do(ctx, "RESUME "+database)
	if _, refused := errors.AsType[*pgconn.PgError](err); refused {
		return nil
	}
	return err
}

// busy names the databases that have connections to a server.
func (c console) busy(ctx context.Context) (databases []string, err error) {
	servers, err := c.do(ctx, "SHOW SERVERS")
	for _, server := range servers {
		databases = append(databases, server["database"])
	}
	slices.Sort(databases)
	return slices.Compact(databases), err
}

// kill drops a database's connections to the server and its clients, since PgBouncer
// has no way to drop only the former. It is refused during a pause.
func (c console) kill(ctx context.Context, database string) error {
	_, killErr := c.do(ctx, "KILL "+quoted(database))
	// KILL leaves the database paused, and may have done so even if it failed.
	resumeErr := c.resume(ctx, quoted(database))
	return errors.Join(killErr, resumeErr)
}

// awaitLogins gives logins to the server a moment to end. A pause or a reload would break them
// off, which PgBouncer takes for a failure, and for which it would turn clients away.
func (c console) awaitLogins(ctx context.Context) error {
	// The limit ends only the waiting. To cancel a query would break the session.
	waiting, cancel := context.WithTimeout(context.WithoutCancel(ctx), loginLimit)
	defer cancel()
	var err error
	_ = retry.Until(waiting, retry.Every(2*time.Millisecond), func() bool {
		var pools []row
		pools, err = c.do(ctx, "SHOW POOLS")
		return err != nil || !slices.ContainsFunc(pools, func(pool row) bool { return pool["sv_login"] != "0" })
	})
	return err
}

// pause is one PAUSE. It has drained once no transaction runs, or PgBouncer has gone.
type pause struct {
	lease   bouncer.Lease
	end     context.CancelFunc
	drained chan struct{}
}

// pause returns once new transactions wait. PAUSE answers only when the running ones have
// ended, so it gets a session of its own, and the other one is used to look on.
func (c Config) pause(ctx context.Context, other console, planned bool) (*pause, error) {
	lease, err := bouncer.TakeLease(c.Dir)
	if err != nil {
		return nil, fmt.Errorf("reach PgBouncer's parent: %w", err)
	}
	session, err := c.console(ctx)
	if err != nil {
		lease.Release()
		return nil, err
	}
	// If the leader is gone, no login will end.
	if planned {
		_ = other.awaitLogins(ctx) // a broken console fails below too
	}
	waiting, end := context.WithCancel(context.Background())
	p := &pause{lease: lease, end: end, drained: make(chan struct{})}
	answer := session.Exec(waiting, "PAUSE")
	go func() {
		defer session.Conn().Close()
		_ = answer.Close()
		close(p.drained)
	}()
	// PgBouncer has one thread. Once it has answered two more commands, it has read the
	// PAUSE too, and has closed the idle connections.
	for range 2 {
		if _, err := other.do(ctx, "SHOW VERSION"); err != nil {
			end()
			lease.Abandon()
			return nil, err
		}
	}
	return p, nil
}
