package archive

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// undoPeriod is how long the newest backup of an archive that a restore in place has
// left is kept in any case. With a count of one, the backup that follows the restore
// would otherwise remove it at once.
const undoPeriod = 24 * time.Hour

// Retention says which backups stay.
type Retention struct {
	// Count keeps the newest, and Age those needed to restore to any time that recent.
	Count int
	Age   time.Duration
	// Verified is the last that a drill restored.
	Verified string
}

// Oldest gives the oldest backup to keep, of those that can be restored. All after
// it stay too.
func (r Retention) Oldest(catalogs []Catalog, now time.Time) (oldest report.Backup, ok bool) {
	var backups []report.Backup
	for _, c := range catalogs {
		// A failover could yet abandon one whose end is not archived.
		backups = append(backups, slices.DeleteFunc(c.Usable(), func(b report.Backup) bool { return !c.Mark.Contains(b.End) })...)
	}
	if len(backups) == 0 {
		return oldest, false
	}
	slices.SortFunc(backups, func(a, b report.Backup) int { return strings.Compare(a.ID, b.ID) })
	at := max(0, len(backups)-max(r.Count, 1))
	for at > 0 && (r.Count == 0 && r.Age == 0 || r.Age > 0 && backups[at].Ended.After(now.Add(-r.Age))) {
		at--
	}
	if verified := slices.IndexFunc(backups[:at], func(b report.Backup) bool { return b.ID == r.Verified }); verified >= 0 {
		at = verified
	}
	for _, c := range catalogs {
		if !c.Mark.Sealed || now.Sub(c.Mark.Time) > undoPeriod {
			continue
		}
		for i, b := range slices.Backward(backups) {
			if b.Archive == c.ID {
				at = min(at, i)
				break
			}
		}
	}
	return backups[at], true
}

// Expire removes the backups before oldest, the WAL that only they need, and what
// failed backups have left. It removes nothing unless oldest is whole.
func (s *Storage) Expire(ctx context.Context, catalogs []Catalog, oldest report.Backup, current string) error {
	for _, c := range catalogs {
		if c.Unreadable != nil {
			return c.Unreadable
		}
	}
	if err := s.Archive(oldest.Archive).checkWhole(ctx, &oldest); err != nil {
		return err
	}
	for _, c := range catalogs {
		if err := s.Archive(c.ID).expire(ctx, &c, oldest, c.ID == current); err != nil {
			return err
		}
	}
	return nil
}

func (a Archive) checkWhole(ctx context.Context, b *report.Backup) error {
	names, err := a.list(ctx, "backups/"+b.ID)
	if err == nil && len(names) <= b.Pieces+b.ManifestPieces {
		return fmt.Errorf("%s lacks some of its pieces", a.path("backups/"+b.ID))
	}
	return err
}

func (a Archive) expire(ctx context.Context, c *Catalog, oldest report.Backup, current bool) error {
	var doomed []string
	var kept []report.Backup
	for _, b := range c.Backups {
		if b.ID >= oldest.ID {
			kept = append(kept, b)
		} else if err := a.removeAll(ctx, "backups/"+b.ID, func(name string) bool { return name == backupFile }); err != nil {
			return err
		} else {
			doomed = append(doomed, b.ID)
		}
	}
	for _, id := range c.Unfinished {
		// One backup runs at a time, so one that a later has overtaken is dead.
		if len(kept) == 0 && !current || len(kept) > 0 && id < kept[len(kept)-1].ID {
			doomed = append(doomed, id)
		}
	}
	all := func(string) bool { return true }
	for _, id := range doomed {
		if err := a.removeAll(ctx, "backups/"+id, all); err != nil {
			return err
		}
	}
	switch {
	case len(kept) == 0 && (current || c.Mark.Time.After(oldest.Began)):
		return nil
	case len(kept) == 0:
		var failures []error
		for _, folder := range []string{"wal", "points", sealsFolder, "timelines"} {
			failures = append(failures, a.removeAll(ctx, folder, all))
		}
		return errors.Join(failures...)
	}
	// A backup from a standby that lagged may begin before an older one.
	first := slices.MinFunc(kept, func(a, b report.Backup) int { return int(int64(a.Start.LSN - b.Start.LSN)) })
	needed := wal.SegmentName(ha.History{}, first.Start.LSN, first.SegmentSize)
	return errors.Join(
		a.removeAll(ctx, "wal", func(name string) bool { return len(name) > 24 && name[24] == '.' && name[8:24] < needed[8:] }),
		a.removeAll(ctx, "points", func(name string) bool {
			return len(name) > 25 && name[9:25] < fmt.Sprintf("%016X", uint64(first.Start.LSN))
		}))
}

func (a Archive) removeAll(ctx context.Context, folder string, doomed func(name string) bool) error {
	names, err := a.list(ctx, folder)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, name := range names {
		if full := a.path(folder + "/" + name); doomed(name) && !strings.HasSuffix(name, "/") {
			group.Go(func() error {
				if err := a.bucket.remove(ctx, full); err != nil {
					return fmt.Errorf("remove %s: %w", full, err)
				}
				return nil
			})
		}
	}
	return group.Wait()
}
