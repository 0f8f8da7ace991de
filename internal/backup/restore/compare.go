package restore

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/backup/layer"
)

// compareBlocks reads back what a chain of layers has given, and checks each block against the
// fingerprint that the last backup saw. An old page in the place of a new one passes every other check.
func (x *extractor) compareBlocks(ctx context.Context) error {
	if len(x.backup.Layers) == 1 {
		return nil
	}
	x.meter.Begin("comparing the blocks with those that backup %s saw", x.backup.ID)
	own := x.backup.Layers[len(x.backup.Layers)-1]
	files := x.from.Stream(ctx, own, archive.Files, archive.Place{})
	index := layer.NewIndex(files, x.from.Stream(ctx, own, archive.Blocks, archive.Place{}))
	reader := bufio.NewReaderSize(nil, len(x.buffer))
	var done int64
	return x.eachListed(ctx, func(listed layer.File) error {
		if listed.Dir || listed.Closes() {
			return nil
		}
		if _, err := index.Seek(listed.Path); err != nil {
			return err
		}
		file, err := x.to.open(listed.Path, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer file.Close()
		reader.Reset(file)
		done += listed.Size
		x.meter.Advance(done, x.backup.Size)
		return compareFile(reader, listed, index, x.buffer)
	})
}

func compareFile(content io.Reader, listed layer.File, index *layer.Index, buffer []byte) error {
	for number := range layer.BlocksIn(listed.Size) {
		block := buffer[:min(layer.BlockSize, listed.Size-number*layer.BlockSize)]
		if _, err := io.ReadFull(content, block); err != nil {
			return fmt.Errorf("read %s: %w", listed.Path, err)
		}
		fingerprint, err := index.Block(number)
		if err != nil {
			return err
		}
		if !fingerprint.Fits(block) {
			return fmt.Errorf("block %d of %s is not the one that the backup saw", number, listed.Path)
		}
	}
	return nil
}
