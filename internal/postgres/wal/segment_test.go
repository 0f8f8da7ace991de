package wal

import (
	"fmt"
	"os"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// Restore points are made back to back, so that some cross pages and one a segment.
func TestScanFindsEveryRestorePoint(t *testing.T) {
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
			points, last, err := segment.Scan(func() []byte { return read(lsn + dir.SegmentSize())[:HeadSize] })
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
