package archive

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Plan is how to reach a target.
type Plan struct {
	Backup report.Backup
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
		if unreadable = errors.Join(unreadable, c.Unreadable); len(c.Usable()) > 0 {
			ranges = append(ranges, c.describe())
		}
	}
	refuse := func(why string) (Plan, error) {
		return Plan{}, errors.Join(errors.New(strings.TrimSuffix(why+": "+strings.Join(ranges, "; "), ": ")), unreadable)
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
		} else if !ok {
			continue
		}
		if later := slices.IndexFunc(catalogs, func(other Catalog) bool { return other.Mark.Time.After(c.Mark.Time) && len(other.Usable()) == 0 }); later >= 0 && target == (desired.Target{}) {
			return refuse("the cluster went on in archive " + catalogs[later].ID + ", which has no backup, so target.archive must name an older one")
		}
		if name := c.missing(plan); name != "" {
			return refuse(WALFile(name) + plainSuffix + " is missing")
		}
		return plan, nil
	}
	return refuse("the target is outside what can be restored")
}

// rivals reports whether neither of two archives can be the other's successor.
func (c *Catalog) rivals(other Catalog) bool {
	if len(c.Backups) == 0 || len(other.Backups) == 0 || job.SiblingsOf(c.ID) == job.SiblingsOf(other.ID) {
		return false
	}
	ours, theirs := c.Backups[0], other.Backups[0]
	return ours.SystemID != theirs.SystemID || c.Mark.Time.After(theirs.Ended) && other.Mark.Time.After(ours.Ended)
}

func (c *Catalog) reach(target desired.Target) (Plan, bool) {
	plan := Plan{Mark: c.Mark, Time: target.Time, LSN: target.LSN}
	for _, point := range c.Points {
		if point.Name == target.Name && c.Mark.Contains(point.End) {
			plan.LSN = point.End.LSN
		}
	}
	if target.Name != "" && plan.LSN == 0 || plan.LSN > c.Mark.End.LSN || plan.Time.After(c.Mark.Time) {
		return plan, false
	}
	for _, plan.Backup = range slices.Backward(c.Usable()) {
		if (plan.LSN == 0 || plan.Backup.End.LSN <= plan.LSN) && (plan.Time.IsZero() || !plan.Backup.Ended.After(plan.Time)) {
			if plan.Mark.End.Timeline == 0 {
				plan.Mark.End.Timeline = plan.Backup.End.Timeline
			}
			return plan, true
		}
	}
	return plan, false
}

// missing names a segment that a plan needs and the archive lacks. How far a time
// lies shows only in the replay.
func (c *Catalog) missing(plan Plan) string {
	size := plan.Backup.SegmentSize
	for lsn := plan.Backup.End.LSN - plan.Backup.End.LSN%size; plan.Time.IsZero() && lsn+size <= c.Mark.End.LSN && (plan.LSN == 0 || lsn < plan.LSN); lsn += size {
		if name := wal.SegmentName(c.Mark.Lineage(), lsn, size); !c.Segments[name] {
			return name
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
	at := slices.IndexFunc(usable, func(b report.Backup) bool { return b.Ended.Equal(from) })
	if at != 0 {
		if text += " has " + usable[0].Ended.Format(time.RFC3339) + " up to a hole"; at < 0 {
			return text
		}
		text += ", and after that"
	}
	if c.Mark.Time.Before(from) {
		return text + " has only its latest point so far"
	}
	text += fmt.Sprintf(" has %s to %s (LSN %s to %s)", from.Format(time.RFC3339), c.Mark.Time.Format(time.RFC3339), usable[at].End.LSN, c.Mark.End.LSN)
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
