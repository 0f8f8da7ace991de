package agent

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// seedPauseFactor is how many times as long as a failed copy of a server took the next one waits.
	// A copy can load its source for hours, and this keeps it from doing so all the time.
	seedPauseFactor = 10
	// longestRestorePause bounds that for a restore from a storage, which goes on from where it was.
	longestRestorePause = 30 * time.Second
)

// seedFailure remembers a failure to copy the source.
type seedFailure struct {
	source  desired.Source
	err     error
	retryAt time.Time
}

// holdsBack reports whether it is too early to copy a source again.
func (f seedFailure) holdsBack(source desired.Source) bool {
	return time.Now().Before(f.retryAt) && reflect.DeepEqual(f.source, source)
}

// seed fills the data directory from the source. Only tasks call it.
func (a *Agent) seed(ctx context.Context, j job.Job) error {
	source := j.Source
	if a.seedFailure.holdsBack(source) {
		return a.seedFailure.err
	}
	record, _ := ask(a, func() ha.Record { return a.machine.Status().Record })
	j.Follows, j.Archive = record.Standby, job.ArchiveOf(&record)
	began := time.Now()
	result := a.attempt(ctx, j, &a.results.seed)
	if ctx.Err() != nil {
		a.post(func() { a.results.seed = report.Work{} })
		return ctx.Err()
	}
	a.post(func() { a.results.seed = report.Work{Failure: result.Failure} })
	if result.Failure == "" {
		a.seedFailure = seedFailure{}
		return nil
	}
	pause := seedPauseFactor * time.Since(began)
	if source.Storage != nil {
		pause = min(pause, longestRestorePause)
	}
	a.seedFailure = seedFailure{source: source, err: errors.New(result.Failure), retryAt: time.Now().Add(pause)}
	return a.seedFailure.err
}

// seedsTowardsOtherTarget reports whether a copy is under way that would end at a target
// other than that of the next source.
func (a *Agent) seedsTowardsOtherTarget(next *desired.Source) bool {
	present := a.state.Source
	seeding := present != nil && a.results.seed.Step != "" && !a.reported.Born
	return seeding && (next == nil || next.Target != present.Target)
}

// forgetFailureOfOtherSource keeps status from naming a fault that an edit may have mended.
// Another member may make the next attempt, so this one's would never replace it.
func (a *Agent) forgetFailureOfOtherSource(next *desired.Source) {
	if !a.reported.Born && !reflect.DeepEqual(a.state.Source, next) {
		a.results.seed.Failure = ""
	}
}

// followArchive lays the WAL of a standby cluster's source into pg_wal.
func (a *Agent) followArchive(ctx context.Context, j job.Job) {
	a.fetchingWAL.Lock()
	defer a.fetchingWAL.Unlock()
	// A fence may have held the lock, and the cluster may have been promoted since.
	stillStandby, _ := ask(a, func() bool { return a.machine.Status().Record.Standby })
	if !stillStandby {
		return
	}
	tell := func(event job.Event) {
		a.post(func() {
			switch {
			case ctx.Err() != nil:
			case event.Look != nil:
				a.sawSource(*event.Look, nil)
			default:
				a.results.seed = *event.Work
			}
		})
	}
	retry.Forever(ctx, retry.Every(jobRetryPause), func() {
		err := job.Run(ctx, a.config.Archiver, a.renewing(j), tell)
		if err == nil || ctx.Err() != nil {
			return
		}
		a.post(func() {
			a.results.seed = report.Work{Failure: err.Error()}
			a.sawSource(job.Look{SourceLook: ha.SourceLook{At: clock.Now()}}, err)
		})
	})
	a.post(func() { a.results.seed = report.Work{} })
}

// followsArchive reports whether the source of a standby cluster is an archive.
func (a *Agent) followsArchive() bool {
	source := a.state.SourceToFollow()
	return source != nil && source.Storage != nil
}

// trails reports whether the cluster is meant to stay behind its source.
func (a *Agent) trails() bool { return a.state.WantsStandby() && a.state.Source.Delay > 0 }

// takesStreamItself stays true while a promotion catches up, so that the stream is not interrupted.
func (a *Agent) takesStreamItself() bool {
	source := a.state.SourceToFollow()
	return source != nil && source.Server != nil && source.Delay > 0
}

// lacksLastWAL reports whether a storage that works has yet to get the WAL up to a demotion.
func (a *Agent) lacksLastWAL(record *ha.Record) bool {
	hasIt := a.view.Role == ha.RoleStandby && a.view.End == record.Demoted
	return hasIt && slices.ContainsFunc(a.state.Backup.Storages, func(storage desired.Storage) bool {
		account := a.results.archives[storage.Name]
		return account.Failure == "" && account.Through < record.Demoted.LSN
	})
}

// runForTask runs a job that brings a standby up to its leader. Only tasks call it.
func (a *Agent) runForTask(ctx context.Context, j job.Job) error {
	j, err := ask(a, func() job.Job {
		j.Backup.Storages = a.state.Backup.Storages
		j.Archive = job.ArchiveOf(&a.machine.Status().Record)
		return j
	})
	if err != nil {
		return err
	}
	return job.Run(ctx, a.config.Archiver, a.renewing(j), func(event job.Event) {
		a.config.Log.WithFields(logrus.Fields{"job": j.Kind, "percent": event.Work.Percent}).Info(event.Work.Step)
	})
}
