// Package book decides when backups, restores in place and drills happen where there is no
// operator, and which member does them. It does no I/O. The members keep one Book in their store:
// the leader plans in it, and each member notes there how its own work is going.
package book

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

const (
	// keptEntries is how many stay to be read after they have ended.
	keptEntries = 20
	// mostOpen is how many backups may wait.
	mostOpen = 20
)

// Book is a stored format, and the answer to GET /backups.
type Book struct {
	// Entries are oldest first.
	Entries []Entry `json:"entries,omitempty"`
	// Scheduled is the time up to which each storage's schedules have been acted on.
	Scheduled map[string]time.Time `json:"scheduled,omitempty"`
	// Finished is the ID of the last backup that succeeded.
	Finished operation.ID `json:"finished,omitempty"`
	Drill    Drill        `json:"drill,omitzero"`
	// Storages names those in the configuration of each member that has any.
	Storages map[string][]string `json:"storages,omitempty"`
	// Lacking says which member the leader has seen to lack one of them, if any.
	Lacking string `json:"lacking,omitempty"`
}

// Entry is a backup or a restore in place.
type Entry struct {
	Operation operation.Operation `json:"operation"`
	// Work is what Reporter has last said of it.
	Work     report.Work `json:"work,omitzero"`
	Reporter string      `json:"reporter,omitempty"`
	Ended    time.Time   `json:"ended,omitzero"`
	// Left is the archive that a restore leaves.
	Left string `json:"left,omitempty"`
}

// Get gives the entry with an ID, if the book has it.
func (b *Book) Get(id operation.ID) (Entry, bool) {
	at := slices.IndexFunc(b.Entries, func(e Entry) bool { return e.Operation.ID == id })
	if at < 0 {
		return Entry{}, false
	}
	return b.Entries[at], true
}

// open gives the entries of a kind that have not ended.
func (b *Book) open(kind operation.Kind) (all []*Entry) {
	for i := range b.Entries {
		if o := b.Entries[i].Operation; o.Kind() == kind && !o.Ended() {
			all = append(all, &b.Entries[i])
		}
	}
	return all
}

// AskBackup adds one that a person wants.
func (b *Book) AskBackup(id operation.ID, backup operation.Backup) error {
	if len(b.open(operation.KindBackup)) >= mostOpen {
		return fmt.Errorf("%d backups are waiting already", mostOpen)
	}
	b.Entries = append(b.Entries, Entry{Operation: operation.New(id, backup)})
	return nil
}

// AskRestore adds one, and chooses its sequence and its member.
func (b *Book) AskRestore(id operation.ID, restore operation.Restore, v View) error {
	member := v.restorer(b.isEquipped(v))
	switch running := b.open(operation.KindRestore); {
	case len(running) > 0:
		return fmt.Errorf("%s is restoring already; to stop that, use howdah restore --cancel",
			running[0].Operation.Member)
	case v.Cluster.Self.Follows:
		return errors.New("a standby cluster cannot be restored in place")
	case !v.Cluster.Self.Born || member == "":
		return errors.New("no member is running that could lead")
	}
	restore.Sequence = v.Cluster.Self.Restores
	for _, e := range b.Entries {
		if earlier, isRestore := e.Operation.Parameters.(operation.Restore); isRestore {
			restore.Sequence = max(restore.Sequence, earlier.Sequence)
		}
	}
	restore.Sequence++
	restore.Asked = v.Now
	o := operation.New(id, restore)
	o.Progress = operation.Progress{Phase: operation.Running, Member: member}
	b.Entries = append(b.Entries, Entry{Operation: o, Left: v.Cluster.Archive})
	return nil
}

// CancelRestore reports whether one had yet to end. Its member may have gone too far to stop.
func (b *Book) CancelRestore(now time.Time) bool {
	running := b.open(operation.KindRestore)
	for _, e := range running {
		e.Operation.Phase, e.Operation.Message = operation.Skipped, operation.Withdrawn
		e.Ended = now
	}
	return len(running) > 0
}

// Steer adds to a member's desired state what the book asks of the members. The plan is nil
// if the member's configuration asks for no backups.
func (b *Book) Steer(state *desired.State, plan *Plan) {
	state.Orders.Notices = b.failedBackups(state.Backup.Storages)
	if b.Lacking != "" {
		notice := report.Notice{Reason: report.StoragesDiffer, Message: b.Lacking, Warning: true}
		state.Orders.Notices = append(state.Orders.Notices, notice)
	}
	if plan == nil {
		return
	}
	state.Operations = slices.Clone(state.Operations)
	for _, e := range b.Entries {
		if e.Operation.Phase == operation.Running {
			state.Assign(e.Operation)
		}
	}
	state.Orders.Finished = string(b.Finished)
	if plan.Drill == nil {
		return
	}
	state.Orders.Drill = b.Drill.order(*plan.Drill)
	if failure := b.Drill.Failure; failure != "" {
		notice := report.Notice{Reason: report.DrillFailed, Message: "the last drill failed: " + failure, Warning: true}
		state.Orders.Notices = append(state.Orders.Notices, notice)
	}
}

// lastBackupIn gives the last into a storage that has ended, and reports whether another has yet to.
func (b *Book) lastBackupIn(storage string) (last Entry, busy bool) {
	for _, e := range b.Entries {
		switch backup, isBackup := e.Operation.Parameters.(operation.Backup); {
		case !isBackup || backup.Storage != storage:
		case e.Operation.Ended():
			last = e
		default:
			busy = true
		}
	}
	return last, busy
}

func (b *Book) failedBackups(storages []desired.Storage) (notices []report.Notice) {
	for _, storage := range storages {
		if last, _ := b.lastBackupIn(storage.Name); last.Operation.Phase == operation.Failed {
			message := fmt.Sprintf("the last backup into storage %s failed: %s", storage.Name, last.Operation.Message)
			notices = append(notices, report.Notice{Reason: report.LastBackupFailed, Message: message, Warning: true})
		}
	}
	return notices
}
