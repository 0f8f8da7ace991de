package take

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/backup/layer"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/page"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// chunkSize is how much is read at once. It stays in the processor's cache.
	chunkSize = 256 << 10
	// An attempt records its progress at most checkpoints times, and never after less than leastProgress.
	checkpoints   = 100
	leastProgress = 32 << 20
)

// copier copies files into a layer: all of each, or the blocks that earlier layers lack.
type copier struct {
	out     *output
	earlier *earlier
	pages   pageChecker
	start   ha.LSN
	// knowsPages is false for a PostgreSQL that was built with another size of page.
	knowsPages bool
	chunk      []byte
	// size is that of the files so far, and advanced is called when it grows.
	size     int64
	advanced func()
}

func newCopier(
	ctx context.Context, from archive.Archive, to *archive.Writer, backup archive.Backup, control wal.Control,
) *copier {
	return &copier{
		out:        newOutput(to, len(backup.Layers) > 0, backup.Began),
		earlier:    openEarlier(ctx, from, backup.Layers),
		pages:      pageChecker{control: control, start: backup.Start.LSN},
		start:      backup.Start.LSN,
		knowsPages: control.BlockSize == page.Size,
		chunk:      make([]byte, chunkSize),
	}
}

// copyAll calls checkpoint now and then, when each stream is at the end of the same file.
func (c *copier) copyAll(dir dataDir, meter *job.Meter, checkpoint func() error) error {
	var total int64
	err := dir.walk(func(file dataFile) error {
		total += file.Size
		return nil
	})
	if err != nil {
		return err
	}
	c.advanced = func() { meter.Advance(c.size, total) }
	var recorded int64
	return dir.walk(func(file dataFile) error {
		if file.Dir {
			return c.out.addDirectory(file.Path)
		}
		if err := c.copyFile(dir, file); err != nil {
			return err
		}
		if c.size-recorded < max(total/checkpoints, leastProgress) {
			return nil
		}
		recorded = c.size
		return checkpoint()
	})
}

// copyFile takes the file at the size that it had when it was found. The WAL has what
// becomes of it after that.
func (c *copier) copyFile(dir dataDir, file dataFile) error {
	source, err := os.Open(dir.file(file.Path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer source.Close()
	if err := c.earlier.seek(file.Path); err != nil {
		return err
	}
	if err := c.out.beginFile(file.File); err != nil {
		return err
	}
	for offset := int64(0); offset < file.Size; offset += chunkSize {
		chunk := c.chunk[:min(chunkSize, file.Size-offset)]
		if err := readPadded(source, chunk, offset); err != nil {
			return err
		}
		if err := c.copyChunk(source, file, chunk, offset); err != nil {
			return err
		}
		c.size += int64(len(chunk))
		c.advanced()
	}
	return c.out.endFile()
}

// readPadded gives zeros for what a truncation has taken away.
func readPadded(source *os.File, into []byte, offset int64) error {
	n, err := source.ReadAt(into, offset)
	clear(into[n:])
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (c *copier) copyChunk(source *os.File, file dataFile, chunk []byte, offset int64) error {
	// run is where the blocks begin that are to be stored next.
	run := 0
	for at := 0; at < len(chunk); at += layer.BlockSize {
		end := min(at+layer.BlockSize, len(chunk))
		changed, err := c.noteBlock(source, file, chunk[at:end], offset+int64(at))
		if err != nil {
			return err
		}
		if changed {
			continue
		}
		if err := c.out.addBytes(chunk[run:at], offset+int64(run)); err != nil {
			return err
		}
		run = end
	}
	return c.out.addBytes(chunk[run:], offset+int64(run))
}

// noteBlock writes a block's fingerprint, and reports whether the block must be stored.
func (c *copier) noteBlock(source *os.File, file dataFile, block []byte, offset int64) (changed bool, err error) {
	before, err := c.earlier.block(offset / layer.BlockSize)
	if err != nil {
		return false, err
	}
	isPage := c.knowsPages && file.relation && len(block) == page.Size
	fingerprint := func() layer.Fingerprint {
		if isPage && file.main {
			return layer.OfPage(block, c.start)
		}
		return layer.OfBytes(block)
	}
	if fingerprint().Same(before) {
		return false, c.out.blocks.Add(before)
	}
	if isPage {
		// This may read the page again.
		if err := c.pages.check(source, file, block, offset); err != nil {
			return false, err
		}
	}
	return true, c.out.blocks.Add(fingerprint())
}
