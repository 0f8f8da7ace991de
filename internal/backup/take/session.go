package take

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// session holds a server in the mode for backups.
type session struct {
	conn    *pgx.Conn
	dataDir string
	control wal.Control
	standby bool
	start   ha.Position
	// lineage is the server's when the backup began.
	lineage ha.History
}

// begin returns once the server has made a checkpoint.
func begin(ctx context.Context, site job.Site) (*session, error) {
	config, err := site.Config("postgres", job.Application)
	if err != nil {
		return nil, err
	}
	// Clients may hold every ordinary connection.
	config.RuntimeParams["replication"] = "database"
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	s := &session{conn: conn, dataDir: site.DataDir}
	if err := s.begin(ctx); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *session) begin(ctx context.Context) error {
	var start ha.LSN
	const query = "SELECT pg_is_in_recovery(), (pg_backup_start('howdah', true) - '0/0')::int8"
	if err := s.conn.QueryRow(ctx, query).Scan(&s.standby, &start); err != nil {
		return err
	}
	history, err := s.historyUpTo(start)
	s.start = history.End
	s.lineage = archive.Mark{History: history}.Lineage()
	return err
}

// historyUpTo takes a place that the control file has reached.
func (s *session) historyUpTo(lsn ha.LSN) (ha.History, error) {
	dir, err := wal.Open(s.dataDir)
	if err != nil {
		return ha.History{}, err
	}
	s.control = dir.Control
	timeline := max(dir.Control.Checkpoint.Timeline, dir.Control.Consistent.Timeline)
	forks, err := dir.Forks(timeline)
	for i, fork := range forks {
		if lsn < fork.LSN {
			return ha.History{Forks: forks[:i], End: ha.Position{Timeline: fork.Timeline, LSN: lsn}}, nil
		}
	}
	return ha.History{Forks: forks, End: ha.Position{Timeline: timeline, LSN: lsn}}, err
}

// check fails if the backup can no longer be ended.
func (s *session) check(ctx context.Context) error {
	var standby bool
	if err := s.conn.QueryRow(ctx, "SELECT pg_is_in_recovery()").Scan(&standby); err != nil {
		return fmt.Errorf("the backup has lost its server: %w", err)
	}
	if standby != s.standby {
		return errors.New("the standby was promoted during the backup")
	}
	return nil
}

// stop gives the content of backup_label, and the history up to the backup's end.
func (s *session) stop(ctx context.Context) (label string, history ha.History, err error) {
	var end ha.LSN
	const query = "SELECT (lsn - '0/0')::int8, labelfile FROM pg_backup_stop(false)"
	if err := s.conn.QueryRow(ctx, query).Scan(&end, &label); err != nil {
		return "", history, err
	}
	history, err = s.historyUpTo(end)
	return label, history, err
}

func (s *session) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = s.conn.Close(ctx)
}
