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

// follow makes the feed, and the standby, follow a mark's history.
func (f *feed) follow(mark archive.Mark) error {
	if newTimeline := f.mark.End.Timeline != 0 && mark.End.Timeline != f.mark.End.Timeline; newTimeline {
		// The segment in which it begins has another name there, and must be fetched again.
		fork := mark.Lineage().Common(f.mark.Lineage())
		f.next = min(f.next, fork.LSN-fork.LSN%f.size)
		f.whole = min(f.whole, fork.LSN)
	}
	f.mark = mark
	f.ended = false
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
	var segments [archive.Workers]fetchedSegment
	draft := func(i int) string { return filepath.Join(f.dataDir, "pg_wal", fmt.Sprint("howdah.", i)) }
	var group sync.WaitGroup
	for i := range f.buffers {
		group.Go(func() {
			segments[i], failures[i] = f.fetch(ctx, f.next+ha.LSN(i)*f.size, &f.buffers[i], draft(i))
		})
		defer os.Remove(draft(i))
	}
	group.Wait()
	for i, err := range failures {
		if errors.Is(err, errEnd) {
			f.ended = true
			return nil
		}
		if err != nil {
			return err
		}
		if err := os.Rename(draft(i), filepath.Join(f.dataDir, "pg_wal", f.name(f.next))); err != nil {
			return err
		}
		f.whole = max(f.whole, segments[i].whole)
		f.ended = segments[i].partial
		if f.ended {
			return nil
		}
		f.next += f.size
	}
	return nil
}

var errEnd = errors.New("the archive ends here")

type fetchedSegment struct {
	// whole is the end of the last record that lies wholly in it.
	whole ha.LSN
	// partial is set for the segment in which a primary stopped.
	partial bool
}

// fetch copies the segment that begins at start from the archive to a file.
func (f *feed) fetch(ctx context.Context, start ha.LSN, buffer *[]byte, to string) (fetchedSegment, error) {
	var fetched fetchedSegment
	name := archive.WALFile(f.name(start))
	end := f.mark.End.LSN
	data, err := f.archive.Read(ctx, name, *buffer)
	// Beyond the mark there may be more, but need not.
	if errors.Is(err, fs.ErrNotExist) && end < start+f.size {
		fetched.partial = end > start && f.last
		if !fetched.partial {
			return fetched, errEnd
		}
		name = archive.PartialFile(f.name(start), end)
		data, err = f.archive.Read(ctx, name, *buffer)
	}
	if err != nil {
		return fetched, err
	}
	*buffer = data
	segment := wal.Segment{Start: ha.Position{LSN: start}, Data: data}
	if err := segment.Check(f.systemID); err != nil {
		return fetched, fmt.Errorf("%s is damaged: %w", name, err)
	}
	_, fetched.whole, _ = segment.Scan(nil)
	return fetched, os.WriteFile(to, data, 0o600)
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
