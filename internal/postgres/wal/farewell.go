package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// FarewellPoint names the restore point that a demoted primary makes just before it shuts down.
// It is as long as fits into a reader's head.
const FarewellPoint = "howdah-demoted"

// farewellReach is how much WAL background processes may write between that point and the shutdown.
const farewellReach = 16 << 20

// EndsInFarewell reports whether the WAL ends with the shutdown of a primary that has made the FarewellPoint.
func (d *Directory) EndsInFarewell(held ha.History) (ends bool, err error) {
	r := reader{dir: d, history: held}
	ends, err = r.findFarewell()
	if errors.Is(err, errEnd) || errors.Is(err, errOverwritten) {
		err = nil
	}
	return ends, errors.Join(err, r.close())
}

func (r *reader) findFarewell() (bool, error) {
	// A shutdown checkpoint is shorter than this, with the header of a page in its midst.
	const lastRecord = 256
	end := r.history.End.LSN
	near := end - min(end, lastRecord)
	err := r.firstRecord(near - near%r.dir.Control.pageSize)
	for err == nil && r.at < end {
		err = r.record()
	}
	if err != nil || r.at != end || kindOf(r.head[:]) != shutdownCheckpoint {
		return false, err
	}

	// A point before this timeline, or before an earlier shutdown, is another primary's.
	earliest := end - min(end, farewellReach)
	if forks := r.history.Forks; len(forks) > 0 {
		earliest = max(earliest, forks[len(forks)-1].LSN)
	}
	for {
		r.at = ha.LSN(order.Uint64(r.head[8:]))
		r.previous = 0
		if r.at < earliest {
			return false, nil
		}
		if err := r.record(); err != nil || kindOf(r.head[:]) == shutdownCheckpoint {
			return false, err
		}
		if kindOf(r.head[:]) == restorePoint && bytes.HasSuffix(r.head[:], []byte(FarewellPoint)) {
			return true, nil
		}
	}
}

// CommitsAfter verifies all the WAL from the end of a record on, and counts its commits. It leaves
// out those that only follow a logical message, as Howdah's own do.
func (d *Directory) CommitsAfter(ctx context.Context, from ha.LSN, held ha.History) (commits int, err error) {
	r := reader{dir: d, history: held, at: from}
	defer func() { err = errors.Join(err, r.close()) }()
	var messageOf uint32
	for r.at < held.End.LSN && ctx.Err() == nil {
		at := r.at
		err := r.record()
		switch kind, transaction := kindOf(r.head[:]), order.Uint32(r.head[4:]); {
		case errors.Is(err, errEnd):
			return 0, fmt.Errorf("the WAL at %s has been removed, or is damaged", at)
		case errors.Is(err, errOverwritten):
		case err != nil:
			return 0, err
		case kind == logicalMessage:
			messageOf = transaction
		case kind.commits() && (transaction != messageOf || transaction == 0):
			commits++
		}
	}
	return commits, ctx.Err()
}
