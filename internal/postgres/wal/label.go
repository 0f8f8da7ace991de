package wal

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// Reach finds how far a clone or a rewound copy can replay without more WAL. Its server may
// be running. If it does not even hold its first checkpoint, the history is empty.
func Reach(dataDir string) (ha.History, error) {
	history, err := reachFromLabel(dataDir)
	if errors.Is(err, errNoLabel) {
		history, err = reachFromControl(dataDir)
	}
	if errors.Is(err, ErrDamaged) {
		return ha.History{}, nil
	}
	return history, err
}

// errNoLabel means that the server has begun to replay. Until then the control file is that
// of the copy's source, and only the label says where replay will begin.
var errNoLabel = errors.New("there is no backup_label")

func reachFromLabel(dataDir string) (ha.History, error) {
	checkpoint, err := readLabel(dataDir)
	if err != nil {
		return ha.History{}, err
	}
	dir, err := Open(dataDir)
	if err != nil {
		return ha.History{}, err
	}
	history, readErr := dir.historyFrom(checkpoint, 0)
	// A server that began to replay meanwhile may have removed the WAL that was being read.
	if _, err := readLabel(dataDir); err != nil {
		return ha.History{}, err
	}
	return history, readErr
}

func reachFromControl(dataDir string) (ha.History, error) {
	dir, err := Open(dataDir)
	if err != nil {
		return ha.History{}, err
	}
	return dir.History(0)
}

// readLabel gives the checkpoint that backup_label names.
func readLabel(dataDir string) (ha.Position, error) {
	label, err := os.ReadFile(filepath.Join(dataDir, "backup_label"))
	if errors.Is(err, os.ErrNotExist) {
		return ha.Position{}, errNoLabel
	}
	if err != nil {
		return ha.Position{}, err
	}
	const layout = "START WAL LOCATION: %X/%X (file %08X%16s)\nCHECKPOINT LOCATION: %X/%X\n"
	var timeline ha.Timeline
	var redoHigh, redoLow, high, low ha.LSN
	var segment string
	if _, err := fmt.Sscanf(string(label), layout, &redoHigh, &redoLow, &timeline, &segment, &high, &low); err != nil {
		return ha.Position{}, fmt.Errorf("read backup_label: %w", err)
	}
	return ha.Position{Timeline: timeline, LSN: high<<32 | low}, nil
}
