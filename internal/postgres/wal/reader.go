package wal

import (
	"errors"
	"hash/crc32"
	"io"
	"os"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// The layout of pages and records, from xlog_internal.h and xlogrecord.h.
const (
	shortPageHeader = 24
	longPageHeader  = 40
	recordHeader    = 24
	checksumAt      = 20

	firstIsContinuation = 0x1
	overwritesPartial   = 0x8

	chunkSize = 128 << 10
	// headSize is enough of a commit record to hold its time.
	headSize = 48
)

var (
	// errEnd is anything that PostgreSQL takes for the end of the WAL.
	errEnd = errors.New("no valid record")
	// errOverwritten is a record whose rest was lost in a crash. The next one
	// starts the page on which it would have gone on.
	errOverwritten = errors.New("overwritten record")
)

// reader walks records along one history.
type reader struct {
	dir     *Directory
	history ha.History
	at      ha.LSN
	// previous is the start of the last record, or zero before the first.
	previous ha.LSN
	// after, if not zero, is where the record before the first one ends.
	after ha.LSN
	// known, if not zero, is the start of a record before the first one. A record that links to
	// an earlier place is one of a recycled file's old ones, which a receiver leaves behind its own.
	known ha.LSN
	// opened is set once a file of the history's own timeline has been found.
	opened bool
	// head begins as the last record does.
	head [headSize]byte

	file    *os.File
	chunk   []byte
	chunkAt ha.LSN
}

func (r *reader) findEnd() (end ha.LSN, err error) {
	defer func() { err = errors.Join(err, r.close()) }()
	if r.at%r.dir.SegmentSize() == 0 {
		// Look at the file that ends here, to learn whether it is this timeline's.
		if _, err := r.page(r.at - 1); err != nil && !errors.Is(err, errEnd) {
			return 0, err
		}
	}
	skips := r.dir.skips
	for end = r.at; ; {
		switch err := r.record(); {
		case err == nil && skips:
			skips = false
			if err := r.skipAhead(); err != nil {
				return 0, err
			}
			end = r.at
		case err == nil:
			end = r.at
		case errors.Is(err, errEnd):
			return end, nil
		case !errors.Is(err, errOverwritten):
			return 0, err
		}
	}
}

// record verifies one record, and moves to its end.
func (r *reader) record() error {
	header := r.head[:recordHeader]
	var start ha.LSN
	var sum uint32
	length := uint32(recordHeader)
	for done := uint32(0); done < length; {
		piece, err := r.rest(done, length)
		if err != nil {
			return err
		}
		if done == 0 {
			// Records are aligned, so the length is never split between pages.
			start = r.at
			length = order.Uint32(piece)
			if length < recordHeader {
				return errEnd
			}
		}
		piece = piece[:min(uint32(len(piece)), length-done)]
		copy(r.head[min(done, headSize):], piece)
		inHeader := min(int(recordHeader-min(done, recordHeader)), len(piece))
		sum = crc32.Update(sum, castagnoli, piece[inHeader:])
		done += uint32(len(piece))
		r.at += ha.LSN(len(piece))
	}
	link := ha.LSN(order.Uint64(header[8:]))
	linked := r.known <= link && link < start && (r.previous == 0 || link == r.previous)
	intact := crc32.Update(sum, castagnoli, header[:checksumAt]) == order.Uint32(header[checksumAt:])
	if !linked || !intact {
		return errEnd
	}
	if r.previous == 0 && r.after != 0 {
		if err := r.checkLink(link); err != nil {
			return err
		}
	}
	alignment := ha.LSN(8)
	if kindOf(header) == segmentSwitch {
		alignment = r.dir.SegmentSize()
	}
	r.previous, r.at = start, (r.at+alignment-1)/alignment*alignment
	return nil
}

// checkLink refuses a first record that is sound but belongs elsewhere. A promotion
// fills the rest of its segment with copies of one page, and a rewind or a clone
// brings those to a standby, whose receiver then overwrites only parts of pages.
func (r *reader) checkLink(link ha.LSN) error {
	before := reader{dir: r.dir, history: r.history, at: link}
	err := before.record()
	switch {
	case err == nil && before.at != r.after:
		err = errEnd
	case errors.Is(err, errEnd), errors.Is(err, errOverwritten):
		// A restartpoint has just recycled it, which says nothing against the record after it.
		err = nil
	}
	if closeErr := before.close(); closeErr != nil {
		return closeErr
	}
	return err
}

// rest gives what is left of the current page, for a record of which done bytes
// have been read. It steps over the page's header.
func (r *reader) rest(done, length uint32) ([]byte, error) {
	page, err := r.page(r.at)
	if err != nil {
		return nil, err
	}
	if r.at%ha.LSN(len(page)) == 0 {
		flags := order.Uint16(page[2:])
		switch continues := flags&firstIsContinuation != 0; {
		case done > 0 && flags&overwritesPartial != 0:
			return nil, errOverwritten
		case continues != (done > 0), continues && order.Uint32(page[16:]) != length-done:
			return nil, errEnd
		case r.at%r.dir.SegmentSize() == 0:
			r.at += longPageHeader
		default:
			r.at += shortPageHeader
		}
	}
	return page[r.at%ha.LSN(len(page)):], nil
}

// page gives the page that holds lsn, unless a recycled file has an old one there.
func (r *reader) page(lsn ha.LSN) ([]byte, error) {
	size := r.dir.Control.pageSize
	lsn -= lsn % size
	if lsn < r.chunkAt || lsn+size > r.chunkAt+ha.LSN(len(r.chunk)) {
		if err := r.load(lsn); err != nil {
			return nil, err
		}
	}
	page := r.chunk[lsn-r.chunkAt:][:size]
	if ha.LSN(order.Uint64(page[8:])) != lsn {
		return nil, errEnd
	}
	return page, nil
}

func (r *reader) load(lsn ha.LSN) error {
	size := r.dir.SegmentSize()
	timeline := TimelineOfFile(r.history, lsn, size)
	if path := r.dir.SegmentPath(ha.Position{Timeline: timeline, LSN: lsn}); r.file == nil || r.file.Name() != path {
		if err := r.close(); err != nil {
			return err
		}
		file, err := os.Open(path)
		if errors.Is(err, os.ErrNotExist) {
			return errEnd
		} else if err != nil {
			return err
		}
		r.file, r.opened = file, r.opened || timeline == r.history.End.Timeline
	}
	if r.chunk == nil {
		r.chunk = make([]byte, chunkSize)
	}
	n, err := r.file.ReadAt(r.chunk[:chunkSize], int64(lsn%size))
	// A Span's last file ends where its WAL does.
	page := int(r.dir.Control.pageSize)
	r.chunk, r.chunkAt = r.chunk[:(n+page-1)/page*page], lsn
	clear(r.chunk[n:])
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if n == 0 {
		return errEnd
	}
	return nil
}

// close flushes the file: a process that was killed may have left its last
// records in the page cache only.
func (r *reader) close() error {
	file := r.file
	if file == nil {
		return nil
	}
	r.file = nil
	syncErr := file.Sync()
	closeErr := file.Close()
	return errors.Join(syncErr, closeErr)
}
