package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// stopGrace bounds a clean shutdown that nobody is waiting to take over from.
	stopGrace = 30 * time.Second
	// senderGrace is how long standbys get to confirm the shutdown checkpoint. A
	// frozen one would hold the postmaster up for good.
	senderGrace = 500 * time.Millisecond
)

// start returns once the postmaster has been spawned.
func (s *Server) start(ctx context.Context, next posture, deadline ha.Instant) error {
	s.readDisk()
	s.measureDisk()
	if err := s.judgeSettings(ctx); err != nil {
		return err
	}
	// No process is left, and Kubernetes may have opened the directory to a group.
	_, err := s.scrubAutoConf()
	if err = errors.Join(err, s.setPosture(next), os.Chmod(s.DataDir, 0o700)); err != nil {
		return err
	}
	s.removeStaleSocketLocks()
	s.update(func() { s.settings.started, s.settings.stopping = s.settings.inUse, false })
	// A start that was cut short would still happen, unseen.
	state, err := s.supervisor.Start(context.WithoutCancel(ctx), deadline, "-D", s.DataDir, "--config-file="+s.runFile(configFile))
	if err != nil {
		return err
	}
	s.sawProcess(state)
	return nil
}

// removeStaleSocketLocks removes those of this data directory, whose process id
// may since have gone to something else.
func (s *Server) removeStaleSocketLocks() {
	s.mutex.Lock()
	dirs := strings.Split(s.settings.inUse.Parameters["unix_socket_directories"], ",")
	s.mutex.Unlock()
	for _, dir := range append(dirs, s.RunDir) {
		path := filepath.Join(strings.TrimSpace(dir), fmt.Sprintf(".s.PGSQL.%d.lock", s.Port))
		if !filepath.IsAbs(path) {
			// It is in the data directory, and may have come with a copy of another member's.
			_ = os.Remove(s.dataFile(path))
		} else if lock, _ := os.ReadFile(path); strings.Contains(string(lock), "\n"+s.DataDir+"\n") {
			_ = os.Remove(path)
		}
	}
}

// stop returns once every process has exited. It tries a clean shutdown for as
// long as grace.
func (s *Server) stop(ctx context.Context, grace time.Duration) error {
	s.update(func() { s.settings.stopping = true })
	if grace > 0 && s.supervisor.Signal(ctx, syscall.SIGINT) == nil {
		deadline := time.Now().Add(grace)
		err := await(ctx, func() (bool, error) {
			if control, _ := wal.ReadControl(s.DataDir); control.Shutdown != ha.ShutdownCrashed && time.Until(deadline) > senderGrace {
				deadline = time.Now().Add(senderGrace)
			}
			return s.View().Role == ha.RoleStopped || time.Now().After(deadline), nil
		})
		if err != nil {
			return err
		}
	}
	return s.Kill(ctx)
}

var errExited = errors.New("PostgreSQL exited; its log says why")

// awaitPrimary returns once the server has been seen to take writes.
func (s *Server) awaitPrimary(ctx context.Context) error {
	s.hurry()
	return await(ctx, func() (bool, error) {
		role := s.View().Role
		if role == ha.RoleStopped {
			return false, errExited
		}
		return role == ha.RolePrimary, nil
	})
}
