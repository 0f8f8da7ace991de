package wal

import (
	"testing"
	"time"

	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestDataThatIsLaterThanItsWALShowsInItsPages(t *testing.T) {
	pgtest.Each(t, func(t *testing.T, binDir string) {
		server := pgtest.Start(t, binDir, "shared_buffers=1MB")
		server.Exec(t, "postgres", "CREATE TABLE orders (id int)", "CHECKPOINT")
		if began := open(t, server.DataDir).Control.CheckpointTime; time.Since(began).Abs() > time.Hour {
			t.Fatalf("the last checkpoint began at %s", began)
		}
		copied := endOf(t, server).End.LSN
		// These do not fit into the buffers, so their pages are written without a checkpoint.
		server.Exec(t, "postgres", "INSERT INTO orders SELECT generate_series(1, 200000)")
		newest, err := NewestPage(t.Context(), server.DataDir)
		if end := endOf(t, server).End.LSN; err != nil || newest <= copied || newest > end {
			t.Errorf("the newest page is of %s, and the WAL has gone from %s to %s: %v", newest, copied, end, err)
		}
	})
}
