package postgres

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// keepDiverged copies the WAL that a rewind is about to discard, so that a person
// can still read it. Older copies make room, and a long tail is cut short.
func (s *Server) keepDiverged(lineage ha.History) error {
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	held, err := wal.End(s.DataDir, 0)
	if err != nil {
		return err
	}
	fork, size := held.Common(lineage), dir.SegmentSize()
	limit := s.divergedLimit(size)
	var segments []ha.Position
	for _, segment := range dir.Segments {
		if segment.Timeline >= fork.Timeline && segment.LSN+size > fork.LSN && segment.LSN < held.End.LSN {
			segments = append(segments, segment)
		}
	}
	kept := segments[:min(len(segments), int(limit/int64(size)))]
	if err := s.pruneDiverged(int64(len(kept))*int64(size), size); err != nil {
		return err
	}

	target := filepath.Join(s.divergedRoot(), time.Now().UTC().Format(divergedTime))
	if err := os.MkdirAll(target, 0o700); err != nil {
		return err
	}
	// Each segment is worth having, even if another cannot be copied.
	for _, segment := range kept {
		path := dir.SegmentPath(segment)
		err = errors.Join(err, copyFile(path, filepath.Join(target, filepath.Base(path))))
	}
	s.Log.WithFields(logrus.Fields{"from": fork.String(), "to": held.End.String(), "directory": target}).
		Warn("Discarding WAL that the leader lacks, and keeping a copy")
	if len(kept) < len(segments) {
		err = errors.Join(err, fmt.Errorf("only %d of %d segments fit the limit", len(kept), len(segments)))
	}
	return err
}

// divergedTime begins the name of each copy, so that the oldest comes first.
const divergedTime = "20060102T150405.000Z"

func (c Config) divergedRoot() string { return filepath.Join(c.StateDir, "diverged") }

// divergedLimit is how much all copies together may take.
func (s *Server) divergedLimit(segmentSize ha.LSN) int64 {
	free := s.measureDisk().free
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return min(max(s.volumeBytes()/20, int64(segmentSize)), 1<<30, free/2)
}

// pruneDiverged removes older copies until a new one fits, or none is left.
func (s *Server) pruneDiverged(needed int64, segmentSize ha.LSN) error {
	root, limit := s.divergedRoot(), s.divergedLimit(segmentSize)
	older, _ := os.ReadDir(root)
	for _, oldest := range older {
		// The slack is for the directories themselves.
		if disk.TreeSize(root)+needed <= limit+64<<10 {
			break
		}
		if err := os.RemoveAll(filepath.Join(root, oldest.Name())); err != nil {
			return err
		}
	}
	return nil
}

func copyFile(from, to string) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	if err == nil {
		err = target.Sync()
	}
	closeErr := target.Close()
	return errors.Join(err, closeErr)
}
