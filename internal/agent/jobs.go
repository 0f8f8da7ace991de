package agent

import (
	"context"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// results are what the archiver's jobs have told. They belong to the loop.
type results struct {
	archives              map[string]report.Archive
	backup, restore, seed report.Work
	// notices has those of obstacle and imported that are not nil.
	notices []report.Notice
	// obstacle is why initdb does not run, and imported what an import has left to say.
	obstacle, imported *report.Notice
	// drained is set once a standby cluster that is to be promoted has all of its archive.
	drained bool
	// flush is the job for when this member, last a primary, has left.
	flush job.Job
}

// wantedJobs gives those that should be running, by kind.
func (a *Agent) wantedJobs() map[job.Kind]job.Job {
	status, state, wanted := a.machine.Status(), &a.state, map[job.Kind]job.Job{}
	record, orders := &status.Record, &state.Orders
	base := job.Job{Site: a.server.Site(), Archive: job.ArchiveOf(record)}
	if j, archival := base, a.machine.Archival(); archival.Pending() {
		j.Backup, j.End, j.Term = state.Backup, archival.End, record.Term
		wanted[job.Seal] = j
	}
	if record.SystemID == "" || status.Restoring {
		return wanted
	}
	storage := func(name string) []desired.Storage {
		return slices.DeleteFunc(slices.Clone(state.Backup.Storages), func(s desired.Storage) bool { return s.Name != name })
	}
	open := status.Data == ha.DataReady && (status.Role == ha.RolePrimary || status.Role == ha.RoleStandby)
	if j := base; record.Standby {
		if open && state.Source != nil && state.Source.Storage != nil && !a.results.drained {
			j.Source = *state.Source
			wanted[job.Follow] = j
		}
		return wanted
	}
	if j := base; open && len(state.Backup.Storages) > 0 {
		j.Backup, j.Timeline, j.Order, j.Verified, j.Asked = state.Backup, record.Timeline, orders.Finished, orders.Drill.Verified, orders.Restore.Asked
		wanted[job.Ship] = j
	}
	// A member that is past a fork must not add to the archive.
	current := status.End.Timeline == record.Timeline
	if j, order := base, orders.Backup; open && current && order.Member == a.config.Name && !a.results.backup.Ended(order.ID) {
		if j.Backup.Storages, j.Order = storage(order.Storage), order.ID; len(j.Backup.Storages) > 0 {
			wanted[job.Backup] = j
		}
	}
	if j, order := base, orders.Restore; order.Member == a.config.Name && order.Sequence > record.Restores {
		j.Order, j.Cluster, j.Asked = strconv.FormatUint(order.Sequence, 10), job.SiblingsOf(j.Archive), order.Asked
		if from := storage(order.Storage); len(from) > 0 && !a.results.restore.Ended(j.Order) {
			j.Source = desired.Source{Storage: &from[0], Target: order.Target}
			wanted[job.Seed] = j
		}
	}
	return wanted
}

// running is a job's goroutine.
type running struct {
	job  job.Job
	stop context.CancelFunc
	done sync.WaitGroup
}

// settle keeps the start of a process out of the election that called for it.
const settle = 300 * time.Millisecond

// restorePoll is how often the machine is asked for its wishes while a restore takes over.
const restorePoll = 50 * time.Millisecond

// tendJobs starts and stops the archiver's jobs as the wanted ones change.
func (a *Agent) tendJobs(ctx context.Context) {
	all := map[job.Kind]*running{}
	var poll <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.jobsDue:
		case <-poll:
		}
		var restores, watching bool
		wanted, err := ask(a, func() map[job.Kind]job.Job {
			restores = a.state.Orders.Restore.Member == a.config.Name || a.machine.Status().Restoring || a.view.Role == ""
			a.gatherNotices()
			a.reviewRestore()
			watching = a.watchesRestore()
			return a.wantedJobs()
		})
		poll = nil
		if watching {
			poll = time.After(restorePoll)
		}
		for kind, r := range all {
			if !reflect.DeepEqual(wanted[kind], r.job) {
				r.stop()
				r.done.Wait()
				delete(all, kind)
			}
		}
		if err != nil {
			return
		}
		if !restores {
			if err := a.server.Unstage(); err != nil {
				a.config.Log.WithError(err).Warn("Could not remove the data of a restore that was given up")
			}
		}
		for kind, j := range wanted {
			if all[kind] == nil {
				ctx, stop := context.WithCancel(ctx)
				all[kind] = &running{job: j, stop: stop}
				j.Kind = kind
				all[kind].done.Go(func() {
					// A restore's election waits for a Seal.
					if kind == job.Seal || pause(ctx, settle) {
						a.carry(ctx, j)
					}
				})
			}
		}
		a.readImportNotice()
	}
}

// pause reports whether ctx is still going.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
