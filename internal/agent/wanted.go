package agent

import (
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// jobFacts is all on which it depends which of the archiver's jobs should run.
type jobFacts struct {
	name     string
	site     job.Site
	status   *ha.Status
	archival ha.Archival
	state    *desired.State
	assigned []operation.Operation
	results  *jobResults
}

// wanted gives the jobs that should be running, by kind.
func (f jobFacts) wanted() map[job.Kind]job.Job {
	record := &f.status.Record
	candidates := []func() (job.Job, bool){f.seal}
	switch {
	case record.SystemID == "" || f.status.Restoring:
	case record.Aside.Has(f.name):
	case record.OnTrial():
		// The archive is still the old version's, to which the cluster may go back.
	case record.Standby:
		candidates = append(candidates, f.follow, f.ship, f.backup)
	default:
		candidates = append(candidates, f.ship, f.backup, f.restore)
	}
	wanted := map[job.Kind]job.Job{}
	for _, candidate := range candidates {
		if j, ok := candidate(); ok {
			wanted[j.Kind] = j
		}
	}
	return wanted
}

func (f jobFacts) newJob(kind job.Kind) job.Job {
	return job.Job{Kind: kind, Site: f.site, Archive: job.ArchiveOf(&f.status.Record)}
}

// postgresOpen reports whether this member's PostgreSQL runs, on data that is whole.
func (f jobFacts) postgresOpen() bool {
	runs := f.status.Role == ha.RolePrimary || f.status.Role == ha.RoleStandby
	return runs && f.status.Data == ha.DataReady
}

func (f jobFacts) storage(name string) (desired.Storage, bool) {
	storages := f.state.Backup.Storages
	at := slices.IndexFunc(storages, func(s desired.Storage) bool { return s.Name == name })
	if at < 0 {
		return desired.Storage{}, false
	}
	return storages[at], true
}

// seal archives the WAL that a restore in place is about to leave behind.
func (f jobFacts) seal() (job.Job, bool) {
	j := f.newJob(job.Seal)
	j.Backup = f.state.Backup
	j.End = f.archival.End
	j.Term = f.status.Record.Term
	return j, f.archival.Pending()
}

// follow takes a standby cluster's WAL from its source's archive.
func (f jobFacts) follow() (job.Job, bool) {
	j := f.atSource(job.Follow)
	return j, j.Source.Storage != nil && replays(f.status)
}

// replays is also true of a standby that needs more WAL before it opens.
func replays(status *ha.Status) bool {
	return status.Data == ha.DataReady && (status.Role == ha.RoleStandby || status.Role == ha.RoleStarting)
}

func (f jobFacts) atSource(kind job.Kind) job.Job {
	j := f.newJob(kind)
	if source := f.state.SourceToFollow(); source != nil {
		j.Source = *source
	}
	return j
}

// onClustersHistory is false of a member of a standby cluster whose WAL the source has abandoned.
// What the cluster wrote itself counts until it has begun a new archive.
func (f jobFacts) onClustersHistory() bool {
	return !f.status.Astray || f.status.Record.Lineage.End != ha.Position{}
}

// ship archives WAL as it is written.
func (f jobFacts) ship() (job.Job, bool) {
	orders := &f.state.Orders
	j := f.newJob(job.Ship)
	j.Backup = f.state.Backup
	record := &f.status.Record
	if record.Standby {
		j.Follows = true
		j.Leads = f.status.Member == record.Leader
	} else {
		j.Timeline = record.Timeline
	}
	j.Order = orders.Finished
	j.Verified = orders.Drill.Verified
	_, restore, _ := operation.Find[operation.Restore](f.assigned)
	j.Asked = restore.Asked
	return j, f.postgresOpen() && len(f.state.Backup.Storages) > 0 && f.onClustersHistory()
}

// backup makes the backup that is assigned to this member.
func (f jobFacts) backup() (job.Job, bool) {
	o, backup, _ := operation.Find[operation.Backup](f.assigned)
	due := o.Member == f.name && !f.results.backup.Ended(string(o.ID))
	// A member that is past a fork must not add to the archive.
	onCurrentTimeline := f.status.End.Timeline == f.status.Record.Timeline
	if f.status.Record.Standby {
		onCurrentTimeline = !f.status.Astray
	}
	// One that has begun goes on through an election, and itself checks where it has ended.
	hasBegun := f.results.backup.Order == string(o.ID)
	storage, known := f.storage(backup.Storage)
	mayRun := f.postgresOpen() && (onCurrentTimeline || hasBegun)
	if !due || !known || !mayRun {
		return job.Job{}, false
	}
	j := f.newJob(job.Backup)
	j.Backup.Storages = []desired.Storage{storage}
	j.Order = string(o.ID)
	j.Type = backup.Type
	if drill := f.state.Orders.Drill; drill.Storage == storage.Name {
		j.DrillFailed = drill.Failed
	}
	return j, true
}

// restore stages the data of the restore in place that is assigned to this member.
func (f jobFacts) restore() (job.Job, bool) {
	o, restore, _ := operation.Find[operation.Restore](f.assigned)
	carriedOut := restore.Sequence <= f.status.Record.Restores
	due := o.Member == f.name && !carriedOut && !f.results.restore.Ended(restore.Order())
	storage, known := f.storage(restore.Storage)
	if !due || !known {
		return job.Job{}, false
	}
	j := f.newJob(job.Seed)
	j.Order = restore.Order()
	j.Cluster = job.SiblingsOf(j.Archive)
	j.Asked = restore.Asked
	j.Source = desired.Source{Storage: &storage, Target: restore.Target}
	return j, true
}
