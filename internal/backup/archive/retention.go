package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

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
func (r Retention) Oldest(catalogs []Catalog, now time.Time) (oldest Backup, ok bool) {
	var backups []Backup
	for _, c := range catalogs {
		// A failover could yet abandon one whose end is not archived.
		unarchived := func(b Backup) bool { return !c.Mark.Contains(b.End) }
		backups = append(backups, slices.DeleteFunc(c.Usable(), unarchived)...)
	}
	if len(backups) == 0 {
		return oldest, false
	}
	slices.SortFunc(backups, func(a, b Backup) int { return strings.Compare(a.ID, b.ID) })
	at := max(0, len(backups)-max(r.Count, 1))
	for at > 0 && r.needsOneBefore(backups[at], now) {
		at--
	}
	isVerified := func(b Backup) bool { return b.ID == r.Verified }
	if verified := slices.IndexFunc(backups[:at], isVerified); verified >= 0 {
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

// needsOneBefore reports whether times before the end of a backup must stay restorable.
func (r Retention) needsOneBefore(backup Backup, now time.Time) bool {
	keepsAll := r.Count == 0 && r.Age == 0
	return keepsAll || r.Age > 0 && backup.Ended.After(now.Add(-r.Age))
}

// Expire removes the backups before oldest, the WAL that only they need, and what
// failed backups have left. It removes nothing unless oldest is whole.
func (s *Storage) Expire(ctx context.Context, catalogs []Catalog, oldest Backup, current string) error {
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

func (a Archive) checkWhole(ctx context.Context, b *Backup) error {
	names, err := a.list(ctx, "backups/"+b.ID)
	if err == nil && len(names) <= b.Pieces+b.ManifestPieces {
		return fmt.Errorf("%s lacks some of its pieces", a.path("backups/"+b.ID))
	}
	return err
}

func (a Archive) expire(ctx context.Context, c *Catalog, oldest Backup, current bool) error {
	var doomed []string
	var kept []Backup
	for _, b := range c.Backups {
		if b.ID >= oldest.ID {
			kept = append(kept, b)
			continue
		}
		// The description goes first, so that a backup that is half removed no longer counts.
		isDescription := func(name string) bool { return name == backupFile }
		if err := a.removeAll(ctx, "backups/"+b.ID, isDescription); err != nil {
			return err
		}
		doomed = append(doomed, b.ID)
	}
	for _, id := range c.Unfinished {
		// One backup runs at a time, so one that a later has overtaken is dead.
		overtaken := len(kept) > 0 && id < kept[len(kept)-1].ID
		abandoned := len(kept) == 0 && !current
		if overtaken || abandoned {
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
	first := slices.MinFunc(kept, func(a, b Backup) int { return cmp.Compare(a.Start.LSN, b.Start.LSN) })
	return a.removeWALBefore(ctx, first)
}

// removeWALBefore removes the segments and restore points of every timeline that lie before a
// backup. Their names give a place in hexadecimal of a fixed width, so they compare as text.
func (a Archive) removeWALBefore(ctx context.Context, first Backup) error {
	const timelineDigits, placeDigits = 8, 16
	firstSegment := wal.SegmentName(ha.History{}, first.Start.LSN, first.SegmentSize)[timelineDigits:]
	firstPoint := fmt.Sprintf("%016X", uint64(first.Start.LSN))
	walErr := a.removeAll(ctx, "wal", func(name string) bool {
		segment, _, hasSuffix := strings.Cut(name, ".")
		return hasSuffix && len(segment) == timelineDigits+placeDigits && segment[timelineDigits:] < firstSegment
	})
	pointsErr := a.removeAll(ctx, "points", func(name string) bool {
		const placeAt = timelineDigits + len("-")
		return len(name) > placeAt+placeDigits && name[placeAt:placeAt+placeDigits] < firstPoint
	})
	return errors.Join(walErr, pointsErr)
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
