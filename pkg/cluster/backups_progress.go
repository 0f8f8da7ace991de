package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func unfinished(status v1.PostgresqlBackupStatus) bool {
	return status.Phase == "" || status.Phase == v1.WorkPending || status.Phase == v1.WorkRunning
}

// worker prefers a standby that is not behind, to spare the primary.
func (v *view) worker(fit func(*member) bool) *member {
	for i := range v.members {
		m := &v.members[i]
		if m != v.leader() && v.healthy(m) && v.asStandby(m).LagBytes < book.WorkerLag && fit(m) {
			return m
		}
	}
	if leader := v.leader(); leader != nil && fit(leader) {
		return leader
	}
	return nil
}

// describeBackup gives a backup's status with the progress of its operation.
func (p *pass) describeBackup(backup *v1.PostgresqlBackup, facts operation.Facts) v1.PostgresqlBackupStatus {
	last := *backup.Status.DeepCopy()
	if !unfinished(last) {
		return last
	}
	status := v1.PostgresqlBackupStatus{Storage: p.Spec.Backup.StorageName(backup.Spec.Storage)}
	o, admitted := p.view.operations.ledger.Get(operation.ID(backup.UID))
	if !admitted {
		status.Phase = v1.WorkPending
		status.Message = "earlier backups are waiting"
		return status
	}
	status.Phase = v1.WorkPhase(o.Phase)
	status.Member = o.Member
	status.Message = shorten(o.Message, 1000)
	work := operation.Backup{}.Work(o, facts)
	switch o.Phase {
	case operation.Running:
		status.Started = cmp.Or(last.Started, stamp(p.now))
		status.Percent = work.Percent
		status.Message = work.Step
	case operation.Failed:
		status.Started = last.Started
		status.Ended = stamp(p.now)
		if o.Message == operation.NoSuchStorage {
			status.Message = fmt.Sprintf("spec.backup.storages of %s has no such storage", p.Name)
		}
	case operation.Completed:
		if work.Backup == nil {
			// The result is written to the status before the ledger is, so the cache is behind.
			return last
		}
		addResult(&status, work.Backup)
	}
	return status
}

func addResult(status *v1.PostgresqlBackupStatus, result *report.Backup) {
	status.Percent = 100
	status.Archive = result.Archive
	status.ID = result.ID
	status.Type = v1.FullBackup
	if result.Parent != "" {
		status.Type, status.Parent = v1.IncrementalBackup, result.Parent
	}
	if result.WhyFull != "" {
		status.Message = shorten("it is a full backup, because "+result.WhyFull, 1000)
	}
	status.Started = stamp(result.Began)
	status.Ended = stamp(result.Ended)
	status.SizeBytes = result.Size
	status.StoredBytes = result.StoredSize
	status.Restorable = &v1.Range{From: *status.Ended, To: *status.Ended}
}

// updateRanges brings the completed backups up to date with their storages. The statuses are
// oldest first. Each one's range ends where that of the next in its storage begins.
func (v *view) updateRanges(statuses []v1.PostgresqlBackupStatus) {
	nextBegins := map[string]time.Time{}
	for i := range slices.Backward(statuses) {
		s := &statuses[i]
		account := v.archive(s.Storage)
		if s.Phase != v1.WorkCompleted || account.Survey == nil || s.Restorable == nil {
			continue
		}
		isRemoved := s.ID < account.Survey.Oldest && job.SiblingsOf(s.Archive) == job.SiblingsOf(account.ID)
		leadsToPresent := !account.Survey.From.IsZero() && !s.Ended.Time.Before(account.Survey.From)
		switch {
		case isRemoved:
			s.Phase = v1.WorkExpired
			s.Restorable = nil
			s.Message = "retention has removed it"
		case s.Archive != account.ID:
			// Its archive has been left, so its range stays as it was.
		case !leadsToPresent:
			s.Restorable.To = s.Restorable.From
		default:
			extend(s.Restorable, account.Changed, nextBegins[s.Storage])
			nextBegins[s.Storage] = s.Ended.Time
		}
	}
}

// extend makes a range reach the newest archived commit, but not beyond a limit, unless that is zero.
func extend(restorable *v1.Range, archived, limit time.Time) {
	to := archived
	if !limit.IsZero() && limit.Before(to) {
		to = limit
	}
	if to.After(restorable.To.Time) {
		restorable.To = *stamp(to)
	}
}
