package layer

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/cespare/xxhash/v2"

	"github.com/howdah-pg/howdah/internal/postgres/page"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// BlockSize is the unit in which files are compared. A file's last block may be shorter.
const BlockSize = page.Size

// BlocksIn gives the number of a file's blocks.
func BlocksIn(size int64) int64 { return (size + BlockSize - 1) / BlockSize }

// Fingerprint stands for a block's content. A block that has the same one as in an earlier
// backup of the same history need not be stored again.
//
// That of a table's or an index's page is its LSN. Members agree on that, where their bytes differ
// in hints and in command ids. So a chain goes on when another member takes the backups. And a page
// that CREATE DATABASE has copied, with its old LSN, is told from the one that it has replaced.
// That of any other block is a hash.
type Fingerprint uint64

const (
	// Unsettled is that of a page which was changed during the backup. Its copy may be torn, and
	// only that backup's own WAL mends it. So it equals nothing.
	Unsettled Fingerprint = 0

	// An LSN is a multiple of eight, which leaves these bits free.
	hashed     Fingerprint = 1
	allVisible Fingerprint = 2
	// firstLSN is above what initdb and index builds put into pages that they do not log.
	firstLSN = 1 << 20
)

// OfBytes gives the fingerprint of any block.
func OfBytes(block []byte) Fingerprint { return Fingerprint(xxhash.Sum64(block)) | hashed }

// OfPage gives that of a page in a relation's main fork, as read by a backup that began at start.
func OfPage(p page.Page, start ha.LSN) Fingerprint {
	lsn := p.LSN()
	switch {
	case lsn < firstLSN || lsn%8 != 0:
		return OfBytes(p)
	case lsn >= start:
		return Unsettled
	case p.AllVisible():
		// Where hints are not logged, this flag is set with no new LSN.
		return Fingerprint(lsn) | allVisible
	}
	return Fingerprint(lsn)
}

// Same reports whether a block need not be stored again.
func (f Fingerprint) Same(earlier Fingerprint) bool { return f == earlier && f != Unsettled }

// Fits reports whether a restored block can be the one that had this fingerprint.
func (f Fingerprint) Fits(block []byte) bool {
	switch {
	case f == Unsettled:
		return true
	case f&hashed != 0:
		return f == OfBytes(block)
	}
	return len(block) == page.Size && f == OfPage(block, ^ha.LSN(0))
}

// BlockWriter writes fingerprints. Neighbours have close LSNs, so each is given as a difference.
type BlockWriter struct {
	Stream io.Writer
	last   Fingerprint
	buffer []byte
}

// Add writes the next.
func (w *BlockWriter) Add(f Fingerprint) error {
	w.buffer = binary.AppendVarint(w.buffer[:0], int64(f-w.last))
	w.last = f
	_, err := w.Stream.Write(w.buffer)
	return err
}

// Index reads a list of files together with their fingerprints.
type Index struct {
	files  *List
	blocks *bufio.Reader
	last   Fingerprint
	// read counts the fingerprints that have been read, and before those of the files that have been passed.
	read, before int64
	file         File
}

// NewIndex reads nothing yet.
func NewIndex(files, blocks io.Reader) *Index {
	return &Index{files: NewList(files), blocks: bufio.NewReader(blocks)}
}

// Seek is List.Seek. Block is then about the file that it gave.
func (x *Index) Seek(path string) (file File, err error) {
	x.file, err = x.files.Seek(path, func(passed File) { x.before += BlocksIn(passed.Size) })
	return x.file, err
}

// Block gives a block's fingerprint, or Unsettled if the file had no such block. It goes only forwards.
func (x *Index) Block(number int64) (Fingerprint, error) {
	if number >= BlocksIn(x.file.Size) {
		return Unsettled, nil
	}
	for ; x.read <= x.before+number; x.read++ {
		difference, err := binary.ReadVarint(x.blocks)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return Unsettled, fmt.Errorf("the list of blocks %w", ErrMalformed)
		}
		if err != nil {
			return Unsettled, err
		}
		x.last += Fingerprint(difference)
	}
	return x.last, nil
}
