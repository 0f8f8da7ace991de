package archive

import (
	"bytes"
	"context"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// endlessWAL is a volume whose folder wal seems to hold a great many segments, but for one.
type endlessWAL struct {
	volumeBucket
	count, hole ha.LSN
}

func (b endlessWAL) list(ctx context.Context, folder, cursor string, each func(entry) bool) error {
	if !strings.HasSuffix(folder, "/wal") {
		return b.volumeBucket.list(ctx, folder, cursor, each)
	}
	history := ha.History{End: ha.Position{Timeline: 1}}
	for number := range b.count {
		if number != b.hole {
			each(entry{name: wal.SegmentName(history, number<<24, 1<<24) + plainSuffix})
		}
	}
	return nil
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

func TestThreeMillionSegmentsTakeLittleMemory(t *testing.T) {
	const count, hole = 3_000_000, 2_345_678
	dir := t.TempDir()
	a := openArchives(t, dir)[0]
	a.bucket = endlessWAL{volumeBucket(dir), count, hole}
	_ = a.SetMark(t.Context(), Mark{History: ha.History{End: ha.Position{Timeline: 1, LSN: count << 24}}})
	first := ha.Position{Timeline: 1, LSN: 1 << 24}
	_, _ = a.Create(t.Context(), "1").Commit(t.Context(), Backup{SegmentSize: 1 << 24, Start: first, End: first})

	before := heapInUse()
	catalogs, err := a.Catalogs(t.Context(), a.ID)
	if held := heapInUse() - before; err != nil || held > 8<<20 {
		t.Errorf("the catalog holds %d bytes: %v", held, err)
	}
	_, err = Choose(catalogs, desired.Target{})
	if err == nil || !strings.Contains(err.Error(), "00000001000023CA000000CE.zst is missing") {
		t.Errorf("got %v", err)
	}
}

func TestAStreamIsReadAgainFromAnyPlace(t *testing.T) {
	random := rand.NewChaCha8([32]byte{1})
	content := make([]byte, 3<<20)
	_, _ = random.Read(content)
	for _, a := range openArchives(t, t.TempDir()) {
		w := a.Create(t.Context(), "1")
		stream := w.Stream(Files)
		// A checkpoint makes a short piece.
		_, _ = stream.Write(content[:1000])
		w.Checkpoint(Backup{})
		_, _ = stream.Write(content[1000:])
		backup, err := w.Commit(t.Context(), Backup{})
		if err != nil {
			t.Fatal(err)
		}
		for _, read := range []int64{0, 999, 1000, 1001, 1000 + 1<<20, 3<<20 - 100} {
			first := a.Stream(t.Context(), backup.Layers[0], Files, Place{})
			_, _ = io.CopyN(io.Discard, first, read)
			place := first.Place()
			place.Offset += 100
			rest, err := io.ReadAll(a.Stream(t.Context(), backup.Layers[0], Files, place))
			if err != nil || !bytes.Equal(rest, content[read+100:]) {
				t.Errorf("after %d bytes, %+v gives %d more: %v", read, place, len(rest), err)
			}
		}
	}
}
