package postgres

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestARewindKeepsOnlyTheArchiveSlotsBeforeTheFork(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir)
		server.Exec(t, "postgres", "SELECT pg_create_physical_replication_slot('howdah__archive_before', true)", "CREATE TABLE t ()")
		fork := ha.Position{Timeline: 1}
		if err := server.Conn(t, "postgres").QueryRow(t.Context(), "SELECT (pg_current_wal_lsn() - '0/0')::int8").Scan(&fork.LSN); err != nil {
			t.Fatal(err)
		}
		server.Exec(t, "postgres", "DROP TABLE t", "CHECKPOINT", "SELECT pg_create_physical_replication_slot('howdah__archive_past', true)")
		server.Stop()
		s := &Server{Config: Config{DataDir: server.DataDir}}
		putBack := s.saveArchiveSlots(ha.History{End: fork})
		_ = os.RemoveAll(s.dataFile("pg_replslot"))
		err := putBack()
		if slots, _ := filepath.Glob(s.dataFile("pg_replslot/*")); err != nil || len(slots) != 1 || filepath.Base(slots[0]) != "howdah__archive_before" {
			t.Error(slots, err)
		}
	})
}
