package restore

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/environ"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Data that another tool has restored is recovered in a scratch server, with that tool's own restore_command.

// replicaStall is how long the copy for a standby may get no more WAL and replay none.
const replicaStall = 5 * time.Minute

var (
	// recoveryLine matches what steers a recovery, in a configuration file.
	recoveryLine = regexp.MustCompile(`(?mi)^[ \t]*(restore_command|recovery_target\w*|recovery_end_command|` +
		`archive_cleanup_command|recovery_min_apply_delay|primary_conninfo|primary_slot_name)\b.*\n?`)
	targetLine = regexp.MustCompile(`(?mi)^[ \t]*recovery_target\w*\b.*\n?`)
	// The second wins over the first.
	configFiles = []string{"postgresql.conf", "postgresql.auto.conf"}
)

// runMethod runs a user's command, whose output goes to the agent's log.
func runMethod(ctx context.Context, method *desired.Method, site job.Site, meter *job.Meter) error {
	meter.Begin("running the method %s", method.Name)
	command := exec.CommandContext(ctx, method.Command[0], method.Command[1:]...)
	command.Stdout, command.Stderr = os.Stderr, os.Stderr
	command.Env = environ.Whole()
	// The command's children are in this process's group, and must not outlive the agent.
	command.Cancel = func() error { return syscall.Kill(0, syscall.SIGKILL) }
	if err := command.Run(); err != nil {
		// Its output may hold a secret, so the error only says where that is.
		return fmt.Errorf("the method %s failed, and its output is in the agent's log: %w", method.Name, err)
	}
	if _, err := wal.ReadControl(site.DataDir); err != nil {
		return fmt.Errorf("the method %s has left no data in %s: %w", method.Name, site.DataDir, err)
	}
	return nil
}

// dropLines removes those that match from the data's configuration files.
func dropLines(dataDir string, lines *regexp.Regexp) error {
	for _, name := range configFiles {
		path := filepath.Join(dataDir, name)
		text, err := os.ReadFile(path)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if !lines.Match(text) {
			continue
		}
		if err := disk.Keep(path, lines.ReplaceAll(text, nil)); err != nil {
			return err
		}
	}
	return nil
}

// startForeign starts a copy in a mode of recovery, with the recovery settings that its files have.
// Those come after the defaults, and before the settings.
func (s *scratch) startForeign(ctx context.Context, signal string, defaults, settings map[string]string) error {
	var config string
	for _, name := range slices.Sorted(maps.Keys(defaults)) {
		config += pgtext.Setting(name, defaults[name]) + "\n"
	}
	own, err := os.ReadFile(filepath.Join(s.DataDir, configFiles[0]))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	config += string(bytes.Join(recoveryLine.FindAll(own, -1), []byte("\n")))
	if err := s.write("recovery.conf", config); err != nil {
		return err
	}
	// A copy of a Patroni member would be taken for one that is to be adopted.
	for _, name := range []string{"standby.signal", "recovery.signal", "patroni.dynamic.json"} {
		if err := os.RemoveAll(filepath.Join(s.DataDir, name)); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(s.DataDir, signal), nil, 0o600); err != nil {
		return err
	}
	if err := os.Chmod(s.DataDir, 0o700); err != nil {
		return err
	}
	all := map[string]string{
		"config_file":                  s.file("recovery.conf"),
		"hot_standby":                  "off",
		"recovery_target_action":       "promote",
		"checkpoint_completion_target": "0",
		"restore_command":              inherited,
		// The user's restore_command may cost money each time.
		"wal_retrieve_retry_interval": "1s",
	}
	maps.Copy(all, settings)
	return s.start(ctx, all)
}

// Finish carries out a job of that kind.
func Finish(ctx context.Context, j job.Job, meter *job.Meter) error {
	if err := finishRecovery(ctx, j.Site, nil, meter); err != nil {
		return err
	}
	return syncAll(j.Site.DataDir)
}

// finishRecovery leaves a stopped primary, on a timeline of its own, with no recovery settings.
func finishRecovery(ctx context.Context, site job.Site, settings map[string]string, meter *job.Meter) error {
	meter.Begin("recovering the restored data")
	s, err := newScratch(site)
	if err != nil {
		return err
	}
	defer s.close()
	// With this, recovery takes what pg_wal has.
	noArchive := map[string]string{"restore_command": "exit 1"}
	// The data may be the user's only copy.
	settings = maps.Collect(maps.All(settings))
	settings["fsync"] = "on"
	for {
		err = s.startForeign(ctx, "recovery.signal", noArchive, settings)
		if err == nil {
			err = s.awaitOpen(ctx)
		}
		if !errors.Is(err, errExited) || !s.limitsRaised() {
			break
		}
	}
	if err != nil {
		return err
	}
	if err := s.stop(ctx); err != nil {
		return err
	}
	return dropLines(site.DataDir, recoveryLine)
}

// fromMethod makes a cluster's first data.
func fromMethod(ctx context.Context, j job.Job, meter *job.Meter) error {
	method := j.Source.Method
	if err := runMethod(ctx, method, j.Site, meter); err != nil {
		return err
	}
	if !method.KeepsRecovery {
		if err := dropLines(j.Site.DataDir, recoveryLine); err != nil {
			return err
		}
	}
	if err := finishRecovery(ctx, j.Site, method.Recovery, meter); err != nil {
		return err
	}
	return leaveStandby(ctx, j.Site, meter)
}

// Replicate carries out a job of that kind.
func Replicate(ctx context.Context, j job.Job, meter *job.Meter) error {
	method := j.Source.Method
	if err := runMethod(ctx, method, j.Site, meter); err != nil {
		return err
	}
	dir, err := wal.Open(j.Site.DataDir)
	if err != nil {
		return err
	}
	if dir.Control.SystemID != j.SystemID {
		return fmt.Errorf("the method %s has restored another cluster, whose system identifier is %s",
			method.Name, dir.Control.SystemID)
	}
	if err := dropLines(j.Site.DataDir, targetLine); err != nil {
		return err
	}
	if len(j.History.Forks) > 0 {
		if err := dir.Learn(j.History); err != nil {
			return err
		}
	}
	meter.Begin("replaying the WAL since the backup that %s has restored", method.Name)
	if err := replayUpTo(ctx, j); err != nil {
		return err
	}
	return dropLines(j.Site.DataDir, recoveryLine)
}

// replayUpTo gets the copy the WAL before the member's spool, from the tool's archive or else from the leader.
func replayUpTo(ctx context.Context, j job.Job) error {
	s, err := newScratch(j.Site)
	if err != nil {
		return err
	}
	defer s.close()
	start := func() error {
		return s.startForeign(ctx, "standby.signal", j.Source.Method.Recovery, map[string]string{
			"recovery_target_timeline": fmt.Sprint(j.History.End.Timeline),
			"primary_conninfo":         j.Upstream,
			"primary_slot_name":        "",
		})
	}
	if err := start(); err != nil {
		return err
	}
	var reached ha.LSN
	for movedAt := time.Now(); time.Since(movedAt) < replicaStall; {
		if err := retry.Sleep(ctx, 200*time.Millisecond); err != nil {
			return err
		}
		_, err := s.opened(ctx)
		if errors.Is(err, errExited) && s.limitsRaised() {
			err = start()
		}
		if err != nil {
			return err
		}
		// The label goes once the server has accepted the copy for this history.
		_, labelErr := wal.ReadLabel(j.Site.DataDir)
		held, endErr := wal.End(j.Site.DataDir, 0)
		if labelErr != nil && endErr == nil && held.End.LSN >= j.Oldest {
			return s.stop(ctx)
		}
		if newest := newestSegment(j.Site.DataDir); newest != reached {
			reached, movedAt = newest, time.Now()
		}
	}
	return fmt.Errorf("the copy gets no WAL after %s, from restore_command or from the leader", reached)
}

// newestSegment gives the start of the one that was last written to, or zero.
func newestSegment(dataDir string) (newest ha.LSN) {
	dir, err := wal.Open(dataDir)
	if err != nil {
		return 0
	}
	var written time.Time
	for _, segment := range dir.Segments {
		if info, err := os.Stat(dir.SegmentPath(segment)); err == nil && info.ModTime().After(written) {
			newest, written = segment.LSN, info.ModTime()
		}
	}
	return newest
}
