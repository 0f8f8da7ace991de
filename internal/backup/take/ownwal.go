package take

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/backup/layer"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// ownWAL is the end of the WAL that a backup needs, which the archive does not have yet. With that
// in it, a backup can be restored as soon as it ends, and waits for no segment to fill.
type ownWAL struct {
	archive archive.Archive
	dataDir string
	backup  archive.Backup
	// history ends where the backup does.
	history ha.History
}

func (w ownWAL) name(lsn ha.LSN) string { return wal.SegmentName(w.history, lsn, w.backup.SegmentSize) }

// copyTo gives the first segment that it has copied.
func (w ownWAL) copyTo(ctx context.Context, out *output) (first ha.LSN, err error) {
	size := w.backup.SegmentSize
	for first = w.backup.StartSegment(); first < w.backup.EndSegment(); first += size {
		archived, err := w.archive.Has(ctx, archive.WALFile(w.name(first)))
		if err != nil {
			return 0, err
		}
		if !archived {
			break
		}
	}
	for start := first; start < w.backup.End.LSN; start += size {
		data, err := w.read(ctx, start)
		if err != nil {
			return 0, err
		}
		// What follows the end may be a branch that a failover abandons.
		clear(data[min(w.backup.End.LSN-start, size):])
		if err := out.addClosing(path.Join(layer.WALPath, w.name(start)), data); err != nil {
			return 0, err
		}
	}
	return first, w.copyHistories(out)
}

// read takes a segment from the archive if it has been sent and recycled meanwhile.
func (w ownWAL) read(ctx context.Context, start ha.LSN) ([]byte, error) {
	file := filepath.Join(w.dataDir, layer.WALPath, w.name(start))
	data, err := os.ReadFile(file)
	if err == nil {
		// PostgreSQL renames a file before it writes to it again.
		_, err = os.Stat(file)
	}
	if errors.Is(err, fs.ErrNotExist) {
		data, err = w.archive.Read(ctx, archive.WALFile(w.name(start)), data)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the backup needs segment %s, which neither the archive nor this member has",
			w.name(start))
	}
	if err != nil {
		return nil, err
	}
	segment := wal.Segment{Start: ha.Position{LSN: start}, Data: data}
	if err := segment.Check(w.backup.SystemID); err != nil {
		return nil, fmt.Errorf("segment %s: %w", w.name(start), err)
	}
	return data, nil
}

func (w ownWAL) copyHistories(out *output) error {
	names, err := sortedNames(filepath.Join(w.dataDir, layer.WALPath))
	if err != nil {
		return err
	}
	for _, name := range names {
		later := name > wal.HistoryName(w.history.End.Timeline)
		if !strings.HasSuffix(name, ".history") || strings.HasPrefix(name, ".") || later {
			continue
		}
		data, err := os.ReadFile(filepath.Join(w.dataDir, layer.WALPath, name))
		if err != nil {
			return err
		}
		if err := out.addClosing(path.Join(layer.WALPath, name), data); err != nil {
			return err
		}
	}
	return nil
}
