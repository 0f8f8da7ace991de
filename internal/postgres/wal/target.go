package wal

import (
	"errors"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Target is where replay stops: before the first transaction that ended after Time, or before
// the first record that begins at LSN or later. With neither it takes all.
type Target struct {
	Time time.Time
	LSN  ha.LSN
}

// postgresEpoch is that of the times in the WAL.
var postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

func (t Target) stopsBefore(start ha.LSN, head []byte) bool {
	if t.LSN != 0 {
		return start >= t.LSN
	}
	if t.Time.IsZero() || !kindOf(head).endsTransaction() {
		return false
	}
	data := mainData(head)
	return len(data) >= 8 && int64(order.Uint64(data)) > t.Time.UnixMicro()-postgresEpoch.UnixMicro()
}

// EndBefore verifies the WAL of a stopped server along a history, from its last checkpoint on.
// It gives the end of the last record before the target, and whether it found a record after that.
func (d *Directory) EndBefore(history ha.History, target Target) (end ha.LSN, stopped bool, err error) {
	r := reader{dir: d, history: history, at: d.Control.Checkpoint.LSN}
	defer func() { err = errors.Join(err, r.close()) }()
	for {
		switch err := r.record(); {
		case err == nil && end != 0 && target.stopsBefore(r.previous, r.head[:]):
			return end, true, nil
		case err == nil:
			end = r.at
		case errors.Is(err, errEnd) && end == 0:
			return 0, false, ErrDamaged
		case errors.Is(err, errEnd):
			return end, false, nil
		case !errors.Is(err, errOverwritten):
			return 0, false, err
		}
	}
}
