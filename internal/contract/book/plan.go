package book

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/sys/period"
)

// The least time from one backup to another that no schedule asks for.
const (
	AfterSuccess = 15 * time.Second
	AfterFailure = 2 * time.Minute
	// WorkerLag is how far behind a standby may be, and still be given a backup or a restore.
	WorkerLag = 256 << 20
)

// Plan says when backups and drills are due.
type Plan struct {
	Schedules Schedules
	// Drill is nil if there are to be none.
	Drill *DrillPlan
}

// DrillPlan says when to restore a storage's latest point, and how to check it.
type DrillPlan struct {
	Cron                     period.Cron
	Storage, Database, Query string
	// Dir is the copy's data directory. If it is empty, that is beside the member's own.
	Dir string
}

// Schedule says when to take backups into a storage, or with none named into each.
type Schedule struct {
	Cron    period.Cron
	Storage string
	Type    operation.BackupType
}

// Schedules are all those of a cluster.
type Schedules []Schedule

func (s Schedule) isFor(storage string) bool { return s.Storage == "" || s.Storage == storage }

// Next gives the first time after another at which a storage is due a backup, or zero.
func (all Schedules) Next(storage string, after time.Time) (next time.Time) {
	for _, schedule := range all {
		if at := schedule.Cron.Next(after); schedule.isFor(storage) && (next.IsZero() || at.Before(next)) {
			next = at
		}
	}
	return next
}

// Type gives that of the one backup which stands for all that are due between two times.
func (all Schedules) Type(storage string, after, until time.Time) operation.BackupType {
	var types []operation.BackupType
	for _, schedule := range all {
		if schedule.isFor(storage) && !schedule.Cron.Next(after).After(until) {
			types = append(types, schedule.Type)
		}
	}
	switch {
	case slices.Contains(types, operation.FullBackup):
		return operation.FullBackup
	case len(types) == 0 || slices.Contains(types, ""):
		return ""
	}
	return operation.IncrementalBackup
}
