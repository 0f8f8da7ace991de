package postgres

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// farewellPoll is the longest pause between the samples of a standby that waits for its source's farewell.
const farewellPoll = 20 * time.Millisecond

// sayFarewell stops the primary in any case. The fence that follows finds out whether the farewell is there.
func (s *Server) sayFarewell(ctx context.Context) error {
	err := s.session(ctx, func(conn *pgx.Conn) error {
		if err := s.closeToClients(ctx, conn, s.desired().FailureTimeout); err != nil {
			return err
		}
		_, err := conn.Exec(ctx, "SELECT pg_create_restore_point($1)", wal.FarewellPoint)
		return err
	})
	if err != nil && ctx.Err() == nil {
		s.Log.WithError(err).Warn("Could not mark the demotion in the WAL, which is tried again after a restart")
	}
	return s.stop(ctx, ha.WhileItProgresses)
}

// awaitsFarewell reports whether this is a member of a standby cluster that is to be promoted.
func (c configuration) awaitsFarewell() bool { return c.role.Follows && !c.state.WantsStandby() }

// watchForFarewell reads the end of a standby's WAL, each time that stands still at a new place.
func (s *Server) watchForFarewell() error {
	s.mutex.Lock()
	awaits := s.configuration().awaitsFarewell()
	due := s.seen.farewell.standsStill(s.end().LSN)
	replayed := s.seen.sample.replayed
	s.mutex.Unlock()
	if !awaits || !due {
		return nil
	}
	held, err := wal.End(s.DataDir, replayed)
	if err != nil {
		return err
	}
	return s.lookForFarewell(held)
}

func (s *Server) lookForFarewell(held ha.History) error {
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	found, err := dir.EndsInFarewell(held)
	if err != nil {
		return err
	}
	s.update(func() { s.seen.farewell.examined(held.End, found) })
	return nil
}

// farewellWatch is what is known of the last record in the WAL.
type farewellWatch struct {
	// end is where the WAL ended at the last sample, and settled says that it has been examined there.
	end     ha.LSN
	settled bool
	found   ha.Position
}

func (w *farewellWatch) standsStill(end ha.LSN) bool {
	if end != w.end {
		w.found = w.at(end)
		w.end = end
		w.settled = false
		return false
	}
	return !w.settled
}

func (w *farewellWatch) examined(end ha.Position, found bool) {
	w.settled = true
	w.found = ha.Position{}
	if found {
		w.found = end
	}
}

// at gives the farewell, unless the WAL has gone on since.
func (w *farewellWatch) at(end ha.LSN) ha.Position {
	if end > w.found.LSN {
		return ha.Position{}
	}
	return w.found
}
