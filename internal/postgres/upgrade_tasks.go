package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/postgres/upgrade"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func (c Config) upgradeDirs() upgrade.Dirs { return upgrade.DirsOf(c.DataDir) }

func (c Config) kitPath() string { return filepath.Join(c.StateDir, "upgrade.kit") }

// hideDisk keeps the view of the data directory as it is, until the function that it gives is called.
// For a while the directory will seem to be that of a running server, a stranger's, or absent.
func (s *Server) hideDisk() (show func()) {
	s.update(func() { s.diskTurn++ })
	return func() {
		s.update(func() { s.diskTurn++ })
		s.readDisk()
	}
}

// runUpgrade carries out a TaskUpgrade.
func (s *Server) runUpgrade(ctx context.Context, task ha.Task) (outcome ha.Outcome, err error) {
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	tools := s.prepared
	s.prepared = nil
	if tools == nil || tools.To != task.Version {
		return outcome, errors.New("the upgrade has not been prepared since the server's start")
	}
	dirs := s.upgradeDirs()
	origin, err := upgrade.OriginOf(dirs.Data)
	if err != nil {
		return outcome, err
	}
	return s.stageUpgraded(ctx, *tools, func() error { return upgrade.Pack(ctx, dirs, origin, s.kitPath()) })
}

// stageUpgraded runs pg_upgrade, and then meanwhile beside the flush of its result. The caller holds s.upgrading.
func (s *Server) stageUpgraded(
	ctx context.Context, tools upgrade.Tools, meanwhile func() error,
) (outcome ha.Outcome, err error) {
	dirs := s.upgradeDirs()
	s.liftFence()
	defer s.hideDisk()()
	if err := tools.Convert(ctx, dirs); err != nil {
		return outcome, err
	}
	var group errgroup.Group
	group.Go(func() error { return syncTree(ctx, dirs.Staged()) })
	group.Go(meanwhile)
	if err := group.Wait(); err != nil {
		return outcome, fmt.Errorf("put the new version's files on disk: %w", err)
	}
	control, err := wal.ReadControl(dirs.Staged())
	if err != nil {
		return outcome, err
	}
	outcome.SystemID = control.SystemID
	outcome.History, err = wal.End(dirs.Staged(), 0)
	return outcome, err
}

// link carries out a TaskLink.
func (s *Server) link(ctx context.Context, task ha.Task) error {
	if err := s.awaitReplayOfAll(ctx, task.Lineage.End); err != nil {
		return err
	}
	if err := s.stop(ctx, ha.WhileItProgresses); err != nil {
		return err
	}
	if err := s.discardStaged(ctx); err != nil {
		return err
	}
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	dirs := s.upgradeDirs()
	source := upgrade.Source{Dial: s.DialForUpgrade, Address: s.agentAddress(task.From)}
	unpack := func(kit io.Reader, _ int64) error { return upgrade.Unpack(dirs, kit) }
	if err := source.Fetch(ctx, upgrade.PartKit, unpack); err != nil {
		return err
	}
	if err := checkSystemID(dirs.Staged(), task.SystemID); err != nil {
		return err
	}
	return syncTree(ctx, dirs.Staged())
}

// awaitReplayOfAll returns at once if the standby has not got that far, since no more WAL will come.
func (s *Server) awaitReplayOfAll(ctx context.Context, end ha.Position) error {
	s.hurry()
	return await(ctx, func() (bool, error) {
		view := s.View()
		canReach := inRecovery(view.Role) && view.End.LSN >= end.LSN && !view.Replay.Paused
		return !canReach || view.Replay.At >= end.LSN, nil
	})
}

func checkSystemID(dataDir, wanted string) error {
	control, err := wal.ReadControl(dataDir)
	if err != nil {
		return fmt.Errorf("read the new version's data: %w", err)
	}
	if control.SystemID != wanted {
		return fmt.Errorf("%s is from another attempt at the upgrade", dataDir)
	}
	return nil
}

// swapInUpgraded carries out a TaskSwapIn.
func (s *Server) swapInUpgraded(task ha.Task) error {
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	return s.swapInUpgradedLocked(task.SystemID)
}

func (s *Server) swapInUpgradedLocked(systemID string) error {
	dirs := s.upgradeDirs()
	if err := checkSystemID(dirs.Staged(), systemID); err != nil {
		return err
	}
	if s.role() != ha.RoleStopped {
		return errors.New("the old version is still running")
	}
	if err := s.forgetWAL(); err != nil {
		return err
	}
	show := s.hideDisk()
	err := dirs.SwapIn()
	if _, absent := os.Stat(dirs.Data); absent != nil {
		// The view must not show the data as lost, or the member would give its identity up.
		s.update(func() { s.swapIsCutShort = true })
	}
	if err == nil {
		s.update(func() { s.swapIsCutShort = false })
		s.usePrograms(wal.DataVersion(s.DataDir))
	}
	show()
	return err
}

// discardStaged removes new data that has not been swapped in. It shares files with
// the old, and is of no use once a server has run on those.
func (s *Server) discardStaged(ctx context.Context) error {
	dirs := s.upgradeDirs()
	if !dirs.HasStaged() {
		return nil
	}
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	return s.discardStagedLocked(ctx)
}

func (s *Server) discardStagedLocked(ctx context.Context) error {
	s.prepared = nil
	dirs := s.upgradeDirs()
	programs, _ := s.desired().ProgramsOf(wal.DataVersion(dirs.Staged()))
	if err := (upgrade.Tools{New: s.clientOf(programs)}).Discard(ctx, dirs); err != nil {
		return fmt.Errorf("remove the data of an upgrade that was given up: %w", err)
	}
	return nil
}

// clearForClone removes all that an upgrade has left, and takes the programs of the leader's version.
func (s *Server) clearForClone(ctx context.Context, version int) error {
	if err := s.discardStaged(ctx); err != nil {
		return err
	}
	if err := s.RemoveFormer(); err != nil {
		return err
	}
	s.usePrograms(version)
	return nil
}
