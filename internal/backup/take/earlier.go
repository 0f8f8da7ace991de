package take

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/backup/layer"
)

var errUnfitLayer = errors.New("an earlier backup cannot be read")

// earlier tells what the layers that a backup builds on hold.
type earlier struct {
	// indexes are those of the unfinished layers at the end, newest first, and then that of the last finished one.
	// The first that reaches a file has the truth about it.
	indexes []func() *layer.Index
	// first is that of indexes[0], once it has been opened, and has is set while it is at the present file.
	first *layer.Index
	has   bool
}

func openEarlier(ctx context.Context, from archive.Archive, layers []archive.Layer) *earlier {
	e := &earlier{}
	for _, l := range slices.Backward(layers) {
		e.indexes = append(e.indexes, func() *layer.Index {
			files := from.Stream(ctx, l, archive.Files, archive.Place{})
			return layer.NewIndex(files, from.Stream(ctx, l, archive.Blocks, archive.Place{}))
		})
		if !l.Unfinished {
			break
		}
	}
	return e
}

// seek goes on to a file.
func (e *earlier) seek(path string) error {
	e.has = false
	for len(e.indexes) > 0 {
		if e.first == nil {
			e.first = e.indexes[0]()
		}
		file, err := e.first.Seek(path)
		if !errors.Is(err, io.EOF) {
			e.has = err == nil && file.Path == path
			return unfit(err)
		}
		e.indexes, e.first = e.indexes[1:], nil
	}
	return nil
}

// block gives the fingerprint that a block of that file had.
func (e *earlier) block(number int64) (layer.Fingerprint, error) {
	if !e.has {
		return layer.Unsettled, nil
	}
	fingerprint, err := e.first.Block(number)
	return fingerprint, unfit(err)
}

// unfit tells a layer that is damaged from a storage that fails.
func unfit(err error) error {
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, archive.ErrDamaged) || errors.Is(err, layer.ErrMalformed) {
		return fmt.Errorf("%w: %w", errUnfitLayer, err)
	}
	return err
}
