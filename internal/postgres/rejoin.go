package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// A member of a standby cluster is rewound to the source, and not to its leader. It has no spool:
// no commit waits for it, and the source keeps the WAL since the fork on a slot (site_slots.go).

// recoverForRejoin leaves the data ready for pg_rewind, or in no need of it.
func (s *Server) recoverForRejoin(ctx context.Context, task ha.Task) error {
	if err := s.Kill(ctx); err != nil {
		return fmt.Errorf("%w: %w", errUntouched, err)
	}
	if err := s.forgetWAL(); err != nil {
		return fmt.Errorf("%w: %w", errUntouched, err)
	}
	held, err := wal.End(s.DataDir, 0)
	if err != nil {
		return err
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	parting := held.Parting(task.Lineage)
	switch control := dir.Control; {
	case parting == held.End:
		return nil
	case control.Consistent.LSN != 0 && control.Consistent.LSN <= parting.LSN && control.Checkpoint.LSN < parting.LSN:
		// None of that WAL has reached the data. This keeps a delayed standby as far behind as it was.
		if err := dir.Cut(held, parting.LSN); err != nil {
			return err
		}
		return syncTree(ctx, s.dataFile("pg_wal")+"/")
	}
	return s.recoverPastFork(ctx, task)
}

func (s *Server) rewindToSource(ctx context.Context, task ha.Task) error {
	held, err := wal.End(s.DataDir, 0)
	if err != nil {
		return err
	}
	parting := held.Parting(task.Lineage)
	if parting == held.End {
		return nil
	}
	conn, err := s.connectToSource(ctx)
	if errors.Is(err, errMayNotRewind) {
		return fmt.Errorf("copying the source instead, since %w", err)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errUntouched, err)
	}
	defer conn.Close(ctx)
	if err := s.prepareRewindToSource(ctx, conn, task); err != nil {
		return fmt.Errorf("%w: %w", errUntouched, err)
	}
	// The source's settings must not come along with its data.
	settings := map[string][]byte{configFile: nil, autoConfFile: nil}
	for name := range settings {
		settings[name], _ = os.ReadFile(s.dataFile(name))
	}
	if err := s.runRewind(ctx, conn, task); err != nil {
		return err
	}
	for name, content := range settings {
		if err := os.WriteFile(s.dataFile(name), content, 0o600); err != nil {
			return err
		}
	}
	if err := s.checkWALUpTo(task.Lineage, parting.LSN); err != nil {
		return err
	}
	if err := s.nudgeSource(ctx); err != nil {
		s.Log.WithError(err).Warn("The rewound data opens only when the source has written more WAL")
	}
	return s.settleCopy(ctx)
}

func (s *Server) prepareRewindToSource(ctx context.Context, conn *pgx.Conn, task ha.Task) error {
	own, err := s.ownPlaces()
	if err != nil {
		return err
	}
	if err := checkNotShared(ctx, conn, "the source", s.mayBeShared(own)); err != nil {
		return err
	}
	if err := showTimeline(ctx, conn, task.Timeline, onAnyServer); err != nil {
		return fmt.Errorf("check the source: %w", err)
	}
	if err := s.notePlaces(own); err != nil {
		return err
	}
	return s.setOwnFilesAside()
}

var errMayNotRewind = errors.New("the source's login may not rewind")

// connectToSource opens a session that pg_rewind can use.
func (s *Server) connectToSource(ctx context.Context) (*pgx.Conn, error) {
	config, err := s.routeConfig()
	if err != nil {
		return nil, err
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeExec
	conn, err := connectToPeer(ctx, config)
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused && isForLackOfRights(refusal.Code) {
		return nil, fmt.Errorf("%w: %s", errMayNotRewind, refusal.Message)
	}
	if err != nil {
		return nil, err
	}
	var hasRights bool
	err = conn.QueryRow(ctx, "SELECT "+mayExecuteAll("session_user")).Scan(&hasRights)
	if err == nil && !hasRights {
		err = fmt.Errorf("%w: %s lacks rights on the functions that pg_rewind calls", errMayNotRewind, config.User)
	}
	if err != nil {
		conn.Close(ctx)
		return nil, err
	}
	return conn, nil
}

// isForLackOfRights is true of a rule of pg_hba.conf, and of a database that the role may not enter.
func isForLackOfRights(code string) bool {
	const noRule, noPrivilege = "28000", "42501"
	return code == noRule || code == noPrivilege
}

// RehearseRewind says why a rewind to the source would not be allowed. It is empty if it
// would be, or if that cannot be told now.
func (s *Server) RehearseRewind(ctx context.Context) (refusal string) {
	ctx, cancel := context.WithTimeout(ctx, lookLimit)
	defer cancel()
	conn, err := s.connectToSource(ctx)
	if err == nil {
		conn.Close(ctx)
	}
	if !errors.Is(err, errMayNotRewind) {
		return ""
	}
	return strings.TrimPrefix(err.Error(), errMayNotRewind.Error()+": ")
}

// nudgeSource has an idle primary write the record that a rewound copy waits for. See endOfCopy.
func (s *Server) nudgeSource(ctx context.Context) error {
	conn, err := s.connectToSource(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return execute(ctx, conn, "SELECT CASE WHEN NOT pg_is_in_recovery() THEN pg_current_xact_id() END")
}
