package backup

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// files describes everything in the origin's archive, down to when it was written.
func (o *origin) files() map[string]string {
	o.t.Helper()
	all, storage := map[string]string{}, o.job.Backup.Storages[0]
	root := filepath.Join(storage.Dir, storage.Root, o.job.Archive)
	err := filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		all[path] = fmt.Sprint(info.ModTime(), sha256.Sum256(data))
		return err
	})
	if err != nil {
		o.t.Fatal(err)
	}
	return all
}

// copyAs starts a server on a copy of a stopped origin's volume, slots and all.
func (o *origin) copyAs(archive, root string) *origin {
	o.t.Helper()
	copied := &origin{t: o.t, job: o.job, Server: newServer(o.t, o.BinDir)}
	if out, err := exec.Command("cp", "-a", o.DataDir, copied.DataDir).CombinedOutput(); err != nil {
		o.t.Fatal(err, string(out))
	}
	storage := o.job.Backup.Storages[0]
	storage.Root = root
	copied.job.Archive = archive
	copied.job.Backup.Storages = []desired.Storage{storage}
	copied.job.Site = siteOf(o.t, copied.Server)
	copied.Launch(o.t)
	return copied
}

func TestACopyHasAnArchiveOfItsOwn(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	o.backUp()
	o.backUp()
	o.sql("INSERT INTO t VALUES (1)")
	o.archiveAll()
	// The volume is copied with a whole segment that is yet to be archived.
	o.sql("INSERT INTO t VALUES (2)", "SELECT pg_switch_wal()")
	o.Stop()
	before := o.files()

	// The second has the original's names, in another Kubernetes cluster. Its id begins the original's.
	for _, root := range []string{"a b/staging/shop", o.job.Backup.Storages[0].Root} {
		copied := o.copyAs("ab-0", root)
		copied.job.Backup.KeepCount, copied.job.Backup.KeepAge = 1, time.Nanosecond
		if survey := copied.archiveAll().Survey; !survey.From.IsZero() {
			t.Errorf("the copy counts on the original's backups, and so gets no first one: %+v", survey)
		}
		copied.backUp()
		newest := copied.backUp()
		copied.sql("INSERT INTO t VALUES (9)")
		copied.archiveAll()
		if survey := copied.archiveAll().Survey; survey.Oldest != newest.ID || len(copied.catalog().Backups) != 1 {
			t.Errorf("the copy's retention was not applied: %+v", survey)
		}
		copied.expect(desired.Target{Archive: "ab-0"}, "129")
		copied.Stop()
		if after := o.files(); !maps.Equal(before, after) {
			t.Errorf("a copy under %s changed the original's archive from\n%v\nto\n%v", root, before, after)
		}
	}

	o.Launch(t)
	o.sql("INSERT INTO t VALUES (3)")
	o.archiveAll()
	o.expect(desired.Target{Archive: o.job.Archive}, "123")
	o.expect(desired.Target{}, "target.archive must name one")
}
