// Command archiver does the agent's work on backups, in a process of its own.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	_ "golang.org/x/crypto/x509roots/fallback"

	"github.com/howdah-pg/howdah/internal/backup"
	"github.com/howdah-pg/howdah/internal/backup/restore"
	"github.com/howdah-pg/howdah/internal/backup/take"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/sys/logging"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/version"
)

// drillStall is how long a drill may take for a twentieth of a step, or for its query.
const drillStall = 24 * time.Hour

func main() {
	flushLog := logging.UseJSON()
	defer flushLog()
	// The heap is a few large buffers, and the container is the agent's.
	debug.SetGCPercent(15)
	var err error
	switch fmt.Sprint(os.Args[1:]) {
	case "[work]":
		// Elections and queries come first. The agent has given it a group of its own.
		_ = syscall.Setpriority(syscall.PRIO_PGRP, 0, 10)
		err = job.Serve(os.Stdin, os.Stdout, work)
	case "[drill]":
		err = drill()
	case "[--version]":
		fmt.Println("archiver version", version.String())
	default:
		err = errors.New("the agent and the operator run this program; it has no commands for people")
	}
	if err != nil {
		logrus.Fatal(err)
	}
}

func work(ctx context.Context, j job.Job, tell func(job.Event)) error {
	switch meter := (&job.Meter{Tell: tell}); j.Kind {
	case job.Ship:
		return backup.Ship(ctx, j, tell)
	case job.Flush:
		return backup.Flush(ctx, j, func() { tell(job.Event{}) })
	case job.Seal:
		return backup.Seal(ctx, j, func() { tell(job.Event{}) })
	case job.CheckUndo:
		return backup.CheckUndo(ctx, j, meter)
	case job.CheckUnused:
		tell(job.Event{Notice: backup.CheckUnused(ctx, j.Backup.Storages)})
		return nil
	case job.Backup:
		return take.Backup(ctx, j, meter)
	case job.Seed:
		return restore.Seed(ctx, j, meter)
	case job.CatchUp:
		return restore.CatchUp(ctx, j, meter)
	case job.Follow:
		return restore.Follow(ctx, j, meter)
	}
	return fmt.Errorf("there is no job of the kind %q", j.Kind)
}

// drill leaves its result where Kubernetes shows it to the operator.
func drill() error {
	// This does not wait for the work to end, which a volume that hangs would keep it from.
	stall := time.AfterFunc(drillStall, func() {
		logrus.Fatal(leaveResult(report.Backup{}, errors.New("it made no progress for a day")))
	})
	restored, err := runDrill(func() { stall.Reset(drillStall) })
	stall.Stop()
	return leaveResult(restored, err)
}

func leaveResult(restored report.Backup, err error) error {
	var result report.Work
	result.Backup = &restored
	if err != nil {
		result.Failure = fmt.Sprintf("%.1000s", err)
	}
	message, _ := json.Marshal(result) // no field can fail
	return errors.Join(err, os.WriteFile("/dev/termination-log", message, 0o600))
}

func runDrill(advanced func()) (report.Backup, error) {
	encoded, err := os.ReadFile(layout.AgentDir + "/" + layout.StateKey)
	if err != nil {
		return report.Backup{}, err
	}
	state, err := desired.Decode(encoded)
	if err != nil {
		return report.Backup{}, err
	}
	ctx := context.Background()
	if err := awaitSupervisor(ctx); err != nil {
		return report.Backup{}, err
	}
	site := job.SiteOf(&state, layout.DataDir+"/pgdata", layout.RunDir)
	return restore.Drill(ctx, site, state, &job.Meter{Tell: func(event job.Event) {
		advanced()
		logrus.WithField("percent", event.Work.Percent).Info(event.Work.Step)
	}})
}

// awaitSupervisor waits for the drill's other container to start.
func awaitSupervisor(ctx context.Context) error {
	client := supervisor.Client{RunDir: layout.RunDir}
	return retry.Until(ctx, retry.Every(100*time.Millisecond), func() bool {
		_, err := client.RunAside(ctx, "postgres", "--version")
		absent := errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.ECONNREFUSED)
		return !absent
	})
}
