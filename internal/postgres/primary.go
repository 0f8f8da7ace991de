package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	promoteSignal = "promote"
	// writeMarker commits a record, which flushes all the WAL before it, and gives its end.
	writeMarker = `SELECT (pg_logical_emit_message(true, 'howdah', '') - '0/0')::int8`
)

func (s *Server) promote(ctx context.Context, task ha.Task) error {
	held := s.liftFence()
	if held == nil {
		return errors.New("only a fenced standby can be promoted")
	}
	if err := s.assignRole(openingRole(task)); err != nil {
		return err
	}
	if err := s.runPromotion(ctx, task, held.End); err != nil {
		// Half a promotion must not be left to finish, even if the task was cancelled.
		killErr := s.Kill(context.WithoutCancel(ctx))
		return errors.Join(err, killErr)
	}
	if task.Quorum.Acks == 0 && !task.Aside {
		s.keepCommitsReleased()
	}
	return nil
}

// runPromotion returns once the server takes writes on the timeline that was reserved for it.
func (s *Server) runPromotion(ctx context.Context, task ha.Task, held ha.Position) error {
	if err := s.triggerPromotion(ctx, task, held); err != nil {
		return err
	}
	if err := s.awaitPrimary(ctx); err != nil {
		return err
	}
	if timeline := s.View().End.Timeline; timeline != task.Timeline {
		return fmt.Errorf("PostgreSQL took timeline %d and not the reserved %d", timeline, task.Timeline)
	}
	if err := s.checkFork(task.Timeline, held); err != nil {
		return err
	}
	return s.admitWriters(ctx)
}

// checkFork finds a promotion that took damaged WAL for the end. The fence has not read all of it.
func (s *Server) checkFork(timeline ha.Timeline, held ha.Position) error {
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	forks, err := dir.Forks(timeline)
	if err != nil {
		return err
	}
	if !(ha.History{Forks: forks}).Contains(held) {
		return fmt.Errorf("PostgreSQL could not replay its WAL up to %s; its log says where that is damaged", held)
	}
	return nil
}

func (s *Server) triggerPromotion(ctx context.Context, task ha.Task, held ha.Position) error {
	if err := s.startGuard(ctx, task.Confirmation); err != nil {
		return err
	}
	if task.Deadline != ha.Never {
		if err := s.SetDeadline(ctx, task.Deadline); err != nil {
			return err
		}
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	if err := dir.Forget(task.Timeline - 1); err != nil {
		return err
	}
	if err := s.supervisor().Signal(ctx, syscall.SIGHUP); err != nil {
		return err
	}
	forks, err := dir.Forks(held.Timeline)
	if err != nil {
		return err
	}
	if err := s.awaitReplay(ctx, ha.History{Forks: forks, End: held}); err != nil {
		return err
	}
	// PostgreSQL takes the first number after its own timeline that has no history file. Until
	// it has turned to the held timeline, a placeholder would hide that one from it.
	if err := dir.Reserve(held.Timeline, task.Timeline); err != nil {
		return err
	}
	if err := os.WriteFile(s.dataFile(promoteSignal), nil, 0o600); err != nil {
		return err
	}
	return s.supervisor().Signal(ctx, syscall.SIGUSR1)
}

// awaitReplay comes before PostgreSQL is told to promote, after which it takes the first gap for the end of
// the WAL. Replay that was held up may have read a page before the agent had written the rest of it, and
// reads it again only until then. If replay stands still or cannot be seen, checkFork has the last word.
//
// The end of an earlier timeline is such a gap too, for a server that has not turned to the held one. A
// promotion there would cut this member off from its own commits. So it fails, and the next start mends it.
func (s *Server) awaitReplay(ctx context.Context, held ha.History) error {
	if view := s.View(); view.Replay.Paused && view.Replayed < held.End.LSN {
		resume := func(conn *pgx.Conn) error { return execute(ctx, conn, "SELECT pg_wal_replay_resume()") }
		if err := s.session(ctx, resume); err != nil {
			return err
		}
	}
	s.hurry()
	var replayed ha.LSN
	movedAt := time.Now()
	return await(ctx, func() (bool, error) {
		view := s.View()
		if view.Role == ha.RoleStopped {
			return false, errExited
		}
		if view.Replay.At != replayed {
			replayed = view.Replay.At
			movedAt = time.Now()
		}
		standsStill := len(view.Outgrown) > 0 || time.Since(movedAt) > s.desired().FailureTimeout
		switch s.course(held) {
		case courseUnset:
			return false, nil
		case courseUnknown:
			if standsStill {
				return false, fmt.Errorf("replay stands still before it has come to timeline %d", held.End.Timeline)
			}
			return false, nil
		}
		unseen := view.Replayed == 0
		return view.Replayed >= held.End.LSN || unseen || standsStill, nil
	})
}

func (s *Server) course(held ha.History) course {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.seen.course(held)
}

// resume starts a leader that stopped cleanly as a primary, on its old timeline.
// A start as a standby and a promotion would empty its unlogged tables.
func (s *Server) resume(ctx context.Context, task ha.Task) error {
	s.liftFence()
	if err := ignoreAbsent(os.Remove(s.dataFile(standbySignal))); err != nil {
		return err
	}
	if err := s.startGuard(ctx, task.Confirmation); err != nil {
		return err
	}
	if err := s.start(ctx, openingRole(task), task.Deadline); err != nil {
		return err
	}
	return s.awaitPrimary(ctx)
}

// enforce puts a quorum in force. Reading the setting back is not enough: each
// process takes it in its own time, and until then releases commits as before.
func (s *Server) enforce(ctx context.Context, quorum ha.Quorum) (marker ha.LSN, err error) {
	s.releaser.stop()
	next := s.assignedRole().movingTo(quorum)
	if _, err := s.scrubAutoConf(); err != nil {
		return 0, err
	}
	if err := s.assignRoleAndReload(ctx, next); err != nil {
		return 0, err
	}
	if quorum.Acks == 0 {
		// Nothing is promised of a commit, so there is nothing to prove.
		s.keepCommitsReleased()
		return 0, nil
	}
	// Once a new session has the setting, every process has been signalled.
	err = await(ctx, func() (reloaded bool, err error) {
		err = s.session(ctx, func(conn *pgx.Conn) (err error) {
			var names string
			if err := conn.QueryRow(ctx, "SHOW synchronous_standby_names").Scan(&names); err != nil {
				return err
			}
			reloaded = names == next.standbyNames()
			if reloaded {
				marker, err = proveInForce(ctx, conn, next)
			}
			return err
		})
		return reloaded, err
	})
	if err != nil {
		return 0, fmt.Errorf("put the quorum in force: %w", err)
	}
	return marker, s.assignRole(primaryRole(quorum))
}

// proveInForce returns once no process can release a commit by an older setting. The marker
// is a position in the WAL after every commit that one has released.
func proveInForce(ctx context.Context, conn *pgx.Conn, role assignedRole) (marker ha.LSN, err error) {
	if role.Weakest == 0 {
		// Commits wait only once the checkpointer has reloaded, which it does
		// between checkpoints. The first may have begun too early.
		if err := execute(ctx, conn, "CHECKPOINT", "CHECKPOINT"); err != nil {
			return 0, err
		}
	}
	if err := endStaleSenders(ctx, conn, role); err != nil {
		return 0, err
	}
	err = conn.QueryRow(ctx, writeMarker).Scan(&marker)
	return marker, err
}

// endStaleSenders ends the WAL senders that may still have an older quorum, and sees them gone.
func endStaleSenders(ctx context.Context, conn *pgx.Conn, role assignedRole) error {
	const (
		staleQuery = `SELECT coalesce(array_agg(pid), '{}') FROM pg_stat_replication
			WHERE sync_priority > 0 AND ($1 OR application_name <> ALL ($2))`
		endQuery = `SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_get_wal_senders() WHERE pid = ANY ($1)`
	)
	names := make([]string, len(role.Quorum.Voters))
	for i, voter := range role.Quorum.Voters {
		names[i] = StandbyName(voter)
	}
	// A sender shows by its priority that it is off the list, but nothing shows
	// that it has learnt of a higher number.
	raised := role.Quorum.Acks > max(role.Weakest, 1)
	var stale []int32
	if err := conn.QueryRow(ctx, staleQuery, raised, names).Scan(&stale); err != nil {
		return err
	}
	return await(ctx, func() (gone bool, err error) {
		err = conn.QueryRow(ctx, endQuery, stale).Scan(&gone)
		return gone, err
	})
}
