package archive

import (
	"context"
	"io"
)

// Place is a point in a stream.
type Place struct {
	Piece int `json:"piece"`
	// Offset is from the start of that piece, and may reach into later ones.
	Offset int64 `json:"offset"`
}

type fetched struct {
	data []byte
	err  error
}

// Reader gives a stream, fetching ahead. After an error it gives only that.
type Reader struct {
	fetch       func(number int, into []byte) <-chan fetched
	ahead       []<-chan fetched
	next, count int
	piece, rest []byte
	at          Place
	// skip is what has yet to be passed over at the start.
	skip int64
	err  error
}

// Stream opens one of a layer's streams at a place. Fetching ends with ctx.
func (a Archive) Stream(ctx context.Context, layer Layer, stream Stream, from Place) *Reader {
	r := &Reader{count: layer.Pieces[stream], next: from.Piece, at: from, skip: from.Offset}
	r.fetch = func(number int, into []byte) <-chan fetched {
		result := make(chan fetched, 1)
		go func() {
			data, err := a.Read(ctx, pieceName(layer.ID, stream, number), into)
			result <- fetched{data, err}
		}()
		return result
	}
	buffers := 2
	if stream.isTar() {
		// One is being read.
		buffers = a.Workers + 1
	}
	for ; r.next < r.count && len(r.ahead) < buffers; r.next++ {
		r.ahead = append(r.ahead, r.fetch(r.next, make([]byte, 0, stream.pieceSize())))
	}
	return r
}

// Place gives that of the next byte.
func (r *Reader) Place() Place { return r.at }

func (r *Reader) Read(into []byte) (int, error) {
	for len(r.rest) == 0 && r.err == nil {
		r.err = r.advance()
	}
	if r.err != nil {
		return 0, r.err
	}
	n := copy(into, r.rest)
	r.rest = r.rest[n:]
	r.at.Offset += int64(n)
	return n, nil
}

func (r *Reader) advance() error {
	number := r.next - len(r.ahead)
	if r.piece != nil && r.next < r.count {
		// The piece that has been read lends its space to the next fetch.
		r.ahead = append(r.ahead, r.fetch(r.next, r.piece))
		r.next++
	}
	if len(r.ahead) == 0 {
		return io.EOF
	}
	result := <-r.ahead[0]
	r.ahead = r.ahead[1:]
	skipped := min(r.skip, int64(len(result.data)))
	r.piece, r.rest = result.data, result.data[skipped:]
	r.at = Place{Piece: number, Offset: r.skip}
	r.skip -= skipped
	return result.err
}
