package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// jobRetryPause is the time between two attempts at a job.
	jobRetryPause  = 3 * time.Second
	backupAttempts = 3
	// lastWALStall is how long storages that take no WAL can hold up a pod's termination.
	lastWALStall = 10 * time.Second
)

// ship keeps the process running that archives WAL.
func (a *Agent) ship(ctx context.Context, j job.Job) {
	note := func(account report.Archive) {
		a.post(func() { a.results.noteArchive(account) })
	}
	retry.Forever(ctx, retry.Every(jobRetryPause), func() {
		err := job.Run(ctx, a.config.Archiver, j, func(event job.Event) { note(*event.Archive) })
		if err == nil || ctx.Err() != nil {
			return
		}
		for _, storage := range j.Backup.Storages {
			note(report.Archive{Storage: storage.Name, ID: j.Archive, Failure: err.Error()})
		}
	})
}

// noteArchive keeps a storage's account. A new process has yet to learn what the last
// one knew of the same archive, so that much is carried over.
func (r *jobResults) noteArchive(account report.Archive) {
	last := r.archives[account.Storage]
	sameArchive := last.ID == account.ID
	if sameArchive && account.Survey == nil {
		account.Survey = last.Survey
	}
	if sameArchive && account.Reached.IsZero() {
		account.Reached = last.Reached
		account.Changed = last.Changed
	}
	r.archives[account.Storage] = account
}

// attempt runs a job once, and keeps its progress in a field of the loop's. It returns the
// result and does not keep it, since a job with a result is no longer wanted.
func (a *Agent) attempt(ctx context.Context, j job.Job, progress *report.Work) report.Work {
	var result report.Work
	err := job.Run(ctx, a.config.Archiver, a.renewing(j), func(event job.Event) {
		result = *event.Work
		if result.Backup != nil {
			return
		}
		step := report.Work{Order: j.Order, Step: result.Step, Percent: result.Percent}
		a.post(func() { *progress = step })
	})
	if err != nil {
		if ctx.Err() == nil {
			a.config.Log.WithError(err).WithField("job", j.Kind).Warn("The archiver failed")
		}
		return report.Work{Order: j.Order, Failure: err.Error()}
	}
	result.Order = j.Order
	return result
}

// renewing gives a job the present credentials of its storages, now and whenever it asks.
func (a *Agent) renewing(j job.Job) job.Job {
	made := j
	j.Renew = func(name string) desired.Storage {
		was := made.Storage(name)
		present, _ := ask(a, func() []desired.Storage { return a.state.Backup.With(a.state.SourceToFollow()) })
		if at := slices.IndexFunc(present, was.Renews); at >= 0 {
			return present[at]
		}
		return was
	}
	j.Backup.Storages = nil
	for _, storage := range made.Backup.Storages {
		j.Backup.Storages = append(j.Backup.Storages, j.Renew(storage.Name))
	}
	if storage := made.Source.Storage; storage != nil {
		j.Source.Storage = new(j.Renew(storage.Name))
	}
	return j
}

func (a *Agent) backUp(ctx context.Context, j job.Job) {
	var result report.Work
	attempts := 0
	_ = retry.Until(ctx, retry.Every(jobRetryPause), func() bool {
		attempts++
		result = a.attempt(ctx, j, &a.results.backup)
		return result.Failure == "" || attempts == backupAttempts
	})
	if ctx.Err() == nil {
		a.post(func() { a.results.backup = result })
	}
}

// prepareLastWAL keeps the job of archiveLastWAL up to date, as the member's role changes.
func (a *Agent) prepareLastWAL(was, is report.Role) {
	record := &a.machine.Status().Record
	switch {
	case is == report.Primary:
		a.results.lastWAL = job.Job{
			Site:     a.server.Site(),
			Archive:  job.ArchiveOf(record),
			Timeline: record.Timeline,
			SystemID: record.SystemID,
		}
	case was == report.Primary:
		// Any commit after this moment is another leader's, or comes after a new start.
		a.results.lastWAL.Kind = job.Flush
		a.results.lastWAL.Asked = time.Now().UTC()
	}
}

// archiveLastWAL archives what a primary wrote last, in case the cluster is hibernating.
// It runs after the loop has ended.
func (a *Agent) archiveLastWAL(ctx context.Context) {
	j := a.results.lastWAL
	j.Backup = a.state.Backup
	stoppedAsPrimary := j.Kind == job.Flush && a.view.Shutdown == ha.ShutdownAsPrimary
	upgradedSince := a.view.SystemID != j.SystemID
	if !stoppedAsPrimary || upgradedSince || len(j.Backup.Storages) == 0 {
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stall := time.AfterFunc(lastWALStall, cancel)
	defer stall.Stop()
	// A successor archives the same WAL, and is better served by this member's quick return.
	hasSuccessor := a.reported.Leader != "" && a.reported.Leader != a.config.Name
	announce := sync.OnceFunc(func() { a.config.Log.Info("Archiving the last WAL before stopping") })
	advanced := func(job.Event) {
		announce()
		if !hasSuccessor {
			stall.Reset(lastWALStall)
		}
	}
	if err := job.Run(ctx, a.config.Archiver, j, advanced); err != nil {
		a.config.Log.WithError(err).Warn("Could not archive the last WAL; the next leader will")
	}
}

// describeArchives leaves out what changes while nothing happens.
func (a *Agent) describeArchives(record *ha.Record) []report.Archive {
	fillingAt := max(a.state.VolumeBytes/10, 48<<20)
	var all []report.Archive
	for _, storage := range a.state.Backup.Storages {
		account := a.results.archives[storage.Name]
		if account.ID != job.ArchiveOf(record) {
			account = report.Archive{Storage: storage.Name}
		}
		pending := a.view.Unarchived[layout.ArchiveSlot(storage.Name)]
		account.Reached = time.Time{}
		account.Through = 0
		account.Filling = pending > fillingAt
		if account.Failure != "" || account.Filling {
			account.Pending = coarse(pending)
		}
		all = append(all, account)
	}
	return all
}
