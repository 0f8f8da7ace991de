package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const promoteSignal = "promote"

func (s *Server) promote(ctx context.Context, task ha.Task) error {
	held := s.fenced
	if s.fenced = nil; held == nil {
		return errors.New("only a fenced standby can be promoted")
	}
	if err := s.setPosture(posture{Primary: true, Quorum: task.Quorum, Weakest: task.Quorum.Acks}); err != nil {
		return err
	}
	err := s.triggerPromotion(ctx, task, held.End.Timeline)
	if err == nil {
		err = s.awaitPrimary(ctx)
	}
	if timeline := s.View().End.Timeline; err == nil && timeline != task.Timeline {
		err = fmt.Errorf("PostgreSQL took timeline %d and not the reserved %d", timeline, task.Timeline)
	}
	if err != nil {
		// Half a promotion must not be left to finish.
		return errors.Join(err, s.Kill(context.WithoutCancel(ctx)))
	}
	return nil
}

func (s *Server) triggerPromotion(ctx context.Context, task ha.Task, current ha.Timeline) error {
	if err := s.postGuard(ctx, task.Confirmation); err != nil {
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
	if err := errors.Join(dir.Forget(task.Timeline-1), dir.Reserve(current, task.Timeline), s.supervisor.Signal(ctx, syscall.SIGHUP)); err != nil {
		return err
	}
	if err := os.WriteFile(s.dataFile(promoteSignal), nil, 0o600); err != nil {
		return err
	}
	return s.supervisor.Signal(ctx, syscall.SIGUSR1)
}

func (s *Server) resume(ctx context.Context, task ha.Task) error {
	s.fenced = nil
	if err := ignoreAbsent(os.Remove(s.dataFile(standbySignal))); err != nil {
		return err
	}
	if err := s.postGuard(ctx, task.Confirmation); err != nil {
		return err
	}
	if err := s.start(ctx, posture{Primary: true, Quorum: task.Quorum, Weakest: task.Quorum.Acks}, task.Deadline); err != nil {
		return err
	}
	return s.awaitPrimary(ctx)
}

// enforce puts a quorum in force. Reading the setting back is not enough: each
// process takes it in its own time, and until then releases commits as before.
func (s *Server) enforce(ctx context.Context, quorum ha.Quorum) (marker ha.LSN, err error) {
	next := posture{Primary: true, Quorum: quorum, Weakest: min(s.currentPosture().Weakest, quorum.Acks)}
	if _, err := s.scrubAutoConf(); err != nil {
		return 0, err
	}
	if err := errors.Join(s.setPosture(next), s.supervisor.Signal(ctx, syscall.SIGHUP)); err != nil || quorum.Acks == 0 {
		return 0, err
	}
	// Once a new session has the setting, every process has been signalled.
	err = await(ctx, func() (reloaded bool, err error) {
		err = s.session(ctx, func(conn *pgx.Conn) error {
			var names string
			err := conn.QueryRow(ctx, "SHOW synchronous_standby_names").Scan(&names)
			if reloaded = names == next.standbyNames(); err == nil && reloaded {
				marker, err = proveInForce(ctx, conn, next)
			}
			return err
		})
		return reloaded, err
	})
	if err != nil {
		return 0, fmt.Errorf("put the quorum in force: %w", err)
	}
	next.Weakest = quorum.Acks
	return marker, s.setPosture(next)
}

func proveInForce(ctx context.Context, conn *pgx.Conn, p posture) (marker ha.LSN, err error) {
	if p.Weakest == 0 {
		// Commits wait only once the checkpointer has reloaded, which it does
		// between checkpoints. The first may have begun too early.
		if err := execute(ctx, conn, "CHECKPOINT", "CHECKPOINT"); err != nil {
			return 0, err
		}
	}
	names := make([]string, len(p.Quorum.Voters))
	for i, voter := range p.Quorum.Voters {
		names[i] = StandbyName(voter)
	}
	// A sender shows by its priority that it is off the list, but nothing shows
	// that it has learnt of a higher number.
	var stale []int32
	raised := p.Quorum.Acks > max(p.Weakest, 1)
	err = conn.QueryRow(ctx, `SELECT coalesce(array_agg(pid), '{}') FROM pg_stat_replication
		WHERE sync_priority > 0 AND ($1 OR application_name <> ALL ($2))`, raised, names).Scan(&stale)
	if err != nil {
		return 0, err
	}
	err = await(ctx, func() (gone bool, err error) {
		err = conn.QueryRow(ctx, `SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_get_wal_senders() WHERE pid = ANY ($1)`, stale).Scan(&gone)
		return gone, err
	})
	if err != nil {
		return 0, err
	}
	err = conn.QueryRow(ctx, `SELECT (pg_logical_emit_message(true, 'howdah', '') - '0/0')::int8`).Scan(&marker)
	return marker, err
}
