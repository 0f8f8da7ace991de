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

const pointsFolder = "points"

func pointFile(p wal.Point) string {
	return fmt.Sprintf("%s/%08X-%016X-%x", pointsFolder, p.End.Timeline, uint64(p.End.LSN), p.Name)
}

// AddPoint notes a restore point, so that it can be found without reading the WAL.
func (a Archive) AddPoint(ctx context.Context, point wal.Point) error {
	return a.writeJSONOnce(ctx, pointFile(point), struct {
		Format int `json:"format"`
	}{markFormat})
}

// Catalog is what one archive holds.
type Catalog struct {
	ID   string
	Mark Mark
	// Backups and Points are in order.
	Backups []Backup
	Points  []wal.Point
	// Only Catalogs lists the Segments, and only if there is a backup.
	Segments Segments
	// Unfinished names the layers that have no description: those of backups that are
	// running or have failed, and those of expired ones that later ones build on.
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
	backups, err := a.list(ctx, backupsFolder)
	if err != nil {
		return c, err
	}
	points, err := a.list(ctx, pointsFolder)
	if err != nil {
		return c, err
	}
	for _, folder := range backups {
		id, isFolder := strings.CutSuffix(folder, "/")
		if !isFolder {
			continue
		}
		switch backup, err := a.readBackup(ctx, layerFolder(id)+"/"+backupFile); {
		case errors.Is(err, fs.ErrNotExist):
			c.Unfinished = append(c.Unfinished, id)
		case errors.Is(err, errUnreadable):
			c.Unreadable = errors.Join(c.Unreadable, err)
		case err != nil:
			return c, err
		default:
			c.Backups = append(c.Backups, backup)
		}
	}
	for _, name := range points {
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
	if len(c.Backups) == 0 {
		return nil
	}
	c.Segments = Segments{}
	size := c.Backups[0].SegmentSize
	var end ha.Position
	err := a.walk(ctx, a.path(walFolder), func(name string) bool {
		if segment, ok := wal.ParseSegmentName(unpackedName(name), size); ok {
			c.Segments.add(segment, size)
			segment.LSN += size
			if segment.After(end) {
				end = segment
			}
		}
		return true
	})
	if err != nil || end.Timeline <= c.Mark.End.Timeline {
		return err
	}
	var forks []ha.Position
	if end.Timeline > 1 {
		forks, err = a.Forks(ctx, end.Timeline)
		if err != nil {
			c.Unreadable = errors.Join(c.Unreadable, err)
			c.Backups = nil
		}
	}
	c.Mark.History = ha.History{Forks: forks, End: end}
	return nil
}

// Forks reads the history file of a timeline. The first timeline has none.
func (a Archive) Forks(ctx context.Context, timeline ha.Timeline) ([]ha.Position, error) {
	historyFile, err := a.Read(ctx, WALFile(wal.HistoryName(timeline)), nil)
	if err != nil {
		return nil, err
	}
	return wal.ParseHistory(historyFile), nil
}
