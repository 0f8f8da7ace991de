package book

import (
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Advance makes the changes that are the viewing member's to make.
func (b *Book) Advance(v View) {
	self := &v.Cluster.Self
	b.noteOwnStorages(v)
	b.noteOwnWork(v)
	restoresAlone := self.Leader == "" && slices.ContainsFunc(b.open(operation.KindRestore), func(e *Entry) bool {
		return e.Operation.Member == self.Name
	})
	if self.Leads() {
		b.schedule(v)
		b.Drill.plan(v, b.isEquipped(v))
		b.Lacking = b.findLacking(v)
	}
	if self.Leads() || restoresAlone {
		b.advanceOperations(v)
	}
	b.trim()
}

func (b *Book) noteOwnWork(v View) {
	self := &v.Cluster.Self
	for i := range b.Entries {
		e := &b.Entries[i]
		if e.Operation.Phase != operation.Running || e.Operation.Member != self.Name {
			continue
		}
		var work report.Work
		var order, storage string
		switch p := e.Operation.Parameters.(type) {
		case operation.Backup:
			work = self.Backup
			order, storage = string(e.Operation.ID), p.Storage
		case operation.Restore:
			work = self.Restore
			order, storage = p.Order(), p.Storage
		}
		if !slices.Contains(v.Storages, storage) {
			work = report.Work{Order: order, Failure: lacksStorage(self.Name, storage)}
		}
		if work.Order == order {
			e.Work, e.Reporter = work, self.Name
		}
	}
}

func lacksStorage(member, storage string) string {
	return fmt.Sprintf("the configuration of %s has no storage %s", member, storage)
}

// schedule adds a backup when a schedule says so, and when none in a storage leads to the present.
func (b *Book) schedule(v View) {
	scheduled := map[string]time.Time{}
	for _, storage := range v.Storages {
		since, known := b.Scheduled[storage]
		if !known {
			since = v.Now
		}
		next := v.Plan.Schedules.Next(storage, since)
		due := !next.IsZero() && !next.After(v.Now)
		wish := v.Plan.Schedules.Type(storage, since, v.Now)
		last, busy := b.lastBackupIn(storage)
		// One that is running stands for any other, but may be incremental.
		if staysDue := busy && wish == operation.FullBackup; due && !staysDue {
			since = v.Now
		}
		scheduled[storage] = since
		if !busy && (due || b.lacksBackup(v, storage, last)) {
			id := operation.ID(storage + "-" + v.Now.UTC().Format("20060102-150405.000"))
			backup := operation.Backup{Storage: storage, Type: wish}
			b.Entries = append(b.Entries, Entry{Operation: operation.New(id, backup)})
		}
	}
	b.Scheduled = scheduled
}

// lacksBackup reports whether a storage that works is known to have no backup that leads to the
// present. A survey from before the last finished backup proves nothing.
func (b *Book) lacksBackup(v View, storage string, last Entry) bool {
	account := v.Cluster.Self.Archive(storage)
	isCurrent := account.Survey != nil && account.Survey.After == string(b.Finished)
	rest := AfterSuccess
	if last.Operation.Phase == operation.Failed {
		rest = AfterFailure
	}
	return isCurrent && account.Survey.From.IsZero() && account.Failure == "" && v.Now.Sub(last.Ended) >= rest
}

func (b *Book) advanceOperations(v View) {
	ledger := operation.NewLedger()
	for _, e := range b.Entries {
		ledger.Operations = append(ledger.Operations, e.Operation)
	}
	ledger.Advance(b.facts(v))
	for i, o := range ledger.Operations {
		e := &b.Entries[i]
		justEnded := o.Ended() && o.Phase != e.Operation.Phase
		e.Operation = o
		if justEnded {
			e.Ended = v.Now
		}
		if justEnded && o.Kind() == operation.KindBackup && o.Phase == operation.Completed {
			b.Finished = o.ID
		}
	}
}

func (b *Book) facts(v View) operation.Facts {
	self := &v.Cluster.Self
	facts := operation.Facts{
		Now:      v.Now,
		Restores: self.Restores,
		Leader:   self.Leader,
		Members:  map[string]operation.Member{},
		Worker:   v.choose(b.isEquipped(v)),
		Storages: v.Storages,
	}
	if b.lastWentAstray(v) {
		facts.Worker = self.Leader
	}
	for _, p := range v.Cluster.Members {
		member := operation.Member{Ready: p.Heard, Healthy: v.keepsUp(p)}
		for _, e := range b.Entries {
			switch {
			case e.Reporter != p.Name || e.Operation.Ended():
			case e.Operation.Kind() == operation.KindBackup:
				member.Report.Backup = e.Work
			default:
				member.Report.Restore = e.Work
			}
		}
		facts.Members[p.Name] = member
	}
	return facts
}

// lastWentAstray reports whether the leader cannot see the last backup, as when a directory
// is not shared between the hosts. It then takes the next itself.
func (b *Book) lastWentAstray(v View) bool {
	last, found := b.Get(b.Finished)
	if !found || last.Work.Backup == nil {
		return false
	}
	survey := v.Cluster.Self.Archive(last.Operation.Parameters.(operation.Backup).Storage).Survey
	return survey != nil && survey.After == string(b.Finished) && survey.Newest.Before(last.Work.Backup.Ended)
}

func (b *Book) trim() {
	surplus := -keptEntries
	for _, e := range b.Entries {
		if e.Operation.Ended() {
			surplus++
		}
	}
	b.Entries = slices.DeleteFunc(b.Entries, func(e Entry) bool {
		goes := surplus > 0 && e.Operation.Ended()
		if goes {
			surplus--
		}
		return goes
	})
}
