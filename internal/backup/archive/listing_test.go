package archive

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

func TestAListingFindsClustersAndSaysWhatCannotBeRestored(t *testing.T) {
	dir := t.TempDir()
	// The namespace is named like an archive.
	for _, cluster := range []string{"prefix/team-1/shop", "prefix/team-1/till"} {
		storage, err := Open(desired.Storage{Dir: dir, Root: cluster})
		if err != nil {
			t.Fatal(err)
		}
		fill(t, storage.Archive("plain-0"))
	}
	list := func() report.HeldArchive {
		t.Helper()
		all, err := List(t.Context(), desired.Storage{Dir: dir})
		if err != nil || len(all) != 2 || all[0].Place != dir+"/prefix/team-1/shop" {
			t.Fatalf("got %+v, %v", all, err)
		}
		return all[0].Archives[0]
	}
	remove := func(pattern string) {
		t.Helper()
		files, _ := filepath.Glob(dir + "/prefix/team-1/shop/plain-0/" + pattern)
		if len(files) != 1 || os.Remove(files[0]) != nil {
			t.Fatalf("cannot remove %q", files)
		}
	}
	held := list()
	if len(held.Ranges) != 1 || !held.Ranges[0].To.Equal(sampleMark.Time) || held.WALBytes != 32<<20 {
		t.Errorf("got %+v", held)
	}
	if len(held.Points) != 1 || held.Points[0].Name != samplePoint.Name {
		t.Errorf("got %+v", held.Points)
	}

	remove("wal/000000020000000000000003.*")
	held = list()
	if r := held.Ranges[0]; !r.To.IsZero() || r.ToLSN != 0x3000000 || len(held.Points) > 0 {
		t.Errorf("with a hole, got %+v", held)
	}

	remove("backups/*/base.tar.*")
	held = list()
	if len(held.Ranges) > 0 || !strings.Contains(held.Backups[0].Unusable, "base.tar.00000000 is missing") {
		t.Errorf("without the first layer, got %+v", held)
	}
}
