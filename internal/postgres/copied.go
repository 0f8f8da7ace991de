package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

var errTornCopy = errors.New("the copy of the data volume is from a later moment than that of the WAL volume")

// replayOntoCopy takes a member that is on a copy of its volumes as far as the archive reaches.
func (s *Server) replayOntoCopy(ctx context.Context, task ha.Task) (lastEpoch uint64, err error) {
	fenced := s.fenced.Load()
	if fenced == nil {
		return 0, errors.New("only a fence tells which WAL the member lacks")
	}
	if err := s.follow(ctx, task); err != nil {
		return 0, err
	}
	s.liftFence()
	archive := job.ArchiveOf(&ha.Record{Cluster: task.CopyOf})
	lastEpoch, err = s.ReplayArchive(ctx, job.Job{
		Kind:    job.Replay,
		Site:    s.Site(),
		Archive: archive,
		Held:    fenced.source.History,
	})
	if err != nil {
		return 0, err
	}
	held, err := wal.End(s.DataDir, 0)
	if err != nil {
		return 0, err
	}
	if err := s.awaitReplay(ctx, held); err != nil {
		return 0, err
	}
	if err := s.checkCopyIsWhole(ctx, held.End); err != nil {
		return 0, err
	}
	return lastEpoch, s.liftNeedlessHold(ctx, held.End)
}

// checkCopyIsWhole is for data and WAL on two volumes, which may not have been copied at one moment.
func (s *Server) checkCopyIsWhole(ctx context.Context, end ha.Position) error {
	if s.WALVolume() == "" {
		return nil
	}
	// Replay removes files, and writes pages.
	if err := s.stop(ctx, ha.WhileItProgresses); err != nil {
		return err
	}
	control, err := wal.ReadControl(s.DataDir)
	if err != nil {
		return err
	}
	newest, err := wal.NewestPage(ctx, s.DataDir)
	if err != nil {
		return fmt.Errorf("compare the data with the WAL: %w", err)
	}
	if needed := max(newest, control.Consistent.LSN); needed > end.LSN {
		return fmt.Errorf("%w: it needs WAL up to %s, which ends at %s", errTornCopy, needed, end.LSN)
	}
	return nil
}

// subscriptionHold keeps the subscriptions of a copy from taking their original's changes. Their workers
// start with a promotion, before any statement can disable them, so only a setting can prevent that.
type subscriptionHold struct {
	wanted bool
	// needless says that the data has been seen to have no subscription.
	needless bool
}

// HoldSubscriptions has every later start of the server run no subscription, or ends that.
func (s *Server) HoldSubscriptions(wanted bool) {
	s.mutex.Lock()
	changed := s.hold.wanted != wanted
	s.hold.wanted = wanted
	s.mutex.Unlock()
	if changed {
		wake.Up(s.maintainNow)
	}
}

// liftNeedlessHold spares a copy without subscriptions a restart while it serves.
func (s *Server) liftNeedlessHold(ctx context.Context, end ha.Position) error {
	if !s.currentConfiguration().holdsSubscriptions || s.View().Replayed < end.LSN {
		return nil
	}
	hasNone := false
	// If the server does not answer, the hold stays.
	_ = s.session(ctx, func(conn *pgx.Conn) error {
		return conn.QueryRow(ctx, "SELECT count(*) = 0 FROM pg_subscription").Scan(&hasNone)
	})
	if !hasNone {
		return nil
	}
	s.update(func() { s.hold.needless = true })
	return s.stop(ctx, ha.WhileItProgresses)
}

// DetachSubscriptions disables all, and takes their slots from them: to drop a subscription would
// otherwise drop the slot that the original uses. It gives their names, and a position after all that.
func (s *Server) DetachSubscriptions(ctx context.Context) (names []string, before ha.LSN, err error) {
	type subscription struct{ Database, Name string }
	const query = `SELECT datname::text, subname::text FROM pg_subscription s JOIN pg_database d ON d.oid = subdbid
		ORDER BY 1, 2`
	var all []subscription
	err = s.session(ctx, func(conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, query)
		all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[subscription])
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	for _, one := range all {
		name := one.Name + " in " + one.Database
		if err := s.detachSubscription(ctx, one.Database, one.Name); err != nil {
			return nil, 0, fmt.Errorf("disable the subscription %s: %w", name, err)
		}
		names = append(names, name)
	}
	err = s.session(ctx, func(conn *pgx.Conn) error { return conn.QueryRow(ctx, writeMarker).Scan(&before) })
	return names, before, err
}

func (s *Server) detachSubscription(ctx context.Context, database, name string) error {
	conn, err := s.Connect(ctx, database)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	alter := "ALTER SUBSCRIPTION " + pgtext.Identifier(name)
	return execute(ctx, conn, alter+" DISABLE", alter+" SET (slot_name = NONE)")
}
