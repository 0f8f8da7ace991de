package wal

import (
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
	if err := d.Forget(at.Timeline); err != nil {
		return err
	}
	for _, segment := range d.Segments {
		if segment.Timeline <= at.Timeline && segment.LSN+size > end {
			if err := os.Remove(d.SegmentPath(segment)); err != nil {
				return err
			}
		}
	}
	if kept == nil {
		return nil
	}
	return os.WriteFile(d.SegmentPath(at), kept, 0o600)
}
