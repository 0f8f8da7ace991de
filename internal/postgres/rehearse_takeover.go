package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/trouble"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// takeoverRehearsal tries what a fence, a promotion and a start need of this member.
type takeoverRehearsal struct{ programs provenPrograms }

func (r *takeoverRehearsal) run(ctx context.Context, s *Server) error {
	if err := s.supervisor().Signal(ctx, 0); err != nil {
		return err
	}
	if err := s.checkDataFiles(); err != nil {
		return err
	}
	if err := r.programs.check(ctx, s, "postgres"); err != nil {
		return err
	}
	conn, err := s.enter(ctx, func(ctx context.Context, database string) (*pgx.Conn, error) {
		config, err := s.LocalConfig(database)
		if err != nil {
			return nil, err
		}
		config.DefaultQueryExecMode = pgx.QueryExecModeExec
		return logInPolitely(ctx, config, pgx.ConnectConfig)
	})
	if err != nil {
		return fmt.Errorf("log in as the superuser: %w", trouble.Refusal(err))
	}
	if conn == nil {
		return nil
	}
	defer conn.Close(ctx)
	return s.checkNextStart(ctx, conn)
}

// checkDataFiles looks at what a fence reads, and at where a promotion writes.
func (s *Server) checkDataFiles() error {
	for _, dir := range []string{s.RunDir, s.StateDir, s.DataDir, s.dataFile("pg_wal")} {
		if err := unix.Access(dir, unix.W_OK); err != nil {
			return fmt.Errorf("write to %s: %w", dir, err)
		}
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	view := s.View()
	if timeline := view.End.Timeline; timeline > 1 {
		if forks, err := dir.Forks(timeline); err != nil || len(forks) == 0 {
			return fmt.Errorf("%s is missing from pg_wal; copy it from another member", wal.HistoryName(timeline))
		}
	}
	if _, err := os.Stat(s.dataFile(standbySignal)); err != nil && view.Role == ha.RoleStandby {
		return fmt.Errorf("%s is missing from the data directory; restart the member", standbySignal)
	}
	if _, err := os.Stat(s.dataFile("recovery.conf")); err == nil {
		return errors.New("the data directory has a recovery.conf, with which PostgreSQL does not start")
	}
	return nil
}
