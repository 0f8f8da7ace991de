package wal

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// keptForks bounds a History. An older ancestor is taken for a stranger, which
// costs that member a repair and nothing else.
const keptForks = 16

// ErrDamaged means that the last checkpoint is not in the WAL.
var ErrDamaged = errors.New("the WAL does not hold the last checkpoint")

// History finds the end of the last complete record, and makes sure that all up
// to there is on disk. WAL that is written meanwhile may be missed. If replayed is
// not zero, it is the end of a record that the server has replayed, and saves
// reading the WAL before it.
func (d *Directory) History(replayed ha.LSN) (ha.History, error) {
	history, readErr := d.historyFrom(d.Control.Checkpoint, replayed)

	// A standby goes on replaying. One of its restartpoints may have removed the segments
	// ahead of the reader, which looks like the end. It enters the control file before that.
	dataDir := filepath.Dir(d.path)
	control, err := ReadControl(dataDir)
	if err != nil {
		return ha.History{}, err
	}
	moved := control.Checkpoint != d.Control.Checkpoint
	overtaken := moved && history.End.LSN <= control.Checkpoint.LSN
	if !overtaken {
		return history, readErr
	}
	present, err := Open(dataDir)
	if err != nil {
		return ha.History{}, err
	}
	present.skips = d.skips
	return present.History(0)
}

func (d *Directory) historyFrom(checkpoint ha.Position, replayed ha.LSN) (ha.History, error) {
	candidates := []ha.Timeline{checkpoint.Timeline}
	for _, timeline := range d.histories {
		if timeline > checkpoint.Timeline {
			candidates = append(candidates, timeline)
		}
	}
	// A history file can arrive without any WAL of its timeline, so the newest
	// that has a record of its own is the one.
	for _, timeline := range slices.Backward(candidates) {
		forks, err := d.Forks(timeline)
		if err != nil {
			return ha.History{}, err
		}
		history := ha.History{Forks: forks, End: ha.Position{Timeline: timeline, LSN: ^ha.LSN(0)}}
		if !history.Contains(ha.Position{Timeline: checkpoint.Timeline, LSN: checkpoint.LSN + 1}) {
			continue
		}
		start := cmp.Or(replayed, checkpoint.LSN)
		r := reader{dir: d, history: history, at: start, after: replayed}
		if replayed > checkpoint.LSN {
			r.known = checkpoint.LSN
		}
		history.End.LSN, err = r.findEnd()
		if err != nil {
			return ha.History{}, fmt.Errorf("read the WAL: %w", err)
		}
		switch {
		case replayed == 0 && history.End.LSN == start:
			// Not even the checkpoint could be read along this timeline.
		case len(forks) > 0 && history.End.LSN <= forks[len(forks)-1].LSN:
			// The WAL ends before this timeline begins.
		case timeline != checkpoint.Timeline && history.End.LSN == start && !r.opened:
			// The server replayed this far on another timeline.
		default:
			return Shorten(history), nil
		}
	}
	return ha.History{}, ErrDamaged
}
