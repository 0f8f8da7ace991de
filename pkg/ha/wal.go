package ha

import (
	"cmp"
	"fmt"
	"slices"
)

// LSN is a byte offset in the write-ahead log.
type LSN uint64

// String spells the offset as PostgreSQL does.
func (l LSN) String() string { return fmt.Sprintf("%X/%X", uint32(l>>32), uint32(l)) }

// Timeline numbers one branch of the write-ahead log. The record reserves each
// number once, so a number names one branch.
type Timeline uint32

// Position is the end of a complete WAL record.
type Position struct {
	Timeline Timeline `json:"timeline"`
	LSN      LSN      `json:"lsn"`
}

func (p Position) String() string { return fmt.Sprintf("%s on timeline %d", p.LSN, p.Timeline) }

// After orders positions by timeline, then by offset. It says nothing of ancestry.
func (p Position) After(q Position) bool { return p.compare(q) > 0 }

func (p Position) compare(q Position) int {
	return cmp.Or(cmp.Compare(p.Timeline, q.Timeline), cmp.Compare(p.LSN, q.LSN))
}

// later gives the position that is after the other.
func later(p, q Position) Position {
	if q.After(p) {
		return q
	}
	return p
}

// History is the WAL that a member holds.
type History struct {
	// Forks are the points at which it left each earlier timeline, oldest first.
	Forks []Position `json:"forks,omitempty"`
	End   Position   `json:"end"`
}

// empty reports whether the member has no usable WAL.
func (h *History) empty() bool { return h.End == Position{} }

// Contains reports whether p is the end of the history or an ancestor of it.
// Every history contains the zero position.
func (h History) Contains(p Position) bool {
	if p == (Position{}) {
		return true
	}
	if p.Timeline == h.End.Timeline {
		return p.LSN <= h.End.LSN
	}
	for _, fork := range h.Forks {
		if fork.Timeline == p.Timeline {
			return p.LSN <= fork.LSN
		}
	}
	return false
}

// Parting is Common for the histories of two sites. Each reserves its numbers alone, so
// timelines count as one only if they also began at one place.
func (h History) Parting(other History) Position {
	ours, theirs := append(slices.Clone(h.Forks), h.End), append(slices.Clone(other.Forks), other.End)
	for i, end := range slices.Backward(ours) {
		k := slices.IndexFunc(theirs, func(p Position) bool { return p.Timeline == end.Timeline })
		if k < 0 || i > 0 && k > 0 && ours[i-1] != theirs[k-1] {
			continue
		}
		return Position{end.Timeline, min(end.LSN, theirs[k].LSN)}
	}
	return Position{}
}

// Common returns the last position that both histories contain, or zero.
func (h History) Common(other History) Position {
	var common Position
	for _, pair := range [2][2]History{{h, other}, {other, h}} {
		if pair[1].Contains(pair[0].End) {
			return pair[0].End
		}
		for _, fork := range pair[0].Forks {
			if fork.After(common) && pair[1].Contains(fork) {
				common = fork
			}
		}
	}
	return common
}
