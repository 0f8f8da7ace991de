package postgres

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	standbySignal = "standby.signal"
	// receiverGrace is how long a WAL receiver may take to exit before the whole
	// server is stopped in its place.
	receiverGrace = time.Second
)

// fence cuts the server off from its old role, and reads how much WAL it holds.
func (s *Server) fence(ctx context.Context, grace time.Duration) (ha.History, error) {
	view := s.View()
	var replayed ha.LSN
	detached := false
	if s.runsAsStandby(view.Role) {
		// If this fails, the stop below does its job.
		detached = s.detach(ctx) == nil
	}
	if detached {
		replayed = view.Replayed
	} else if err := s.stop(ctx, grace); err != nil {
		return ha.History{}, err
	}
	return s.readFencedWAL(replayed)
}

// readFencedWAL finds where the WAL of a fenced server begins and ends. Unless replayed
// is zero, the WAL before it need not be read.
func (s *Server) readFencedWAL(replayed ha.LSN) (ha.History, error) {
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return ha.History{}, err
	}
	// A restartpoint may have recycled the WAL at an old observation.
	if replayed <= dir.Control.Checkpoint.LSN {
		replayed = 0
	}
	history, err := dir.History(replayed)
	if err != nil {
		return history, err
	}
	s.fenced = &history
	s.update(func() {
		s.seen.timeline = history.End.Timeline
		s.seen.oldestWAL = dir.Oldest()
	})
	return history, nil
}

// inRecovery reports whether a server in this role has been started as a standby and not told to promote.
func inRecovery(role ha.Role) bool { return role == ha.RoleStandby || role == ha.RoleStarting }

// runsAsStandby also looks for the signal file, which a promotion by hand removes.
func (s *Server) runsAsStandby(role ha.Role) bool {
	_, err := os.Stat(s.dataFile(standbySignal))
	return err == nil && inRecovery(role)
}

// detach makes a standby stop taking WAL. A reload alone does not end the WAL receiver
// while replay is paused or waits for a query.
func (s *Server) detach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, receiverGrace)
	defer cancel()
	if err := s.assignRoleAndReload(ctx, assignedRole{}); err != nil {
		return err
	}
	return s.supervisor.EndReceiver(ctx)
}

// follow makes the server a standby of task.From, or of nobody.
func (s *Server) follow(ctx context.Context, task ha.Task) error {
	var next assignedRole
	if task.From != "" {
		next = assignedRole{
			Upstream: ha.Upstream{Term: task.Term, Name: task.From},
			Address:  s.address(task.From),
			Self:     task.Self,
		}
		if next.Address == "" && task.From != ha.Source {
			return fmt.Errorf("the address of %s is not known", task.From)
		}
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	last, err := dir.Newest()
	if err != nil {
		return err
	}
	needsRestart := false
	if s.fenced != nil {
		needsRestart = headsForDeadEnd(last, s.fenced.End.Timeline, task)
		last = max(s.fenced.End.Timeline, dir.Control.Consistent.Timeline)
	}
	if task.From != "" {
		s.fenced = nil
	}
	if inRecovery(s.role()) && !needsRestart {
		return s.assignRoleAndReload(ctx, next)
	}

	if err := s.stop(ctx, 0); err != nil {
		return err
	}
	if err := s.prepareStandby(dir, last); err != nil {
		return fmt.Errorf("prepare to start as a standby: %w", err)
	}
	return s.start(ctx, next, ha.Never)
}

// headsForDeadEnd reports whether a standby has the history file of a timeline on which it
// holds no WAL, and which is not on the way to the new leader's. PostgreSQL aims for the newest
// timeline that it knows of, and turns away from it only at a restart.
func headsForDeadEnd(newest, held ha.Timeline, task ha.Task) bool {
	onTheWay := newest == task.Timeline || task.Lineage.Contains(ha.Position{Timeline: newest})
	return newest > held && !onTheWay
}

// prepareStandby removes what would lead a stopped server past the last timeline, or promote it.
func (s *Server) prepareStandby(dir *wal.Directory, last ha.Timeline) error {
	if err := dir.Forget(last); err != nil {
		return err
	}
	if err := dir.Reserve(last, last); err != nil {
		return err
	}
	if err := ignoreAbsent(os.Remove(s.dataFile(promoteSignal))); err != nil {
		return err
	}
	return os.WriteFile(s.dataFile(standbySignal), nil, 0o600)
}
