package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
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
	standby := view.Role == ha.RoleStandby || view.Role == ha.RoleStarting
	if _, err := os.Stat(s.dataFile(standbySignal)); err != nil {
		standby = false
	}
	var replayed ha.LSN
	if standby && s.detach(ctx) == nil {
		replayed = view.Replayed
	} else if err := s.stop(ctx, grace); err != nil {
		return ha.History{}, err
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return ha.History{}, err
	}
	// A restartpoint may have recycled the WAL at an old observation.
	if replayed <= dir.Control.Checkpoint.LSN {
		replayed = 0
	}
	history, err := dir.History(replayed)
	if err == nil {
		s.fenced = &history
		s.update(func() { s.seen.timeline = history.End.Timeline })
	}
	return history, err
}

func (s *Server) detach(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, receiverGrace)
	defer cancel()
	if err := s.setPosture(posture{}); err != nil {
		return err
	}
	if err := s.supervisor.Signal(ctx, syscall.SIGHUP); err != nil {
		return err
	}
	return s.supervisor.EndReceiver(ctx)
}

// follow makes the server a standby of task.From, or of nobody.
func (s *Server) follow(ctx context.Context, task ha.Task) error {
	var next posture
	if task.From != "" {
		next = posture{Upstream: ha.Upstream{Term: task.Term, Name: task.From}, Address: s.address(task.From), Self: task.Self}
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
	// A server that heads for a timeline on which nothing came of it will not
	// turn to another without a restart.
	misled := false
	if s.fenced != nil {
		onTheWay := last == task.Timeline || task.Lineage.Contains(ha.Position{Timeline: last})
		misled = last > s.fenced.End.Timeline && !onTheWay
		last = max(s.fenced.End.Timeline, dir.Control.Consistent.Timeline)
	}
	if task.From != "" {
		s.fenced = nil
	}
	if role := s.View().Role; (role == ha.RoleStandby || role == ha.RoleStarting) && !misled {
		if err := s.setPosture(next); err != nil {
			return err
		}
		return s.supervisor.Signal(ctx, syscall.SIGHUP)
	}

	if err := s.stop(ctx, 0); err != nil {
		return err
	}
	err = errors.Join(dir.Forget(last), dir.Reserve(last, last), ignoreAbsent(os.Remove(s.dataFile(promoteSignal))),
		os.WriteFile(s.dataFile(standbySignal), nil, 0o600))
	if err != nil {
		return fmt.Errorf("prepare to start as a standby: %w", err)
	}
	return s.start(ctx, next, ha.Never)
}
