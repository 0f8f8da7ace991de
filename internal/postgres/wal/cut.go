package wal

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Cut makes a stopped server's WAL end at a place in a history, so that nothing
// after it can be replayed or promoted.
func (d *Directory) Cut(history ha.History, end ha.LSN) error {
	size, at := d.SegmentSize(), ha.Position{Timeline: history.End.Timeline, LSN: end}
	for _, fork := range history.Forks {
		if end <= fork.LSN {
			at.Timeline = min(at.Timeline, fork.Timeline)
		}
	}
	var kept []byte
	if end%size != 0 {
		data, err := os.ReadFile(filepath.Join(d.path, SegmentName(history, end, size)))
		if err != nil {
			return err
		}
		kept = data
		clear(kept[end%size:])
	}
	err := d.Forget(at.Timeline)
	for _, segment := range d.Segments {
		if segment.Timeline <= at.Timeline && segment.LSN+size > end {
			err = errors.Join(err, os.Remove(d.SegmentPath(segment)))
		}
	}
	if kept != nil {
		err = errors.Join(err, os.WriteFile(d.SegmentPath(at), kept, 0o600))
	}
	return err
}
