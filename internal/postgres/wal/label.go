package wal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// errIncomplete is about a clone or a rewound copy that cannot become consistent by itself.
var errIncomplete = fmt.Errorf("%w, or a copy lacks the WAL that was written while it was made", ErrDamaged)

// errNoLabel means that the server has begun to replay. Until then the control file is that
// of the copy's source, and only the label says where replay will begin.
var errNoLabel = errors.New("there is no backup_label")

func endFromLabel(dataDir string) (ha.History, error) {
	label, err := ReadLabel(dataDir)
	if err != nil {
		return ha.History{}, err
	}
	dir, err := Open(dataDir)
	if err != nil {
		return ha.History{}, err
	}
	dir.skips = true
	history, readErr := dir.historyFrom(label.Checkpoint, 0)
	// A server that began to replay meanwhile may have removed the WAL that was being read.
	if _, err := ReadLabel(dataDir); err != nil {
		return ha.History{}, err
	}
	if readErr == nil && !history.Contains(dir.Control.Consistent) {
		return ha.History{}, errIncomplete
	}
	return history, readErr
}

// Label is the part of backup_label that says where a copy begins to replay.
type Label struct {
	Redo       ha.LSN
	Checkpoint ha.Position
}

// IsConsistent reports whether the data is no copy that has yet to replay to the end of its backup.
func IsConsistent(dataDir string) bool {
	// The server notes the backup in the control file before it takes the label away.
	if _, err := ReadLabel(dataDir); !errors.Is(err, errNoLabel) {
		return false
	}
	control, err := ReadControl(dataDir)
	return err == nil && !control.InBackup
}

// Redo gives the place from which a server on this data will replay.
func (d *Directory) Redo() (ha.LSN, error) {
	label, err := ReadLabel(filepath.Dir(d.path))
	if errors.Is(err, errNoLabel) {
		return d.Control.Redo, nil
	}
	return label.Redo, err
}

// ReadLabel fails if the data is no fresh copy.
func ReadLabel(dataDir string) (Label, error) {
	text, err := os.ReadFile(filepath.Join(dataDir, "backup_label"))
	if errors.Is(err, os.ErrNotExist) {
		return Label{}, errNoLabel
	}
	if err != nil {
		return Label{}, err
	}
	const layout = "START WAL LOCATION: %X/%X (file %08X%16s)\nCHECKPOINT LOCATION: %X/%X\n"
	var timeline ha.Timeline
	var redoHigh, redoLow, high, low ha.LSN
	var segment string
	if _, err := fmt.Sscanf(string(text), layout, &redoHigh, &redoLow, &timeline, &segment, &high, &low); err != nil {
		return Label{}, fmt.Errorf("read backup_label: %w", err)
	}
	return Label{Redo: redoHigh<<32 | redoLow, Checkpoint: ha.Position{Timeline: timeline, LSN: high<<32 | low}}, nil
}
