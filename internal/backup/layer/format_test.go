package layer

import (
	"bytes"
	"encoding/binary"
	"os"
	"testing"

	"github.com/howdah-pg/howdah/internal/postgres/page"
)

var sampleFiles = []File{
	{Path: "base", Dir: true},
	{Path: "base/1", Size: 2 * BlockSize},
	{Path: "base.old and\nnew \xff", Size: 5},
	{Path: ControlPath, Size: BlockSize},
}

func pageAt(lsn uint32, flags uint16) page.Page {
	p := make(page.Page, page.Size)
	binary.NativeEndian.PutUint32(p[4:], lsn)
	binary.NativeEndian.PutUint16(p[10:], flags)
	return p
}

func sampleFingerprints() []Fingerprint {
	return []Fingerprint{
		OfPage(pageAt(0x2000028, 4), 1<<32),
		OfPage(pageAt(0x3000000, 0), 0x3000000),
		OfBytes([]byte("hello")),
	}
}

func TestTheSecondFormatIsWrittenAndRead(t *testing.T) {
	var files, blocks bytes.Buffer
	for _, file := range sampleFiles {
		_ = WriteFile(&files, file)
	}
	writer := BlockWriter{Stream: &blocks}
	for _, fingerprint := range sampleFingerprints() {
		_ = writer.Add(fingerprint)
	}
	for name, written := range map[string][]byte{"files": files.Bytes(), "blocks": blocks.Bytes()} {
		if stored, err := os.ReadFile("testdata/format2/" + name); err != nil || !bytes.Equal(stored, written) {
			t.Errorf("%s is written as %q, and was %q: %v", name, written, stored, err)
		}
	}

	index := NewIndex(&files, &blocks)
	if file, err := index.Seek("base/0"); err != nil || file != sampleFiles[1] {
		t.Errorf("got %+v, %v", file, err)
	}
	if got, err := index.Block(0); err != nil || got != 0x200002A {
		t.Errorf("got %x, %v", got, err)
	}
	if file, err := index.Seek(sampleFiles[2].Path); err != nil || file != sampleFiles[2] {
		t.Errorf("got %+v, %v", file, err)
	}
	if got, err := index.Block(0); err != nil || !got.Fits([]byte("hello")) || got.Fits([]byte("hullo")) {
		t.Errorf("got %x, %v", got, err)
	}
	if file, err := index.Seek("global/1"); err == nil {
		t.Errorf("a file that closes the backup is found: %+v", file)
	}
}

func TestAPageThatChangedDuringABackupIsStoredAgain(t *testing.T) {
	p := pageAt(0x2000028, 0)
	during, after := OfPage(p, 0x2000028), OfPage(p, 0x3000000)
	if after.Same(during) || during.Same(during) || !after.Same(after) {
		t.Errorf("it is %x during the backup, and %x after it", during, after)
	}
}
