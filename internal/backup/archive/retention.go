package archive

import (
	"slices"
	"strings"
	"time"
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
		unarchived := func(b Backup) bool {
			_, lacksWAL := c.Segments.lackedBy(b, c.Mark.Lineage())
			return lacksWAL || !c.Mark.Contains(b.End)
		}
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
