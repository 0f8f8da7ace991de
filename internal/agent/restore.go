package agent

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// sealStall is how long the storages may take no WAL while a restore keeps the cluster
// from serving. After that the restore is given up.
const sealStall = 30 * time.Second

// stage prepares a restore in place. It is tried once: a target that is refused
// now must not come true by surprise.
func (a *Agent) stage(ctx context.Context, j job.Job) {
	result := a.prepareRestore(ctx, j)
	if ctx.Err() != nil {
		// The next attempt goes on with what has been staged.
		return
	}
	if result.Failure != "" {
		_ = a.server.Unstage() // tried again when the order goes
	}
	a.post(func() {
		a.results.restore = result
		if result.Backup != nil {
			sequence, _ := strconv.ParseUint(j.Order, 10, 64)
			a.machine.Staged(sequence)
		}
	})
}

func (a *Agent) prepareRestore(ctx context.Context, j job.Job) report.Work {
	// A storage that fails is found out before the long work, and again after it.
	if check := a.checkUndo(ctx, j, false); check.Failure != "" {
		return check
	}
	j, err := a.server.Stage(j)
	if err != nil {
		return report.Work{Order: j.Order, Failure: err.Error()}
	}
	j.Serving = a.hasPrimary()
	result := a.attempt(ctx, j, &a.results.restore)
	if result.Failure != "" {
		return result
	}
	if check := a.checkUndo(ctx, j, true); check.Failure != "" {
		return check
	}
	result.Step, result.Percent = "stopping the primary, archiving its last WAL and taking over", 0
	return result
}

// checkUndo takes the storages as they are now. They are not part of the job that stages,
// which would otherwise begin again whenever one of them changed.
func (a *Agent) checkUndo(ctx context.Context, j job.Job, needsBackup bool) report.Work {
	check, err := ask(a, func() job.Job {
		return job.Job{Kind: job.CheckUndo, Order: j.Order, Archive: j.Archive, Backup: a.state.Backup}
	})
	if err != nil {
		return report.Work{Order: j.Order, Failure: err.Error()}
	}
	check.NeedsBackup, check.Serving = needsBackup, a.hasPrimary()
	return a.attempt(ctx, check, &a.results.restore)
}

func (a *Agent) hasPrimary() bool {
	return slices.ContainsFunc(a.Cluster().Members, func(p report.Peer) bool {
		return p.Heard && p.Role == report.Primary
	})
}

// reviewRestore passes on what has become of staged data. It runs in the loop.
func (a *Agent) reviewRestore() {
	staged := a.results.restore
	sequence, _ := strconv.ParseUint(staged.Order, 10, 64)
	if staged.Backup == nil || a.machine.HoldsRestore(sequence) || a.machine.Status().Record.Restores >= sequence {
		return
	}
	if failure := a.machine.RestoreFailure(); failure != "" {
		a.results.restore = report.Work{Order: staged.Order, Failure: failure}
		return
	}
	// Another member was elected before this one could take over, so it begins again.
	a.results.restore = report.Work{}
}

// watchesRestore reports whether the machine may want a job, or give a restore up,
// with no change to this member's report.
func (a *Agent) watchesRestore() bool {
	status := a.machine.Status()
	electing := status.Record.Electing() && status.Record.Cause == ha.CauseRestore
	restore, _ := a.ownRestore()
	staged := a.results.restore.Backup != nil && restore.Sequence > status.Record.Restores
	return electing || staged
}

// seal archives the WAL that a restore in place is about to leave behind.
func (a *Agent) seal(ctx context.Context, j job.Job) {
	ended := func(failure string) {
		a.post(func() {
			a.machine.Archived(j.Term, j.End, fmt.Sprintf("%.1000s", failure))
			wake.Up(a.jobsDue)
		})
	}
	// This does not wait for the process, which a volume that hangs keeps from exiting.
	stall := time.AfterFunc(sealStall, func() { ended(fmt.Sprint("a storage took nothing for ", sealStall)) })
	j.Asked = time.Now().UTC()
	err := job.Run(ctx, a.config.Archiver, j, func(job.Event) { stall.Reset(sealStall) })
	stall.Stop()
	switch {
	case ctx.Err() != nil:
	case err != nil:
		a.config.Log.WithError(err).Warn("Could not archive the last WAL before a restore")
		ended(err.Error())
	default:
		a.config.Log.WithField("end", j.End.String()).Info("Archived the last WAL before a restore")
		ended("")
	}
}
