package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestTablespacesAreRestoredWithoutTouchingTheOrigins(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		o := newOrigin(t, binDir, desired.Storage{Dir: t.TempDir()})
		create := func(name, location string) {
			o.sql(fmt.Sprintf("CREATE TABLESPACE %s LOCATION '%s'", name, location),
				fmt.Sprintf("CREATE TABLE %[1]s TABLESPACE %[1]s AS SELECT generate_series(1, 5000) id", name))
		}
		early, late := pgtest.TempDir(t), pgtest.TempDir(t)
		create("early", early)
		full := o.backUp()
		o.sql("UPDATE early SET id = -id WHERE id < 10")
		o.backUpOn(full)
		// Only the WAL knows of this one.
		create("late", late)
		atTarget, target := contents(t, o.Server), time.Now()
		o.sql("DROP TABLE late", "DROP TABLESPACE late")
		create("again", late)
		o.sql("DELETE FROM early WHERE id > 100", "VACUUM early")
		o.archiveAll()
		atEnd := contents(t, o.Server)

		site, _ := newSite(t, binDir)
		refusal := seed(t, site, o.source(desired.Target{}))
		if !strings.Contains(fmt.Sprint(refusal), early+" already holds") {
			t.Errorf("a restore into the origin's own tablespace gave %v", refusal)
		}
		for want, target := range map[string]desired.Target{atTarget: {Time: target}, atEnd: {}} {
			site, server := newSite(t, binDir)
			j := job.Job{Site: site, Source: o.source(target)}
			j.Tablespaces.ByLocation = map[string]string{early: site.RunDir + "/early", late: site.RunDir + "/late"}
			if _, err := run(t.Context(), job.Seed, j); err != nil {
				t.Fatal(err)
			}
			open(t, server)
			expectSame(t, server, want)
			if links, _ := os.ReadDir(filepath.Join(site.DataDir, "pg_tblspc")); len(links) != 2 {
				t.Errorf("the links are %v", links)
			}
		}
		if err := o.drill("SELECT count(*) = 5000 FROM again"); err != nil {
			t.Error(err)
		}
		o.Stop()
		o.Launch(t)
		expectSame(t, o.Server, atEnd)
	})
}

func TestARestoreInPlaceBringsBackATablespace(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 1, volumeStorage(t, "main"))
	c.start()
	only := c.awaitWhole()
	kept, later := pgtest.TempDir(t), pgtest.TempDir(t)
	only.sql("CREATE TABLESPACE kept LOCATION '" + kept + "'")
	only.sql("CREATE TABLE k TABLESPACE kept AS SELECT 1 id")
	w := &written{cluster: c, early: desired.Target{Archive: c.backUp().Archive, Name: "early"}}
	only.sql("SELECT pg_create_restore_point('early')")
	only.sql("CREATE TABLESPACE later LOCATION '" + later + "'")
	only.sql("DROP TABLE k")
	w.askRestore(only, w.early)
	w.mustRestore(only)
	c.awaitWhole().sql("SELECT 1 / count(*) FROM k, pg_tablespace s " +
		"WHERE pg_tablespace_location(s.oid) = '" + kept + "'")
	awaitEntries(t, kept, 1)
	awaitEntries(t, later, 0)
}

func awaitEntries(t *testing.T, dir string, want int) {
	t.Helper()
	wait.For(t, "the replaced data to go", func() error {
		if entries, _ := os.ReadDir(dir); len(entries) != want {
			return fmt.Errorf("%s has %v", dir, entries)
		}
		return nil
	})
}
