package wal

import (
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func endOf(t *testing.T, server *pgtest.Server) ha.History {
	t.Helper()
	held, err := End(server.DataDir, 0)
	if err != nil {
		t.Fatal(err)
	}
	return held
}

func TestAFarewellIsAPointAndThenTheShutdownThatEndsTheWAL(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir)
		expect := func(want bool, when string) {
			t.Helper()
			if got, err := open(t, server.DataDir).EndsInFarewell(endOf(t, server)); got != want || err != nil {
				t.Errorf("%s: got %t and %v", when, got, err)
			}
		}
		server.Exec(t, "postgres", "SELECT pg_create_restore_point('"+FarewellPoint+"')", "CHECKPOINT")
		expect(false, "while the server runs")
		server.Stop()
		expect(true, "after its shutdown")
		server.Launch(t)
		server.Exec(t, "postgres", "CREATE TABLE later ()")
		server.Stop()
		expect(false, "after it has served again")
	})
}

func TestCommitsAreCountedWithoutHowdahsOwn(t *testing.T) {
	server := pgtest.Start(t, pgtest.Newest(t), "autovacuum=off")
	server.Exec(t, "postgres", "CREATE TABLE orders (id int)")
	from := endOf(t, server).End.LSN
	server.Exec(t, "postgres", "INSERT INTO orders VALUES (1)", "SELECT pg_logical_emit_message(true, 'howdah', '')",
		"SELECT pg_switch_wal()", "INSERT INTO orders VALUES (2)")
	if got, err := open(t, server.DataDir).CommitsAfter(t.Context(), from, endOf(t, server)); got != 2 || err != nil {
		t.Errorf("got %d and %v", got, err)
	}
}
