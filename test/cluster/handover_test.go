package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func switchover(t *testing.T, m *lab.Member, to string) (string, error) {
	return howdah(t, m, func(target cli.Target, terminal *cli.Terminal) error {
		return cli.Switchover(t.Context(), target, terminal, to)
	})
}

// openDatabase gives a session in another database than postgres.
func openDatabase(t *testing.T, m *lab.Member, database string, statements ...string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), strings.Replace(m.URI(), "/postgres?", "/"+database+"?", 1))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(t.Context()) })
	for _, statement := range statements {
		if _, err := conn.Exec(t.Context(), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
	return conn
}

func TestASwitchoverNamesTheUnloggedTablesThatItEmpties(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		c := lab.Start(t, lab.Options{BinDir: binDir, Members: 2})
		old := c.AwaitWhole()
		old.SQL("CREATE DATABASE shop")
		old.SQL("CREATE DATABASE closed")
		old.SQL(`CREATE UNLOGGED TABLE untouched (id serial PRIMARY KEY); CREATE TABLE logged AS SELECT 1;
			CREATE UNLOGGED TABLE drained (id int) WITH (autovacuum_enabled = off);
			INSERT INTO drained VALUES (1); DELETE FROM drained;
			CREATE SEQUENCE runs; CREATE FUNCTION planted() RETURNS int IMMUTABLE LANGUAGE plpgsql
				AS $$ BEGIN RETURN nextval('public.runs'); END $$;
			CREATE INDEX ON drained ((id + planted())); SELECT setval('runs', 100)`)
		_ = openDatabase(t, old, "closed", "CREATE UNLOGGED TABLE t AS SELECT 1").Close(t.Context())
		old.SQL("ALTER DATABASE closed ALLOW_CONNECTIONS false")
		// The statistics do not know of these rows, and one table cannot be read.
		openDatabase(t, old, "shop", "SET track_counts = off", `CREATE UNLOGGED TABLE "Cart's" AS SELECT 1`,
			"CREATE UNLOGGED TABLE locked AS SELECT 1", "BEGIN", "LOCK TABLE locked")

		const tables = `tables in database "closed" that could not be named, shop.public.Cart's, shop.public.locked`
		got := old.Must(http.MethodGet, report.UnloggedRoute, "")
		if !strings.Contains(got, "locked") || old.SQL("SELECT last_value FROM runs") != "100" {
			t.Errorf("the survey gave %s, or ran the owner's function", got)
		}
		awaitNotice(t, old, report.UnloggedTables, ": "+tables)
		said, err := switchover(t, old, "")
		before, after, _ := strings.Cut(said, "asking for")
		if err != nil || !strings.Contains(before, ": "+tables+".") ||
			!strings.Contains(after, "were emptied: "+tables+".") {
			t.Errorf("it said %s: %v", said, err)
		}

		// A switchover that nothing announces names what was written a moment before it.
		leader := c.AwaitWhole()
		leader.SQL("INSERT INTO untouched VALUES (1)")
		leader.Must(http.MethodPost, "/switchover", `{"leader": "`+leader.Name+`"}`)
		if election := c.AwaitWhole().Report().Leading.Election; election.Emptied != "postgres.public.untouched" {
			t.Errorf("the election is %+v", election)
		}
		if said, err := switchover(t, old, ""); err != nil || strings.Contains(said, "unlogged") {
			t.Errorf("with nothing to lose it said %s: %v", said, err)
		}
	})
}

// versionedLocale is a copy of C.utf8. Under this name PostgreSQL records the C library's version for it.
const versionedLocale = "xx_XX.utf8"

// installation gives programs that know versionedLocale. If other is set, the server
// runs on a copy of the C library that has another version number.
func installation(t *testing.T, binDir string, other bool) string {
	dir := pgtest.TempDir(t)
	server := filepath.Join(binDir, "postgres")
	programs, _ := filepath.Glob(binDir + "/*")
	var err error
	for _, program := range programs {
		if program != server {
			err = errors.Join(err, os.Symlink(program, filepath.Join(dir, filepath.Base(program))))
		}
	}
	script := fmt.Sprintf("#!/bin/sh\nLOCPATH=%s LD_LIBRARY_PATH=%[1]s exec %s \"$@\"\n", dir, server)
	err = errors.Join(err, os.WriteFile(filepath.Join(dir, "postgres"), []byte(script), 0o755))
	err = errors.Join(err, os.Symlink("/usr/lib/locale/C.utf8", filepath.Join(dir, versionedLocale)))
	err = errors.Join(err, os.Chmod(dir, 0o755))
	if other {
		err = errors.Join(err, copyLibc(server, dir))
	}
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func copyLibc(program, dir string) error {
	libraries, lddErr := exec.Command("ldd", program).Output()
	release, confErr := exec.Command("getconf", "GNU_LIBC_VERSION").Output()
	library, readErr := os.ReadFile(regexp.MustCompile(`/\S+/libc\.so\.6`).FindString(string(libraries)))
	if err := errors.Join(lddErr, confErr, readErr); err != nil {
		return err
	}
	version := strings.Fields(string(release))[1]
	// The names of its symbols' versions end alike, and must stay.
	for _, lead := range []string{"\x00", " "} {
		library = bytes.ReplaceAll(library, []byte(lead+version+"\x00"), []byte(lead+"9"+version[1:]+"\x00"))
	}
	return os.WriteFile(filepath.Join(dir, "libc.so.6"), library, 0o755)
}

func TestAMemberThatSortsDifferentlyLeadsLast(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		usual := installation(t, binDir, false)
		c := lab.Start(t, lab.Options{BinDir: usual, Members: 2, Settings: quick})
		first := c.AwaitWhole()
		second := c.Others(first)[0]
		first.SQL("CREATE DATABASE shop TEMPLATE template0 LOCALE '" + versionedLocale + "'")
		c.Options.BinDir, c.Options.Tags = installation(t, binDir, true), map[int]string{2: "failover_priority: 9"}
		odd := c.Add()
		odd.Start()
		c.AwaitWhole()
		awaitNotice(t, odd, report.CollationMismatch, `database "shop" (recorded 2.`, "here 9.")
		if said := noticed(first, report.CollationMismatch) + noticed(second, report.CollationMismatch); said != "" {
			t.Error(said)
		}

		if said, err := switchover(t, first, ""); err != nil || c.AwaitWhole() != second {
			t.Fatalf("a switchover said %s: %v", said, err)
		}
		second.PowerOff()
		if leader := c.AwaitWhole(first, odd); leader != first {
			t.Fatalf("the failover went to %s", leader.Name)
		}
		if said, err := switchover(t, first, ""); !errors.Is(err, cli.CodeRefused) {
			t.Errorf("with nobody else to lead, a switchover said %s: %v", said, err)
		}
		code, said, _ := first.Call(http.MethodPost, "/switchover", `{"leader": "`+first.Name+`"}`)
		if !strings.Contains(said, "sort text differently") {
			t.Errorf("the REST API said %d %s", code, said)
		}

		// It is better than no leader, and it has the last commit.
		first.SQL("CREATE TABLE kept AS SELECT 1")
		first.PowerOff()
		odd.AwaitSQL("SELECT NOT pg_is_in_recovery() FROM kept", "t")
		odd.SQL("ALTER DATABASE shop REFRESH COLLATION VERSION")
		// ICU counts too, where something uses it.
		openDatabase(t, odd, "shop", `CREATE TABLE names (name text COLLATE "de-x-icu")`,
			"UPDATE pg_collation SET collversion = '1.0' WHERE collname IN ('de-x-icu', 'fr-x-icu')")
		awaitNotice(t, odd, report.CollationMismatch, `ones: collation "de-x-icu" in database "shop" (recorded 1.0`)
		if said := noticed(odd, report.CollationMismatch); strings.Contains(said, "fr-x-icu") {
			t.Error(said)
		}
		// So does a locale that the host lacks, whose database cannot even be entered.
		odd.SQL("UPDATE pg_database SET datcollate = 'yy_YY.utf8' WHERE datname = 'shop'")
		awaitNotice(t, odd, report.CollationMismatch, `database "shop" (recorded a locale, here none)`)
	})
}
