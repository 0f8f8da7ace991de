package upgrade

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// A kit is the new data as pg_upgrade has left it, less the files that it shares with the old.
// A standby that has stopped at the old primary's last checkpoint has files of the same content, and links
// those. So its work grows with the catalogs and the number of files, and not with the rows.
//
// It is a tar archive. The first entry names that checkpoint, a shared file is a hard link whose target is
// its path in the old data, and the last entry shows that nothing is missing.
const (
	kitFormat = "1"
	kitStart  = "howdah.start"
	kitEnd    = "howdah.end"
)

// Origin is the state of old data from which a kit is made, and to which it can be applied.
type Origin struct {
	SystemID   string
	Checkpoint ha.Position
}

// OriginOf reads that of data whose server has stopped cleanly.
func OriginOf(dataDir string) (Origin, error) {
	control, err := wal.ReadControl(dataDir)
	if err != nil {
		return Origin{}, err
	}
	if control.Shutdown == ha.ShutdownCrashed {
		return Origin{}, errors.New("the old version has not stopped cleanly")
	}
	return Origin{control.SystemID, control.Checkpoint}, nil
}

func (o Origin) records() map[string]string {
	return map[string]string{
		"HOWDAH.format": kitFormat,
		"HOWDAH.origin": fmt.Sprintf("system %s at %s", o.SystemID, o.Checkpoint),
	}
}

type packer struct {
	dirs   Dirs
	writer *tar.Writer
	// oldSpace and newSpace are the directories that each version has in a tablespace.
	oldSpace, newSpace string
}

func tablespaceDir(dataDir string) (string, error) {
	control, err := wal.ReadControl(dataDir)
	if err != nil {
		return "", err
	}
	version, err := versionOf(dataDir)
	var major int
	if err == nil {
		_, err = fmt.Sscan(version, &major)
	}
	return control.TablespaceDir(major), err
}

// Pack writes the kit of staged data on which no server has run since pg_upgrade.
func Pack(ctx context.Context, dirs Dirs, origin Origin, kitPath string) error {
	oldSpace, oldErr := tablespaceDir(dirs.Data)
	newSpace, newErr := tablespaceDir(dirs.Staged())
	if err := errors.Join(oldErr, newErr); err != nil {
		return err
	}
	file, err := os.OpenFile(kitPath, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	buffer := bufio.NewWriterSize(file, 1<<20)
	p := packer{dirs: dirs, writer: tar.NewWriter(buffer), oldSpace: oldSpace, newSpace: newSpace}
	if err := p.writer.WriteHeader(&tar.Header{Name: kitStart, PAXRecords: origin.records()}); err != nil {
		return err
	}
	for _, name := range postgresEntries {
		if err := p.add(ctx, name); err != nil {
			return err
		}
	}
	if err := p.writer.WriteHeader(&tar.Header{Name: kitEnd}); err != nil {
		return err
	}
	if err := p.writer.Close(); err != nil {
		return err
	}
	if err := buffer.Flush(); err != nil {
		return err
	}
	return file.Sync()
}

// add packs a file or a directory, and follows links, since each member has its own places.
func (p packer) add(ctx context.Context, name string) error {
	source := filepath.Join(p.dirs.Staged(), name)
	info, err := os.Stat(source)
	if err != nil {
		return err
	}
	if !info.IsDir() {
		return p.addFile(name, info)
	}
	if err := p.writer.WriteHeader(&tar.Header{Typeflag: tar.TypeDir, Name: name}); err != nil {
		return err
	}
	switch {
	case name == "pg_replslot":
		// The primary's slots are of no use to a standby.
		return nil
	case path.Dir(name) == "pg_tblspc":
		return p.add(ctx, path.Join(name, p.newSpace))
	}
	entries, err := os.ReadDir(source)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if err := p.add(ctx, path.Join(name, entry.Name())); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (p packer) addFile(name string, info fs.FileInfo) error {
	oldName := strings.Replace(name, "/"+p.newSpace+"/", "/"+p.oldSpace+"/", 1)
	if old, err := os.Stat(filepath.Join(p.dirs.Data, oldName)); err == nil && os.SameFile(old, info) {
		return p.writer.WriteHeader(&tar.Header{Typeflag: tar.TypeLink, Name: name, Linkname: oldName})
	}
	file, err := os.Open(filepath.Join(p.dirs.Staged(), name))
	if err != nil {
		return err
	}
	defer file.Close()
	if err := p.writer.WriteHeader(&tar.Header{Name: name, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(p.writer, file)
	return err
}

// Unpack stages new data from a kit and a standby's own files, which it leaves as they are.
func Unpack(dirs Dirs, kit io.Reader) error {
	origin, err := OriginOf(dirs.Data)
	if err != nil {
		return err
	}
	reader := tar.NewReader(bufio.NewReaderSize(kit, 1<<20))
	start, err := reader.Next()
	if err != nil {
		return fmt.Errorf("read the new version's files: %w", err)
	}
	for key, own := range origin.records() {
		if given := start.PAXRecords[key]; given != own {
			return fmt.Errorf("the new version's files are for %s %q, and this member has %q", key, given, own)
		}
	}
	if err := os.Mkdir(dirs.Staged(), 0o700); err != nil {
		return err
	}
	for {
		entry, err := reader.Next()
		if err != nil {
			return fmt.Errorf("read the new version's files: %w", err)
		}
		if entry.Name == kitEnd {
			return nil
		}
		if err := dirs.unpack(entry, reader); err != nil {
			return err
		}
	}
}

func isInData(name string) bool {
	first, _, _ := strings.Cut(name, "/")
	return filepath.IsLocal(name) && slices.Contains(postgresEntries, first)
}

func (d Dirs) unpack(entry *tar.Header, content io.Reader) error {
	if !isInData(entry.Name) || entry.Typeflag == tar.TypeLink && !isInData(entry.Linkname) {
		return fmt.Errorf("the new version's files include %q, which is no part of a data directory", entry.Name)
	}
	target := filepath.Join(d.Staged(), entry.Name)
	switch entry.Typeflag {
	case tar.TypeDir:
		return d.makeDir(entry.Name, target)
	case tar.TypeLink:
		source := filepath.Join(d.Data, entry.Linkname)
		err := os.Link(source, target)
		if errors.Is(err, fs.ErrNotExist) && isOptional(source) {
			return nil
		}
		return err
	}
	file, err := os.OpenFile(target, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// makeDir puts the WAL and each tablespace where this member has them.
func (d Dirs) makeDir(name, target string) error {
	switch {
	case path.Dir(name) == "pg_tblspc":
		location := disk.LinkTarget(filepath.Join(d.Data, name))
		if location == "" {
			return fmt.Errorf("this member has no link %s", name)
		}
		return os.Symlink(location, target)
	case name == "pg_wal" && d.stagedWAL() != "":
		if err := os.Mkdir(d.stagedWAL(), 0o700); err != nil {
			return err
		}
		return os.Symlink(d.stagedWAL(), target)
	}
	return os.Mkdir(target, 0o700)
}

var relationFile = regexp.MustCompile(`^(\d+)(_fsm|_vm)?(\.\d+)?$`)

// isOptional reports whether a standby may lack a file of its primary's: a map that
// PostgreSQL makes again, or the rows of an unlogged table.
func isOptional(file string) bool {
	parts := relationFile.FindStringSubmatch(filepath.Base(file))
	if parts == nil {
		return false
	}
	return parts[2] != "" || exists(filepath.Join(filepath.Dir(file), parts[1]+"_init"))
}
