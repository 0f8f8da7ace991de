package wal

import (
	"os"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// A standby's receiver writes parts of pages into recycled files. So one of a file's old records
// may begin just where the WAL ends, on a page that has the right address.
func TestAnOldRecordOfARecycledFileIsNotWAL(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		// With this level, an idle server writes nothing by itself.
		server := pgtest.Start(t, binDir, "wal_level=minimal", "max_wal_senders=0", "autovacuum=off")
		conn := server.Conn(t, "postgres")
		commit := func() (end ha.LSN) {
			server.Exec(t, "postgres", "SELECT pg_logical_emit_message(true, 'test', '')")
			row := conn.QueryRow(t.Context(), "SELECT (pg_current_wal_flush_lsn() - '0/0')::int8")
			if err := row.Scan(&end); err != nil {
				t.Fatal(err)
			}
			return end
		}
		fillSegments(t, server, 1)
		from := commit()
		old := readWAL(t, server.DataDir, from, commit())

		t.Run("after the last replayed record", func(t *testing.T) {
			fillSegments(t, server, 2)
			server.Exec(t, "postgres", "CHECKPOINT")
			end := commit()
			writeWAL(t, server.DataDir, end, old)
			if held, err := End(server.DataDir, end); err != nil || held.End.LSN != end {
				t.Errorf("got %s, %v; want %s", held.End, err, end)
			}
		})

		t.Run("as the first record after a skip", func(t *testing.T) {
			fillSegments(t, server, 3)
			// The message ends in the last segment, and no record begins in the one before.
			const message = "SELECT (pg_logical_emit_message(false, 'test', repeat('x', 40000000)) - '0/0')::int8"
			var end ha.LSN
			if err := conn.QueryRow(t.Context(), message).Scan(&end); err != nil {
				t.Fatal(err)
			}
			commit()
			writeWAL(t, server.DataDir, end, old)
			if held, err := End(server.DataDir, 0); err != nil || held.End.LSN != end {
				t.Errorf("got %s, %v; want %s", held.End, err, end)
			}
		})
	})
}

func segmentFile(t *testing.T, dataDir string, lsn ha.LSN) (file *os.File, offset int64) {
	t.Helper()
	dir := open(t, dataDir)
	file, err := os.OpenFile(dir.SegmentPath(ha.Position{Timeline: 1, LSN: lsn}), os.O_RDWR, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = file.Close() })
	return file, int64(lsn % dir.SegmentSize())
}

func readWAL(t *testing.T, dataDir string, from, to ha.LSN) []byte {
	t.Helper()
	file, offset := segmentFile(t, dataDir, from)
	data := make([]byte, to-from)
	if _, err := file.ReadAt(data, offset); err != nil {
		t.Fatal(err)
	}
	return data
}

func writeWAL(t *testing.T, dataDir string, at ha.LSN, data []byte) {
	t.Helper()
	file, offset := segmentFile(t, dataDir, at)
	if _, err := file.WriteAt(data, offset); err != nil {
		t.Fatal(err)
	}
}
