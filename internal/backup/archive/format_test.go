package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "mark.json", sample.JSON[Mark])
	sample.Whole(t, "backup.json", sample.JSON[report.Backup])
}

// The sample holds two archives as fill wrote them, the second with the key beside it.
const sampleStorage = "testdata/format1/storage"

func openArchives(t *testing.T, dir string) []Archive {
	key, err := os.ReadFile("testdata/format1/key.txt")
	plain, plainErr := Open(desired.Storage{Dir: dir, Root: "shop"})
	encrypted, encryptedErr := Open(desired.Storage{Dir: dir, Root: "shop", Keys: string(key)})
	if err := errors.Join(err, plainErr, encryptedErr); err != nil {
		t.Fatal(err)
	}
	return []Archive{plain.Archive("plain-0"), encrypted.Archive("encrypted-0")}
}

var (
	samplePoint = wal.Point{Name: "it's / 象", End: ha.Position{Timeline: 2, LSN: 0x3000100}}
	sampleMark  = Mark{History: ha.History{Forks: []ha.Position{{Timeline: 1, LSN: 0x3000060}}, End: ha.Position{Timeline: 2, LSN: 0x4000200}}, Time: epoch.Add(time.Hour)}
	// An archive never looks into a segment or a stream, so a few words stand for each.
	sampleStreams = map[string]string{Tar: "the tar", Manifest: "the manifest"}
	sampleWAL     = map[string]string{
		WALFile("000000010000000000000002"):                         "the first segment",
		WALFile("000000020000000000000003"):                         "the second segment",
		PartialFile("000000020000000000000004", sampleMark.End.LSN): "the last segment",
		WALFile(wal.HistoryName(2)):                                 string(wal.HistoryFile(sampleMark.Forks)),
	}
)

func fill(t *testing.T, a Archive) {
	ctx := t.Context()
	err := errors.Join(a.SetMark(ctx, sampleMark), a.AddPoint(ctx, samplePoint))
	for name, content := range sampleWAL {
		err = errors.Join(err, a.Write(ctx, name, []byte(content), nil))
	}
	w := a.Create(ctx, "20300101T000000.000Z")
	for stream, content := range sampleStreams {
		w.Begin(stream)
		_, writeErr := io.WriteString(w, content)
		err = errors.Join(err, writeErr)
	}
	err = errors.Join(err, w.Commit(ctx, &report.Backup{
		Version: 18, SystemID: "7000000000000000001", SegmentSize: 16 << 20, Began: epoch, Ended: epoch.Add(time.Second),
		Start: ha.Position{Timeline: 1, LSN: 0x2000028}, End: ha.Position{Timeline: 1, LSN: 0x2000100},
	}))
	if err != nil {
		t.Fatal(err)
	}
}

func TestAnArchiveOfTheFirstFormatOpens(t *testing.T) {
	for _, a := range openArchives(t, sampleStorage) {
		catalogs, err := a.Catalogs(t.Context(), a.ID)
		if err != nil {
			t.Fatal(err)
		}
		plan, err := Choose(catalogs, desired.Target{Name: samplePoint.Name})
		if err != nil || plan.LSN != samplePoint.End.LSN || plan.Mark.End != sampleMark.End || !plan.Mark.Time.Equal(sampleMark.Time) {
			t.Fatalf("%s: got %+v, %v", a.ID, plan, err)
		}
		for stream, want := range sampleStreams {
			if got, err := io.ReadAll(a.Stream(t.Context(), &plan.Backup, stream)); err != nil || string(got) != want {
				t.Errorf("%s: %s: got %q, %v", a.ID, stream, got, err)
			}
		}
		for name, want := range sampleWAL {
			if got, err := a.Read(t.Context(), name, nil); err != nil || string(got) != want {
				t.Errorf("%s: %s: got %q, %v", a.ID, name, got, err)
			}
		}
	}
}

func TestNewFilesAreNamedAsInTheFirstFormat(t *testing.T) {
	dir := t.TempDir()
	for _, a := range openArchives(t, dir) {
		fill(t, a)
	}
	names := func(dir string) (all []string) {
		err := fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
			all = append(all, path)
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		return all
	}
	if got, want := names(dir), names(sampleStorage); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
