package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// A restore in place is made beside the data, and then swapped in. What it has
// replaced stays until the member serves again.
const (
	stagedSuffix   = ".restored"
	replacedSuffix = ".replaced"
	// A tablespace's directory is often a volume's root, so these lie within it.
	stagedTablespace   = "howdah" + stagedSuffix
	replacedTablespace = "howdah" + replacedSuffix
)

// Site is the member's own data directory, for the archiver.
func (s *Server) Site() job.Site {
	state := s.desired()
	site := job.SiteOf(&state, s.DataDir, s.RunDir)
	site.WALDir = cmp.Or(s.WALDir, state.Copies.InitdbWALDir, state.Copies.WALDir)
	site.Port = s.Port
	s.mutex.Lock()
	defer s.mutex.Unlock()
	site.Programs = s.programs.Programs
	// An upgrade changes the programs before the desired state can say so.
	site.Version = cmp.Or(site.Programs.Version, site.Version)
	return site
}

func (s *Server) directories() []string {
	if s.WALDir == "" {
		return []string{s.DataDir}
	}
	return []string{s.WALDir, s.DataDir}
}

// tablespacePlaces says where a restore puts tablespaces.
func (s *Server) tablespacePlaces() job.Tablespaces {
	return job.Tablespaces{DataDir: s.DataDir, Gathered: s.InPod, ByLocation: s.desired().Copies.Tablespaces}
}

// Stage gives a restore in place its site, which is empty unless an earlier attempt has begun there.
func (s *Server) Stage(j job.Job) (job.Job, error) {
	j.Site = s.Site()
	j.Site.DataDir += stagedSuffix
	j.Site.WALDir = ""
	if s.WALDir != "" {
		j.Site.WALDir = s.WALDir + stagedSuffix
	}
	j.Tablespaces = s.tablespacePlaces()
	j.Tablespaces.ByOID = linkedPlaces(s.DataDir).Tablespaces
	j.Tablespaces.Within = stagedTablespace
	if j.HasBegun() {
		return j, nil
	}
	if err := s.Unstage(); err != nil {
		return j, err
	}
	s.staging.Lock()
	defer s.staging.Unlock()
	var err error
	for _, dir := range s.directories() {
		err = errors.Join(err, emptyDir(context.Background(), dir+stagedSuffix))
	}
	return j, err
}

// Unstage removes what a restore has staged.
func (s *Server) Unstage() error { return s.removeBeside(stagedSuffix) }

func (s *Server) removeBeside(suffix string) (err error) {
	s.staging.Lock()
	defer s.staging.Unlock()
	// The tablespaces go first, since only the links lead to them.
	for _, location := range linkedPlaces(s.DataDir + suffix).locations() {
		location = strings.TrimSuffix(location, "/"+stagedTablespace)
		if err := os.RemoveAll(filepath.Join(location, "howdah"+suffix)); err != nil {
			return err
		}
	}
	for _, dir := range s.directories() {
		err = errors.Join(err, os.RemoveAll(dir+suffix))
	}
	return err
}

// swapInStaged puts the restored data in the place of the member's own.
// It can be run again from any point at which it was cut off.
func (s *Server) swapInStaged(ctx context.Context) error {
	if err := s.Kill(ctx); err != nil {
		return err
	}
	s.staging.Lock()
	defer s.staging.Unlock()
	if err := s.forgetWAL(); err != nil {
		return err
	}
	for _, dir := range s.directories() {
		if err := s.swapIn(dir); err != nil {
			return err
		}
	}
	return nil
}

func (s *Server) swapIn(dir string) error {
	staged := dir + stagedSuffix
	if _, err := os.Stat(staged); err != nil {
		// If it is absent, an earlier attempt has swapped it in.
		return ignoreAbsent(err)
	}
	if dir == s.DataDir && s.WALDir != "" {
		if err := disk.Relink(filepath.Join(staged, "pg_wal"), s.WALDir); err != nil {
			return err
		}
	}
	if _, err := os.Stat(dir); err == nil {
		if err := os.RemoveAll(dir + replacedSuffix); err != nil {
			return err
		}
		if err := s.setTablespacesAside(dir); err != nil {
			return err
		}
		if err := os.Rename(dir, dir+replacedSuffix); err != nil {
			return err
		}
	}
	if err := raiseTablespaces(staged); err != nil {
		return err
	}
	if err := os.RemoveAll(filepath.Join(staged, job.RestoreFile)); err != nil {
		return err
	}
	if err := os.Rename(staged, dir); err != nil {
		return err
	}
	return disk.Flush(filepath.Dir(dir))
}

// setTablespacesAside makes room in each tablespace of the data that is being replaced.
func (s *Server) setTablespacesAside(dataDir string) error {
	pattern := fmt.Sprintf("PG_%d_*", s.currentConfiguration().data.major)
	for _, location := range linkedPlaces(dataDir).locations() {
		aside := filepath.Join(location, replacedTablespace)
		names, _ := fs.Glob(os.DirFS(location), pattern)
		for _, name := range names {
			if err := os.RemoveAll(filepath.Join(aside, name)); err != nil {
				return err
			}
			if err := os.MkdirAll(aside, 0o700); err != nil {
				return err
			}
			if err := os.Rename(filepath.Join(location, name), filepath.Join(aside, name)); err != nil {
				return err
			}
			if err := disk.Flush(location); err != nil {
				return err
			}
		}
	}
	return nil
}

// raiseTablespaces moves those that have been staged to their places.
func raiseTablespaces(dataDir string) error {
	for oid, staged := range linkedPlaces(dataDir).Tablespaces {
		location, isStaged := strings.CutSuffix(staged, "/"+stagedTablespace)
		if !isStaged {
			continue
		}
		if err := ignoreAbsent(moveEntries(staged, location)); err != nil {
			return err
		}
		if err := disk.Flush(location); err != nil {
			return err
		}
		if err := disk.Relink(filepath.Join(dataDir, "pg_tblspc", oid), location); err != nil {
			return err
		}
	}
	return nil
}
