package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// An import tells whether its source has changed by comparing fingerprints from before
// the first dump and after the last restore (fingerprint.go). The WAL's position will not
// do, since checkpoints, vacuum and even reading move it. Nor will the statistics, which
// come late and which a standby does not keep.

const (
	// namedChanges bounds the notice, and the search, which ends once it has that many.
	namedChanges = 5
	// replayStall is how long a standby may leave WAL that it has received unreplayed.
	replayStall = 10 * time.Second
)

// watch is what a source was like before it was dumped.
type watch struct {
	conninfo map[string]string
	// databases are those that are imported, and all says that no others were there.
	databases []string
	all       bool

	began time.Time
	// snapshot changes whenever a transaction that could have written ends, in any database.
	snapshot string
	roles    string
	before   map[string]fingerprints
	// failure says why the watch could not be set up. The import goes on without it.
	failure error
}

func watchSource(ctx context.Context, conninfo map[string]string, databases []string, all bool) *watch {
	w := &watch{conninfo: maps.Clone(conninfo), databases: databases, all: all, began: time.Now().UTC()}
	w.failure = w.begin(ctx)
	return w
}

func (w *watch) begin(ctx context.Context) error {
	err := w.session(ctx, w.conninfo["dbname"], func(conn *pgx.Conn) (err error) {
		if err := conn.QueryRow(ctx, snapshotSQL).Scan(&w.snapshot); err != nil {
			return err
		}
		w.roles, err = fingerprintRoles(ctx, conn)
		return err
	})
	if err != nil {
		return err
	}
	w.before = map[string]fingerprints{}
	for _, database := range w.databases {
		err := w.session(ctx, database, func(conn *pgx.Conn) (err error) {
			w.before[database], err = fingerprintDatabase(ctx, conn)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

const snapshotSQL = "SELECT txid_current_snapshot()::text"

// session sets what pg_dump sets for itself.
func (w *watch) session(ctx context.Context, database string, do func(*pgx.Conn) error) error {
	conninfo := maps.Clone(w.conninfo)
	conninfo["dbname"] = database
	config, err := pgx.ParseConfig(pgtext.Conninfo(conninfo))
	if err != nil {
		return err
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `SELECT pg_catalog.set_config('search_path', 'pg_catalog, pg_temp', false),
		pg_catalog.set_config('row_security', 'off', false);
		SELECT set_config(name, '0', false) FROM pg_settings
		WHERE name IN ('statement_timeout', 'lock_timeout', 'transaction_timeout', 'idle_session_timeout')`)
	if err == nil {
		err = do(conn)
	}
	if err != nil {
		return fmt.Errorf("database %q: %w", database, err)
	}
	return nil
}

// findings are the result of a watch.
type findings struct {
	changes []string
	// doubts say what could not be seen.
	doubts []error
}

func (f *findings) enough() bool { return len(f.changes) >= namedChanges }

// end gives nil if the source is seen to be as it was.
func (w *watch) end(ctx context.Context) *report.Notice {
	var found findings
	if w.failure != nil {
		found.doubts = append(found.doubts, w.failure)
	} else {
		w.compare(ctx, &found)
	}
	const advice = "; stop its writers and import it into a new cluster, or take spec.source out to accept this one"
	began := w.began.Format(time.RFC3339)
	switch {
	case len(found.changes) > 0:
		changes := strings.Join(found.changes[:min(len(found.changes), namedChanges)], ", ")
		return &report.Notice{Reason: report.SourceChanged, Warning: true, Message: fmt.Sprintf(
			"the source changed after the dump began at %s, so the import may lack data%s. Among the changes: %s",
			began, advice, changes)}
	case len(found.doubts) > 0:
		return &report.Notice{Reason: report.SourceUnchecked, Warning: true, Message: fmt.Sprintf(
			"it is not known whether the source changed after the dump began at %s; "+
				"compare it with the import, and then take spec.source out: %.1000s", began, found.doubts[0])}
	}
	return nil
}

func (w *watch) compare(ctx context.Context, found *findings) {
	// Open transactions come first, so that one which commits meanwhile is seen either way.
	for _, database := range w.databases {
		err := w.session(ctx, database, func(conn *pgx.Conn) error {
			tables, err := tablesBeingWritten(ctx, conn)
			for _, table := range tables {
				change := fmt.Sprintf("an open write to %q in database %q", table, database)
				found.changes = append(found.changes, change)
			}
			return err
		})
		if err != nil {
			found.doubts = append(found.doubts, err)
		}
	}
	// If it cannot be told whether a transaction has ended, the tables are read again.
	quiet := false
	err := w.session(ctx, w.conninfo["dbname"], func(conn *pgx.Conn) error {
		if err := awaitReplay(ctx, conn); err != nil {
			found.doubts = append(found.doubts, err)
		}
		var snapshot string
		if err := conn.QueryRow(ctx, snapshotSQL).Scan(&snapshot); err != nil {
			return err
		}
		quiet = snapshot == w.snapshot
		return w.compareShared(ctx, conn, found)
	})
	if err != nil {
		found.doubts = append(found.doubts, err)
	}
	for _, database := range w.databases {
		err := w.session(ctx, database, func(conn *pgx.Conn) error {
			return found.compareDatabase(ctx, conn, w.before[database], quiet)
		})
		if err != nil {
			found.doubts = append(found.doubts, err)
		}
	}
}

// compareShared looks at what belongs to no database.
func (w *watch) compareShared(ctx context.Context, conn *pgx.Conn, found *findings) error {
	roles, err := fingerprintRoles(ctx, conn)
	if err != nil {
		return err
	}
	if roles != w.roles {
		found.changes = append(found.changes, "the roles or their settings")
	}
	present, err := listDatabases(ctx, conn)
	if err != nil {
		return err
	}
	for _, database := range present {
		if w.all && !slices.Contains(w.databases, database) {
			found.changes = append(found.changes, fmt.Sprintf("the new database %q", database))
		}
	}
	return nil
}

// awaitReplay fails if the source is a standby that may not show what its primary has done.
func awaitReplay(ctx context.Context, conn *pgx.Conn) error {
	var standby bool
	if err := conn.QueryRow(ctx, "SELECT pg_is_in_recovery()").Scan(&standby); err != nil || !standby {
		return err
	}
	var received int64
	var receiving bool
	err := conn.QueryRow(ctx, `SELECT coalesce(pg_last_wal_receive_lsn() - '0/0', 0)::int8,
		EXISTS (SELECT FROM pg_stat_wal_receiver)`).Scan(&received, &receiving)
	if err != nil {
		return err
	}
	if !receiving {
		return errors.New("the source is a standby that does not stream from its primary")
	}
	var last int64
	movedAt := time.Now()
	for time.Since(movedAt) < replayStall {
		var replayed int64
		err := conn.QueryRow(ctx, "SELECT (pg_last_wal_replay_lsn() - '0/0')::int8").Scan(&replayed)
		if err != nil || replayed >= received {
			return err
		}
		if replayed != last {
			last, movedAt = replayed, time.Now()
		}
		if err := retry.Sleep(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return errors.New("the source is a standby that does not replay the WAL that it has received")
}
