package wal

import (
	"bufio"
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// clockSkew is how far the clock of a file system may be behind that of the server.
const clockSkew = 10 * time.Minute

// mainFork matches the files that hold the pages of tables and indexes.
var mainFork = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)

// NewestPage gives the latest change of any page that has been written since the last checkpoint began.
// PostgreSQL flushes the WAL first, so this lies beyond its end only in copies from two moments.
func NewestPage(ctx context.Context, dataDir string) (newest ha.LSN, err error) {
	control, err := ReadControl(dataDir)
	if err != nil {
		return 0, err
	}
	since := control.CheckpointTime.Add(-clockSkew)
	visit := func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || !mainFork.MatchString(entry.Name()) {
			return errors.Join(err, ctx.Err())
		}
		info, err := entry.Info()
		if err != nil || info.ModTime().Before(since) {
			return err
		}
		inFile, err := newestPageIn(path, int(control.BlockSize))
		newest = max(newest, inFile)
		return err
	}
	for _, dir := range []string{"base", "global"} {
		if err := filepath.WalkDir(filepath.Join(dataDir, dir), visit); err != nil {
			return 0, err
		}
	}
	return newest, nil
}

func newestPageIn(path string, blockSize int) (newest ha.LSN, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	pages := bufio.NewReaderSize(file, 128*blockSize)
	page := make([]byte, blockSize)
	for {
		_, err := io.ReadFull(pages, page)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return newest, nil
		}
		if err != nil {
			return 0, err
		}
		newest = max(newest, ha.LSN(order.Uint32(page))<<32|ha.LSN(order.Uint32(page[4:])))
	}
}
