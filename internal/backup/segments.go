package backup

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// segments are those of a data directory along one timeline's history.
type segments struct {
	archive  archive.Archive
	dir      string
	systemID string
	size     ha.LSN
	lineage  ha.History
	// sent, unless it is nil, is called from any goroutine when the storage has taken a segment.
	sent func()
}

func openSegments(dataDir string, to archive.Archive, timeline ha.Timeline) (*segments, error) {
	dir, err := wal.Open(dataDir)
	if err != nil {
		return nil, err
	}
	forks, err := dir.Forks(timeline)
	return &segments{
		archive:  to,
		dir:      filepath.Join(dataDir, "pg_wal"),
		systemID: dir.Control.SystemID,
		size:     dir.SegmentSize(),
		lineage:  archive.Mark{History: ha.History{Forks: forks, End: ha.Position{Timeline: timeline}}}.Lineage(),
	}, err
}

func (s *segments) name(lsn ha.LSN) string  { return wal.SegmentName(s.lineage, lsn, s.size) }
func (s *segments) path(lsn ha.LSN) string  { return filepath.Join(s.dir, s.name(lsn)) }
func (s *segments) start(lsn ha.LSN) ha.LSN { return lsn - lsn%s.size }

func (s *segments) upTo(lsn ha.LSN) ha.History {
	return ha.History{Forks: s.lineage.Forks, End: ha.Position{Timeline: s.lineage.End.Timeline, LSN: lsn}}
}

// sendHistory serves a restore by hand, and one of a timeline that has no mark.
func (s *segments) sendHistory(ctx context.Context) error {
	if len(s.lineage.Forks) == 0 {
		return nil
	}
	name := archive.WALFile(wal.HistoryName(s.lineage.End.Timeline))
	return s.archive.Write(ctx, name, wal.HistoryFile(s.lineage.Forks), nil)
}

// sendAll sends the segments between two boundaries, side by side. It says how far
// it came, and whether it had to pass over some that this member no longer has.
func (s *segments) sendAll(ctx context.Context, from, to ha.LSN) (reached ha.LSN, gap bool, err error) {
	results := make([]error, (to-from)/s.size)
	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(s.archive.Workers)
	for i := range results {
		group.Go(func() error {
			// No more are begun after a failure, but those under way may finish.
			results[i] = failed.Err()
			if results[i] == nil {
				results[i] = s.send(ctx, from+ha.LSN(i)*s.size)
			}
			if errors.Is(results[i], errGone) {
				return nil
			}
			return results[i]
		})
	}
	err = group.Wait()
	reached = from
	for _, result := range results {
		if errors.Is(result, errGone) {
			gap = true
		} else if result != nil {
			break
		}
		reached += s.size
	}
	return reached, gap, err
}

var errGone = errors.New("the segment is no longer on the volume")

func (s *segments) send(ctx context.Context, start ha.LSN) error {
	file, err := os.Open(s.path(start))
	if errors.Is(err, fs.ErrNotExist) {
		return errGone
	} else if err != nil {
		return err
	}
	defer file.Close()
	data, err := unix.Mmap(int(file.Fd()), 0, int(s.size), unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return fmt.Errorf("read %s: %w", file.Name(), err)
	}
	defer func() { _ = unix.Munmap(data) }()
	return s.store(ctx, archive.WALFile(s.name(start)), start, data, func() error {
		// PostgreSQL renames a file before it writes to it again.
		if _, err := os.Stat(file.Name()); err != nil {
			return errGone
		}
		return nil
	})
}

// sendPartial sends the segment in which the WAL ends, with zeros after that.
func (s *segments) sendPartial(ctx context.Context, end ha.LSN) error {
	data, err := os.ReadFile(s.path(end))
	if err != nil {
		return err
	}
	clear(data[end%s.size:])
	return s.store(ctx, archive.PartialFile(s.name(end), end), s.start(end), data, nil)
}

func (s *segments) store(ctx context.Context, name string, start ha.LSN, data []byte, stillValid func() error) error {
	segment := wal.Segment{Start: ha.Position{Timeline: s.lineage.End.Timeline, LSN: start}, Data: data}
	if err := segment.Check(s.systemID); err != nil {
		return fmt.Errorf("%s: %w", s.path(start), err)
	}
	points, err := segment.Points(func() []byte {
		file, err := os.Open(s.path(start + s.size))
		if err != nil {
			return nil
		}
		defer file.Close()
		head, _ := io.ReadAll(io.LimitReader(file, wal.HeadSize))
		return head
	})
	for _, point := range points {
		err = errors.Join(err, s.archive.AddPoint(ctx, point))
	}
	if err != nil {
		return err
	}
	if err := s.archive.Write(ctx, name, data, stillValid); err != nil {
		return err
	}
	if s.sent != nil {
		s.sent()
	}
	return nil
}
