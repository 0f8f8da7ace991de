package postgres

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// consumerGrace is how long the clients of a server that stops get to take what is left for
	// them. One that does not read would keep the shutdown checkpoint from beginning.
	consumerGrace = 100 * time.Millisecond
	// standbyGrace is the same for members. They also get that long to confirm the checkpoint.
	standbyGrace = 500 * time.Millisecond
	// shutdownStall is how long a shutdown may do nothing at all before it is cut short.
	shutdownStall = 30 * time.Second
)

func (s *Server) shutDown(ctx context.Context, task ha.Task) error {
	if task.Farewell {
		return s.sayFarewell(ctx)
	}
	return s.stop(ctx, ha.WhileItProgresses)
}

// stop returns once every process has exited. It tries a clean shutdown for as long as grace.
func (s *Server) stop(ctx context.Context, grace time.Duration) error {
	s.hangUp()
	s.releaser.stop()
	s.mutex.Lock()
	members := s.seen.sample.senderPIDs
	s.mutex.Unlock()
	s.update(s.seen.stopRequested)
	if grace > 0 && s.supervisor().Signal(ctx, syscall.SIGINT) == nil {
		if err := s.awaitShutdown(ctx, grace, members); err != nil {
			return err
		}
	}
	return s.Kill(ctx)
}

// shutdown follows a fast shutdown. Its methods do no I/O.
type shutdown struct {
	grace time.Duration
	began ha.Instant
	// checkpointedAt is when the shutdown checkpoint was first seen to be complete.
	checkpointedAt ha.Instant
	workedAt       ha.Instant
	turns          uint64
}

func (d *shutdown) noteControl(now ha.Instant, control wal.Control) {
	if control.SystemID != "" && control.Shutdown != ha.ShutdownCrashed && d.checkpointedAt == 0 {
		d.checkpointedAt = now
	}
}

func (d *shutdown) noteWork(now ha.Instant, work supervisor.Work) {
	if work.OnDisk || work.Turns != d.turns {
		d.workedAt = now
	}
	d.turns = work.Turns
}

func (d *shutdown) stalled(now ha.Instant) bool { return now.Sub(d.workedAt) > shutdownStall }

// overdue reports whether what is left of the server should be killed.
func (d *shutdown) overdue(now ha.Instant) bool {
	confirmationIsLate := d.checkpointedAt != 0 && now.Sub(d.checkpointedAt) > standbyGrace
	return confirmationIsLate || d.stalled(now) || now.Sub(d.began) > d.grace
}

// awaitShutdown is given the process ids of the members' WAL senders.
func (s *Server) awaitShutdown(ctx context.Context, grace time.Duration, members []int) error {
	began := clock.Now()
	progress := shutdown{grace: grace, began: began, workedAt: began}
	proddedAt := began
	return await(ctx, func() (bool, error) {
		now := clock.Now()
		control, _ := wal.ReadControl(s.DataDir)
		progress.noteControl(now, control)
		if s.role() == ha.RoleStopped {
			return true, nil
		}
		if progress.stalled(now) {
			s.Log.Warnf("Killing PostgreSQL, whose shutdown has done nothing for %s", shutdownStall)
		}
		if now.Sub(proddedAt) < consumerGrace || progress.checkpointedAt != 0 {
			return progress.overdue(now), nil
		}

		proddedAt = now
		if now.Sub(began) > standbyGrace {
			members = nil
		}
		if !control.ShuttingDown {
			// With a supervisor that is too old for this, the shutdown stalls.
			_ = s.supervisor().EndSessions(ctx, members)
		}
		work, err := s.supervisor().Inspect(ctx)
		if errors.Is(err, supervisor.ErrOutdated) {
			work.OnDisk = control.ShuttingDown
		}
		progress.noteWork(now, work)
		return progress.overdue(now), nil
	})
}

// stopForFence may have to kill a primary that hands over. So it first puts on disk what
// sessions have committed without waiting for that, as a clean shutdown would.
func (s *Server) stopForFence(ctx context.Context, grace time.Duration) error {
	mayBeCutShort := grace > 0 && grace != ha.WhileItProgresses
	if mayBeCutShort && s.role() == ha.RolePrimary {
		closing, cancel := context.WithTimeout(ctx, s.desired().FailureTimeout/2)
		defer cancel()
		err := s.session(closing, func(conn *pgx.Conn) error { return s.closeToClients(closing, conn, grace) })
		if err != nil && ctx.Err() == nil {
			s.Log.WithError(err).Warn("Could not flush the last commits, so the shutdown is waited for")
			grace = ha.WhileItProgresses
		}
	}
	return s.stop(ctx, grace)
}

// endClientsQuery leaves Howdah's own sessions, which commit nothing of a user's.
const endClientsQuery = `SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_get_activity(NULL)
	WHERE datid IS NOT NULL AND backend_type NOT IN ('walsender', 'autovacuum worker')
		AND NOT (starts_with(application_name, 'howdah') AND client_port = -1)`

// closeToClients begins a smart shutdown, which turns logins away and lets this session go on.
func (s *Server) closeToClients(ctx context.Context, conn *pgx.Conn, patience time.Duration) error {
	s.update(s.seen.stopRequested)
	if err := s.supervisor().Signal(ctx, syscall.SIGTERM); err != nil {
		return err
	}
	began := time.Now()
	err := await(ctx, func() (gone bool, err error) {
		err = conn.QueryRow(ctx, endClientsQuery).Scan(&gone)
		// A session that is slow to exit starts no further transaction.
		return gone || time.Since(began) > patience, err
	})
	if err != nil {
		return err
	}
	return execute(ctx, conn, writeMarker)
}
