package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func (s *supervisor) start(ctx context.Context, req request) error {
	s.exclusive.Lock()
	defer s.exclusive.Unlock()
	if state, _ := s.current(); state.PID != 0 || state.Terminating && s.unwatched() {
		return errors.New("PostgreSQL is running already, or the supervisor is on its way out")
	}
	if err := s.kill(ctx, req.DataDir); err != nil {
		return err
	}
	dataDir, err := os.Stat(req.DataDir)
	if err != nil {
		return err
	}
	if req.Deadline <= clock.Now() {
		return errors.New("the lease ended before PostgreSQL could start")
	}
	pipe, output, err := s.relay()
	if err != nil {
		return err
	}
	defer pipe.Close()
	memory := watchMemory()
	req.Program = "postgres"
	pid, exited, err := s.children.start(req, pipe, syscall.SIGQUIT)
	if err != nil {
		return err
	}
	s.update(func() {
		s.state.PID = pid
		s.state.StartedAt = time.Now().UnixNano()
		s.dataDir = dataDir
	})
	go func() {
		ending := s.endingOf(pid, <-exited, memory)
		s.update(func() {
			s.state.Crashes.note(ending)
			s.state.PID, s.deadline = 0, ha.Never
			s.output = output
			s.dismissGuard()
		})
		// Backends outlive a postmaster that was killed, and go on committing.
		signalAll(processesIn(dataDir), syscall.SIGQUIT)
	}()
	_ = s.setDeadline(req.Deadline) // fails only if it has exited already
	return nil
}

func (s *supervisor) unwatched() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.watchers == 0
}

// serverDirs gives the directory at path, and the one that was there at the last
// start, in case that has been moved or deleted.
func (s *supervisor) serverDirs(path string) []os.FileInfo {
	s.mutex.Lock()
	dirs := []os.FileInfo{s.dataDir}
	s.mutex.Unlock()
	if dir, err := os.Stat(path); err == nil {
		dirs = append(dirs, dir)
	}
	return dirs
}

// kill ends every process of the server: by an immediate shutdown, which frees
// shared memory, and by SIGKILL if that is not quick.
func (s *supervisor) kill(ctx context.Context, dataDir string) error {
	signal := syscall.SIGQUIT
	patience := time.Now().Add(200 * time.Millisecond)
	_ = s.signal(signal)
	dirs := s.serverDirs(dataDir)
	var left []int
	backoff := retry.Backoff{First: time.Millisecond, Longest: 20 * time.Millisecond}
	err := retry.Until(ctx, backoff, func() bool {
		state, _ := s.current()
		left = processesIn(dirs...)
		if state.PID == 0 && len(left) == 0 {
			return true
		}
		if time.Now().After(patience) {
			signal = syscall.SIGKILL
		}
		_ = s.signal(signal)
		signalAll(left, signal)
		return false
	})
	if err != nil {
		return fmt.Errorf("%d of PostgreSQL's processes have not exited: %w", len(left), err)
	}
	if dataDir != "" {
		// After a reboot, the process id in it may belong to something else.
		_ = os.Remove(filepath.Join(dataDir, "postmaster.pid"))
	}
	return nil
}

func (s *supervisor) setDeadline(deadline ha.Instant) error {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.state.PID == 0 {
		return errNotRunning
	}
	s.deadline = deadline
	if s.timer == nil {
		s.timer = time.AfterFunc(0, s.checkDeadline)
	} else {
		s.timer.Reset(0)
	}
	return nil
}

// checkDeadline looks often, because Go's timers stand still during a suspend.
// It kills a little early, so that the server is gone when the time has come.
func (s *supervisor) checkDeadline() {
	const margin = 50 * time.Millisecond
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.deadline == ha.Never || s.state.PID == 0 {
		return
	}
	if left := s.deadline.Sub(clock.Now()) - margin; left > 0 {
		s.timer.Reset(min(left, 250*time.Millisecond))
		return
	}
	s.killAtOnce()
	go logrus.Warn("Killed PostgreSQL, because its lease was not renewed")
}

// killAtOnce does not wait. The caller holds s.mutex, and has seen that there is a postmaster.
func (s *supervisor) killAtOnce() {
	s.noteSignal(s.state.PID, syscall.SIGKILL)
	_ = syscall.Kill(s.state.PID, syscall.SIGKILL)
	signalAll(processesIn(s.dataDir), syscall.SIGKILL)
}
