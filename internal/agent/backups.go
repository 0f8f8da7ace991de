package agent

import (
	"context"
	"errors"
	"reflect"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	retryPause     = 3 * time.Second
	backupAttempts = 3
	// flushLimit bounds what a storage can add to a pod's termination.
	flushLimit = 10 * time.Second
)

// carry sees a job through, with its retries.
func (a *Agent) carry(ctx context.Context, j job.Job) {
	switch j.Kind {
	case job.Ship:
		a.ship(ctx, j)
	case job.Backup:
		a.backUp(ctx, j)
	case job.Seed:
		a.stage(ctx, j)
	case job.Seal:
		a.seal(ctx, j)
	case job.Follow:
		a.followArchive(ctx, j)
	}
}

func (a *Agent) ship(ctx context.Context, j job.Job) {
	note := func(account report.Archive) {
		a.post(func() {
			// A new process has yet to learn what the last one knew.
			if last := a.results.archives[account.Storage]; last.ID == account.ID {
				if account.Survey == nil {
					account.Survey = last.Survey
				}
				if account.Reached.IsZero() {
					account.Reached, account.Changed = last.Reached, last.Changed
				}
			}
			a.results.archives[account.Storage] = account
		})
	}
	for again := true; again; again = pause(ctx, retryPause) {
		err := job.Run(ctx, a.config.Archiver, j, func(event job.Event) { note(*event.Archive) })
		for _, storage := range j.Backup.Storages {
			if err != nil && ctx.Err() == nil {
				note(report.Archive{Storage: storage.Name, ID: j.Archive, Failure: err.Error()})
			}
		}
	}
}

// attempt runs a job once and keeps its progress in into, which is the loop's. The
// job's result, which makes it unwanted, is given back and not kept.
func (a *Agent) attempt(ctx context.Context, j job.Job, into *report.Work) (result report.Work) {
	err := job.Run(ctx, a.config.Archiver, j, func(event job.Event) {
		result = *event.Work
		if work := (report.Work{Order: j.Order, Step: result.Step, Percent: result.Percent}); result.Backup == nil {
			a.post(func() { *into = work })
		}
	})
	if result.Order = j.Order; err != nil {
		if result = (report.Work{Order: j.Order, Failure: err.Error()}); ctx.Err() == nil {
			a.config.Log.WithError(err).WithField("job", j.Kind).Warn("The archiver failed")
		}
	}
	return result
}

func (a *Agent) backUp(ctx context.Context, j job.Job) {
	result := a.attempt(ctx, j, &a.results.backup)
	for tries := 1; result.Failure != "" && tries < backupAttempts && pause(ctx, retryPause); tries++ {
		result = a.attempt(ctx, j, &a.results.backup)
	}
	if ctx.Err() == nil {
		a.post(func() { a.results.backup = result })
	}
}

func (a *Agent) followArchive(ctx context.Context, j job.Job) {
	// A fence waits for this, since WAL must not arrive after it.
	a.feeding.Lock()
	defer a.feeding.Unlock()
	for again, _ := ask(a, func() bool { return a.machine.Status().Record.Standby }); again; again = pause(ctx, retryPause) {
		result := a.attempt(ctx, j, &a.results.seed)
		if ctx.Err() != nil {
			return
		}
		a.post(func() {
			a.results.seed, a.results.drained = result, result.Failure == ""
			a.refreshSpec()
			wake.Up(a.jobsDue)
		})
	}
}

// seeding remembers a failure to copy the source, which may have taken hours.
type seeding struct {
	source  desired.Source
	failure error
	retryAt time.Time
}

// seed fills the data directory from the source. Only tasks call it.
func (a *Agent) seed(ctx context.Context, source desired.Source) error {
	if last := a.seeding; time.Now().Before(last.retryAt) && reflect.DeepEqual(last.source, source) {
		return last.failure
	}
	began := time.Now()
	result := a.attempt(ctx, job.Job{Kind: job.Seed, Site: a.server.Site(), Source: source}, &a.results.seed)
	if ctx.Err() != nil {
		a.post(func() { a.results.seed = report.Work{} })
		return ctx.Err()
	}
	a.post(func() { a.results.seed = report.Work{Failure: result.Failure} })
	if a.seeding = (seeding{}); result.Failure != "" {
		a.seeding = seeding{source, errors.New(result.Failure), time.Now().Add(10 * time.Since(began))}
	}
	return a.seeding.failure
}

// flush archives what a primary wrote last, in case the cluster is hibernating.
func (a *Agent) flush(ctx context.Context) {
	j := a.results.flush
	if j.Backup = a.state.Backup; j.Kind == "" || len(j.Backup.Storages) == 0 || a.view.Shutdown != ha.ShutdownAsPrimary {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, flushLimit)
	defer cancel()
	if err := job.Run(ctx, a.config.Archiver, j, func(job.Event) {}); err != nil {
		a.config.Log.WithError(err).Warn("Could not archive the last WAL; the next leader will")
	}
}

// describeArchives leaves out what changes while nothing happens.
func (a *Agent) describeArchives(record *ha.Record) (all []report.Archive) {
	for _, storage := range a.state.Backup.Storages {
		account := a.results.archives[storage.Name]
		if account.ID != job.ArchiveOf(record) {
			account = report.Archive{Storage: storage.Name}
		}
		pending := a.view.Unarchived[layout.ArchiveSlot(storage.Name)]
		account.Reached, account.Filling = time.Time{}, pending > max(a.state.VolumeBytes/10, 48<<20)
		if account.Failure != "" || account.Filling {
			account.Pending = coarse(pending)
		}
		all = append(all, account)
	}
	return all
}
