package archive

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/sample"
)

func TestStoredFormatsOpen(t *testing.T) {
	sample.Whole(t, "mark.json", sample.JSON[Mark])
	sample.Whole(t, "seal.json", sample.JSON[Mark])
	sample.Whole(t, backupFile, sample.JSON[Backup])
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
	sampleMark  = Mark{
		History: ha.History{
			Forks: []ha.Position{{Timeline: 1, LSN: 0x3000060}},
			End:   ha.Position{Timeline: 2, LSN: 0x4000200},
		},
		Time: epoch.Add(time.Hour),
	}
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
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	must(a.SetMark(ctx, sampleMark))
	must(a.AddPoint(ctx, samplePoint))
	for name, content := range sampleWAL {
		must(a.Write(ctx, name, []byte(content), nil))
	}
	w := a.Create(ctx, "20300101T000000.000Z")
	for stream, content := range sampleStreams {
		w.Begin(stream)
		_, err := io.WriteString(w, content)
		must(err)
	}
	must(w.Commit(ctx, &Backup{
		Version:     18,
		SystemID:    "7000000000000000001",
		SegmentSize: 16 << 20,
		Began:       epoch,
		Ended:       epoch.Add(time.Second),
		Start:       ha.Position{Timeline: 1, LSN: 0x2000028},
		End:         ha.Position{Timeline: 1, LSN: 0x2000100},
	}))
}

func TestABackupIsDescribedByteForByteAsInTheFirstFormat(t *testing.T) {
	dir := t.TempDir()
	fill(t, openArchives(t, dir)[0])
	const path = "/shop/plain-0/backups/20300101T000000.000Z/" + backupFile
	got, gotErr := os.ReadFile(dir + path)
	want, wantErr := os.ReadFile(sampleStorage + path)
	if err := errors.Join(gotErr, wantErr); err != nil {
		t.Fatal(err)
	}
	// The stored size depends on the version of the compressor.
	storedSize := regexp.MustCompile(`"storedSize": \d+`)
	if !bytes.Equal(storedSize.ReplaceAll(got, nil), storedSize.ReplaceAll(want, nil)) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestAnArchiveOfTheFirstFormatOpens(t *testing.T) {
	for _, a := range openArchives(t, sampleStorage) {
		catalogs, err := a.Catalogs(t.Context(), a.ID)
		if err != nil {
			t.Fatal(err)
		}
		plan, err := Choose(catalogs, desired.Target{Name: samplePoint.Name})
		sameMark := plan.Mark.End == sampleMark.End && plan.Mark.Time.Equal(sampleMark.Time)
		if err != nil || plan.LSN != samplePoint.End.LSN || !sameMark {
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
