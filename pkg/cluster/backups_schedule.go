package cluster

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/compile"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// scheduleBackups makes a PostgresqlBackup for each storage that is due one.
func (p *pass) scheduleBackups(ctx context.Context, backups []v1.PostgresqlBackup, finished string) error {
	p.findings.storages = describeStorages(p.Postgresql, &p.view)
	for i := range p.findings.storages {
		storage := &p.findings.storages[i]
		since := timeOf(cmp.Or(storage.Scheduled, stamp(p.now)))
		wish := v1.BackupType(compile.Plan(&p.Spec).Schedules.Type(storage.Name, since, p.now))
		due := p.backupDue(storage, wish, backups, finished)
		if due.IsZero() {
			continue
		}
		// The name makes a pass that is repeated ask for the same one.
		name := fmt.Sprintf("%s-%s-%s", p.Name, storage.Name, due.UTC().Format("20060102-150405"))
		backup := p.Backup(name, storage.Name, wish)
		err := client.IgnoreAlreadyExists(p.client.Create(ctx, backup))
		if err := p.unlessRefused(backup, err); err != nil {
			return err
		}
	}
	return nil
}

// backupDue gives the time for which a storage needs a backup, or zero. That is so when a schedule
// says so, and when no backup in the storage leads to the present.
func (p *pass) backupDue(
	storage *v1.StorageStatus, wish v1.BackupType, backups []v1.PostgresqlBackup, finished string,
) time.Time {
	busy, restsUntil := p.lastBackupIn(storage.Name, backups)
	if busy && wish == v1.FullBackup {
		// The one that is running stands for any other, but may be incremental. So this one stays due.
		return time.Time{}
	}
	scheduled := p.advanceSchedule(storage)
	switch {
	case busy || p.Spec.Hibernate:
		return time.Time{}
	case !scheduled.IsZero() || !p.view.lacksBackup(storage.Name, finished):
		return scheduled
	case restsUntil.After(p.now):
		p.comeBack(restsUntil)
		return time.Time{}
	}
	p.comeBackIn(book.AfterSuccess)
	return p.now.Truncate(book.AfterSuccess)
}

// advanceSchedule gives the scheduled time that has come since the storage's Scheduled, or
// zero, and moves Scheduled on.
func (p *pass) advanceSchedule(storage *v1.StorageStatus) (due time.Time) {
	storage.Scheduled = cmp.Or(storage.Scheduled, stamp(p.now))
	next := p.nextScheduled(storage)
	if !next.IsZero() && !next.After(p.now) {
		due = next
		storage.Scheduled = stamp(p.now)
	}
	p.comeBack(p.nextScheduled(storage))
	return due
}

func (p *pass) nextScheduled(storage *v1.StorageStatus) time.Time {
	return compile.Plan(&p.Spec).Schedules.Next(storage.Name, storage.Scheduled.Time)
}

// lastBackupIn reports whether a backup into a storage has yet to end, and else how long to rest after the last.
func (p *pass) lastBackupIn(storage string, backups []v1.PostgresqlBackup) (busy bool, restsUntil time.Time) {
	for _, b := range backups {
		switch {
		case p.Spec.Backup.StorageName(b.Spec.Storage) != storage, b.Status.Phase == v1.WorkSkipped:
		case unfinished(b.Status):
			return true, time.Time{}
		case b.Status.Phase == v1.WorkFailed:
			restsUntil = timeOf(b.Status.Ended).Add(book.AfterFailure)
		default:
			restsUntil = timeOf(b.Status.Ended).Add(book.AfterSuccess)
		}
	}
	return false, restsUntil
}

// lacksBackup reports whether a storage that works is known to have no backup that leads to the
// present. A survey from before the last finished backup proves nothing.
func (v *view) lacksBackup(storage, finished string) bool {
	account := v.archive(storage)
	isCurrent := account.Survey != nil && account.Survey.After == finished
	return isCurrent && account.Survey.From.IsZero() && account.Failure == ""
}
