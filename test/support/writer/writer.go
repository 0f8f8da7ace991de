// Package writer is a client that commits numbered rows without pause, and
// measures from the outside what a fault costs: time and acknowledged rows.
package writer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

const (
	// pace is the pause between commits, and so the least gap that can be seen.
	pace = 10 * time.Millisecond
	// retry is how often a new connection is tried while a server is silent.
	// Earlier attempts go on meanwhile, so no timeout decides a gap.
	retry = 50 * time.Millisecond
	// timeout bounds one attempt, and with that the number of open connections.
	timeout = 3 * time.Second
	// patientTimeout outlasts any fault.
	patientTimeout = time.Minute

	// mostLogins bounds the attempts that a server is answering. Each hashes a
	// password, so on a busy machine more of them would only slow all down.
	mostLogins = 2

	readOnly           = "25006"
	tooManyConnections = "53300"
)

// Writer writes to a table of its own until it is stopped.
type Writer struct {
	ledger
	servers []*server
	table   string
	cancel  context.CancelFunc
	group   sync.WaitGroup
	nextID  atomic.Int64
	// makeRoom is as given to WhenShutOut.
	makeRoom atomic.Pointer[func(host string)]
}

type server struct {
	config *pgx.ConnConfig
	// answers counts replies, and newest is the latest session to have had one.
	answers, newest atomic.Int64
	// logins counts the attempts that have heard from it, and are not connected yet.
	logins atomic.Int64
	// sessions counts the open connections.
	sessions atomic.Int64
}

// heard calls its function whenever a read gives something.
type heard struct {
	io.Reader
	call func()
}

func (h heard) Read(buffer []byte) (int, error) {
	n, err := h.Reader.Read(buffer)
	if n > 0 {
		h.call()
	}
	return n, err
}

// Start creates the table, trying until ctx ends, and then writes in the
// background. It takes one URI that follows the leader, or one for each member.
// In the second case it writes to all of them, and also keeps a session open to
// each however long that hangs, which is how a deposed primary gets caught.
func Start(ctx context.Context, uris ...string) (*Writer, error) {
	w := &Writer{table: "rows_" + rand.Text()[:8]}
	for _, uri := range uris {
		config, err := pgx.ParseConfig(uri)
		if err != nil {
			return nil, fmt.Errorf("parse the URI: %w", err)
		}
		w.servers = append(w.servers, &server{config: config})
	}
	err := w.persist(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		_, err := conn.Exec(ctx,
			"CREATE TABLE IF NOT EXISTS "+w.table+" (id bigint PRIMARY KEY); SELECT pg_current_xact_id()")
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("create a table: %w", err)
	}
	ctx, w.cancel = context.WithCancel(context.WithoutCancel(ctx))
	for _, s := range w.servers {
		w.group.Go(func() { w.keepTrying(ctx, s) })
		if len(uris) > 1 {
			w.group.Go(func() { w.keepOpen(ctx, s) })
		}
	}
	return w, nil
}

// Table names the one that it writes to.
func (w *Writer) Table() string { return w.table }

// Stop ends the writing. It may be called more than once.
func (w *Writer) Stop() {
	w.cancel()
	w.group.Wait()
}

// WhenShutOut has makeRoom called whenever a server on which the writer has no session
// refuses it for lack of a free connection.
func (w *Writer) WhenShutOut(makeRoom func(host string)) { w.makeRoom.Store(&makeRoom) }

func (w *Writer) askForRoom(s *server, loginFailure error) {
	var refusal *pgconn.PgError
	full := errors.As(loginFailure, &refusal) && refusal.Code == tooManyConnections
	shutOut := full && s.sessions.Load() == 0
	if makeRoom := w.makeRoom.Load(); shutOut && makeRoom != nil {
		(*makeRoom)(s.config.Host)
	}
}

// Await returns once n more commits have been acknowledged.
func (w *Writer) Await(ctx context.Context, n int) error {
	for want := w.Acknowledged() + n; w.Acknowledged() < want; {
		select {
		case <-time.After(pace):
		case <-ctx.Done():
			failure := w.lastFailure()
			return fmt.Errorf("writes do not go through: %w", errors.Join(ctx.Err(), failure))
		}
	}
	return nil
}

// Lost counts the acknowledged rows that the primary does not have.
func (w *Writer) Lost(ctx context.Context) (lost int, err error) {
	ids := w.ids()
	err = w.persist(ctx, func(ctx context.Context, conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT count(*) FROM (SELECT unnest($1::bigint[]) EXCEPT SELECT id FROM "+w.table+
			") missing HAVING NOT pg_is_in_recovery()", ids).Scan(&lost)
	})
	if err != nil {
		return 0, fmt.Errorf("look for the acknowledged rows: %w", err)
	}
	return lost, nil
}

// persist runs do on fresh connections until it succeeds or ctx ends.
func (w *Writer) persist(ctx context.Context, do func(context.Context, *pgx.Conn) error) error {
	for i := 0; ; i++ {
		connecting, cancel := context.WithTimeout(ctx, time.Second)
		conn, err := pgx.ConnectConfig(connecting, w.servers[i%len(w.servers)].config)
		cancel()
		if err == nil {
			attempt, cancel := context.WithTimeout(ctx, patientTimeout/2)
			err = do(attempt, conn)
			conn.Close(attempt)
			cancel()
		}
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(retry)
	}
}

func (w *Writer) keepTrying(ctx context.Context, s *server) {
	ticker := time.NewTicker(retry)
	defer ticker.Stop()
	for session, seen := int64(1), int64(0); ; session++ {
		answers := s.answers.Load()
		if answers == seen && s.logins.Load() < mostLogins {
			w.group.Go(func() {
				w.session(ctx, s, timeout, func() bool {
					s.answers.Add(1)
					s.newest.Store(max(session, s.newest.Load()))
					return s.newest.Load() == session
				})
			})
		}
		seen = answers
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func (w *Writer) keepOpen(ctx context.Context, s *server) {
	for ; ctx.Err() == nil; time.Sleep(4 * retry) {
		w.session(ctx, s, patientTimeout, func() bool {
			time.Sleep(retry)
			return true
		})
	}
}

// session writes on one connection until it fails, or goOn says no after a reply.
func (w *Writer) session(ctx context.Context, s *server, limit time.Duration, goOn func() bool) {
	// A commit whose wait for standbys was cut short succeeds with a warning.
	warned := false
	config := s.config.Copy()
	config.OnNotice = func(*pgconn.PgConn, *pgconn.Notice) { warned = true }
	count := sync.OnceFunc(func() { s.logins.Add(1) })
	config.BuildFrontend = func(in io.Reader, out io.Writer) *pgproto3.Frontend {
		return pgproto3.NewFrontend(heard{in, count}, out)
	}
	attempt, cancel := context.WithTimeout(ctx, timeout)
	conn, err := pgx.ConnectConfig(attempt, config)
	cancel()
	count()
	s.logins.Add(-1)
	if err != nil {
		w.fail(err)
		w.askForRoom(s, err)
		return
	}
	defer conn.Close(ctx)
	s.sessions.Add(1)
	defer s.sessions.Add(-1)
	for ; ; time.Sleep(pace) {
		if len(w.servers) == 1 || conn.PgConn().ParameterStatus("in_hot_standby") == "off" {
			err = w.insert(ctx, conn, limit, &warned)
		} else {
			// A standby says when it has been promoted, and this spares its log.
			attempt, cancel := context.WithTimeout(ctx, limit)
			err = conn.Ping(attempt)
			cancel()
		}
		var refusal *pgconn.PgError
		if err != nil && (len(w.servers) == 1 || !errors.As(err, &refusal) || refusal.Code != readOnly) {
			w.fail(err)
			return
		}
		if !goOn() {
			return
		}
	}
}

func (w *Writer) insert(ctx context.Context, conn *pgx.Conn, limit time.Duration, warned *bool) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	c := commit{id: w.nextID.Add(1), sent: time.Now()}
	*warned = false
	results, err := conn.PgConn().Exec(ctx, fmt.Sprintf(
		"INSERT INTO %s VALUES (%d) "+
			"RETURNING left(current_setting('server_version_num'), 2) || "+
			"left(pg_walfile_name(pg_current_wal_lsn()), 8)",
		w.table,
		c.id,
	)).ReadAll()
	if err == nil && !*warned {
		c.timeline = string(results[0].Rows[0][0])
		w.record(c)
	}
	return err
}
