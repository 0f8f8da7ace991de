package agent

import (
	"context"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

const (
	// jobStartDelay keeps the start of a process out of the election that called for it.
	jobStartDelay = 300 * time.Millisecond
	// restorePoll is how often the machine is asked for its wishes while a restore takes over.
	restorePoll = 50 * time.Millisecond
)

// jobResults are what the archiver's jobs have told. They belong to the loop.
type jobResults struct {
	// archives has each storage's account, by the storage's name.
	archives              map[string]report.Archive
	backup, restore, seed report.Work
	// lastWAL is the job for when this member, last a primary, has left.
	lastWAL job.Job
}

// jobPlan is what the loop wants of the goroutine that runs the jobs.
type jobPlan struct {
	wanted map[job.Kind]job.Job
	// keepStaged is set while the data of a restore in place may still be needed.
	keepStaged bool
	// poll is set while the plan can change with no change to the member's report.
	poll bool
}

// jobFacts runs in the loop.
func (a *Agent) jobFacts() jobFacts {
	return jobFacts{
		name:     a.config.Name,
		site:     a.server.Site(),
		status:   a.machine.Status(),
		archival: a.machine.Archival(),
		state:    &a.state,
		assigned: a.operations.assigned,
		results:  &a.results,
	}
}

// planJobs runs in the loop.
func (a *Agent) planJobs() jobPlan {
	a.dropOutdatedNotices()
	a.reviewRestore()
	status := a.machine.Status()
	_, restores := a.ownRestore()
	return jobPlan{
		wanted:     a.jobFacts().wanted(),
		keepStaged: restores || status.Restoring || !a.hasObserved(),
		poll:       a.watchesRestore(),
	}
}

// keepJobsRunning starts and stops the archiver's jobs as the wanted ones change.
func (a *Agent) keepJobsRunning(ctx context.Context) {
	running := runningJobs{}
	var poll <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.jobsDue:
		case <-poll:
		}
		// Once the loop has ended the plan is empty, which stops every job.
		plan, err := ask(a, a.planJobs)
		running.stopAllBut(plan.wanted)
		if err != nil {
			return
		}
		poll = nil
		if plan.poll {
			poll = time.After(restorePoll)
		}
		if !plan.keepStaged {
			if err := a.server.Unstage(); err != nil {
				a.config.Log.WithError(err).Warn("Could not remove the data of a restore that was given up")
			}
		}
		running.start(ctx, plan.wanted, a.runJob)
		a.readImportNotice()
	}
}

// runJob sees a job through, with its retries.
func (a *Agent) runJob(ctx context.Context, j job.Job) {
	// A Seal is not delayed, because a restore's election waits for it.
	if j.Kind != job.Seal && retry.Sleep(ctx, jobStartDelay) != nil {
		return
	}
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

// runningJobs has at most one job of each kind. One that has ended stays for as long
// as it is wanted, so that it does not run again.
type runningJobs map[job.Kind]*runningJob

type runningJob struct {
	job  job.Job
	stop context.CancelFunc
	done sync.WaitGroup
}

// stopAllBut returns when every job has ended that is no longer wanted, or not as it is.
func (all runningJobs) stopAllBut(wanted map[job.Kind]job.Job) {
	for kind, running := range all {
		if j, isWanted := wanted[kind]; isWanted && j.Continues(running.job) {
			continue
		}
		running.stop()
		running.done.Wait()
		delete(all, kind)
	}
}

// start runs each wanted job that has not been started yet.
func (all runningJobs) start(ctx context.Context, wanted map[job.Kind]job.Job, run func(context.Context, job.Job)) {
	for kind, j := range wanted {
		if all[kind] != nil {
			continue
		}
		ctx, stop := context.WithCancel(ctx)
		all[kind] = &runningJob{job: j, stop: stop}
		all[kind].done.Go(func() { run(ctx, j) })
	}
}
