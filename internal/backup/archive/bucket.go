// Package archive reads and writes the stored form of backups and WAL, which
// docs/backups.md describes, and decides what can be restored or removed.
package archive

import (
	"bytes"
	"context"
	"time"
)

const (
	// requestLimit bounds the work on one file, so that a storage that hangs fails.
	requestLimit = time.Minute
	// attempts is how often a request is made before its failure counts.
	attempts = 3
)

// bucket holds files by path. A missing one gives fs.ErrNotExist.
type bucket interface {
	// put gives fs.ErrExist if the file is there and is not to be replaced. A
	// reader sees all of the file or none.
	put(ctx context.Context, path string, data []byte, replace bool) error
	get(ctx context.Context, path string, into *bytes.Buffer) error
	stat(ctx context.Context, path string) error
	// list gives the names directly in a folder, those of folders with a slash.
	list(ctx context.Context, folder string) ([]string, error)
	remove(ctx context.Context, path string) error
}
