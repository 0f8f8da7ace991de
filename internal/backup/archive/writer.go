package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Writer stores a backup's own layer. One goroutine uses it, and all its streams.
type Writer struct {
	archive Archive
	// ctx ends when a piece could not be stored.
	ctx   context.Context
	group *errgroup.Group
	// layer counts the pieces that have been handed to a worker.
	layer   Layer
	streams []*streamWriter
	// last gives the stored size of all those, once they are all in the storage.
	last        <-chan int64
	checkpoints int
}

// Create begins a layer. Its pieces are sent until ctx ends.
func (a Archive) Create(ctx context.Context, id string) *Writer {
	w := &Writer{archive: a, layer: Layer{ID: id, Pieces: map[Stream]int{}}}
	w.group, w.ctx = errgroup.WithContext(ctx)
	nothing := make(chan int64, 1)
	nothing <- 0
	w.last = nothing
	return w
}

// Stream is called once for each.
func (w *Writer) Stream(stream Stream) io.Writer {
	buffers := 2
	if stream.isTar() {
		// One is being filled.
		buffers = w.archive.Workers + 1
	}
	s := &streamWriter{Writer: w, stream: stream, free: make(chan []byte, buffers)}
	for range buffers {
		s.free <- make([]byte, 0, stream.pieceSize())
	}
	w.streams = append(w.streams, s)
	return s
}

// inTurn runs work at once, and then after, once all that was begun before it has ended. That
// is given the stored size so far, and gives the new one.
func (w *Writer) inTurn(work func() error, after func(stored int64) (int64, error)) {
	previous, next := w.last, make(chan int64, 1)
	w.last = next
	w.group.Go(func() error {
		if err := work(); err != nil {
			return err
		}
		select {
		case <-w.ctx.Done():
			return context.Cause(w.ctx)
		case stored := <-previous:
			stored, err := after(stored)
			if err == nil {
				next <- stored
			}
			return err
		}
	})
}

// describe sends what the streams hold, and gives a backup with the layer as it then is.
func (w *Writer) describe(backup Backup, unfinished bool) Backup {
	for _, s := range w.streams {
		s.send()
	}
	own := w.layer
	own.Pieces = maps.Clone(own.Pieces)
	own.Unfinished = unfinished
	for start := backup.OwnWAL; start < backup.End.LSN; start += backup.SegmentSize {
		own.WALSize += int64(backup.SegmentSize)
	}
	backup.Format = BackupFormat
	backup.ID = own.ID
	backup.Archive = w.archive.ID
	backup.KeyID = w.archive.KeyID
	backup.Layers = append(slices.Clone(backup.Layers), own)
	return backup
}

// Checkpoint records, without waiting, that a later attempt may build on what has been written.
// Each stream must be at the end of the same file. The backup is as for Commit.
func (w *Writer) Checkpoint(backup Backup) {
	progress := w.describe(backup, true)
	name := fmt.Sprintf("%s/%s%08d%s", layerFolder(progress.ID), progressPrefix, w.checkpoints, jsonSuffix)
	w.checkpoints++
	w.inTurn(func() error { return nil }, func(stored int64) (int64, error) {
		progress.StoredSize += stored
		return stored, w.archive.writeJSON(w.ctx, name, progress)
	})
}

// Commit adds the layer to a backup's earlier ones, and stores the description that makes it count.
func (w *Writer) Commit(ctx context.Context, backup Backup) (Backup, error) {
	backup = w.describe(backup, false)
	if err := w.group.Wait(); err != nil {
		return backup, err
	}
	backup.StoredSize += <-w.last
	// Hours may have passed, in which a person or a rule of the bucket has removed something.
	if err := w.archive.CheckWhole(ctx, backup.Layers); err != nil {
		return backup, err
	}
	return backup, w.archive.writeJSON(ctx, layerFolder(backup.ID)+"/"+backupFile, backup)
}

type streamWriter struct {
	*Writer
	stream Stream
	free   chan []byte
	piece  []byte
}

func (s *streamWriter) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if s.piece == nil {
			select {
			case s.piece = <-s.free:
			case <-s.ctx.Done():
				return 0, context.Cause(s.ctx)
			}
		}
		n := min(len(rest), cap(s.piece)-len(s.piece))
		s.piece = append(s.piece, rest[:n]...)
		rest = rest[n:]
		if len(s.piece) == cap(s.piece) {
			s.send()
		}
	}
	return len(data), nil
}

func (s *streamWriter) send() {
	piece := s.piece
	if piece == nil {
		return
	}
	s.piece = nil
	name := pieceName(s.layer.ID, s.stream, s.layer.Pieces[s.stream])
	s.layer.Pieces[s.stream]++
	if s.stream.isTar() {
		s.layer.Size += int64(len(piece))
	}
	var size int
	store := func() (err error) {
		size, err = s.archive.create(s.ctx, name, piece, nil)
		if errors.Is(err, fs.ErrExist) {
			// The answer to an earlier attempt may have been lost.
			return s.archive.checkSame(s.ctx, name, piece)
		}
		return err
	}
	// The buffer is given back in turn, so that one piece that hangs does not let the others run far ahead.
	s.inTurn(store, func(stored int64) (int64, error) {
		s.free <- piece[:0]
		return stored + int64(size), nil
	})
}
