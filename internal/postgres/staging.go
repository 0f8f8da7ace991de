package postgres

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// A restore in place is made beside the data, and then swapped in. What it has
// replaced stays until the member serves again.
const (
	stagedSuffix   = ".restored"
	replacedSuffix = ".replaced"
)

// Site is the member's own data directory, for the archiver.
func (s *Server) Site() job.Site {
	state := s.desired()
	site := job.SiteOf(&state, s.DataDir, s.RunDir)
	site.WALDir, site.Port = s.WALDir, s.Port
	return site
}

func (s *Server) directories() []string {
	if s.WALDir == "" {
		return []string{s.DataDir}
	}
	return []string{s.WALDir, s.DataDir}
}

// Stage gives an empty site for a restore in place.
func (s *Server) Stage() (job.Site, error) {
	s.staging.Lock()
	defer s.staging.Unlock()
	site := s.Site()
	if site.DataDir += stagedSuffix; site.WALDir != "" {
		site.WALDir += stagedSuffix
	}
	var err error
	for _, dir := range s.directories() {
		err = errors.Join(err, emptyDir(dir+stagedSuffix))
	}
	return site, err
}

// Unstage removes what a restore has staged.
func (s *Server) Unstage() error { return s.removeBeside(stagedSuffix) }

func (s *Server) removeBeside(suffix string) (err error) {
	s.staging.Lock()
	defer s.staging.Unlock()
	for _, dir := range s.directories() {
		err = errors.Join(err, os.RemoveAll(dir+suffix))
	}
	return err
}

// adopt can be run again from any point at which it was cut off.
func (s *Server) adopt(ctx context.Context) error {
	if err := s.Kill(ctx); err != nil {
		return err
	}
	s.staging.Lock()
	defer s.staging.Unlock()
	s.fenced = nil
	for _, dir := range s.directories() {
		if _, err := os.Stat(dir + stagedSuffix); err != nil {
			if err = ignoreAbsent(err); err != nil {
				return err
			}
			continue
		}
		var err error
		if link := filepath.Join(dir+stagedSuffix, "pg_wal"); dir == s.DataDir && s.WALDir != "" {
			err = errors.Join(ignoreAbsent(os.Remove(link)), os.Symlink(s.WALDir, link), disk.Flush(filepath.Dir(link)))
		}
		if _, absent := os.Stat(dir); absent == nil && err == nil {
			err = errors.Join(os.RemoveAll(dir+replacedSuffix), os.Rename(dir, dir+replacedSuffix))
		}
		if err != nil {
			return err
		}
		if err := errors.Join(os.Rename(dir+stagedSuffix, dir), disk.Flush(filepath.Dir(dir))); err != nil {
			return err
		}
	}
	return nil
}
