package upgrade

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strconv"
)

// mostJobs bounds the sessions of pg_upgrade, each of which dumps or restores one database.
const mostJobs = 4

// Prepare makes the empty server that Convert will fill. The old one may go on serving.
func (t Tools) Prepare(ctx context.Context, dirs Dirs) error {
	if err := t.Discard(ctx, dirs); err != nil {
		return err
	}
	if err := t.layDesk(nil); err != nil {
		return err
	}
	if err := t.checkPrograms(ctx); err != nil {
		return err
	}
	var more []string
	if walDir := dirs.stagedWAL(); walDir != "" {
		more = append(more, "--waldir="+walDir)
	}
	return t.initdb(ctx, t.New, t.To, dirs.Staged(), more...)
}

// Discard removes new data that has not been swapped in.
func (t Tools) Discard(ctx context.Context, dirs Dirs) error {
	if !dirs.HasStaged() {
		return nil
	}
	if err := t.New.StopStray(ctx, dirs.Staged()); err != nil {
		return err
	}
	return dirs.RemoveStaged()
}

// Convert runs pg_upgrade on data whose primary has stopped cleanly. Whatever becomes of
// that, no server is left running, and the old data can be started again.
func (t Tools) Convert(ctx context.Context, dirs Dirs) error {
	upgradeErr := t.pgUpgrade(ctx, dirs.Data, dirs.Staged())
	var stopErr error
	if upgradeErr != nil {
		stopErr = t.stopServers(context.WithoutCancel(ctx), dirs.Data, dirs.Staged())
	}
	enableErr := dirs.enableOldData()
	return errors.Join(upgradeErr, stopErr, enableErr)
}

// stopServers ends those that a run of pg_upgrade has left behind.
func (t Tools) stopServers(ctx context.Context, oldDir, newDir string) error {
	oldErr := t.Old.StopStray(ctx, oldDir)
	newErr := t.New.StopStray(ctx, newDir)
	return errors.Join(oldErr, newErr)
}

func (t Tools) pgUpgrade(ctx context.Context, oldDir, newDir string) error {
	oldBinDir, err := t.oldBinDir()
	if err != nil {
		return fmt.Errorf("find the programs of PostgreSQL %d: %w", t.Survey.Version, err)
	}
	output, err := t.run(ctx, t.New, "pg_upgrade", "--link", "--no-sync",
		"--jobs="+strconv.Itoa(min(max(runtime.NumCPU(), 2), mostJobs)),
		"--old-bindir="+oldBinDir, "--old-datadir="+oldDir, "--new-datadir="+newDir,
		"--username="+t.Survey.Superuser, "--socketdir="+t.Desk,
		"--old-port="+strconv.Itoa(port), "--new-port="+strconv.Itoa(port),
		"--old-options="+t.serverOptions(), "--new-options="+t.serverOptions())
	if err != nil {
		return t.explainFailure(newDir, output, err)
	}
	return nil
}
