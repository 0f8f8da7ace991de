package wal

import (
	"errors"
	"slices"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Span is a stretch of one history's WAL, with no data directory or checkpoint.
// Its files are named as those of timeline 0, and the last may be cut short.
type Span struct {
	Path                  string
	SegmentSize, PageSize ha.LSN
}

func (s Span) directory() *Directory {
	return &Directory{path: s.Path, Control: Control{SegmentSize: s.SegmentSize, pageSize: s.PageSize}}
}

// File gives the path of the segment that holds a place.
func (s Span) File(lsn ha.LSN) string { return s.directory().SegmentPath(ha.Position{LSN: lsn}) }

// Segments lists the starts of the files, in order.
func (s Span) Segments() (starts []ha.LSN, err error) {
	dir := s.directory()
	err = dir.list()
	for _, segment := range dir.Segments {
		starts = append(starts, segment.LSN)
	}
	return starts, err
}

// Anchor gives the start of a complete record that begins not long before a place,
// or else of the first one after oldest. It is zero if there is none.
func (s Span) Anchor(oldest, before ha.LSN) (start ha.LSN, err error) {
	r := reader{dir: s.directory()}
	defer func() { err = errors.Join(err, r.close()) }()
	// The steps grow, since one record can fill many segments.
	for back := s.PageSize; ; back *= 2 {
		page := max(before, oldest+back) - back
		page -= page % s.PageSize
		switch err := r.firstRecord(page); {
		case err == nil && (r.previous < before || page == oldest):
			return r.previous, nil
		case err != nil && !errors.Is(err, errEnd) && !errors.Is(err, errOverwritten):
			return 0, err
		case page == oldest:
			return 0, nil
		}
	}
}

// End gives the end of the last complete record, reading on from an Anchor.
func (s Span) End(anchor ha.LSN) (ha.LSN, error) {
	r := reader{dir: s.directory(), at: anchor}
	return r.findEnd()
}

// firstRecord verifies the first record that begins on a page or after it.
func (r *reader) firstRecord(lsn ha.LSN) error {
	r.at, r.previous = lsn, 0
	page, err := r.page(lsn)
	if err != nil {
		return err
	}
	if order.Uint16(page[2:])&firstIsContinuation != 0 {
		// As if one byte of the record before had been read.
		for done, length := uint32(1), order.Uint32(page[16:])+1; done < length; {
			piece, err := r.rest(done, length)
			if err != nil {
				return err
			}
			step := min(uint32(len(piece)), length-done)
			done, r.at = done+step, r.at+ha.LSN(step)
		}
		r.at = (r.at + 7) &^ 7
	}
	return r.record()
}

// Until gives the part of a timeline's history that ends at lsn.
func Until(timeline ha.Timeline, forks []ha.Position, lsn ha.LSN) ha.History {
	if at := slices.IndexFunc(forks, func(fork ha.Position) bool { return lsn <= fork.LSN }); at >= 0 {
		timeline, forks = forks[at].Timeline, forks[:at]
	}
	return ha.History{Forks: forks, End: ha.Position{Timeline: timeline, LSN: lsn}}
}

// Shorten leaves out the forks that are too old to be sent to other members.
func Shorten(history ha.History) ha.History {
	history.Forks = history.Forks[max(0, len(history.Forks)-keptForks):]
	return history
}
