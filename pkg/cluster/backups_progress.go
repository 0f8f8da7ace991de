package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

func unfinished(status v1.PostgresqlBackupStatus) bool {
	return status.Phase == "" || status.Phase == v1.WorkPending || status.Phase == v1.WorkRunning
}

// worker prefers a standby that is not behind, to spare the primary.
func (v *view) worker(fit func(*member) bool) *member {
	for i := range v.members {
		if m := &v.members[i]; m != v.leader() && v.healthy(m) && v.asStandby(m).LagBytes < 256<<20 && fit(m) {
			return m
		}
	}
	if leader := v.leader(); leader != nil && fit(leader) {
		return leader
	}
	return nil
}

// backupStatuses gives the next status of each backup. One runs at a time.
func backupStatuses(p *v1.Postgresql, v *view, backups []v1.PostgresqlBackup, now time.Time) []v1.PostgresqlBackupStatus {
	statuses := make([]v1.PostgresqlBackupStatus, len(backups))
	running := slices.IndexFunc(backups, func(b v1.PostgresqlBackup) bool { return b.Status.Phase == v1.WorkRunning })
	for i := range backups {
		if statuses[i] = *backups[i].Status.DeepCopy(); !unfinished(statuses[i]) {
			continue
		}
		if statuses[i] = advanceBackup(p, v, &backups[i], running < 0 || running == i, now); statuses[i].Phase == v1.WorkRunning {
			running = i
		}
	}
	// Each one's range ends where the next one's begins.
	next := map[string]time.Time{}
	for i := range slices.Backward(statuses) {
		s := &statuses[i]
		account := v.archive(s.Storage)
		if s.Phase != v1.WorkCompleted || account.Survey == nil || s.Restorable == nil {
			continue
		}
		switch from := account.Survey.From; {
		case s.ID < account.Survey.Oldest && job.SiblingsOf(s.Archive) == job.SiblingsOf(account.ID):
			s.Phase, s.Restorable, s.Message = v1.WorkExpired, nil, "retention has removed it"
		case s.Archive != account.ID:
		case from.IsZero() || s.Ended.Time.Before(from):
			s.Restorable.To = s.Restorable.From
		default:
			if to := account.Changed; to.After(s.Restorable.To.Time) && (next[s.Storage].IsZero() || s.Restorable.To.Time.Before(next[s.Storage])) {
				s.Restorable.To = *stamp(slices.MinFunc([]time.Time{to, cmp.Or(next[s.Storage], to)}, time.Time.Compare))
			}
			next[s.Storage] = s.Ended.Time
		}
	}
	return statuses
}

func advanceBackup(p *v1.Postgresql, v *view, backup *v1.PostgresqlBackup, itsTurn bool, now time.Time) v1.PostgresqlBackupStatus {
	s := v1.PostgresqlBackupStatus{Phase: v1.WorkPending, Storage: p.Spec.Backup.StorageName(backup.Spec.Storage)}
	m := v.named(backup.Status.Member)
	var work report.Work
	if m != nil && m.report != nil && m.report.Backup.Order == string(backup.UID) {
		work = m.report.Backup
	} else if m != nil && !v.healthy(m) && m != v.leader() {
		m = nil
	}
	if m != nil && !m.ready() && work.Backup == nil && work.Failure == "" || m == nil {
		m, work = v.worker(func(*member) bool { return true }), report.Work{}
	}
	switch b := work.Backup; {
	case !p.Spec.Backup.HasStorage(s.Storage):
		s.Phase, s.Ended, s.Message = v1.WorkFailed, stamp(now), fmt.Sprintf("spec.backup.storages of %s has no such storage", p.Name)
	case b != nil:
		s.Phase, s.Percent, s.Member, s.Archive, s.ID, s.Started, s.Ended = v1.WorkCompleted, 100, m.name, b.Archive, b.ID, stamp(b.Began), stamp(b.Ended)
		s.SizeBytes, s.StoredBytes, s.Restorable = b.Size, b.StoredSize, &v1.Range{From: *s.Ended, To: *s.Ended}
	case work.Failure != "":
		s.Phase, s.Member, s.Started, s.Ended, s.Message = v1.WorkFailed, m.name, backup.Status.Started, stamp(now), shorten(work.Failure, 1000)
	case !itsTurn:
		s.Message = "another backup is running"
	case m == nil:
		s.Message = "the cluster has no leader"
	case m.report.Follows:
		s.Message = "a standby cluster takes no backups"
	default:
		s.Phase, s.Member, s.Started, s.Percent, s.Message = v1.WorkRunning, m.name, cmp.Or(backup.Status.Started, stamp(now)), work.Percent, work.Step
	}
	return s
}

// The least time from one backup to another that no schedule asks for.
const (
	afterSuccess = 15 * time.Second
	afterFailure = 2 * time.Minute
)

// backupDue gives the time for which a storage needs a backup, if it does, and
// when to ask again. It moves the status's Scheduled on.
func backupDue(p *v1.Postgresql, v *view, s *v1.StorageStatus, backups []v1.PostgresqlBackup, finished string, now time.Time) (due, again time.Time) {
	s.Scheduled = cmp.Or(s.Scheduled, stamp(now))
	earliest := func(after time.Time) (next time.Time) {
		for _, schedule := range p.Spec.Backup.Schedules {
			if at := schedule.Cron.Next(after); cmp.Or(schedule.Storage, s.Name) == s.Name && (next.IsZero() || at.Before(next)) {
				next = at
			}
		}
		return next
	}
	if next := earliest(s.Scheduled.Time); !next.IsZero() && !next.After(now) {
		due, s.Scheduled = next, stamp(now)
	}
	again = earliest(s.Scheduled.Time)
	var rested time.Time
	for _, b := range backups {
		switch {
		case p.Spec.Backup.StorageName(b.Spec.Storage) != s.Name, b.Status.Phase == v1.WorkSkipped:
		case unfinished(b.Status):
			return time.Time{}, again
		case b.Status.Phase == v1.WorkFailed:
			rested = timeOf(b.Status.Ended).Add(afterFailure)
		default:
			rested = timeOf(b.Status.Ended).Add(afterSuccess)
		}
	}
	switch account := v.archive(s.Name); {
	case p.Spec.Hibernate || v.newest != nil && v.newest.Follows:
		return time.Time{}, again
	case !due.IsZero() || account.Survey == nil || !account.Survey.From.IsZero() || account.Survey.After != finished || account.Failure != "":
		return due, again
	case rested.After(now):
		return due, rested
	}
	return now.Truncate(afterSuccess), now.Add(afterSuccess)
}
