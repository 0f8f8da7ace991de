package postgres

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// PostgreSQL runs on without a tablespace whose volume has gone, and replay makes its directory
// again, empty. If such a member led, a rewind would take the tables from the others too.

// dropTime is more than passes between the removal of a dropped tablespace's directory and of its link.
const dropTime = 200 * time.Millisecond

// tablespaceDirs holds, by OID, the directory that PostgreSQL has made in each tablespace.
type tablespaceDirs map[string]tablespaceDir

type tablespaceDir struct {
	location string
	// info is nil if the directory is not there.
	info  os.FileInfo
	major int
}

func (s *Server) readTablespaceDirs() tablespaceDirs {
	s.mutex.Lock()
	major := s.seen.data.major
	s.mutex.Unlock()
	pattern := fmt.Sprintf("PG_%d_*", major)
	dirs := tablespaceDirs{}
	for oid, location := range linkedPlaces(s.DataDir).Tablespaces {
		dir := tablespaceDir{location: location, major: major}
		entries, _ := os.ReadDir(location)
		for _, entry := range entries {
			if matches, _ := filepath.Match(pattern, entry.Name()); matches {
				dir.info, _ = entry.Info()
			}
		}
		dirs[oid] = dir
	}
	return dirs
}

// lost gives the location of a tablespace whose directory is gone, or is another than before.
func (d tablespaceDirs) lost(before tablespaceDirs) (location string) {
	for oid, dir := range d {
		earlier := before[oid]
		// Each version has a directory of its own.
		wasSeen := earlier.info != nil && earlier.major == dir.major
		if dir.info == nil || wasSeen && !os.SameFile(earlier.info, dir.info) {
			location = max(location, dir.location)
		}
	}
	return location
}

// checkTablespaces comes before a start, whose recovery would go on without their files.
func (s *Server) checkTablespaces() error {
	if location := s.readTablespaceDirs().lost(nil); location != "" {
		return fmt.Errorf("the files of the tablespace in %s are missing; mount its volume", location)
	}
	return nil
}

// lostTablespaceLink leads to a tablespace without which WAL has been replayed. It stays until the data is erased.
func (s *Server) lostTablespaceLink() string { return filepath.Join(s.StateDir, "lost-tablespace") }

func (s *Server) watchTablespaces(ctx context.Context) {
	missing := s.missingTablespace(ctx)
	link := s.lostTablespaceLink()
	if missing != "" && inRecovery(s.role()) && disk.LinkTarget(link) == "" {
		if err := s.markTablespaceLost(missing); err != nil {
			s.Log.WithError(err).Warn("Could not note that a tablespace is lost")
		}
	}
	lost := max(missing, disk.LinkTarget(link))
	s.mutex.Lock()
	changed := lost != s.lostTablespace
	s.mutex.Unlock()
	if changed {
		s.update(func() { s.lostTablespace = lost })
	}
}

func (s *Server) markTablespaceLost(location string) error {
	if err := os.Symlink(location, s.lostTablespaceLink()); err != nil {
		return err
	}
	return disk.Flush(s.StateDir)
}

// missingTablespace looks only at those of a server that runs.
func (s *Server) missingTablespace(ctx context.Context) string {
	s.mutex.Lock()
	process := s.seen.process
	if process.PID == 0 && s.state.Paused {
		// A person may be moving them.
		s.tablespaces = nil
	}
	before := s.tablespaces
	s.mutex.Unlock()
	if process.PID == 0 {
		return ""
	}
	dirs := s.readTablespaceDirs()
	if dirs.lost(before) != "" {
		_ = retry.Sleep(ctx, dropTime) // the caller sees that ctx has ended
		dirs = s.readTablespaceDirs()
	}

	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.seen.process.PID != process.PID {
		// A repair may be erasing them.
		return ""
	}
	missing := dirs.lost(before)
	if missing == "" {
		s.tablespaces = dirs
	}
	return missing
}

func lostTablespaceNotice(member, location string) report.Notice {
	message := fmt.Sprintf("%s has lost the files of the tablespace in %s, so it may not lead", member, location)
	return report.Notice{Reason: report.TablespaceLost, Message: message, Warning: true}
}
