package backup

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// newSource has the databases a and b, which are imported, and c, which is not.
func newSource(t *testing.T) *pgtest.Server {
	source := pgtest.Start(t, pgtest.Pick(t, 0))
	source.Exec(t, "postgres", "CREATE ROLE reader LOGIN PASSWORD 'secret' IN ROLE pg_read_all_data",
		"ALTER ROLE postgres PASSWORD 'secret'", "CREATE DATABASE a", "CREATE DATABASE b", "CREATE DATABASE c")
	for _, database := range []string{"a", "b", "c"} {
		source.Exec(t, database, `CREATE TABLE "T t" AS SELECT generate_series(1, 100) id;
			DELETE FROM "T t" WHERE id > 50;
			CREATE TABLE gone AS SELECT 1 id; CREATE UNLOGGED TABLE u (); CREATE SEQUENCE s`)
	}
	return source
}

func importOf(source *pgtest.Server, user string) desired.Source {
	return desired.Source{Import: true, Databases: []string{"a", "b"}, Server: loginTo(source, user, "secret")}
}

// importWhile calls meanwhile when database a has been imported, and b is about to be.
// The import cannot end before that has returned.
func importWhile(t *testing.T, source desired.Source, meanwhile func()) report.Notice {
	t.Helper()
	site, server := newSite(t, pgtest.Newest(t))
	initdb(t, server)
	j := job.Job{Kind: job.Seed, Site: site, Source: source}
	err := job.Run(t.Context(), pgtest.Program("archiver"), j, func(event job.Event) {
		if event.Work.Step == `importing database "b"` {
			defer pauseArchiver(t, site)()
			meanwhile()
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	notice, err := site.ImportNotice()
	if err != nil {
		t.Fatal(err)
	}
	if notice == nil {
		return report.Notice{}
	}
	return *notice
}

// pauseArchiver holds an import up in the new server, which it has to analyze before it ends.
func pauseArchiver(t *testing.T, site job.Site) (resume func()) {
	t.Helper()
	folders, _ := filepath.Glob(filepath.Join(site.RunDir, "scratch*"))
	scratch := job.Site{RunDir: folders[0], Port: 5432, Superuser: site.Superuser}
	conn, err := scratch.Connect(t.Context(), "a")
	if err == nil {
		_, err = conn.Exec(t.Context(), `BEGIN; LOCK TABLE public."T t"`)
	}
	if err != nil {
		t.Fatal(err)
	}
	return func() { conn.Close(context.Background()) }
}

func expectNotice(t *testing.T, what string, got report.Notice, reason report.NoticeReason, texts ...string) {
	t.Helper()
	if got.Reason != reason {
		t.Errorf("%s gives %+v, want %q", what, got, reason)
	}
	for _, text := range texts {
		if !strings.Contains(got.Message, text) {
			t.Errorf("%s gives %q, which does not name %s", what, got.Message, text)
		}
	}
}

func TestAnImportSaysWhetherItsSourceChanged(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	notice := importWhile(t, importOf(source, "postgres"), func() {
		source.Exec(t, "a", "VACUUM (FREEZE, ANALYZE)", "CHECKPOINT", "SELECT pg_switch_wal()",
			"CREATE TEMPORARY TABLE scrap AS SELECT 1", "DROP TABLE scrap")
		source.Exec(t, "a", "BEGIN", `DELETE FROM "T t"`, "ROLLBACK")
		source.Exec(t, "c", `DELETE FROM "T t"`)
	})
	expectNotice(t, "work that changes nothing that is imported", notice, "")

	open := source.Conn(t, "b")
	notice = importWhile(t, importOf(source, "reader"), func() {
		source.Exec(t, "a", `UPDATE "T t" SET id = 0 WHERE id = 1`, "DELETE FROM gone")
		source.Exec(t, "b", "CREATE VIEW v AS SELECT 1")
		source.Exec(t, "postgres", "CREATE ROLE late")
		if _, err := open.Exec(t.Context(), "BEGIN; INSERT INTO gone VALUES (2)"); err != nil {
			t.Fatal(err)
		}
	})
	expectNotice(t, "writing", notice, report.SourceChanged, `T t\"" in database "a"`, `"public.gone" in database "a"`,
		`definitions or large objects in database "b"`, "the roles", `an open write to "public.gone" in database "b"`)
	open.Close(t.Context())

	// The second value of a sequence takes no transaction id, and writes no WAL.
	source.Exec(t, "a", "SELECT nextval('s')")
	notice = importWhile(t, importOf(source, "reader"), func() { source.Exec(t, "a", "SELECT nextval('s')") })
	expectNotice(t, "nextval", notice, report.SourceChanged, `"public.s" in database "a"`)
}

func TestAnImportFromAStandbySaysWhetherItsPrimaryChanged(t *testing.T) {
	t.Parallel()
	primary := newSource(t)
	// A standby cannot dump an unlogged table.
	for _, database := range []string{"a", "b"} {
		primary.Exec(t, database, "DROP TABLE u")
	}
	standby := newServer(t, primary.BinDir)
	clone := primary.Command("pg_basebackup", "--write-recovery-conf", "--checkpoint=fast", "--no-sync",
		"--pgdata="+standby.DataDir, "--dbname="+primary.Conninfo(pgtest.Superuser, "postgres"))
	if out, err := clone.CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	standby.Launch(t)
	write := func(sql string) {
		primary.Exec(t, "a", sql)
		end := ask(t, primary, "pg_current_wal_flush_lsn()")
		wait.For(t, "the standby to receive the WAL", func() error {
			if ask(t, standby, "coalesce(pg_last_wal_receive_lsn() >= '"+end+"', false)") != "true" {
				return errors.New("it is behind")
			}
			return nil
		})
	}
	source := importOf(standby, "reader")

	expectNotice(t, "ANALYZE", importWhile(t, source, func() { write("ANALYZE") }), "")
	notice := importWhile(t, source, func() { write("INSERT INTO gone VALUES (2)") })
	expectNotice(t, "an insert", notice, report.SourceChanged, `"public.gone" in database "a"`)
	notice = importWhile(t, source, func() {
		standby.Exec(t, "postgres", "SELECT pg_wal_replay_pause()")
		write("INSERT INTO gone VALUES (3)")
	})
	expectNotice(t, "a paused replay", notice, report.SourceUnchecked, "does not replay")
}

func TestTheNoticeOfAnImportLastsUntilTheSourceIsTakenOut(t *testing.T) {
	t.Parallel()
	source := newSource(t)
	if _, err := source.Conn(t, "a").Exec(t.Context(), "BEGIN; INSERT INTO gone VALUES (2)"); err != nil {
		t.Fatal(err)
	}
	c := newCluster(t, 3)
	c.state.Source = new(importOf(source, "reader"))
	c.start()
	first := c.awaitWhole()
	c.awaitNotice(report.SourceChanged, "the source changed after the dump began")

	// This is what the operator leaves of a source once the cluster has data.
	c.state.Source = &desired.Source{}
	first.kill()
	c.tell()
	c.awaitWhole().await("the notice after a failover", hasNotice(report.SourceChanged))
	c.start()
	first.await("the notice after a restart", hasNotice(report.SourceChanged))

	// It says nothing of a cluster that is made from this one.
	site, _ := newSite(t, pgtest.Newest(t))
	clone := importOf(source, "postgres")
	clone.Import, clone.Server.Port = false, c.awaitWhole().port()
	if err := seed(t, site, clone); err != nil {
		t.Fatal(err)
	}
	if notice, err := site.ImportNotice(); notice != nil || err != nil {
		t.Errorf("a clone has the notice %v, %v", notice, err)
	}

	c.state.Source = nil
	c.tell()
	c.awaitNoNotice(report.SourceChanged)
}
