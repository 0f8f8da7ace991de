package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Backups lists what a storage holds, by default each.
func Backups(ctx context.Context, shelf *Shelf, t *Terminal, only string) error {
	if _, err := shelf.index(only); err != nil {
		return err
	}
	all := []report.Holding{}
	var failures error
	for _, storage := range shelf.storages {
		if only != "" && storage.Name != only {
			continue
		}
		var found []report.Holding
		j := job.Job{Kind: job.List, Source: desired.Source{Storage: &storage}}
		if err := shelf.browse(ctx, j, func(event job.Event) { found = event.Holdings }); err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", cmp.Or(storage.Name, storage.Place()), err))
			continue
		}
		if len(found) == 0 {
			found = []report.Holding{{Storage: storage.Name, Place: storage.Place(), Archives: []report.HeldArchive{}}}
		}
		all = append(all, found...)
	}
	if len(all) == 0 {
		return failures
	}
	return errors.Join(failures, emit(t, all, func(w io.Writer) {
		for i, holding := range all {
			if i > 0 {
				fmt.Fprintln(w)
			}
			describeHolding(w, holding)
		}
	}))
}

func describeHolding(w io.Writer, holding report.Holding) {
	title := holding.Place
	if holding.Storage != "" {
		title = "The storage " + holding.Storage + ", at " + holding.Place + ","
	}
	switch len(holding.Archives) {
	case 0:
		fmt.Fprintln(w, title, "holds nothing.")
	case 1:
		fmt.Fprintln(w, title, "holds one archive.")
	default:
		fmt.Fprintln(w, title, "holds", len(holding.Archives), "archives.")
	}
	for _, held := range holding.Archives {
		fmt.Fprintln(w)
		describeArchive(w, held)
	}
}

func describeArchive(w io.Writer, held report.HeldArchive) {
	fmt.Fprint(w, "Archive ", held.ID)
	if len(held.Backups) > 0 {
		fmt.Fprintf(w, ": PostgreSQL %d, %s of WAL before compression",
			held.Backups[0].Version, health.Bytes(held.WALBytes))
	}
	if held.Sealed {
		fmt.Fprint(w, ", left by a restore")
	}
	fmt.Fprintln(w)
	for _, r := range held.Ranges {
		to := stamp(r.To)
		if r.To.IsZero() {
			to = "where WAL is missing"
		}
		fmt.Fprintf(w, "  Restorable from %s to %s (LSN %s to %s)\n", stamp(roundUp(r.From)), to, r.FromLSN, r.ToLSN)
	}
	if len(held.Ranges) == 0 {
		fmt.Fprintln(w, "  Not restorable: it has no whole backup")
	}
	table := newTable(w)
	if len(held.Backups) > 0 {
		fmt.Fprintln(table, "  BACKUP\tTYPE\tENDED\tDATA\tSTORED\tNOTE")
	}
	for _, b := range held.Backups {
		kind, note := v1.FullBackup, ""
		if b.Parent != "" {
			kind, note = v1.IncrementalBackup, "builds on "+b.Parent
		}
		if b.Unusable != "" {
			note = "cannot be restored: " + b.Unusable
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\t%s\t%s\t%s\n",
			b.ID, kind, stamp(roundUp(b.Ended)), health.Bytes(b.Size), health.Bytes(b.StoredSize), note)
	}
	table.Flush()
	for _, point := range held.Points {
		fmt.Fprintf(w, "  Restore point %q at %s\n", point.Name, point.LSN)
	}
	if held.Unreadable != "" {
		fmt.Fprintln(w, "  Passed over:", oneLine(held.Unreadable))
	}
}

// roundUp gives a whole second that a restore from a backup which ended then can go to.
func roundUp(at time.Time) time.Time { return at.Add(time.Second - 1).Truncate(time.Second) }

// archivingLag is how long a commit may take to be known to have reached a storage.
const archivingLag = 2 * time.Minute

// choose finds the backup that leads to a point in one of the storages. It waits if that is
// a time so recent that a running cluster may not have archived it.
func (s *Shelf) choose(
	ctx context.Context, t *Terminal, storage int, point v1.Target,
) (source desired.Source, choice job.Choice, err error) {
	if err := checkPoint(point); err != nil {
		return source, choice, err
	}
	source = desired.Source{Storage: &s.storages[storage], Target: compile.Target(point)}
	ask := func(target desired.Target) error {
		j := job.Job{Kind: job.Choose, Source: desired.Source{Storage: source.Storage, Target: target}}
		return s.browse(ctx, j, func(event job.Event) { choice = *event.Choice })
	}
	wanted := source.Target.Time
	err = poll(ctx, func() (bool, error) {
		age := time.Since(wanted)
		if age < 0 || age > archivingLag || ask(desired.Target{Archive: point.Archive}) != nil {
			return true, nil
		}
		if choice.Latest.Before(wanted) {
			t.progress("waiting for that time to be archived")
		}
		return !choice.Latest.Before(wanted), nil
	})
	if err == nil {
		err = ask(source.Target)
	}
	source.Target.Archive = choice.Backup.Archive
	return source, choice, err
}
