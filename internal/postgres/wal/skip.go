package wal

import (
	"errors"
	"sort"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// End is History for a server that may have a great deal to replay, or a copy that has not
// begun to. Its time does not grow with the WAL, since it verifies only the first record and
// the last segments. Whoever writes WAL flushes each segment before beginning the next.
func End(dataDir string, replayed ha.LSN) (ha.History, error) {
	history, err := endFromLabel(dataDir)
	if !errors.Is(err, errNoLabel) {
		return history, err
	}
	dir, err := Open(dataDir)
	if err != nil {
		return ha.History{}, err
	}
	dir.skips = true
	// A restartpoint may have recycled the WAL at an old observation.
	if replayed <= dir.Control.Checkpoint.LSN {
		replayed = 0
	}
	history, err = dir.History(replayed)
	if err == nil && dir.Control.InBackup && !history.Contains(dir.Control.Consistent) {
		return ha.History{}, errIncomplete
	}
	return history, err
}

// skipAhead moves past a record near the end of the WAL. It stays where it is if that end is near.
func (r *reader) skipAhead() error {
	size := r.dir.SegmentSize()
	first := r.at - r.at%size
	begun, err := r.begunSegments(first)
	if err != nil {
		return err
	}
	ahead := reader{dir: r.dir, history: r.history, known: r.previous}
	// One record can fill many segments.
	for back := 2; begun-back > 0; back *= 2 {
		err := ahead.firstRecord(first + ha.LSN(begun-back)*size)
		if err == nil {
			r.at, r.previous = ahead.at, ahead.previous
			r.opened = r.opened || ahead.opened
			break
		}
		if !errors.Is(err, errEnd) && !errors.Is(err, errOverwritten) {
			return errors.Join(err, ahead.close())
		}
	}
	return ahead.close()
}

// begunSegments counts the segments from first on that have been written to, without a gap.
// The files after them are recycled ones, which still have the pages of their old place.
func (r *reader) begunSegments(first ha.LSN) (begun int, err error) {
	size := r.dir.SegmentSize()
	listed := make(map[ha.Position]bool, len(r.dir.Segments))
	for _, segment := range r.dir.Segments {
		listed[segment] = true
	}
	files := 0
	for at := first; listed[ha.Position{Timeline: TimelineOfFile(r.history, at, size), LSN: at}]; at += size {
		files++
	}

	look := reader{dir: r.dir, history: r.history}
	begun = sort.Search(files, func(i int) bool {
		_, pageErr := look.page(first + ha.LSN(i)*size)
		if pageErr != nil && !errors.Is(pageErr, errEnd) {
			err = pageErr
		}
		return pageErr != nil
	})
	return begun, errors.Join(err, look.close())
}
