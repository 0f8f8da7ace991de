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
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// window is how much WAL is laid out ahead of the replay.
	window = 96 << 20
	// In pg_wal, draftName is a segment that is being written. Those that a backup
	// has brought begin with ownPrefix until their turn comes.
	draftName = "howdah.draft"
	ownPrefix = "howdah.own."
)

// feed lays an archive's segments into a standby's pg_wal, in order.
type feed struct {
	archive archive.Archive
	// earlier are the archives that may have the WAL from before that one began.
	earlier           []archive.Archive
	dataDir, systemID string
	size              ha.LSN
	mark              archive.Mark
	// last allows the part of a segment that a stopped primary left, which ends the feed.
	last bool
	// durable has each segment on disk before the next is laid, as an election expects of a member's WAL.
	durable bool
	// backup, unless it is nil, is the one that is being restored.
	backup *archive.Backup
	// link, unless it is nil, takes the place of the link that replay makes for a new tablespace.
	link func(wal.Tablespace) error

	// next is the first segment that has not been laid, and whole the end of the
	// last record known to be whole in those that have.
	next, whole ha.LSN
	// ended is set once the archive has no more.
	ended bool
	// ahead are being fetched, from next on. Each waits for its segment.
	ahead  []func() fetchedSegment
	spares [][]byte
}

// follow makes the feed, and the standby, follow a mark's history.
func (f *feed) follow(mark archive.Mark) error {
	f.dropAhead()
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

func (f *feed) file(name string) string { return filepath.Join(f.dataDir, "pg_wal", name) }

// fetchAhead has at least the next two segments on their way.
func (f *feed) fetchAhead(ctx context.Context) {
	for len(f.ahead) < max(2, min(f.archive.Workers, int(window/f.size))) {
		var buffer []byte
		if last := len(f.spares) - 1; last >= 0 {
			buffer, f.spares = f.spares[last], f.spares[:last]
		} else {
			buffer = make([]byte, 0, f.size)
		}
		result := make(chan fetchedSegment, 1)
		// The fetch has its own copy, since the feed may go on to another mark.
		source, start := *f, f.next+ha.LSN(len(f.ahead))*f.size
		go func() { result <- source.fetch(ctx, start, buffer) }()
		f.ahead = append(f.ahead, sync.OnceValue(func() fetchedSegment { return <-result }))
	}
}

// dropAhead forgets what was fetched, since the archive may have more by the next time.
func (f *feed) dropAhead() {
	for _, wait := range f.ahead {
		f.spares = append(f.spares, wait().buffer)
	}
	f.ahead = nil
}

// advance lays the next segment. An error is about that one.
func (f *feed) advance(ctx context.Context) error {
	f.fetchAhead(ctx)
	segment := f.ahead[0]()
	if errors.Is(segment.err, errEnd) {
		f.ended = true
		return nil
	}
	if segment.err != nil {
		return segment.err
	}
	if err := f.linkTablespaces(segment); err != nil {
		return err
	}
	if err := f.lay(segment); err != nil {
		return err
	}
	f.ahead = f.ahead[1:]
	f.spares = append(f.spares, segment.buffer)
	f.whole = max(f.whole, segment.whole)
	f.ended = segment.partial
	if !f.ended {
		f.next += f.size
	}
	return nil
}

func (f *feed) linkTablespaces(segment fetchedSegment) error {
	if f.link == nil {
		return nil
	}
	following := func() []byte { return f.ahead[1]().Data }
	for _, tablespace := range segment.DetachTablespaces(following) {
		if err := f.link(tablespace); err != nil {
			return err
		}
	}
	return nil
}

// lay also waits for the disk if the segment could not be fetched again.
func (f *feed) lay(segment fetchedSegment) error {
	if !segment.own && !f.durable {
		if err := os.WriteFile(f.file(draftName), segment.Data, 0o600); err != nil {
			return err
		}
		return os.Rename(f.file(draftName), f.file(segment.name))
	}
	if err := disk.Keep(f.file(segment.name), segment.Data); err != nil {
		return err
	}
	return os.RemoveAll(f.file(ownPrefix + segment.name))
}

// removeOwn removes the backup's segments for which the archive's were taken.
func (f *feed) removeOwn() error {
	unused, err := fs.Glob(os.DirFS(f.file("")), ownPrefix+"*")
	for _, name := range unused {
		err = errors.Join(err, os.Remove(f.file(name)))
	}
	return err
}

var errEnd = errors.New("the archive ends here")

type fetchedSegment struct {
	// Its Data is nil unless it has been checked, and otherwise lies in buffer.
	wal.Segment
	name   string
	buffer []byte
	err    error
	// whole is the end of the last record that lies wholly in it.
	whole ha.LSN
	// partial is set for the segment in which a primary stopped or the backup ended, and own if the backup had it.
	partial, own bool
}

// fetch gets the segment that begins at start.
func (f *feed) fetch(ctx context.Context, start ha.LSN, buffer []byte) fetchedSegment {
	s := fetchedSegment{name: f.name(start), buffer: buffer}
	var data []byte
	s.own = f.backup != nil && f.backup.Brings(start)
	if s.own {
		data, s.err = f.readOwn(s.name)
	} else {
		data, s.partial, s.err = f.readArchived(ctx, start, buffer)
	}
	if errors.Is(s.err, errEnd) && f.backup != nil && start <= f.backup.End.LSN-1 {
		s.name = wal.SegmentName(ha.History{End: f.backup.End}, start, f.size)
		s.partial, s.own = true, true
		data, s.err = f.readOwn(s.name)
	}
	if s.err != nil {
		return s
	}
	segment := wal.Segment{Start: ha.Position{LSN: start}, Data: data}
	if err := segment.Check(f.systemID); err != nil {
		s.err = fmt.Errorf("%s is damaged: %w", archive.WALFile(s.name), err)
		return s
	}
	s.Segment = segment
	// The backup's last segment may end in a record that was still arriving.
	if !s.own || !s.partial {
		s.whole = segment.LastEnd()
	}
	return s
}

// readOwn also finds a segment that an earlier attempt has laid.
func (f *feed) readOwn(name string) ([]byte, error) {
	data, err := os.ReadFile(f.file(ownPrefix + name))
	if errors.Is(err, fs.ErrNotExist) {
		return os.ReadFile(f.file(name))
	}
	return data, err
}

func (f *feed) readArchived(ctx context.Context, start ha.LSN, buffer []byte) (data []byte, partial bool, err error) {
	end := f.mark.End.LSN
	data, err = f.archive.Read(ctx, archive.WALFile(f.name(start)), buffer)
	for _, other := range f.earlier {
		if errors.Is(err, fs.ErrNotExist) {
			data, err = other.Read(ctx, archive.WALFile(f.name(start)), buffer)
		}
	}
	// Beyond the mark there may be more, but need not.
	mayLack := end < start+f.size
	needed := f.backup != nil && start < f.backup.EndSegment()
	if !errors.Is(err, fs.ErrNotExist) || !mayLack || needed {
		return data, false, err
	}
	// A primary that stopped may have started again before the backup was taken.
	outdated := f.backup != nil && end < f.backup.End.LSN
	if end <= start || !f.last || outdated {
		return nil, false, errEnd
	}
	data, err = f.archive.Read(ctx, archive.PartialFile(f.name(start), end), buffer)
	return data, true, err
}
