// Command archiver does the agent's work on backups, in a process of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"syscall"

	"github.com/sirupsen/logrus"
	_ "golang.org/x/crypto/x509roots/fallback"

	"github.com/howdah-pg/howdah/internal/backup"
	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/backup/restore"
	"github.com/howdah-pg/howdah/internal/backup/take"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/sys/environ"
	"github.com/howdah-pg/howdah/internal/sys/logging"
	"github.com/howdah-pg/howdah/internal/sys/version"
)

func main() {
	environ.HideLibpqs()
	flushLog := logging.UseJSON()
	defer flushLog()
	// The heap is a few large buffers, and the container is the agent's.
	debug.SetGCPercent(15)
	var err error
	switch fmt.Sprint(os.Args[1:]) {
	case "[work]":
		// Elections and queries come first. The first call fails only if it leads a group already.
		_ = syscall.Setpgid(0, 0)
		_ = syscall.Setpriority(syscall.PRIO_PGRP, 0, 10)
		err = job.Serve(os.Stdin, os.Stdout, work)
	case "[drill]":
		err = drill()
	case "[dump]":
		err = awaitDump()
	case "[--version]":
		fmt.Println("archiver version", version.String())
	default:
		err = errors.New("the other programs of Howdah run this one; it has no commands for people")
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
		tell(job.Event{Notice: backup.CheckUnused(ctx, j.Backup)})
		return nil
	case job.Backup:
		return take.Backup(ctx, j, meter)
	case job.Seed:
		return restore.Seed(ctx, j, meter)
	case job.Drill:
		return drillOnHost(ctx, j, tell)
	case job.Dump:
		return dump(ctx, j, tell)
	case job.List, job.Choose:
		return archive.Browse(ctx, j, tell)
	case job.Replicate:
		return restore.Replicate(ctx, j, meter)
	case job.Finish:
		return restore.Finish(ctx, j, meter)
	case job.CatchUp:
		return restore.CatchUp(ctx, j, meter)
	case job.Replay:
		return restore.Replay(ctx, j, meter)
	case job.LookAt:
		return restore.LookAt(ctx, j, tell)
	case job.Follow:
		return restore.Follow(ctx, j, meter)
	}
	return fmt.Errorf("there is no job of the kind %q", j.Kind)
}
