package restore

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/backup/layer"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/disk"
)

const tablespacesPath = "pg_tblspc"

// destination is a data directory with those to which it links. No name in a backup can lead out of them.
type destination struct {
	backup *archive.Backup
	data   *os.Root
	// linked are by the path of their link.
	linked map[string]*os.Root
}

// makeLinks prepares the directories for a backup's WAL and tablespaces.
func makeLinks(j job.Job, backup *archive.Backup) error {
	walPath := filepath.Join(j.Site.DataDir, layer.WALPath)
	var err error
	if j.Site.WALDir == "" {
		err = os.Mkdir(walPath, 0o700)
	} else {
		err = os.Symlink(j.Site.WALDir, walPath)
	}
	if err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(j.Site.DataDir, tablespacesPath), 0o700); err != nil {
		return err
	}
	for oid, location := range backup.Tablespaces {
		if err := linkTablespace(j, wal.Tablespace{OID: oid, Location: location}); err != nil {
			return err
		}
	}
	return nil
}

// linkTablespace refuses a directory that holds the files of a server which is not this one.
func linkTablespace(j job.Job, t wal.Tablespace) error {
	if !filepath.IsLocal(t.OID) || strings.Contains(t.OID, "/") || !filepath.IsAbs(t.Location) {
		return fmt.Errorf("the backup names a tablespace %q in %q, which cannot be", t.OID, t.Location)
	}
	links := filepath.Join(j.Site.DataDir, tablespacesPath)
	if _, err := os.Lstat(filepath.Join(links, t.OID)); err == nil {
		return nil
	}
	dir := j.Tablespaces.Place(t.OID, t.Location)
	// Replay drops one tablespace before it makes another in the same directory.
	if !linksTo(links, dir) && holdsTablespace(dir, j.Site.Version) {
		return fmt.Errorf("%s already holds a tablespace, which a server may be using; map %s to another directory",
			dir, t.Location)
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return fmt.Errorf("make the directory for the tablespace that was in %s: %w", t.Location, err)
	}
	if err := os.Symlink(dir, filepath.Join(links, t.OID)); err != nil {
		return err
	}
	return disk.Flush(links)
}

func linksTo(links, dir string) bool {
	entries, _ := os.ReadDir(links)
	for _, entry := range entries {
		if target, _ := os.Readlink(filepath.Join(links, entry.Name())); target == dir {
			return true
		}
	}
	return false
}

func holdsTablespace(dir string, major int) bool {
	found, _ := fs.Glob(os.DirFS(dir), fmt.Sprintf("PG_%d_*", major))
	return len(found) > 0
}

func openDestination(dataDir string, backup *archive.Backup) (*destination, error) {
	data, err := os.OpenRoot(dataDir)
	if err != nil {
		return nil, err
	}
	d := &destination{backup: backup, data: data, linked: map[string]*os.Root{}}
	links := []string{layer.WALPath}
	for oid := range backup.Tablespaces {
		links = append(links, path.Join(tablespacesPath, oid))
	}
	for _, link := range links {
		root, err := os.OpenRoot(filepath.Join(dataDir, link))
		if err != nil {
			d.close()
			return nil, err
		}
		d.linked[link] = root
	}
	return d, nil
}

func (d *destination) close() {
	_ = d.data.Close()
	for _, root := range d.linked {
		_ = root.Close()
	}
}

// locate gives the directory in which a file of the backup goes, and its name there.
func (d *destination) locate(name string) (*os.Root, string) {
	for link, root := range d.linked {
		inside, isInside := strings.CutPrefix(name+"/", link+"/")
		if !isInside {
			continue
		}
		inside = path.Clean(inside)
		if _, isSegment := wal.ParseSegmentName(inside, d.backup.SegmentSize); isSegment && link == layer.WALPath {
			inside = ownPrefix + inside
		}
		return root, inside
	}
	return d.data, name
}

func (d *destination) mkdir(name string) error {
	root, inside := d.locate(name)
	return root.MkdirAll(inside, 0o700)
}

func (d *destination) open(name string, flags int) (*os.File, error) {
	root, inside := d.locate(name)
	return root.OpenFile(inside, flags, 0o600)
}

// syncAll waits until the data directory, and all that it links to, is on disk.
func syncAll(dataDir string) error {
	dirs := []string{".", layer.WALPath}
	tablespaces, _ := fs.Glob(os.DirFS(dataDir), tablespacesPath+"/*")
	for _, name := range append(dirs, tablespaces...) {
		dir, err := os.Open(filepath.Join(dataDir, name))
		if err != nil {
			return err
		}
		err = unix.Syncfs(int(dir.Fd()))
		if err := errors.Join(err, dir.Close()); err != nil {
			return err
		}
	}
	return nil
}

// needs are the bytes that are to be written, by directory.
type needs map[string]int64

// check adds up the directories that are on one volume.
func (n needs) check() error {
	byDevice := map[uint64]int64{}
	for dir, size := range n {
		var stat unix.Stat_t
		if err := unix.Stat(dir, &stat); err != nil {
			return fmt.Errorf("look at %s: %w", dir, err)
		}
		byDevice[stat.Dev] += size + size/10
		if err := checkRoom(dir, byDevice[stat.Dev]); err != nil {
			return err
		}
	}
	return nil
}

// checkRoom keeps a restore from filling the volume of a member that serves.
func checkRoom(dir string, size int64) error {
	var fs unix.Statfs_t
	if err := unix.Statfs(dir, &fs); err != nil {
		return err
	}
	free := int64(fs.Bavail) * fs.Bsize
	reserve := min(max(int64(fs.Blocks)*fs.Bsize/20, 64<<20), 1<<30)
	if needed := size + reserve; free < needed {
		return fmt.Errorf("the restore needs %d MiB, and the volume of %s has %d MiB free", needed>>20, dir, free>>20)
	}
	return nil
}
