package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// PieceSize is how much of a stream goes into one file. Pieces are packed, sent
// and fetched side by side, and a backup of any size needs the same memory.
const PieceSize = 16 << 20

// The streams of a backup.
const (
	Tar      = "base.tar"
	Manifest = "backup_manifest"
)

func pieceName(backup, stream string, number int) string {
	return fmt.Sprintf("backups/%s/%s.%08d", backup, stream, number)
}

// Writer stores the streams of one backup, one after the other.
type Writer struct {
	archive Archive
	backup  string
	ctx     context.Context
	group   *errgroup.Group
	free    chan []byte
	stream  string
	piece   []byte
	pieces  map[string]int
	size    int64
	stored  atomic.Int64
}

// Create begins a backup.
func (a Archive) Create(ctx context.Context, backup string) *Writer {
	w := &Writer{archive: a, backup: backup, free: make(chan []byte, Workers), pieces: map[string]int{}}
	w.group, w.ctx = errgroup.WithContext(ctx)
	for range Workers {
		w.free <- make([]byte, 0, PieceSize)
	}
	return w
}

// Begin ends the last stream, if any.
func (w *Writer) Begin(stream string) {
	w.send()
	w.stream = stream
}

// Size is how much of the tar has been written.
func (w *Writer) Size() int64 { return w.size }

func (w *Writer) Write(data []byte) (int, error) {
	for rest := data; len(rest) > 0; {
		if w.piece == nil {
			select {
			case w.piece = <-w.free:
			case <-w.ctx.Done():
				return 0, context.Cause(w.ctx)
			}
		}
		n := min(len(rest), PieceSize-len(w.piece))
		w.piece = append(w.piece, rest[:n]...)
		rest = rest[n:]
		if len(w.piece) == PieceSize {
			w.send()
		}
	}
	if w.stream == Tar {
		w.size += int64(len(data))
	}
	return len(data), nil
}

func (w *Writer) send() {
	piece := w.piece
	if piece == nil {
		return
	}
	w.piece = nil
	name := pieceName(w.backup, w.stream, w.pieces[w.stream])
	w.pieces[w.stream]++
	w.group.Go(func() error {
		size, err := w.archive.pack(w.ctx, name, piece, nil)
		if errors.Is(err, fs.ErrExist) {
			// The answer to an earlier attempt may have been lost.
			err = w.archive.Write(w.ctx, name, piece, nil)
		}
		w.stored.Add(int64(size))
		w.free <- piece[:0]
		return err
	})
}

// Commit adds the sizes to a description and stores it, which makes the backup count.
func (w *Writer) Commit(ctx context.Context, backup *Backup) error {
	w.send()
	if err := w.group.Wait(); err != nil {
		return err
	}
	backup.Format = Format
	backup.ID = w.backup
	backup.Archive = w.archive.ID
	backup.Size = w.size
	backup.StoredSize = w.stored.Load()
	backup.Pieces = w.pieces[Tar]
	backup.ManifestPieces = w.pieces[Manifest]
	return w.archive.writeJSON(ctx, "backups/"+w.backup+"/"+backupFile, backup)
}

type fetched struct {
	data []byte
	err  error
}

// Reader gives a stream, fetching ahead.
type Reader struct {
	fetch       func(number int, into []byte) <-chan fetched
	ahead       []<-chan fetched
	next, count int
	piece, rest []byte
}

// Stream opens one of a backup's streams. Fetching ends with ctx.
func (a Archive) Stream(ctx context.Context, backup *Backup, stream string) *Reader {
	r := &Reader{count: map[string]int{Tar: backup.Pieces, Manifest: backup.ManifestPieces}[stream]}
	r.fetch = func(number int, into []byte) <-chan fetched {
		result := make(chan fetched, 1)
		go func() {
			data, err := a.Read(ctx, pieceName(backup.ID, stream, number), into)
			result <- fetched{data, err}
		}()
		return result
	}
	for ; r.next < min(r.count, Workers); r.next++ {
		r.ahead = append(r.ahead, r.fetch(r.next, nil))
	}
	return r
}

func (r *Reader) Read(into []byte) (int, error) {
	for len(r.rest) == 0 {
		if r.piece != nil && r.next < r.count {
			// The piece that has been read lends its space to the next fetch.
			r.ahead = append(r.ahead, r.fetch(r.next, r.piece))
			r.piece = nil
			r.next++
		}
		if len(r.ahead) == 0 {
			return 0, io.EOF
		}
		result := <-r.ahead[0]
		r.ahead = r.ahead[1:]
		if result.err != nil {
			return 0, result.err
		}
		r.piece, r.rest = result.data, result.data
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}
