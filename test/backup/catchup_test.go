package backup

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/s3test"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// leaveBehind kills a standby, and writes until the others have dropped its next WAL and much more.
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
	wait.For(c.t, "the others to drop WAL", func() error {
		leader.sql("INSERT INTO filler SELECT generate_series(1, 100); SELECT pg_switch_wal()")
		leader.sql("CHECKPOINT")
		for _, m := range c.running() {
			m.sql("CHECKPOINT")
			if from := open(m).Oldest(); from < end.End.LSN+12<<24 {
				return fmt.Errorf("%s has that from %s on", m.file.Name, from)
			}
		}
		return nil
	})
	return wal.SegmentName(end, end.End.LSN+3<<24, 1<<24)
}

// expectNotCloned checks that a member still has the data that it once reported.
func (m *member) expectNotCloned(volume string) {
	m.t.Helper()
	if now := m.report().Volume; now != volume {
		m.t.Errorf("the standby was cloned: its data was %s, and is %s", volume, now)
	}
}

// startWithLittleWAL gives a cluster that soon drops the WAL of a standby that is away.
func startWithLittleWAL(t *testing.T, storage desired.Storage) (c *cluster, leader *member) {
	c = newCluster(t, 3, storage)
	c.state.VolumeBytes = 256 << 20
	c.state.Parameters["max_wal_size"] = "32MB"
	c.state.Parameters["min_wal_size"] = "32MB"
	c.start()
	leader = c.awaitWhole()
	leader.sql("CREATE TABLE filler (id int)")
	return c, leader
}

func TestAStandbyThatIsLeftBehindCatchesUpFromTheArchive(t *testing.T) {
	t.Parallel()
	storage := volumeStorage(t, "main")
	c, leader := startWithLittleWAL(t, storage)
	standby := c.other(leader)
	load := lab.StartLoad(t, c.members[0].uri(), c.members[1].uri(), c.members[2].uri())
	volume := standby.report().Volume

	// The leader changes too, so the standby must find its way to another timeline.
	c.leaveBehind(standby)
	leader.kill()
	c.awaitWhole()
	c.start()
	c.awaitWhole()
	standby.expectNotCloned(volume)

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

func TestAStandbyCatchesUpWhileANewLeaderHasABacklog(t *testing.T) {
	t.Parallel()
	gate := s3test.Start(t, "127.0.0.1").Gate(t)
	c, leader := startWithLittleWAL(t, desired.Storage{Name: "main", Root: "default/shop", S3: &gate.S3})
	standby := c.other(leader)
	volume := standby.report().Volume
	c.leaveBehind(standby)

	// The storage takes no more segments, so the next timeline gets no mark.
	segment := regexp.MustCompile(`/wal/[0-9A-F]{24}`)
	gate.Set(func(r *http.Request) int {
		if r.Method == http.MethodPut && segment.MatchString(r.URL.Path) {
			return s3test.Away(r)
		}
		return 0
	})
	leader.sql("INSERT INTO filler VALUES (1); SELECT pg_switch_wal()")
	leader.kill()
	c.awaitWhole()

	standby.start()
	c.tell()
	c.awaitWhole()
	standby.expectNotCloned(volume)
}

func TestAStandbyThatIsKilledGoesOnCatchingUp(t *testing.T) {
	t.Parallel()
	gate := s3test.Start(t, "127.0.0.1").Gate(t)
	c, leader := startWithLittleWAL(t, desired.Storage{Name: "main", Root: "default/shop", S3: &gate.S3})
	standby := c.other(leader)
	load := lab.StartLoad(t, c.members[0].uri(), c.members[1].uri(), c.members[2].uri())
	volume := standby.report().Volume
	segment := c.leaveBehind(standby)
	began, _ := wal.End(standby.file.DataDir, 0)

	gate.Set(awayAt(segment))
	c.start()
	wait.For(t, "the standby to take some WAL from the archive", func() error {
		if now, _ := wal.End(standby.file.DataDir, 0); now.End.LSN < began.End.LSN+1<<24 {
			return fmt.Errorf("its WAL ends at %s", now.End)
		}
		return nil
	})
	standby.kill()

	gate.Set(nil)
	c.start()
	c.awaitWhole()
	standby.expectNotCloned(volume)
	load.Verify()
}
