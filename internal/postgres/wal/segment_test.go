package wal

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// Restore points are made back to back, so that some cross pages and one a segment.
func TestEveryRestorePointIsFound(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir, "log_min_messages=fatal")
		server.Exec(t, "postgres",
			"SELECT pg_switch_wal()", "SELECT pg_logical_emit_message(false, '', repeat('x', 16700000))")
		want := map[string]ha.LSN{}
		rows, _ := server.Conn(t, "postgres").Query(t.Context(),
			"SELECT 'p' || i, (pg_create_restore_point('p' || i) - '0/0')::int8 FROM generate_series(1, 1000) i")
		for rows.Next() {
			var name string
			var end ha.LSN
			_ = rows.Scan(&name, &end)
			want[name] = end
		}
		server.Exec(t, "postgres", "SELECT pg_switch_wal()")
		dir, err := Open(server.DataDir)
		if err != nil || len(want) != 1000 || want["p1"]/dir.SegmentSize() == want["p1000"]/dir.SegmentSize() {
			t.Fatal("no segment is crossed", err, rows.Err())
		}
		read := func(lsn ha.LSN) []byte {
			data, _ := os.ReadFile(dir.SegmentPath(ha.Position{Timeline: 1, LSN: lsn}))
			return data
		}
		got := map[string]ha.LSN{}
		for _, lsn := range []ha.LSN{want["p1"], want["p1000"]} {
			segment := Segment{Start: ha.Position{LSN: lsn - lsn%dir.SegmentSize()}, Data: read(lsn)}
			last := segment.LastEnd()
			points, err := segment.Points(func() []byte { return read(lsn + dir.SegmentSize())[:HeadSize] })
			if err != nil || segment.Check(dir.Control.SystemID) != nil || segment.Check("1") == nil || last < lsn {
				t.Fatal(last, err)
			}
			for _, point := range points {
				got[point.Name] = point.End.LSN
			}
		}
		if fmt.Sprint(got) != fmt.Sprint(want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

// The records are placed so that a segment ends within the header of one, and within the path of another.
func TestATablespaceIsDetachedWhereverItsRecordLies(t *testing.T) {
	server := pgtest.Start(t, pgtest.Newest(t), "autovacuum=off", "bgwriter_delay=10s")
	conn := server.Conn(t, "postgres")
	const size = 16 << 20
	// create gives the two segments that hold a record, after a message of some length.
	create := func(filler int) (first, second Segment, created Tablespace) {
		location := pgtest.TempDir(t)
		var start ha.LSN
		_ = conn.QueryRow(t.Context(), "SELECT (pg_switch_wal() - '0/0')::int8").Scan(&start)
		start = (start + size - 1) / size * size
		server.Exec(t, "postgres", fmt.Sprintf("SELECT pg_logical_emit_message(false, '', repeat('x', %d))", filler),
			"CREATE TABLESPACE s LOCATION '"+location+"'", "SELECT pg_switch_wal()", "DROP TABLESPACE s",
			"SELECT pg_switch_wal()")
		read := func(lsn ha.LSN) Segment {
			data, _ := os.ReadFile(filepath.Join(server.DataDir, "pg_wal",
				SegmentName(ha.History{End: ha.Position{Timeline: 1}}, lsn, size)))
			return Segment{Start: ha.Position{LSN: lsn}, Data: data}
		}
		first, second = read(start), read(start+size)
		found := first.DetachTablespaces(func() []byte { return second.Data })
		found = append(found, second.DetachTablespaces(func() []byte { return nil })...)
		if len(found) != 1 || found[0].Location != location {
			t.Fatalf("after %d bytes it found %+v", filler, found)
		}
		return first, second, found[0]
	}
	isCut := map[bool]bool{}
	filler := size - 60_000
	for attempt := 0; len(isCut) < 2; attempt++ {
		first, second, created := create(filler)
		left := int(second.Start.LSN) - int(created.At)
		for record := range first.records {
			if first.Start.LSN+ha.LSN(record.at) != created.At {
				continue
			}
			data := slices.Concat(first.parts(record.at, record.length, second.Data)...)
			if checksumOf(data) != order.Uint32(data[checksumAt:]) || mainData(data)[4] != 0 {
				t.Fatalf("with %d bytes left, the record became %q", left, data)
			}
			if !first.holds(record) {
				isCut[left < recordHeader] = true
			}
		}
		wanted := 8
		if isCut[true] {
			wanted = 32
		}
		filler += left - wanted
		if attempt == 20 {
			t.Fatal("the record was never cut as wanted", isCut)
		}
	}
}
