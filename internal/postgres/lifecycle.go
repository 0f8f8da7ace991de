package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// start returns once the postmaster has been spawned.
func (s *Server) start(ctx context.Context, next assignedRole, deadline ha.Instant) error {
	err := s.spawn(ctx, next, deadline)
	if err != nil && ctx.Err() == nil {
		s.startRefused(err)
	}
	return err
}

func (s *Server) spawn(ctx context.Context, next assignedRole, deadline ha.Instant) error {
	s.releaser.stop()
	if err := s.discardStaged(ctx); err != nil {
		return err
	}
	s.readDisk()
	s.measureDisk()
	if err := s.checkTablespaces(); err != nil {
		return err
	}
	if err := s.checkSettings(ctx, s.wantedSettings()); err != nil {
		return err
	}
	if _, err := s.scrubAutoConf(); err != nil {
		return err
	}
	if err := s.assignRole(next); err != nil {
		return err
	}
	// Kubernetes may have opened the directory to a group, and PostgreSQL would refuse it.
	if err := os.Chmod(s.DataDir, 0o700); err != nil {
		return err
	}
	s.removeStaleSocketLocks()
	s.update(func() {
		s.settings.starting()
		s.seen.startRequested()
	})
	// The request is never cancelled. The supervisor would start PostgreSQL all the same,
	// and the next task would take it for stopped.
	args := []string{"-D", s.DataDir, "--config-file=" + s.runFile(configFile)}
	by := s.supervisor()
	state, err := by.Start(context.WithoutCancel(ctx), deadline, args...)
	if err != nil {
		return err
	}
	s.sawProcess(by, state)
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

var errExited = errors.New("PostgreSQL exited")

// awaitPrimary returns once the server has been seen to take writes.
func (s *Server) awaitPrimary(ctx context.Context) error {
	s.hurry()
	return await(ctx, func() (bool, error) {
		role := s.role()
		if role == ha.RoleStopped {
			return false, errExited
		}
		if outgrown := s.outgrown(); len(outgrown) > 0 {
			return false, fmt.Errorf("PostgreSQL must first restart with the last primary's %s", report.List(outgrown))
		}
		return role == ha.RolePrimary, nil
	})
}
