package wal

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// TimelineOfFile gives the timeline whose file holds a place in a history. The
// file in which a timeline begins has a copy of what came before.
func TimelineOfFile(history ha.History, lsn, size ha.LSN) ha.Timeline {
	for _, fork := range history.Forks {
		if lsn/size < fork.LSN/size {
			return fork.Timeline
		}
	}
	return history.End.Timeline
}

// SegmentName gives the name of the file that holds a place in a history.
func SegmentName(history ha.History, lsn, size ha.LSN) string {
	return fmt.Sprintf("%08X%08X%08X", TimelineOfFile(history, lsn, size), uint32(lsn>>32), uint32(lsn)/uint32(size))
}

// ParseSegmentName gives the start of the segment that a file's name stands for.
func ParseSegmentName(name string, size ha.LSN) (start ha.Position, ok bool) {
	numbers, err := hex.DecodeString(name)
	if err != nil || len(numbers) != 12 {
		return start, false
	}
	number := func(i int) ha.LSN { return ha.LSN(binary.BigEndian.Uint32(numbers[4*i:])) }
	return ha.Position{Timeline: ha.Timeline(number(0)), LSN: number(1)<<32 + number(2)*size}, true
}

// Point is a named restore point, at the end of its record.
type Point struct {
	Name string
	End  ha.Position
}

// Segment is the content of one file.
type Segment struct {
	Start ha.Position
	Data  []byte
}

// HeadSize is enough of a segment to hold the rest of a restore point.
const HeadSize = 256

// ErrCutShort means that a record of interest goes on in WAL that is not written yet.
var ErrCutShort = errors.New("the segment's last record is not whole yet")

// Check refuses a recycled file, and one of another place or cluster.
func (s Segment) Check(systemID string) error {
	errForeign := errors.New("its header is not that of this segment of this cluster")
	if len(s.Data) < longPageHeader {
		return errForeign
	}
	rightPlace := ha.LSN(order.Uint64(s.Data[8:])) == s.Start.LSN
	rightCluster := strconv.FormatUint(order.Uint64(s.Data[24:]), 10) == systemID
	rightSize := int(order.Uint32(s.Data[32:])) == len(s.Data)
	if !rightPlace || !rightCluster || !rightSize {
		return errForeign
	}
	return nil
}

// span is where a record lies in a segment. Its end may be beyond that.
type span struct{ at, length, end int }

func (s Segment) pageSize() int { return int(order.Uint32(s.Data[36:])) }

func (s Segment) holds(record span) bool { return record.end <= len(s.Data) }

// records follows those that begin in a checked segment, without verifying them.
func (s Segment) records(yield func(span) bool) {
	page := s.pageSize()
	var previous ha.LSN
	// The segment may begin with the rest of a record of the one before it.
	at := s.skip(0, int(order.Uint32(s.Data[16:])), page)
	for {
		at = s.skip(align(at), 0, page)
		if at >= len(s.Data) {
			return
		}
		record := span{at: at, length: int(order.Uint32(s.Data[at:]))}
		if record.length < recordHeader {
			return
		}
		record.end = s.skip(at, record.length, page)
		linked := previous == 0 || !s.holds(record) || ha.LSN(order.Uint64(s.header(record)[8:])) == previous
		if !linked || !yield(record) {
			return
		}
		previous = s.Start.LSN + ha.LSN(at)
		at = record.end
	}
}

// header gives as much of a record's as the segment has.
func (s Segment) header(record span) []byte {
	if record.end == record.at+record.length {
		return s.Data[record.at:][:recordHeader]
	}
	return slices.Concat(s.parts(record.at, recordHeader, nil)...)
}

// mayBe reports whether a record is of a kind, or whether that shows only in the next segment.
func (s Segment) mayBe(record span, k kind) bool {
	header := s.header(record)
	return len(header) <= resourceManagerAt || kindOf(header) == k
}

// whole gives the parts of a record. It asks for the following segment's head only if it must.
func (s Segment) whole(record span, following func() []byte) ([][]byte, error) {
	var head []byte
	if !s.holds(record) {
		head = following()
		if len(head) < max(longPageHeader, record.end-len(s.Data)) || !s.precedes(head) {
			return nil, ErrCutShort
		}
	}
	return s.parts(record.at, record.length, head), nil
}

// mayHave looks at every place where a record can begin. That is many times faster than
// following the records, which waits for the memory at each one.
func (s Segment) mayHave(length int, k kind) bool {
	page := s.pageSize()
	for rest := s.Data; len(rest) >= 8; rest = rest[8:] {
		if order.Uint32(rest) != uint32(length) {
			continue
		}
		at := len(s.Data) - len(rest)
		if s.mayBe(span{at: at, length: length, end: s.skip(at, length, page)}, k) {
			return true
		}
	}
	return false
}

// Points gives the restore points that begin in a checked segment. Following gives the head of the next.
func (s Segment) Points(following func() []byte) (points []Point, err error) {
	const nameSize = 64
	const pointLength = recordHeader + 2 + 8 + nameSize
	if !s.mayHave(pointLength, restorePoint) {
		return nil, nil
	}
	for record := range s.records {
		if record.length != pointLength || !s.mayBe(record, restorePoint) {
			continue
		}
		parts, err := s.whole(record, following)
		if err != nil {
			return nil, err
		}
		if data := slices.Concat(parts...); kindOf(data) == restorePoint {
			name, _, _ := bytes.Cut(data[pointLength-nameSize:], []byte{0})
			end := ha.Position{Timeline: s.Start.Timeline, LSN: s.Start.LSN + ha.LSN(align(record.end))}
			points = append(points, Point{Name: string(name), End: end})
		}
	}
	return points, nil
}

// LastEnd gives the end of the last record that lies wholly in a checked segment, or zero.
func (s Segment) LastEnd() (last ha.LSN) {
	for record := range s.records {
		if s.holds(record) {
			last = s.Start.LSN + ha.LSN(align(record.end))
		}
	}
	return last
}

// align rounds up to where a record can begin.
func align(offset int) int { return (offset + 7) &^ 7 }

// precedes reports whether head is that of the next segment, and not of a recycled file.
func (s Segment) precedes(head []byte) bool {
	return ha.LSN(order.Uint64(head[8:])) == s.Start.LSN+ha.LSN(len(s.Data))
}

// skip steps over length bytes and the headers of their pages. Sizes are powers of two.
func (s Segment) skip(at, length, page int) int {
	for {
		if at&(len(s.Data)-1) == 0 {
			at += longPageHeader
		} else if at&(page-1) == 0 {
			at += shortPageHeader
		}
		step := min(length, page-at&(page-1))
		at += step
		length -= step
		if length == 0 {
			return at
		}
	}
}

// parts gives length bytes, as they lie on the pages of this segment and then of the next one's head.
func (s Segment) parts(at, length int, head []byte) (parts [][]byte) {
	page := s.pageSize()
	for length > 0 {
		at = s.skip(at, 0, page)
		step := min(length, page-at%page)
		switch {
		case at < len(s.Data):
			parts = append(parts, s.Data[at:][:step])
		case head != nil:
			parts = append(parts, head[at-len(s.Data):][:step])
		}
		at += step
		length -= step
	}
	return parts
}
