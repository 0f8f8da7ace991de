package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// window is how much WAL is laid out ahead of the replay.
const window = 96 << 20

// feed lays an archive's segments into a standby's pg_wal, in order.
type feed struct {
	archive           archive.Archive
	dataDir, systemID string
	size              ha.LSN
	mark              archive.Mark
	// last allows the part of a segment that a stopped primary left, which ends the feed.
	last bool

	// next is the first segment that has not been laid, and whole the end of the
	// last record known to be whole in those that have.
	next, whole ha.LSN
	// ended is set once the archive has no more.
	ended   bool
	buffers [archive.Workers][]byte
}

// aim makes the feed, and the standby, follow a mark's history.
func (f *feed) aim(mark archive.Mark) error {
	// The segment in which a new timeline begins has another name there.
	if fork := mark.Lineage().Common(f.mark.Lineage()); mark.End.Timeline != f.mark.End.Timeline && f.mark.End.Timeline != 0 {
		f.next, f.whole = min(f.next, fork.LSN-fork.LSN%f.size), min(f.whole, fork.LSN)
	}
	f.mark, f.ended = mark, false
	dir, err := wal.Open(f.dataDir)
	if err != nil || len(mark.Forks) == 0 {
		return err
	}
	return dir.Learn(mark.History)
}

func (f *feed) name(lsn ha.LSN) string { return wal.SegmentName(f.mark.Lineage(), lsn, f.size) }

// advance lays the next few segments. An error is about the one that is then next.
func (f *feed) advance(ctx context.Context) error {
	var failures [archive.Workers]error
	var wholes [archive.Workers]ha.LSN
	var partial [archive.Workers]bool
	draft := func(i int) string { return filepath.Join(f.dataDir, "pg_wal", fmt.Sprint("howdah.", i)) }
	var group sync.WaitGroup
	for i := range f.buffers {
		group.Go(func() {
			wholes[i], partial[i], failures[i] = f.fetch(ctx, f.next+ha.LSN(i)*f.size, &f.buffers[i], draft(i))
		})
		defer os.Remove(draft(i))
	}
	group.Wait()
	for i, err := range failures {
		if errors.Is(err, errEnd) {
			f.ended = true
			return nil
		}
		if err == nil {
			err = os.Rename(draft(i), filepath.Join(f.dataDir, "pg_wal", f.name(f.next)))
		}
		if err != nil {
			return err
		}
		if f.whole, f.ended = max(f.whole, wholes[i]), partial[i]; f.ended {
			return nil
		}
		f.next += f.size
	}
	return nil
}

var errEnd = errors.New("the archive ends here")

func (f *feed) fetch(ctx context.Context, start ha.LSN, buffer *[]byte, to string) (whole ha.LSN, partial bool, err error) {
	name, end := archive.WALFile(f.name(start)), f.mark.End.LSN
	data, err := f.archive.Read(ctx, name, *buffer)
	// Beyond the mark there may be more, but need not.
	if errors.Is(err, fs.ErrNotExist) && end < start+f.size {
		if partial = end > start && f.last; !partial {
			return 0, false, errEnd
		}
		name = archive.PartialFile(f.name(start), end)
		data, err = f.archive.Read(ctx, name, *buffer)
	}
	if err != nil {
		return 0, false, err
	}
	*buffer = data
	segment := wal.Segment{Start: ha.Position{LSN: start}, Data: data}
	if err := segment.Check(f.systemID); err != nil {
		return 0, false, fmt.Errorf("%s is damaged: %w", name, err)
	}
	_, whole, _ = segment.Scan(nil)
	return whole, partial, os.WriteFile(to, data, 0o600)
}

// starved reports whether a standby has replayed every whole record that it has.
// It fails if the rest of what was laid cannot be replayed.
//
// The answer holds only if replay has stood still meanwhile. Had it gone on, a restartpoint
// could have removed the segments that were being read, which would look like damage.
func (f *feed) starved(replayed ha.LSN, standsStill func() bool) (bool, error) {
	starved, err := f.endsAt(replayed)
	if (starved || err != nil) && !standsStill() {
		return false, nil
	}
	return starved, err
}

func (f *feed) endsAt(replayed ha.LSN) (bool, error) {
	dir, err := wal.Open(f.dataDir)
	if err != nil {
		return false, err
	}
	held, err := dir.History(replayed)
	if err != nil || held.End.LSN > replayed {
		return false, err
	}
	if replayed < f.whole {
		return true, fmt.Errorf("%s is damaged after %s", archive.WALFile(f.name(replayed)), replayed)
	}
	return true, nil
}
