package upgrade

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// The new data is made beside the old, and the old lies beside the new until its last WAL is
// archived. A directory for the WAL may be a volume's root, so there they lie within it.
const (
	stagedSuffix = ".upgraded"
	formerSuffix = ".former"
	stagedWALDir = "howdah" + stagedSuffix
	formerWALDir = "howdah" + formerSuffix
)

var walEntry = regexp.MustCompile(`^([0-9A-F]{8}.*|archive_status|summaries)$`)

// Dirs are a member's directories. The steps on them can be repeated wherever they are cut short.
type Dirs struct {
	Data string
}

// DirsOf goes by the directory to which a data directory links, since that is the one to rename.
func DirsOf(dataDir string) Dirs {
	if target := disk.LinkTarget(dataDir); target != "" {
		return Dirs{target}
	}
	return Dirs{dataDir}
}

// Staged holds the new data until SwapIn, and Former the old data afterwards.
func (d Dirs) Staged() string { return d.Data + stagedSuffix }

// Former is described at Staged.
func (d Dirs) Former() string { return d.Data + formerSuffix }

// HasStaged reports whether there is new data, or a part of it.
func (d Dirs) HasStaged() bool { return exists(d.Staged()) }

// HasFormer reports whether anything is left of the old data.
func (d Dirs) HasFormer() bool { return exists(d.Former()) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func walLink(dataDir string) string { return filepath.Join(dataDir, "pg_wal") }

// stagedWAL is empty if the WAL is in the data directory.
func (d Dirs) stagedWAL() string {
	if walDir := disk.LinkTarget(walLink(d.Data)); walDir != "" {
		return filepath.Join(walDir, stagedWALDir)
	}
	return ""
}

// tablespaces gives the location of each, by its OID. One that is no link has none.
func tablespaces(dataDir string) map[string]string {
	locations := map[string]string{}
	entries, _ := os.ReadDir(filepath.Join(dataDir, "pg_tblspc"))
	for _, entry := range entries {
		locations[entry.Name()] = disk.LinkTarget(filepath.Join(dataDir, "pg_tblspc", entry.Name()))
	}
	return locations
}

// CheckPlacement says why the directories are not fit for an upgrade, or returns nil.
func (d Dirs) CheckPlacement() error {
	if strings.ContainsAny(d.Data, "\"$`\\\n") {
		return fmt.Errorf("pg_upgrade passes the path %q through a shell, which would misread it", d.Data)
	}
	within := func(dir string) bool { return strings.HasPrefix(dir, d.Data+"/") }
	for oid, location := range tablespaces(d.Data) {
		if location == "" || within(location) {
			return fmt.Errorf("the tablespace with OID %s lies within the data directory, which is to be renamed", oid)
		}
	}
	if within(disk.LinkTarget(walLink(d.Data))) {
		return errors.New("pg_wal links to a place within the data directory, which is to be renamed")
	}
	probe := d.Data + ".probe"
	_ = os.Remove(probe) // there is one only after a crash
	if err := os.Link(filepath.Join(d.Data, "PG_VERSION"), probe); err != nil {
		return fmt.Errorf("the new data must lie beside %s and share its files by hard links, which fails: %w",
			d.Data, errors.Unwrap(err))
	}
	return os.Remove(probe)
}

// enableOldData undoes pg_upgrade's guard against a start of the old data. That is safe until the new has served.
func (d Dirs) enableOldData() error {
	control := filepath.Join(d.Data, "global", "pg_control")
	if !exists(control+".old") || exists(control) {
		return nil
	}
	if err := os.Rename(control+".old", control); err != nil {
		return err
	}
	return disk.Flush(filepath.Dir(control))
}

// Recover mends what a crash has left. It must come before anything looks at the data.
func (d Dirs) Recover() error {
	switch {
	case !d.HasStaged():
		return nil
	case !exists(d.Data) && d.HasFormer():
		return d.SwapIn()
	}
	return d.enableOldData()
}

// SwapIn puts the new data in the place of the old. In between there is no data directory.
func (d Dirs) SwapIn() error {
	if !d.HasStaged() {
		return fmt.Errorf("there is no %s", d.Staged())
	}
	if exists(d.Data) {
		if err := d.RemoveFormer(); err != nil {
			return err
		}
		if err := os.Rename(d.Data, d.Former()); err != nil {
			return err
		}
		if err := disk.Flush(filepath.Dir(d.Data)); err != nil {
			return err
		}
	}
	if err := d.swapWAL(); err != nil {
		return fmt.Errorf("move the WAL: %w", err)
	}
	if err := move(d.Former(), d.Staged(), isUsers); err != nil {
		return fmt.Errorf("move the files that are not PostgreSQL's: %w", err)
	}
	if err := os.Rename(d.Staged(), d.Data); err != nil {
		return err
	}
	return disk.Flush(filepath.Dir(d.Data))
}

// swapWAL moves the old WAL down and the new up. Each link changes once its files have moved.
func (d Dirs) swapWAL() error {
	staged := disk.LinkTarget(walLink(d.Staged()))
	if filepath.Base(staged) != stagedWALDir {
		return nil
	}
	walDir := filepath.Dir(staged)
	former := filepath.Join(walDir, formerWALDir)
	if disk.LinkTarget(walLink(d.Former())) != former {
		if err := moveWAL(walDir, former, walLink(d.Former())); err != nil {
			return err
		}
	}
	if err := moveWAL(staged, walDir, walLink(d.Staged())); err != nil {
		return err
	}
	return os.RemoveAll(staged)
}

func moveWAL(from, to, link string) error {
	if err := os.MkdirAll(to, 0o700); err != nil {
		return err
	}
	if err := move(from, to, walEntry.MatchString); err != nil {
		return err
	}
	return disk.Relink(link, to)
}

// move renames the entries of a directory that pass a test, and waits for the disk.
func move(from, to string, passes func(name string) bool) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !passes(entry.Name()) {
			continue
		}
		if err := os.Rename(filepath.Join(from, entry.Name()), filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	if err := disk.Flush(to); err != nil {
		return err
	}
	return disk.Flush(from)
}

// postgresEntries are those of a data directory that belong to one version's data.
var postgresEntries = []string{
	"PG_VERSION", "base", "global", "pg_commit_ts", "pg_dynshmem", "pg_logical", "pg_multixact", "pg_notify",
	"pg_replslot", "pg_serial", "pg_snapshots", "pg_stat", "pg_stat_tmp", "pg_subtrans", "pg_tblspc",
	"pg_twophase", "pg_wal", "pg_xact",
}

// stateEntries say what a server is doing with that data.
var stateEntries = []string{
	"postmaster.pid", "postmaster.opts", "standby.signal", "recovery.signal", "promote", "current_logfiles",
	"backup_label", "backup_label.old", "backup_manifest", "tablespace_map", "tablespace_map.old",
	"pg_upgrade_output.d",
}

// isUsers reports whether an entry goes with the member, as its configuration, certificates and logs do.
func isUsers(name string) bool {
	return !slices.Contains(postgresEntries, name) && !slices.Contains(stateEntries, name)
}

// RemoveStaged removes the new data, wherever it lies. No server may be running on it.
func (d Dirs) RemoveStaged() error {
	if walDir := d.stagedWAL(); walDir != "" {
		if err := os.RemoveAll(walDir); err != nil {
			return err
		}
	}
	if err := d.removeRelations(d.Staged()); err != nil {
		return err
	}
	return os.RemoveAll(d.Staged())
}

// ShedFormer removes the old data's tables and keeps its WAL. Until then, the room of a table that
// the new version drops is not freed.
func (d Dirs) ShedFormer() error { return d.removeRelations(d.Former()) }

// RemoveFormer removes all that is left of the old data.
func (d Dirs) RemoveFormer() error {
	if err := d.ShedFormer(); err != nil {
		return err
	}
	if walDir := disk.LinkTarget(walLink(d.Former())); filepath.Base(walDir) == formerWALDir {
		if err := os.RemoveAll(walDir); err != nil {
			return err
		}
	}
	return os.RemoveAll(d.Former())
}

func versionOf(dataDir string) (string, error) {
	version, err := os.ReadFile(filepath.Join(dataDir, "PG_VERSION"))
	return strings.TrimSpace(string(version)), err
}

// removeRelations leaves the tablespaces alone if the member's data is of the same version, since their
// directories are then its own. That is so once a member has gone back by a clone.
func (d Dirs) removeRelations(dataDir string) error {
	version, err := versionOf(dataDir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	if own, err := versionOf(d.Data); err == nil && own != version {
		for _, location := range tablespaces(dataDir) {
			names, _ := fs.Glob(os.DirFS(location), "PG_"+version+"_*")
			for _, name := range names {
				if err := os.RemoveAll(filepath.Join(location, name)); err != nil {
					return err
				}
			}
		}
	}
	return os.RemoveAll(filepath.Join(dataDir, "base"))
}
