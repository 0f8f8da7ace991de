package archive

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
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

// Each sample holds two archives, of which the second is encrypted with the key in testdata/format1.
const (
	firstStorage  = "testdata/format1/storage"
	secondStorage = "testdata/format2/storage"
)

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
	sampleStreams = map[Stream]string{
		Base: "the tar", Changes: "the changes", Manifest: "the manifest", Files: "the files", Blocks: "the blocks",
	}
	sampleWAL = map[string]string{
		WALFile("000000010000000000000002"):                         "the first segment",
		WALFile("000000020000000000000003"):                         "the second segment",
		PartialFile("000000020000000000000004", sampleMark.End.LSN): "the last segment",
		WALFile(wal.HistoryName(2)):                                 string(wal.HistoryFile(sampleMark.Forks)),
	}
)

// fill writes a full backup that took two attempts.
func fill(t *testing.T, a Archive) {
	ctx := t.Context()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	first := sampleMark
	first.End.LSN -= 0x200
	must(a.BeginTimeline(ctx, first))
	must(a.SetMark(ctx, first))
	must(a.SetMark(ctx, sampleMark))
	must(a.AddPoint(ctx, samplePoint))
	for name, content := range sampleWAL {
		must(a.Write(ctx, name, []byte(content), nil))
	}
	backup := Backup{
		Version:     18,
		SystemID:    "7000000000000000001",
		SegmentSize: 16 << 20,
		Checksums:   true,
		Superuser:   "postgres",
		Preload:     "pg_stat_statements",
		Began:       epoch,
		Start:       ha.Position{Timeline: 1, LSN: 0x2000028},
		Tablespaces: map[string]string{"16384": "/fast"},
	}
	w := a.Create(ctx, "20291231T000000.000Z")
	_, err := io.WriteString(w.Stream(Base), sampleStreams[Base])
	must(err)
	w.Checkpoint(backup)
	must(w.group.Wait())
	backup, _, err = a.Progress(ctx, "20291231T000000.000Z")
	must(err)

	w = a.Create(ctx, BackupID(epoch))
	for _, stream := range []Stream{Changes, Manifest, Files, Blocks} {
		_, err := io.WriteString(w.Stream(stream), sampleStreams[stream])
		must(err)
	}
	backup.Ended = epoch.Add(time.Second)
	backup.End = ha.Position{Timeline: 1, LSN: 0x2000100}
	backup.OwnWAL = 0x2000000
	_, err = w.Commit(ctx, backup)
	must(err)
}

func TestAnArchiveOfEachFormatOpens(t *testing.T) {
	for dir, streams := range map[string]int{firstStorage: 2, secondStorage: 5} {
		for _, a := range openArchives(t, dir) {
			catalogs, err := a.Catalogs(t.Context(), a.ID)
			if err != nil {
				t.Fatal(err)
			}
			plan, err := Choose(catalogs, desired.Target{Name: samplePoint.Name})
			sameMark := plan.Mark.End == sampleMark.End && plan.Mark.Time.Equal(sampleMark.Time)
			if err != nil || plan.LSN != samplePoint.End.LSN || !sameMark {
				t.Fatalf("%s: got %+v, %v", a.ID, plan, err)
			}
			if read := checkStreams(t, a, plan.Backup); read != streams {
				t.Errorf("%s in %s has %d streams", a.ID, dir, read)
			}
			for name, want := range sampleWAL {
				if got, err := a.Read(t.Context(), name, nil); err != nil || string(got) != want {
					t.Errorf("%s: %s: got %q, %v", a.ID, name, got, err)
				}
			}
		}
	}
}

func checkStreams(t *testing.T, a Archive, backup Backup) (read int) {
	for _, layer := range backup.Layers {
		for stream := range layer.Pieces {
			got, err := io.ReadAll(a.Stream(t.Context(), layer, stream, Place{}))
			if err != nil || string(got) != sampleStreams[stream] {
				t.Errorf("%s: %s: got %q, %v", a.ID, stream, got, err)
			}
			read++
		}
	}
	return read
}

func TestNewFilesAreNamedAndDescribedAsInTheSecondFormat(t *testing.T) {
	dir := t.TempDir()
	for _, a := range openArchives(t, dir) {
		fill(t, a)
	}
	// The stored size depends on the version of the compressor.
	storedSize := regexp.MustCompile(`"storedSize": \d+`)
	describe := func(dir string) (all string) {
		err := fs.WalkDir(os.DirFS(dir), ".", func(path string, _ fs.DirEntry, err error) error {
			all += path + "\n"
			if strings.HasSuffix(path, jsonSuffix) {
				content, _ := os.ReadFile(filepath.Join(dir, path))
				all += storedSize.ReplaceAllString(string(content), "")
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
		return all
	}
	if got, want := describe(dir), describe(secondStorage); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}
