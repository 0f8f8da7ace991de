package take

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/howdah-pg/howdah/internal/backup/layer"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
)

// A backup leaves out what PostgreSQL's own base backups do.
var (
	// emptied are the directories whose content a server makes anew.
	emptied = []string{
		layer.WALPath,
		"pg_dynshmem", "pg_notify", "pg_replslot", "pg_serial", "pg_snapshots", "pg_stat_tmp", "pg_subtrans",
	}
	leftOut = []string{
		layer.ControlPath, layer.LabelPath, job.RestoreFile,
		"backup_manifest", "current_logfiles.tmp", "lost+found", "postgresql.auto.conf.tmp",
		"postmaster.opts", "postmaster.pid", "tablespace_map",
	}
	leftOutPrefixes = []string{"pgsql_tmp", "pg_internal.init"}

	relationDir   = regexp.MustCompile(`^(global|base/\d+|pg_tblspc/\d+/PG_[^/]+/\d+)$`)
	relationName  = regexp.MustCompile(`^(\d+)(_fsm|_vm|_init)?(?:\.(\d+))?$`)
	temporaryName = regexp.MustCompile(`^t\d+_\d+(_fsm|_vm|_init)?(\.\d+)?$`)
)

const tablespacesPath = "pg_tblspc"

// dataFile is one that a backup takes. Its size is not yet known.
type dataFile struct {
	layer.File
	// relation is set if it has pages, and main if those are the relation's rows or keys.
	relation, main bool
	// segment is its number among the relation's files.
	segment uint32
}

// dataDir is that of a running server, in which any file may go at any time.
type dataDir struct {
	path string
	// versionDir is the name of this server's directory in each tablespace.
	versionDir  string
	tablespaces map[string]string
}

func openDataDir(site job.Site, control wal.Control) (dataDir, error) {
	d := dataDir{path: site.DataDir, versionDir: control.TablespaceDir(site.Version)}
	entries, err := os.ReadDir(d.file(tablespacesPath))
	for _, entry := range entries {
		location, err := os.Readlink(d.file(path.Join(tablespacesPath, entry.Name())))
		if err != nil {
			// It is a directory in its place, or has been dropped.
			continue
		}
		if !filepath.IsAbs(location) {
			location = filepath.Join(d.file(tablespacesPath), location)
		}
		if d.tablespaces == nil {
			d.tablespaces = map[string]string{}
		}
		d.tablespaces[entry.Name()] = filepath.Clean(location)
	}
	return d, err
}

func (d dataDir) file(name string) string { return filepath.Join(d.path, name) }

// walk visits all that a backup takes but for the files that close it, in the order of layer.Compare.
func (d dataDir) walk(visit func(dataFile) error) error { return d.walkDir(".", visit) }

func (d dataDir) walkDir(dir string, visit func(dataFile) error) error {
	names, err := sortedNames(d.file(dir))
	if errors.Is(err, fs.ErrNotExist) && dir != "." {
		return nil
	}
	if err != nil {
		return err
	}
	hasRelations := relationDir.MatchString(dir)
	for _, name := range names {
		file := dataFile{File: layer.File{Path: path.Join(dir, name)}}
		if isLeftOut(file.Path) || hasRelations && !file.classify(names) {
			continue
		}
		if err := d.walkEntry(file, visit); err != nil {
			return err
		}
	}
	return nil
}

func sortedNames(path string) ([]string, error) {
	dir, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	slices.Sort(names)
	return names, err
}

func isLeftOut(name string) bool {
	begins := func(prefix string) bool { return strings.HasPrefix(path.Base(name), prefix) }
	return slices.Contains(leftOut, name) || slices.ContainsFunc(leftOutPrefixes, begins)
}

// classify reports whether a file in a database's directory is wanted. Those of temporary
// and of unlogged relations are not, but for the empty form from which the latter start.
func (f *dataFile) classify(neighbours []string) (wanted bool) {
	name := path.Base(f.Path)
	parts := relationName.FindStringSubmatch(name)
	if parts == nil {
		return !temporaryName.MatchString(name)
	}
	node, fork := parts[1], parts[2]
	segment, _ := strconv.ParseUint(parts[3], 10, 32) // the first has no number
	f.relation = true
	f.main = fork == ""
	f.segment = uint32(segment)
	_, unlogged := slices.BinarySearch(neighbours, node+"_init")
	return !unlogged || fork == "_init"
}

// walkEntry passes over sockets and pipes, and over links other than PostgreSQL's own.
func (d dataDir) walkEntry(file dataFile, visit func(dataFile) error) error {
	info, err := os.Lstat(d.file(file.Path))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case slices.Contains(emptied, file.Path):
		return visitEmptied(file.Path, visit)
	case path.Dir(file.Path) == tablespacesPath && d.tablespaces[info.Name()] != "":
		return d.walkTablespace(file.Path, visit)
	case info.IsDir() && !d.holdsTablespace(file.Path):
		if err := visit(directory(file.Path)); err != nil {
			return err
		}
		return d.walkDir(file.Path, visit)
	case info.Mode().IsRegular():
		file.Size = info.Size()
		return visit(file)
	}
	return nil
}

func directory(path string) dataFile { return dataFile{File: layer.File{Path: path, Dir: true}} }

func visitEmptied(dir string, visit func(dataFile) error) error {
	if err := visit(directory(dir)); err != nil || dir != layer.WALPath {
		return err
	}
	return visit(directory(path.Join(dir, "archive_status")))
}

// holdsTablespace reports whether a directory is that of a tablespace which lies within the data directory.
func (d dataDir) holdsTablespace(dir string) bool {
	for _, location := range d.tablespaces {
		if filepath.Join(location, d.versionDir) == d.file(dir) {
			return true
		}
	}
	return false
}

// walkTablespace takes only this server's directory, as if it were in the place of the link.
func (d dataDir) walkTablespace(link string, visit func(dataFile) error) error {
	own := path.Join(link, d.versionDir)
	if _, err := os.Stat(d.file(own)); err != nil {
		if _, linkErr := os.Lstat(d.file(link)); linkErr != nil {
			// It has been dropped.
			return nil
		}
		return fmt.Errorf("the tablespace in %s has lost its files: %w", d.tablespaces[path.Base(link)], err)
	}
	for _, dir := range []string{link, own} {
		if err := visit(directory(dir)); err != nil {
			return err
		}
	}
	return d.walkDir(own, visit)
}
