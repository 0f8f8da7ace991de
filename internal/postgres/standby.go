package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const standbySignal = "standby.signal"

// fence cuts the server off from its old role, and reads how much WAL it holds.
func (s *Server) fence(ctx context.Context, task ha.Task) (ha.History, error) {
	if task.OfSpool {
		return s.fenceSpool(ctx, task.Self)
	}
	// The ballot says how far replay has come.
	s.hurry()
	s.hangUp()
	view := s.View()
	var replayed ha.LSN
	detached := false
	if s.runsAsStandby(view.Role) && len(view.Outgrown) == 0 {
		// If this fails, the stop below does its job.
		detached = s.detach(ctx) == nil
	}
	if detached {
		replayed = view.Replayed
	} else if err := s.stopForFence(ctx, task.Grace); err != nil {
		return ha.History{}, err
	}
	if err := s.emptySpoolIntoCopy(task.Self); err != nil {
		return ha.History{}, err
	}
	held, err := s.readFencedWAL(replayed)
	if err != nil || !task.Farewell {
		return held, err
	}
	return held, s.lookForFarewell(held)
}

// readFencedWAL finds where the WAL of a fenced server begins and ends. Unless replayed
// is zero, the WAL before it need not be read.
func (s *Server) readFencedWAL(replayed ha.LSN) (ha.History, error) {
	s.liftFence()
	history, err := wal.End(s.DataDir, replayed)
	if err != nil {
		return history, err
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return ha.History{}, err
	}
	given, err := givenWAL(dir, history.End)
	if err != nil {
		return ha.History{}, err
	}
	s.holdFence(given)
	s.update(func() {
		s.seen.foundWAL(history.End)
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
//
// The receiver flushes at most one segment before it exits. A disk that takes a lease for that has hung.
func (s *Server) detach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, s.desired().LeaseDuration)
	defer cancel()
	if err := s.assignRoleAndReload(ctx, assignedRole{}); err != nil {
		return err
	}
	return s.supervisor().EndReceiver(ctx)
}

// follow makes the server a standby of task.From, or of nobody.
func (s *Server) follow(ctx context.Context, task ha.Task) error {
	next, err := s.standbyRole(task)
	if err != nil {
		return err
	}
	// The view keeps the stand-in's upstream until PostgreSQL has its own. Without one,
	// the member would seem for a moment to follow nobody, and be refused a switchover.
	s.currentIntake().receiver.Stop()
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	last, err := dir.Newest()
	if err != nil {
		return err
	}
	fenced := s.fenced.Load()
	if fenced == nil && task.StandIn {
		return errors.New("only a fence tells from where the agent would take the WAL")
	}
	needsRestart := false
	if fenced != nil {
		held := fenced.source.History.End.Timeline
		needsRestart = headsForDeadEnd(last, held, task)
		last = max(held, dir.Control.Consistent.Timeline)
	}
	if task.From != "" {
		s.liftFence()
	}

	if inRecovery(s.role()) && !needsRestart {
		err = s.assignRoleAndReload(ctx, next)
	} else {
		err = s.restartAsStandby(ctx, dir, last, next)
	}
	s.hangUp()
	if err == nil && task.StandIn {
		sink := &standIn{dataDir: s.DataDir, held: fenced.source.History.End}
		s.takeWAL(task, sink, intake{standIn: sink})
	}
	return err
}

// catchUp has the server replay the archive's WAL, in place of the leader's.
func (s *Server) catchUp(ctx context.Context, task ha.Task) error {
	fenced := s.fenced.Load()
	if fenced == nil {
		return errors.New("only a fence tells which WAL the member lacks")
	}
	task.From = ""
	if err := s.follow(ctx, task); err != nil {
		return err
	}
	s.liftFence()
	return s.RunJob(ctx, job.Job{
		Kind:     job.CatchUp,
		Site:     s.Site(),
		Timeline: task.Timeline,
		End:      fenced.source.History.End,
		Oldest:   task.Start,
	})
}

func (s *Server) standbyRole(task ha.Task) (assignedRole, error) {
	if task.From == "" {
		return assignedRole{Follows: task.Follows}, nil
	}
	role := assignedRole{
		Upstream: ha.Upstream{Term: task.Term, Name: task.From},
		Address:  s.address(task.From),
		Self:     task.Self,
		StandIn:  task.StandIn,
		Follows:  task.Follows,
	}
	if task.From == ha.Source {
		route := s.currentRoute()
		role.Address, role.Slot = route.address, route.slot
	} else if role.Address == "" {
		return assignedRole{}, fmt.Errorf("the address of %s is not known", task.From)
	}
	return role, nil
}

func (s *Server) restartAsStandby(ctx context.Context, dir *wal.Directory, last ha.Timeline, next assignedRole) error {
	if err := s.stop(ctx, 0); err != nil {
		return err
	}
	if err := s.prepareStandby(dir, last); err != nil {
		return fmt.Errorf("prepare to start as a standby: %w", err)
	}
	s.update(func() { s.seen.startedFor = last })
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
