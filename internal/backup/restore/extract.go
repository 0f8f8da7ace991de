package restore

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/backup/layer"
	"github.com/howdah-pg/howdah/internal/contract/job"
)

const (
	// A restore records its progress at most records times, and never after less than leastProgress.
	records       = 100
	leastProgress = 32 << 20
	// writeBackAfter is how much is written to a file before the disk is set to work on it.
	writeBackAfter = 16 << 20
	tarBlock       = 512
)

// extractor unpacks a backup's layers, each over those before it, and checks every item against its manifest.
type extractor struct {
	from   archive.Archive
	backup *archive.Backup
	site   job.Site
	to     *destination
	meter  *job.Meter

	progress progress
	// total is the size of all tars, and recorded how much of that the last record vouches for.
	total, recorded int64
	// recorder waits for the disk while the work goes on.
	recorder errgroup.Group

	buffer []byte
	// file is open at path, and has had unflushed bytes since the disk last worked on it.
	file      *os.File
	path      string
	unflushed int64
}

// list gives what the data directory held, or nil for a backup of format 1.
func (x *extractor) list(ctx context.Context) *layer.List {
	own := x.backup.Layers[len(x.backup.Layers)-1]
	if own.Pieces[archive.Files] == 0 {
		return nil
	}
	return layer.NewList(x.from.Stream(ctx, own, archive.Files, archive.Place{}))
}

func (x *extractor) eachListed(ctx context.Context, visit func(layer.File) error) error {
	list := x.list(ctx)
	for list != nil {
		file, err := list.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = visit(file)
		}
		if err != nil {
			return fmt.Errorf("backup %s: %w", x.backup.ID, err)
		}
	}
	return nil
}

// prepare makes the directories, and fails unless the files will fit.
func (x *extractor) prepare(ctx context.Context) error {
	needed := needs{}
	err := x.eachListed(ctx, func(file layer.File) error {
		if file.Dir {
			return x.to.mkdir(file.Path)
		}
		root, _ := x.to.locate(file.Path)
		needed[root.Name()] += file.Size
		return nil
	})
	if err != nil {
		return err
	}
	if len(needed) == 0 {
		needed[x.site.DataDir] = x.backup.Size
	}
	return needed.check()
}

// run goes on from the progress, and leaves that as it was after the last layer.
func (x *extractor) run(ctx context.Context) (err error) {
	x.buffer = make([]byte, 512<<10)
	x.recorded = x.progress.Done
	x.recorder.SetLimit(1)
	for _, l := range x.backup.Layers {
		x.total += l.Size
	}
	defer func() {
		err = errors.Join(err, x.closeFile())
		err = errors.Join(err, x.recorder.Wait())
	}()
	for x.progress.Layer < len(x.backup.Layers) {
		l := x.backup.Layers[x.progress.Layer]
		if err := x.extractLayer(ctx, l); err != nil {
			return fmt.Errorf("backup %s: %w", l.ID, err)
		}
		x.progress.Layer++
		x.progress.Place = archive.Place{}
		x.progress.Checked = 0
	}
	return x.eachListed(ctx, x.checkSize)
}

func (x *extractor) extractLayer(ctx context.Context, l archive.Layer) error {
	if l.Pieces[l.Tar()] == 0 {
		// The attempt had found no change when it was cut off.
		return nil
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream := x.from.Stream(ctx, l, l.Tar(), x.progress.Place)
	listed := x.from.Stream(ctx, l, archive.Manifest, archive.Place{})
	manifest, err := layer.NewManifestReader(listed, l.Unfinished, x.progress.Checked)
	if err != nil {
		return err
	}
	// What an earlier layer has may be gone by the end, or be shorter.
	var final *layer.List
	if l.ID != x.backup.ID {
		final = x.list(ctx)
	}
	for items := tar.NewReader(stream); ; {
		header, err := items.Next()
		if errors.Is(err, io.EOF) {
			return manifest.Close()
		}
		if err != nil {
			return err
		}
		name := path.Clean(header.Name)
		if header.Typeflag == tar.TypeDir {
			if err := x.mkdirUnlessListed(l, name); err != nil {
				return err
			}
			continue
		}
		digest, err := x.extractItem(items, name, l.Tar(), final)
		if err != nil {
			return fmt.Errorf("restore %s: %w", name, err)
		}
		if err := manifest.Check(name, digest); err != nil {
			return err
		}
		x.progress.Place = stream.Place()
		x.progress.Place.Offset += -header.Size & (tarBlock - 1)
		x.progress.Checked = manifest.Checked
		x.recordIfDue()
	}
}

func (x *extractor) mkdirUnlessListed(l archive.Layer, name string) error {
	if l.Pieces[archive.Files] > 0 {
		return nil
	}
	return x.to.mkdir(name)
}

func (x *extractor) recordIfDue() {
	if x.progress.Done-x.recorded < max(x.total/records, leastProgress) {
		return
	}
	reached := x.progress
	began := x.recorder.TryGo(func() error {
		if err := syncAll(x.site.DataDir); err != nil {
			return err
		}
		return reached.save(x.site)
	})
	if began {
		x.recorded = reached.Done
	}
}

// finalSize gives how much of a file is wanted. It is negative if the file is not.
func finalSize(final *layer.List, path string) (int64, error) {
	if final == nil {
		return math.MaxInt64, nil
	}
	if (layer.File{Path: path}).Closes() {
		return -1, nil
	}
	file, err := final.Seek(path, func(layer.File) {})
	if errors.Is(err, io.EOF) {
		return -1, nil
	}
	if err != nil || file.Path != path || file.Dir {
		return -1, err
	}
	return file.Size, nil
}

func (x *extractor) extractItem(
	item io.Reader, name string, stream archive.Stream, final *layer.List,
) (digest layer.Digest, err error) {
	path, offset := name, int64(0)
	if stream == archive.Changes {
		path, offset, err = layer.ParseRunName(name)
		if err != nil {
			return digest, err
		}
	}
	limit, err := finalSize(final, path)
	if err == nil && limit >= 0 {
		err = x.openFile(path)
	}
	for err == nil {
		var n int
		n, err = item.Read(x.buffer)
		if wanted := min(int64(n), limit-offset); wanted > 0 {
			if err := x.write(x.buffer[:wanted], offset); err != nil {
				return digest, err
			}
		}
		_, _ = digest.Write(x.buffer[:n]) // it cannot fail
		offset += int64(n)
		x.progress.Done += int64(n)
		x.meter.Advance(x.progress.Done, x.total)
	}
	if errors.Is(err, io.EOF) {
		return digest, nil
	}
	return digest, err
}

func (x *extractor) openFile(path string) (err error) {
	if x.file != nil && x.path == path {
		return nil
	}
	if err := x.closeFile(); err != nil {
		return err
	}
	x.path = path
	x.file, err = x.to.open(path, os.O_WRONLY|os.O_CREATE)
	return err
}

func (x *extractor) closeFile() error {
	file := x.file
	if file == nil {
		return nil
	}
	x.file, x.unflushed = nil, 0
	return file.Close()
}

func (x *extractor) write(data []byte, offset int64) error {
	_, err := x.file.WriteAt(data, offset)
	x.unflushed += int64(len(data))
	if x.unflushed >= writeBackAfter {
		x.unflushed = 0
		// The disk works while the rest is unpacked, and what it has taken leaves
		// the cache to the server that may be running beside this.
		_ = unix.Fadvise(int(x.file.Fd()), 0, offset, unix.FADV_DONTNEED)
	}
	return err
}

// checkSize also makes an empty file, of which a tar of changes has nothing.
func (x *extractor) checkSize(listed layer.File) error {
	if listed.Dir {
		return nil
	}
	file, err := x.to.open(listed.Path, os.O_RDONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err == nil && info.Size() != listed.Size {
		return fmt.Errorf("%s has %d bytes, and should have %d", listed.Path, info.Size(), listed.Size)
	}
	return err
}
