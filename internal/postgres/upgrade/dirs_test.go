package upgrade

import (
	"os"
	"path/filepath"
	"testing"
)

const (
	oldSegment = "000000020000000000000007"
	newSegment = "000000010000000000000009"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// beforeSwap gives old and new data, each with its WAL in the same directory, and a file of the user's in both places.
func beforeSwap(t *testing.T) (dirs Dirs, walDir string) {
	root := t.TempDir()
	dirs = Dirs{Data: filepath.Join(root, "data")}
	walDir = filepath.Join(root, "wal")
	for name, content := range map[string]string{
		"data/PG_VERSION":                   "15",
		"data/postgresql.conf":              "the member's",
		"data/standby.signal":               "",
		"data.upgraded/PG_VERSION":          "18",
		"data.upgraded/postgresql.conf":     "initdb's",
		"wal/" + oldSegment:                 "old",
		"wal/notes":                         "the user's",
		"wal/howdah.upgraded/" + newSegment: "new",
	} {
		path := filepath.Join(root, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(content), 0o600))
	}
	must(t, os.Symlink(walDir, walLink(dirs.Data)))
	must(t, os.Symlink(filepath.Join(walDir, stagedWALDir), walLink(dirs.Staged())))
	return dirs, walDir
}

func TestASwapThatIsCutShortIsFinishedAtTheNextStart(t *testing.T) {
	steps := func(d Dirs, walDir string) []func() error {
		former, staged := filepath.Join(walDir, formerWALDir), filepath.Join(walDir, stagedWALDir)
		return []func() error{
			func() error { return os.Rename(d.Data, d.Former()) },
			func() error { return moveWAL(walDir, former, walLink(d.Former())) },
			func() error { return move(staged, walDir, walEntry.MatchString) },
			d.swapWAL,
			func() error { return move(d.Former(), d.Staged(), isUsers) },
		}
	}
	for done := range len(steps(Dirs{}, "")) {
		dirs, walDir := beforeSwap(t)
		for _, step := range steps(dirs, walDir)[:done+1] {
			must(t, step())
		}

		must(t, dirs.Recover())
		for path, want := range map[string]string{
			dirs.Data + "/PG_VERSION":               "18",
			dirs.Data + "/postgresql.conf":          "the member's",
			dirs.Data + "/pg_wal/notes":             "the user's",
			dirs.Data + "/pg_wal/" + newSegment:     "new",
			dirs.Former() + "/pg_wal/" + oldSegment: "old",
		} {
			if got, err := os.ReadFile(path); string(got) != want {
				t.Errorf("after step %d, %s has %q: %v", done, path, got, err)
			}
		}
		if exists(dirs.Data+"/standby.signal") || exists(dirs.Data+"/pg_wal/"+oldSegment) {
			t.Errorf("after step %d, the new data has the old one's state", done)
		}
	}
}

func TestNewDataIsNotSwappedInAtAStartUnlessThatHadBegun(t *testing.T) {
	dirs, _ := beforeSwap(t)
	control := filepath.Join(dirs.Data, "global", "pg_control")
	must(t, os.Mkdir(filepath.Dir(control), 0o700))
	must(t, os.WriteFile(control+".old", nil, 0o600))

	must(t, dirs.Recover())
	if version, _ := versionOf(dirs.Data); version != "15" || !exists(control) {
		t.Errorf("the data is of %q, or cannot be started", version)
	}
}
