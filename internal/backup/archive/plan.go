package archive

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Plan is how to reach a target.
type Plan struct {
	Backup Backup
	// Mark says which WAL follows the backup, and how much of it there must be.
	Mark Mark
	// Replay stops before the first commit after Time, or the first record from
	// LSN on. With neither it takes all.
	Time time.Time
	LSN  ha.LSN
}

// Choose finds the newest backup that leads to a target, in the newest archive that
// has one. Otherwise it says what can be restored.
func Choose(catalogs []Catalog, target desired.Target) (Plan, error) {
	var ranges []string
	var unreadable error
	for _, c := range catalogs {
		unreadable = errors.Join(unreadable, c.Unreadable)
		if len(c.Usable()) > 0 {
			ranges = append(ranges, c.describe())
		}
	}
	refuse := func(why string) (Plan, error) {
		if len(ranges) > 0 {
			why += ": " + strings.Join(ranges, "; ")
		}
		return Plan{}, errors.Join(errors.New(why), unreadable)
	}
	if len(ranges) == 0 {
		return refuse("the storage holds no backup of this cluster")
	}
	for i := range catalogs {
		if slices.ContainsFunc(catalogs[:i], catalogs[i].rivals) {
			return refuse("the storage holds different clusters of this name, so target.archive must name one")
		}
	}
	for _, c := range slices.Backward(catalogs) {
		plan, ok := c.reach(target)
		if !ok && c.Unreadable != nil {
			// An older archive would be another history.
			break
		}
		if !ok {
			continue
		}
		wantsLatest := target == desired.Target{}
		if later := slices.IndexFunc(catalogs, c.wentOnWithoutBackupIn); wantsLatest && later >= 0 {
			return refuse("the cluster went on in archive " + catalogs[later].ID +
				", which has no backup, so target.archive must name an older one")
		}
		if name := c.missing(plan); name != "" {
			return refuse(WALFile(name) + plainSuffix + " is missing")
		}
		return plan, nil
	}
	if target.Name != "" {
		return refuse(fmt.Sprintf("the restore point %q is unknown, or outside what can be restored", target.Name))
	}
	return refuse("the target is outside what can be restored")
}

// wentOnWithoutBackupIn reports whether another archive has later commits, which cannot be restored.
func (c *Catalog) wentOnWithoutBackupIn(other Catalog) bool {
	return other.Mark.Time.After(c.Mark.Time) && len(other.Usable()) == 0
}

// rivals reports whether neither of two archives can be the other's successor.
func (c *Catalog) rivals(other Catalog) bool {
	if len(c.Backups) == 0 || len(other.Backups) == 0 || job.SiblingsOf(c.ID) == job.SiblingsOf(other.ID) {
		return false
	}
	ours, theirs := c.Backups[0], other.Backups[0]
	ranSideBySide := c.Mark.Time.After(theirs.Ended) && other.Mark.Time.After(ours.Ended)
	return ours.SystemID != theirs.SystemID || ranSideBySide
}

func (c *Catalog) reach(target desired.Target) (Plan, bool) {
	plan := Plan{Mark: c.Mark, Time: target.Time, LSN: target.LSN}
	for _, point := range c.Points {
		if point.Name == target.Name && c.Mark.Contains(point.End) {
			plan.LSN = point.End.LSN
		}
	}
	unknownPoint := target.Name != "" && plan.LSN == 0
	beyondArchive := plan.LSN > c.Mark.End.LSN || plan.Time.After(c.Mark.Time)
	if unknownPoint || beyondArchive {
		return Plan{}, false
	}
	for _, backup := range slices.Backward(c.Usable()) {
		if plan.stopsBefore(backup) {
			continue
		}
		plan.Backup = backup
		if plan.Mark.End.Timeline == 0 {
			plan.Mark.End.Timeline = backup.End.Timeline
		}
		return plan, true
	}
	return Plan{}, false
}

// stopsBefore reports whether the target lies before the end of a backup, which then cannot lead to it.
func (p Plan) stopsBefore(backup Backup) bool {
	byLSN := p.LSN != 0 && p.LSN < backup.End.LSN
	byTime := !p.Time.IsZero() && p.Time.Before(backup.Ended)
	return byLSN || byTime
}

// missing names a segment that a plan needs and the archive lacks. How far a time
// lies shows only in the replay.
func (c *Catalog) missing(plan Plan) string {
	size, lineage := plan.Backup.SegmentSize, plan.Mark.Lineage()
	if lsn, lacks := c.Segments.lackedBy(plan.Backup, lineage); lacks {
		return wal.SegmentName(lineage, lsn, size)
	}
	if !plan.Time.IsZero() {
		return ""
	}
	for lsn := plan.Backup.EndSegment(); lsn+size <= c.Mark.End.LSN; lsn += size {
		if plan.LSN != 0 && lsn >= plan.LSN {
			break
		}
		if !c.Segments.has(lineage, lsn, size) {
			return wal.SegmentName(lineage, lsn, size)
		}
	}
	return ""
}

func (c *Catalog) describe() string {
	usable := c.Usable()
	text, from := "archive "+c.ID, usable[0].Ended
	if c.Mark.End.Timeline != 0 {
		from = RestorableFrom(usable, c.Segments, c.Mark.History)
	}
	at := slices.IndexFunc(usable, func(b Backup) bool { return b.Ended.Equal(from) })
	if at != 0 {
		text += " has " + usable[0].Ended.Format(time.RFC3339) + " up to a hole"
		if at < 0 {
			return text
		}
		text += ", and after that"
	}
	if c.Mark.Time.Before(from) {
		return text + " has only its latest point so far"
	}
	text += fmt.Sprintf(" has %s to %s (LSN %s to %s)",
		from.Format(time.RFC3339), c.Mark.Time.Format(time.RFC3339), usable[at].End.LSN, c.Mark.End.LSN)
	var names []string
	for _, point := range c.Points[max(0, len(c.Points)-5):] {
		if point.End.LSN >= usable[at].End.LSN {
			names = append(names, point.Name)
		}
	}
	if len(names) > 0 {
		text += fmt.Sprintf(", and its last restore points are %q", names)
	}
	return text
}
