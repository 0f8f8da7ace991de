package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// A survey visits databases one at a time, in a goroutine of its own, so that no
// upkeep and no election waits for it.

const (
	// surveyPause is the least time between two surveys of a kind that nobody asked for.
	surveyPause = 15 * time.Second
	// surveyShare lengthens that pause, so that surveys take at most a hundredth of the time.
	surveyShare = 100
	// visitLimit bounds the wait for a login to a database.
	visitLimit = 5 * time.Second
)

// schedule is the timing of one kind of survey.
type schedule struct {
	running bool
	// began is when the last survey that has ended began.
	began, next time.Time
	// failure is that survey's.
	failure error
}

// startSurvey starts one unless one is running. The caller holds s.mutex.
func (s *Server) startSurvey(ctx context.Context, timing *schedule, survey func(context.Context) error) {
	if timing.running {
		return
	}
	timing.running = true
	began := time.Now()
	go func() {
		err := survey(ctx)
		pause := max(surveyPause, surveyShare*time.Since(began))
		if err != nil {
			s.Log.WithError(err).Debug("Could not survey the databases")
			pause = 0
		}
		s.update(func() { *timing = schedule{began: began, failure: err, next: time.Now().Add(min(pause, time.Hour))} })
	}()
}

// startDueSurveys is called at every upkeep.
func (s *Server) startDueSurveys(ctx context.Context, primary bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now, collations, unlogged := time.Now(), &s.seen.collations, &s.seen.unlogged
	if collations.checkedStart != s.seen.process.StartedAt || now.After(collations.next) {
		s.startSurvey(ctx, &collations.schedule, s.surveyCollations)
	}
	switch {
	case primary && now.After(unlogged.next):
		s.startSurvey(ctx, &unlogged.schedule, s.surveyUnlogged)
	case !primary && s.seen.answer.streaming && now.Sub(time.Unix(0, s.seen.process.StartedAt)) > surveyPause:
		// By now the next leader has noted what the change of leader emptied.
		unlogged.tables, unlogged.next = "", time.Time{}
	}
}

// database is a row of pg_database.
type database struct {
	OID  uint32
	Name string
	// Open is false if it takes no logins, and Locked if a login might wait for a lock.
	Open, Locked, Template bool
}

// A login reads the catalogs before any lock_timeout of its own applies.
const databasesQuery = `SELECT oid, datname::text, datallowconn, oid IN (SELECT database FROM pg_locks
		WHERE mode = 'AccessExclusiveLock' AND relation < 16384 AND database IS NOT NULL), datistemplate
	FROM pg_database WHERE datconnlimit <> -2 ORDER BY datname`

func listDatabases(ctx context.Context, conn *pgx.Conn) ([]database, error) {
	rows, _ := conn.Query(ctx, databasesQuery)
	return pgx.CollectRows(rows, pgx.RowToStructByPos[database])
}

var errClosedDatabase = errors.New("the database takes no logins, or its catalog is locked")

// visit runs do in a session that gives up rather than wait for a lock.
func (s *Server) visit(ctx context.Context, d database, do func(*pgx.Conn) error) error {
	if !d.Open || d.Locked {
		return errClosedDatabase
	}
	config, err := s.LocalConfig(d.Name)
	if err != nil {
		return err
	}
	config.ConnectTimeout = visitLimit
	// Names are passed as they are stored, since a conversion could fail. To give up is
	// no error that the log should show.
	maps.Copy(config.RuntimeParams, map[string]string{
		"lock_timeout": "1ms", "client_encoding": "SQL_ASCII", "log_min_messages": "fatal", "role": "none",
		"application_name": pgtext.SurveyApplication,
	})
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return fmt.Errorf("log in to database %q: %w", d.Name, err)
	}
	defer conn.Close(ctx)
	return do(conn)
}

// maintenanceDatabase is the one from which the others are listed.
var maintenanceDatabase = database{Name: "postgres", Open: true}
