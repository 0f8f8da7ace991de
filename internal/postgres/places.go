package postgres

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// A data directory may link to others: one for the WAL, and one for each tablespace. Users
// keep more than that in them, so only what PostgreSQL has made there is ever erased.

const (
	placesFormat = 1
	// incoming is the empty directory that pg_basebackup insists on. What it gets is then moved up.
	incoming = "howdah.incoming"
)

// walEntry matches all that PostgreSQL and Howdah put into a WAL directory.
var walEntry = regexp.MustCompile(`^([0-9A-F]{24}(\.partial|\.[0-9A-F]{8}\.backup)?|[0-9A-F]{8}\.history(\.tmp)?|` +
	`archive_status|summaries|xlogtemp\.\d+|RECOVERY(XLOG|HISTORY)|segment\.new|howdah\.(draft|own\.[0-9A-F]{24})|` +
	probeFile + `|` + incoming + `)$`)

// places are the directories to which a data directory links.
type places struct {
	Format int `json:"format"`
	// Major is the version of PostgreSQL, after which a tablespace's own subdirectory is named.
	Major int    `json:"major,omitempty"`
	WAL   string `json:"wal,omitempty"`
	// Tablespaces are by OID.
	Tablespaces map[string]string `json:"tablespaces,omitempty"`
}

func linkedPlaces(dataDir string) places {
	found := places{WAL: disk.LinkTarget(filepath.Join(dataDir, "pg_wal")), Tablespaces: map[string]string{}}
	entries, _ := os.ReadDir(filepath.Join(dataDir, "pg_tblspc"))
	for _, entry := range entries {
		if target := disk.LinkTarget(filepath.Join(dataDir, "pg_tblspc", entry.Name())); target != "" {
			found.Tablespaces[entry.Name()] = target
		}
	}
	return found
}

// LinkedDirectories gives where a data directory has its WAL, if that is elsewhere, and its tablespaces.
func LinkedDirectories(dataDir string) (wal string, tablespaces []string) {
	linked := linkedPlaces(dataDir)
	return linked.WAL, linked.locations()
}

func (p places) locations() []string { return slices.Sorted(maps.Values(p.Tablespaces)) }

func (p places) all() []string {
	if p.WAL == "" {
		return p.locations()
	}
	return append(p.locations(), p.WAL)
}

// holdsData reports whether an entry of one of the directories is PostgreSQL's.
func (p places) holdsData(dir, name string) bool {
	isTablespace := strings.HasPrefix(name, fmt.Sprintf("PG_%d_", p.Major)) || name == incoming
	return dir == p.WAL && walEntry.MatchString(name) || slices.Contains(p.locations(), dir) && isTablespace
}

func (p places) erase(ctx context.Context) error {
	for _, dir := range p.all() {
		entries, err := os.ReadDir(dir)
		if ignoreAbsent(err) != nil {
			return err
		}
		for _, entry := range entries {
			if !p.holdsData(dir, entry.Name()) {
				continue
			}
			if err := removeTree(ctx, filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkFree refuses directories with data that is not known to be this member's own.
func (p places) checkFree(own places) error {
	for _, dir := range p.all() {
		entries, err := os.ReadDir(dir)
		if ignoreAbsent(err) != nil {
			return err
		}
		for _, entry := range entries {
			name := entry.Name()
			leftOver := name == probeFile || name == incoming
			if p.holdsData(dir, name) && !own.holdsData(dir, name) && !leftOver {
				return fmt.Errorf("%s holds %s, to which this member's data directory does not link; "+
					"if that is left from earlier data, empty the directory", dir, name)
			}
		}
	}
	return nil
}

// checkAllData fails if one of the directories holds anything that is not PostgreSQL's.
func (p places) checkAllData(dirs []string) error {
	for _, dir := range dirs {
		err := eachName(dir, func(name string) error {
			if !p.holdsData(dir, name) {
				return fmt.Errorf("%s also holds %s", dir, name)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// The links are gone once the data directory has been erased. So the places are noted
// first, and the note stays until there is whole data again.
func (s *Server) placesPath() string { return filepath.Join(s.StateDir, "places.json") }

func readPlaces(path string) (noted places, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return places{}, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &noted)
	}
	if err != nil {
		return places{}, fmt.Errorf("read %s: %w", path, err)
	}
	if noted.Format != placesFormat {
		return places{}, fmt.Errorf("%s has format %d, and this program reads %d", path, noted.Format, placesFormat)
	}
	return noted, nil
}

// ownPlaces gives those of this member's data, whether that is whole or half made.
func (s *Server) ownPlaces() (places, error) {
	own := linkedPlaces(s.DataDir)
	own.Major = cmp.Or(s.currentConfiguration().data.major, s.desired().Version)
	noted, err := readPlaces(s.placesPath())
	if err != nil {
		return places{}, err
	}
	if noted.Format != 0 {
		own.Major = cmp.Or(noted.Major, own.Major)
		own.WAL = noted.WAL
		maps.Copy(own.Tablespaces, noted.Tablespaces)
	}
	if s.WALDir != "" {
		own.WAL = s.WALDir
	}
	return own, nil
}

// mayBeShared leaves out a pod's volume for the WAL, which is always known, and which no other member can have.
func (s *Server) mayBeShared(sets ...places) (dirs []string) {
	for _, set := range sets {
		dirs = append(dirs, set.all()...)
	}
	return slices.DeleteFunc(dirs, func(dir string) bool { return dir == s.WALDir })
}

func (s *Server) notePlaces(p places) error {
	if len(s.mayBeShared(p)) == 0 {
		return s.forgetPlaces()
	}
	p.Format = placesFormat
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return disk.Keep(s.placesPath(), data)
}

func (s *Server) forgetPlaces() error { return ignoreAbsent(os.Remove(s.placesPath())) }

// erase removes the member's data, wherever it lies.
func (s *Server) erase(ctx context.Context) error {
	own, err := s.ownPlaces()
	if err != nil {
		return err
	}
	// The old data may be what fills the volume. A directory that is left out is then refused as unknown.
	if err := s.notePlaces(own); err != nil && !isFull(err) {
		return err
	}
	if err := emptyDir(ctx, s.DataDir); err != nil {
		return err
	}
	if s.WALDir != "" {
		if err := emptyDir(ctx, s.WALDir); err != nil {
			return err
		}
	}
	if err := own.erase(ctx); err != nil {
		return err
	}
	return ignoreAbsent(os.Remove(s.lostTablespaceLink()))
}
