package mirror

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

const remainsQuery = `(SELECT count(*) FROM pg_replication_slots) + (SELECT count(*) FROM pg_publication)
	+ (SELECT count(*) FROM pg_class WHERE relreplident = 'f') + (SELECT count(*) FROM pg_subscription)`

// beginImport leaves the dump of the database shop in the target. Its login is no superuser.
func beginImport(t *testing.T, binDir string) (source, target *pgtest.Server, importer *Import) {
	source = pgtest.Start(t, binDir, "wal_level=logical")
	target = pgtest.Start(t, pgtest.Newest(t), "wal_retrieve_retry_interval=100ms")
	for _, server := range []*pgtest.Server{source, target} {
		server.Exec(t, "postgres", "CREATE ROLE app LOGIN REPLICATION", "CREATE DATABASE shop OWNER app")
	}
	source.Exec(t, "shop", "SET ROLE app", pgtest.TrapsOfOwner)
	login := loginTo(source, "app")
	if err := PublishForImport(t.Context(), login, []string{"shop"}, "id"); err != nil {
		t.Fatal(err)
	}
	file := filepath.Join(target.Dir, "dump")
	err := SnapshotForImport(t.Context(), login, "shop", func(snapshot string) error {
		source.Exec(t, "shop", "SET ROLE app", pgtest.SpringTraps(1))
		dump := target.Command("pg_dump", "-Fc", "-f", file, "--snapshot", snapshot, source.Conninfo("app", "shop"))
		return dump.Run()
	})
	if err != nil {
		t.Fatal(err)
	}
	restore := target.Command("pg_restore", "--exit-on-error", "-d", target.Conninfo(pgtest.Superuser, "shop"), file)
	if said, err := restore.CombinedOutput(); err != nil {
		t.Fatal(string(said), err)
	}
	link := Link{
		Source:    login,
		Target:    loginTo(target, pgtest.Superuser),
		SocketDir: target.Dir,
		Tell:      func(ha.Mirror) {},
	}
	return source, target, &Import{Link: link, CutOver: func() bool { return true }, Claims: func(string, []string) {}}
}

func TestACutOverThatFailsOrIsCutShortOpensTheSourceAgain(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		source, target, importer := beginImport(t, binDir)
		const isClosed = `SELECT datconnlimit = 0 OR EXISTS (SELECT FROM pg_db_role_setting)
			FROM pg_database WHERE datname = 'shop'`
		admin := source.Conn(t, "shop")
		if err := importer.Run(t.Context()); !strings.Contains(fmt.Sprint(err), "end the sessions of postgres") {
			t.Fatalf("got %v", err)
		}
		if ask(t, source, "postgres", isClosed) != "false" {
			t.Error("the source is left closed")
		}
		admin.Close(t.Context())
		source.Exec(t, "shop", "SET ROLE app", pgtest.SpringTraps(2))

		// This is how a process that dies in a cut-over leaves the source.
		source.Exec(t, "postgres", closing(database{Name: "shop"}))
		next := &Import{Link: importer.Link, CutOver: importer.CutOver, Claims: importer.Claims}
		if err := next.Run(t.Context()); err != nil {
			t.Fatal(err)
		}
		if ask(t, source, "postgres", isClosed) != "true" {
			t.Error("the source is left open")
		}
		for _, query := range []string{pgtest.TrapsState, remainsQuery} {
			if got, want := ask(t, target, "shop", query), ask(t, source, "shop", query); got != want {
				t.Errorf("the copy has %s, and the source %s", got, want)
			}
		}
		if left := ask(t, source, "shop", remainsQuery); left != "0" {
			t.Errorf("%s objects are left", left)
		}
	})
}

func TestAnImportThatLacksSomethingIsNeverCompleted(t *testing.T) {
	for want, spoil := range map[string]func(*testing.T, *pgtest.Server, *pgtest.Server){
		"definitions in database shop": func(t *testing.T, source, _ *pgtest.Server) {
			source.Exec(t, "shop", "ALTER TABLE keyless ALTER n SET DEFAULT 7")
		},
		"differs in public.keyless": func(t *testing.T, _, target *pgtest.Server) {
			target.Exec(t, "shop", "INSERT INTO keyless VALUES (9, 'stray')")
		},
		"slot for database shop is gone": func(t *testing.T, source, _ *pgtest.Server) {
			source.Exec(t, "shop", "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots")
		},
	} {
		t.Run(want, func(t *testing.T) {
			t.Parallel()
			source, target, importer := beginImport(t, pgtest.Pick(t, 0))
			spoil(t, source, target)
			if err := importer.Run(t.Context()); !isBroken(err) || !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("got %v", err)
			}
			const lasting = "SELECT count(*) FROM pg_replication_slots WHERE NOT temporary"
			if slots := ask(t, source, "shop", lasting); slots != "0" {
				t.Errorf("%s slots are left", slots)
			}
		})
	}
}
