package wal

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func open(t *testing.T, dataDir string) *Directory {
	t.Helper()
	dir, err := Open(dataDir)
	if err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestControlAgreesWithPgControldata(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir, "max_connections=33", "max_worker_processes=7", "max_wal_senders=5",
			"max_prepared_transactions=3", "max_locks_per_transaction=70")
		out, _ := server.Command("pg_controldata", server.DataDir).Output()
		control := open(t, server.DataDir).Control
		for label, got := range map[string]string{
			"Database system identifier": control.SystemID,
			"Latest checkpoint location": control.Checkpoint.LSN.String(),
			"Bytes per WAL segment":      fmt.Sprint(uint64(control.SegmentSize)),
			"max_locks_per_xact setting": strconv.Itoa(control.Limits["max_locks_per_transaction"]),
		} {
			if !regexp.MustCompile(label + `: +` + got + "\n").Match(out) {
				t.Errorf("%s is not %s in\n%s", label, got, out)
			}
		}
		want := map[string]int{
			"max_connections": 33, "max_worker_processes": 7, "max_wal_senders": 5,
			"max_prepared_transactions": 3, "max_locks_per_transaction": 70,
		}
		if !maps.Equal(control.Limits, want) {
			t.Errorf("the limits are %v, want %v", control.Limits, want)
		}
	})
}

func TestTheEndIsThatOfTheLastCompleteRecord(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		// With this level, an idle server writes nothing by itself.
		server := pgtest.Start(t, binDir, "wal_level=minimal", "max_wal_senders=0", "autovacuum=off")
		conn := server.Conn(t, "postgres")
		write := func(sql string) (end ha.LSN) {
			if _, err := conn.Exec(t.Context(), sql); err != nil {
				t.Fatal(err)
			}
			row := conn.QueryRow(t.Context(), "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8")
			if err := row.Scan(&end); err != nil {
				t.Fatal(err)
			}
			return end
		}
		expect := func(hint, want ha.LSN) {
			t.Helper()
			got, err := open(t, server.DataDir).History(hint)
			if err != nil || got.End != (ha.Position{Timeline: 1, LSN: want}) {
				t.Fatalf("from %s: got %s, %v; want %s", hint, got.End, err, want)
			}
		}
		last := write("CREATE TABLE t (x text); ALTER TABLE t ALTER x SET STORAGE EXTERNAL")
		for _, sql := range []string{
			"INSERT INTO t SELECT 'x' FROM generate_series(1, 5000)",
			"SELECT pg_switch_wal()",
			"INSERT INTO t VALUES ('y')",
		} {
			end := write(sql)
			expect(0, end)
			expect(last, end)
			last = end
		}

		// A sound record of an earlier place lies at the end, as it can after a rewind.
		earlier := write("INSERT INTO t VALUES ('y')")
		last = write("INSERT INTO t VALUES ('y')")
		writeWAL(t, server.DataDir, last, readWAL(t, server.DataDir, earlier, last))
		expect(0, last)
		expect(last, last)

		// One record spans two segments, and its second half is then lost.
		end := write("SELECT pg_logical_emit_message(true, 'x', repeat('x', 20000000)); INSERT INTO t VALUES ('z')")
		expect(0, end)
		dir := open(t, server.DataDir)
		if err := os.Truncate(dir.SegmentPath(ha.Position{Timeline: 1, LSN: end}), 8192); err != nil {
			t.Fatal(err)
		}
		expect(0, last)
		if err := os.Remove(dir.SegmentPath(dir.Control.Checkpoint)); err != nil {
			t.Fatal(err)
		}
		if _, err := open(t, server.DataDir).History(0); !errors.Is(err, ErrDamaged) {
			t.Errorf("without the checkpoint: %v", err)
		}
	})
}

func TestReserveFillsGapsAndForgetRemovesPlaceholders(t *testing.T) {
	d := &Directory{path: t.TempDir(), histories: []ha.Timeline{4}}
	history := []byte("1\t0/100\tx\n\n3\t1/200\ty\n")
	if err := os.WriteFile(filepath.Join(d.path, "00000004.history"), history, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := d.Reserve(4, 7); err != nil {
		t.Fatal(err)
	}
	d.histories = []ha.Timeline{2, 3, 4, 5, 6}
	ancestor, _ := d.Forks(3)
	if newest, _ := d.Newest(); newest != 4 || fmt.Sprint(ancestor) != "[0/100 on timeline 1]" {
		t.Errorf("the newest is %d, and timeline 3 forks at %v", newest, ancestor)
	}
	err := d.Forget(4)
	if left, _ := os.ReadDir(d.path); err != nil || len(left) != 3 {
		t.Errorf("%v are left: %v", left, err)
	}
}
