package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// leaveBehind kills a standby, and writes until the leader has dropped its next WAL and much more.
// It gives the name of a segment in between.
func (c *cluster) leaveBehind(standby *member) (segment string) {
	c.t.Helper()
	standby.kill()
	leader := c.awaitWhole()
	open := func(m *member) *wal.Directory {
		dir, err := wal.Open(m.file.DataDir)
		if err != nil {
			c.t.Fatal(err)
		}
		return dir
	}
	end, _ := wal.End(standby.file.DataDir, 0)
	wait.For(c.t, "the leader to drop WAL", func() error {
		leader.sql("INSERT INTO filler SELECT generate_series(1, 100); SELECT pg_switch_wal()")
		leader.sql("CHECKPOINT")
		if from := open(leader).Oldest(); from < end.End.LSN+12<<24 {
			return fmt.Errorf("it has that from %s on", from)
		}
		return nil
	})
	return wal.SegmentName(end, end.End.LSN+3<<24, 1<<24)
}

func TestAStandbyThatIsLeftBehindCatchesUpFromTheArchive(t *testing.T) {
	t.Parallel()
	storage := volumeStorage(t, "main")
	c := newCluster(t, 3, storage)
	c.state.VolumeBytes = 256 << 20
	c.state.Parameters["max_wal_size"] = "32MB"
	c.state.Parameters["min_wal_size"] = "32MB"
	c.start()
	leader := c.awaitWhole()
	leader.sql("CREATE TABLE filler (id int)")
	standby := c.other(leader)
	load := lab.StartLoad(t, c.members[0].uri(), c.members[1].uri(), c.members[2].uri())
	volume := standby.report().Volume

	// The leader changes too, so the standby must find its way to another timeline.
	c.leaveBehind(standby)
	leader.kill()
	leader.start()
	c.tell()
	c.awaitWhole()
	c.start()
	c.awaitWhole()
	if now := standby.report().Volume; now != volume {
		t.Errorf("the standby was cloned: its data was %s, and is %s", volume, now)
	}

	// A hole in the archive leaves only a clone.
	segment := c.leaveBehind(standby)
	holes, _ := filepath.Glob(filepath.Join(storage.Dir, storage.Root, "*", "wal", segment+"*"))
	if len(holes) != 1 || os.Remove(holes[0]) != nil {
		t.Fatalf("the archive has %q", holes)
	}
	c.start()
	c.awaitWhole()
	if standby.report().Volume == volume {
		t.Error("the standby streams without the WAL in between")
	}
	load.Verify()
}
