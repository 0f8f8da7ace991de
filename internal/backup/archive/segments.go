package archive

import (
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// WALFile gives the name under which a file of pg_wal is archived.
func WALFile(name string) string { return walFolder + "/" + name }

const walFolder = "wal"

// PartialFile names a segment in which a primary stopped at the given place.
func PartialFile(segment string, end ha.LSN) string {
	return WALFile(fmt.Sprintf("%s.partial-%016X", segment, uint64(end)))
}

// bitmap is a set of numbers that lie close together. A million take about half a megabyte.
type bitmap map[uint64]uint64

func (b bitmap) add(n uint64) { b[n/64] |= 1 << (n % 64) }

func (b bitmap) has(n uint64) bool { return b[n/64]&(1<<(n%64)) != 0 }

// Segments are the whole ones that an archive has, by timeline and number.
type Segments map[ha.Timeline]bitmap

func (s Segments) add(start ha.Position, size ha.LSN) {
	if s[start.Timeline] == nil {
		s[start.Timeline] = bitmap{}
	}
	s[start.Timeline].add(uint64(start.LSN / size))
}

func (s Segments) count() (n int64) {
	for _, numbers := range s {
		for _, word := range numbers {
			n += int64(bits.OnesCount64(word))
		}
	}
	return n
}

// has reports whether the file is there that holds a place in a history.
func (s Segments) has(history ha.History, lsn, size ha.LSN) bool {
	return s[wal.TimelineOfFile(history, lsn, size)].has(uint64(lsn / size))
}

// lackedBy gives the first segment that is missing of those written while a backup was taken.
func (s Segments) lackedBy(b Backup, history ha.History) (lsn ha.LSN, lacks bool) {
	for lsn := b.StartSegment(); lsn < min(b.OwnWAL, b.EndSegment()); lsn += b.SegmentSize {
		if !s.has(history, lsn, b.SegmentSize) {
			return lsn, true
		}
	}
	return 0, false
}

// RestorableFrom gives the end of the oldest backup from which segments lead,
// without a hole, to the end of a history. It is zero if there is none.
func RestorableFrom(backups []Backup, segments Segments, archived ha.History) (from time.Time) {
	lineage := Mark{History: archived}.Lineage()
	// The WAL from unbroken to the end is known to have no hole.
	unbroken := archived.End.LSN
	for _, b := range slices.Backward(backups) {
		if !lineage.Contains(b.End) {
			continue
		}
		unbroken -= unbroken % b.SegmentSize
		for unbroken > b.End.LSN {
			if !segments.has(lineage, unbroken-1, b.SegmentSize) {
				return from
			}
			unbroken -= b.SegmentSize
		}
		if _, lacks := segments.lackedBy(b, lineage); lacks {
			return from
		}
		from = b.Ended
	}
	return from
}
