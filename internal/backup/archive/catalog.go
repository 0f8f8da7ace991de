package archive

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Mark is a primary's word on how far it has archived. It is how a restore tells
// the end of the WAL from a missing file, and it names the timeline to follow.
type Mark struct {
	Format int `json:"format"`
	ha.History
	// Time is one before which every acknowledged commit lies before End.
	Time time.Time `json:"time,omitzero"`
	// Sealed says that the primary was stopped at End for a restore in place.
	Sealed bool `json:"sealed,omitempty"`
}

// Lineage gives the mark's history, with no end.
func (m Mark) Lineage() ha.History {
	return ha.History{Forks: m.Forks, End: ha.Position{Timeline: m.End.Timeline, LSN: ^ha.LSN(0)}}
}

// SetMark replaces that of the mark's timeline, so a deposed primary spoils nothing.
func (a Archive) SetMark(ctx context.Context, mark Mark) error {
	mark.Format = Format
	return a.writeJSON(ctx, fmt.Sprintf("timelines/%08X.json", mark.End.Timeline), mark)
}

// Mark gives that of the newest timeline, or the zero mark.
func (a Archive) Mark(ctx context.Context) (mark Mark, err error) {
	names, err := a.list(ctx, "timelines")
	if err != nil || len(names) == 0 {
		return mark, err
	}
	if err := a.readJSON(ctx, "timelines/"+slices.Max(names), &mark); err != nil {
		return mark, err
	}
	seal, err := a.lastSeal(ctx)
	if err != nil || !seal.Sealed || mark.End.After(seal.End) {
		return mark, err
	}
	return seal, nil
}

// WALFile gives the name under which a file of pg_wal is archived.
func WALFile(name string) string { return "wal/" + name }

// PartialFile names a segment in which a primary stopped at the given place.
func PartialFile(segment string, end ha.LSN) string {
	return fmt.Sprintf("wal/%s.partial-%016X", segment, uint64(end))
}

func pointFile(p wal.Point) string {
	return fmt.Sprintf("points/%08X-%016X-%x", p.End.Timeline, uint64(p.End.LSN), p.Name)
}

// AddPoint notes a restore point, so that it can be found without reading the WAL.
func (a Archive) AddPoint(ctx context.Context, point wal.Point) error {
	return a.writeJSON(ctx, pointFile(point), struct {
		Format int `json:"format"`
	}{Format})
}

// Catalog is what one archive holds.
type Catalog struct {
	ID   string
	Mark Mark
	// Backups and Points are in order.
	Backups []Backup
	Points  []wal.Point
	// Segments are the names of the whole ones. Only Catalogs lists them, and only if there is a backup.
	Segments map[string]bool
	// Unfinished names the backups that have no description.
	Unfinished []string
	// Unreadable says what is wrong with the descriptions that were passed over.
	Unreadable error
}

// Archives lists those whose folders begin with prefix.
func (s *Storage) Archives(ctx context.Context, prefix string) (all []Archive, err error) {
	folders, err := s.Archive("").list(ctx, "")
	for _, folder := range folders {
		if id, isFolder := strings.CutSuffix(folder, "/"); isFolder && strings.HasPrefix(folder, prefix) {
			all = append(all, s.Archive(id))
		}
	}
	return all, err
}

// Catalogs reads the same archives, and orders them by their newest backups.
func (s *Storage) Catalogs(ctx context.Context, prefix string) (all []Catalog, err error) {
	archives, err := s.Archives(ctx, prefix)
	if err != nil {
		return nil, err
	}
	for _, a := range archives {
		catalog, err := a.Catalog(ctx)
		if err == nil {
			err = a.listWAL(ctx, &catalog)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, catalog)
	}
	slices.SortFunc(all, func(a, b Catalog) int { return a.newest().Compare(b.newest()) })
	return all, nil
}

// newest gives the end of the newest backup, or zero.
func (c *Catalog) newest() time.Time {
	if len(c.Backups) == 0 {
		return time.Time{}
	}
	return c.Backups[len(c.Backups)-1].Ended
}

// Catalog reads one archive's.
func (a Archive) Catalog(ctx context.Context) (c Catalog, err error) {
	c.ID = a.ID
	c.Mark, err = a.Mark(ctx)
	if err != nil {
		return c, err
	}
	backups, err := a.list(ctx, "backups")
	if err != nil {
		return c, err
	}
	points, err := a.list(ctx, "points")
	if err != nil {
		return c, err
	}
	for _, folder := range slices.Sorted(slices.Values(backups)) {
		var backup Backup
		switch err := a.readJSON(ctx, "backups/"+folder+backupFile, &backup); {
		case errors.Is(err, fs.ErrNotExist):
			c.Unfinished = append(c.Unfinished, strings.TrimSuffix(folder, "/"))
		case errors.Is(err, errUnreadable):
			c.Unreadable = errors.Join(c.Unreadable, err)
		case err != nil:
			return c, err
		default:
			c.Backups = append(c.Backups, backup)
		}
	}
	for _, name := range slices.Sorted(slices.Values(points)) {
		var p wal.Point
		if n, _ := fmt.Sscanf(name, "%08X-%016X-%x", &p.End.Timeline, &p.End.LSN, &p.Name); n == 3 {
			c.Points = append(c.Points, p)
		}
	}
	return c, nil
}

// Usable leaves out the backups of a branch that a failover has abandoned.
func (c *Catalog) Usable() []Backup {
	return slices.DeleteFunc(slices.Clone(c.Backups), func(b Backup) bool {
		return c.Mark.End.Timeline != 0 && !c.Mark.Lineage().Contains(b.End)
	})
}

// listWAL also makes up for the mark of a timeline whose primary could not leave one.
func (a Archive) listWAL(ctx context.Context, c *Catalog) error {
	names, err := a.list(ctx, "wal")
	if err != nil || len(c.Backups) == 0 {
		return err
	}
	c.Segments = make(map[string]bool, len(names))
	size := c.Backups[0].SegmentSize
	var end ha.Position
	for _, name := range names {
		name = strings.TrimSuffix(strings.TrimSuffix(name, encryptedSuffix), plainSuffix)
		if segment, ok := wal.ParseSegmentName(name, size); ok {
			c.Segments[name] = true
			segment.LSN += size
			if segment.After(end) {
				end = segment
			}
		}
	}
	if end.Timeline <= c.Mark.End.Timeline {
		return nil
	}
	var history []byte
	if end.Timeline > 1 {
		history, err = a.Read(ctx, WALFile(wal.HistoryName(end.Timeline)), nil)
		if err != nil {
			c.Unreadable = errors.Join(c.Unreadable, err)
			c.Backups = nil
		}
	}
	c.Mark.History = ha.History{Forks: wal.ParseHistory(history), End: end}
	return nil
}

// RestorableFrom gives the end of the oldest backup from which segments lead,
// without a hole, to the end of a history. It is zero if there is none.
func RestorableFrom(backups []Backup, segments map[string]bool, archived ha.History) (from time.Time) {
	lineage := Mark{History: archived}.Lineage()
	// The WAL from unbroken to the end is known to have no hole.
	unbroken := archived.End.LSN
	for _, b := range slices.Backward(backups) {
		if !lineage.Contains(b.End) {
			continue
		}
		unbroken -= unbroken % b.SegmentSize
		for unbroken > b.End.LSN {
			if !segments[wal.SegmentName(lineage, unbroken-1, b.SegmentSize)] {
				return from
			}
			unbroken -= b.SegmentSize
		}
		from = b.Ended
	}
	return from
}
