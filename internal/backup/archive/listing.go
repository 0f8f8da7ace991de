package archive

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// A search for clusters goes down to searchDepth, and looks into at most searchedFolders.
const (
	searchDepth     = 6
	searchedFolders = 5000
)

// List says what a storage holds. If its root is not that of a cluster, it gives each cluster below.
// It decrypts nothing but the history of a timeline that has no mark.
func List(ctx context.Context, config desired.Storage) (all []report.Holding, err error) {
	storage, err := Open(config)
	if err != nil {
		return nil, err
	}
	search := search{Storage: storage}
	if err := search.below(ctx, config.Root, searchDepth); err != nil {
		return nil, err
	}
	for _, root := range search.roots {
		config.Root, storage.root = root, root
		holding := report.Holding{Storage: config.Name, Place: config.Place()}
		holding.Archives, err = storage.held(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, holding)
	}
	return all, nil
}

// search finds the roots of clusters, which are the folders that have archives.
type search struct {
	*Storage
	looked int
	roots  []string
}

// folders gives those in a folder, in order.
func (s *search) folders(ctx context.Context, folder string) (all []string, err error) {
	s.looked++
	err = s.walk(ctx, folder, func(name string) bool {
		if name, isFolder := strings.CutSuffix(name, "/"); isFolder {
			all = append(all, name)
		}
		return len(all) <= searchedFolders
	})
	if err == nil && max(s.looked, len(all)) > searchedFolders {
		err = fmt.Errorf("there are more than %d folders to search; name a longer path", searchedFolders)
	}
	slices.Sort(all)
	return all, err
}

func (s *search) below(ctx context.Context, folder string, depth int) error {
	children, err := s.folders(ctx, folder)
	if err != nil {
		return err
	}
	for _, child := range children {
		if !desired.ArchiveName.MatchString(child) {
			continue
		}
		// A cluster or a namespace may be named like an archive.
		parts, err := s.folders(ctx, path.Join(folder, child))
		if err != nil {
			return err
		}
		if slices.Contains(parts, walFolder) || slices.Contains(parts, backupsFolder) {
			s.roots = append(s.roots, folder)
			return nil
		}
	}
	for _, child := range children {
		if depth > 0 && err == nil {
			err = s.below(ctx, path.Join(folder, child), depth-1)
		}
	}
	return err
}

func (s *Storage) held(ctx context.Context) (all []report.HeldArchive, err error) {
	catalogs, err := s.Catalogs(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, c := range catalogs {
		incomplete, err := s.Archive(c.ID).incomplete(ctx, c.Backups)
		if err != nil {
			return nil, err
		}
		all = append(all, c.held(incomplete))
	}
	return all, nil
}

// incomplete says, by ID, which piece a backup lacks. It lists each layer once.
func (a Archive) incomplete(ctx context.Context, backups []Backup) (map[string]string, error) {
	ofLayers, ofBackups := map[string]error{}, map[string]string{}
	for _, backup := range backups {
		for _, layer := range backup.Layers {
			fault, known := ofLayers[layer.ID]
			if !known {
				fault = a.CheckWhole(ctx, []Layer{layer})
				ofLayers[layer.ID] = fault
			}
			if errors.Is(fault, ErrIncomplete) {
				ofBackups[backup.ID] = fault.Error()
			} else if fault != nil {
				return nil, fault
			}
		}
	}
	return ofBackups, nil
}

func (c *Catalog) held(incomplete map[string]string) report.HeldArchive {
	held := report.HeldArchive{ID: c.ID, Sealed: c.Mark.Sealed}
	held.Ranges, held.Backups = []report.Range{}, []report.HeldBackup{}
	if c.Unreadable != nil {
		held.Unreadable = c.Unreadable.Error()
	}
	usable := c.Usable()
	for _, backup := range c.Backups {
		entry := report.HeldBackup{Backup: backup.Report(), Tablespaces: backup.Tablespaces}
		entry.Unusable = incomplete[backup.ID]
		_, lacksWAL := c.Segments.lackedBy(backup, c.Mark.Lineage())
		switch {
		case entry.Unusable != "":
		case !slices.ContainsFunc(usable, func(b Backup) bool { return b.ID == backup.ID }):
			entry.Unusable = "it is of a branch that a failover has abandoned"
		case lacksWAL:
			entry.Unusable = "the archive lacks WAL that was written while it was taken"
		case len(held.Ranges) == 0 || held.Ranges[len(held.Ranges)-1].ToLSN < backup.End.LSN:
			held.Ranges = append(held.Ranges, c.rangeFrom(backup))
		}
		held.Backups = append(held.Backups, entry)
		held.WALBytes = c.Segments.count() * int64(backup.SegmentSize)
	}
	for _, point := range c.Points {
		reaches := func(r report.Range) bool { return r.FromLSN <= point.End.LSN && point.End.LSN <= r.ToLSN }
		if c.Mark.Contains(point.End) && slices.ContainsFunc(held.Ranges, reaches) {
			held.Points = append(held.Points, report.Point{Name: point.Name, LSN: point.End.LSN})
		}
	}
	return held
}

// rangeFrom gives how far the WAL leads on from a backup.
func (c *Catalog) rangeFrom(backup Backup) report.Range {
	r := report.Range{From: backup.Ended, To: backup.Ended, FromLSN: backup.End.LSN, ToLSN: backup.End.LSN}
	size, lineage := backup.SegmentSize, c.Mark.Lineage()
	for lsn := backup.EndSegment(); lsn+size <= c.Mark.End.LSN; lsn += size {
		if !c.Segments.has(lineage, lsn, size) {
			return report.Range{From: r.From, FromLSN: r.FromLSN, ToLSN: max(lsn, r.FromLSN)}
		}
	}
	r.ToLSN = max(r.ToLSN, c.Mark.End.LSN)
	if c.Mark.Time.After(r.To) {
		r.To = c.Mark.Time
	}
	return r
}
