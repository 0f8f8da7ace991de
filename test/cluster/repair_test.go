package cluster

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const smallWAL = "postgresql: {parameters: {min_wal_size: 32MB, max_wal_size: 32MB, %s}}"

func burnSegments(leader *lab.Member, count int) {
	for range count {
		leader.SQL("SELECT pg_logical_emit_message(true, 'test', ''); SELECT pg_switch_wal()")
	}
	leader.SQL("CHECKPOINT")
}

func shell(t *testing.T, script string) {
	t.Helper()
	if out, err := exec.Command("sh", "-ec", script).CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func TestSlotsKeepAnAbsentStandbysWALAcrossAFailover(t *testing.T) {
	each(t, lab.Options{Members: 3, Settings: fmt.Sprintf(smallWAL, "")},
		func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
			absent, next := c.Others(leader)[0], c.Others(leader)[1]
			next.AwaitSQL("SELECT count(*) FROM pg_replication_slots WHERE restart_lsn IS NOT NULL", "2")
			volume := absent.Report().Volume
			absent.Stop()
			burnSegments(leader, 5)
			switchOver(leader, next)
			burnSegments(next, 2)
			absent.Start()
			c.AwaitWhole()
			if absent.Report().Volume != volume {
				t.Error("the standby had to be cloned")
			}
		})
}

func TestAStandbyIsClonedAgainWhenWALIsGone(t *testing.T) {
	each(t, lab.Options{Members: 2, Settings: fmt.Sprintf(smallWAL, "max_slot_wal_keep_size: 32MB")},
		func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
			standby := c.Others(leader)[0]
			for _, lose := range []func(){
				func() { burnSegments(leader, 6) },
				func() { shell(t, "rm "+standby.DataDir+"/pg_wal/0*") },
			} {
				volume := standby.Report().Volume
				standby.Stop()
				lose()
				standby.Start()
				c.AwaitWhole()
				if standby.Report().Volume == volume {
					t.Fatal("the standby kept its identity, so the cap on its slot did nothing")
				}
			}
		})
}

// pg_rewind succeeds even if its source no longer has the WAL since the fork, and the
// server that it leaves then waits for that WAL for ever.
func TestAFormerLeaderIsClonedWhenTheWALSinceTheForkIsGone(t *testing.T) {
	settings := fmt.Sprintf(smallWAL, "max_slot_wal_keep_size: 32MB")
	each(t, lab.Options{Members: 2, Settings: settings}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		next := diverge(c, leader)
		burnSegments(next, 6)
		leader.Restore()
		c.AwaitWhole()
		leader.AwaitSQL("SELECT count(*) FROM t", "1000")
	})
}

// A rewound copy is consistent at the place where its source would write next. After a
// switch of segments, that is past the end of the last record.
func TestAFormerLeaderRejoinsALeaderThatIsIdleAtTheStartOfASegment(t *testing.T) {
	settings := "postgresql: {parameters: {autovacuum: 'off'}}"
	each(t, lab.Options{Members: 2, Settings: settings}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		next := diverge(c, leader)
		// An idle server comes to this by itself, through archive_timeout, after a minute.
		next.Signal("background writer", syscall.SIGSTOP)
		next.SQL("VACUUM")
		next.SQL("CHECKPOINT; SELECT pg_switch_wal()")
		leader.Restore()
		c.AwaitWhole()
		leader.AwaitSQL("SELECT count(*) FROM t", "1000")
	})
}

// diverge kills the leader of two members after it has emptied the table t, unknown to
// its standby. It returns once the standby leads.
func diverge(c *lab.Cluster, leader *lab.Member) (next *lab.Member) {
	next = c.Others(leader)[0]
	leader.SQL("CREATE TABLE t AS SELECT generate_series(1, 1000)")
	next.Deafen(leader.IP)
	leader.Deafen(next.IP)
	leader.CutFromStore()
	leader.SQL("SET synchronous_commit = local; DELETE FROM t")
	leader.KillAll()
	next.Heal()
	next.AwaitReport("that it leads", func(r report.Member) bool { return r.Role == report.Primary })
	return next
}

func TestAnInterruptedRewindOrCloneEndsInAFreshClone(t *testing.T) {
	each(t, lab.Options{Members: 2}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		next := c.Others(leader)[0]
		leader.SQL("CREATE TABLE big AS SELECT generate_series(1, 300000)")
		leader.Deafen(next.IP)
		leader.CutFromStore()
		leader.SQL("SET synchronous_commit = local; DELETE FROM big")
		leader.KillAll()
		c.AwaitWhole(next)
		for _, program := range []string{"pg_rewind", "pg_basebackup"} {
			leader.Restore()
			for deadline := time.Now().Add(wait.Patience); len(leader.Processes(program)) == 0; {
				if time.Now().After(deadline) {
					t.Fatal(program, " never ran")
				}
			}
			leader.KillAll()
		}
		leader.Start()
		c.AwaitWhole()
		leader.AwaitSQL("SELECT count(*) FROM big", "300000")
	})
}

func TestAnotherClustersDataIsLeftAlone(t *testing.T) {
	each(t, lab.Options{Members: 1}, func(t *testing.T, c *lab.Cluster, _ *lab.Member) {
		stranger := c.Add()
		out, err := stranger.Command(c.Options.BinDir+"/initdb", "--no-sync", stranger.DataDir).CombinedOutput()
		if err != nil {
			t.Fatal(err, string(out))
		}
		before, _ := os.ReadFile(stranger.DataDir + "/global/pg_control")
		stranger.Start()
		stranger.AwaitReport("the cluster and foreign data", func(r report.Member) bool {
			return r.Term > 0 && r.Reason == string(ha.ReasonForeignData)
		})
		stranger.Stop()
		if after, _ := os.ReadFile(stranger.DataDir + "/global/pg_control"); string(after) != string(before) {
			t.Error("the data was changed")
		}
	})
}

// onOwnVolumes starts a cluster whose members have the file systems that mount makes.
func onOwnVolumes(t *testing.T, mount func(dir string) string) (*lab.Cluster, *lab.Member) {
	c := lab.New(t, lab.Options{BinDir: pgtest.Newest(t), Members: 3, Settings: quick})
	for _, m := range c.Members {
		mountVolume(t, m, mount)
		m.Start()
	}
	return c, c.AwaitWhole()
}

func mountVolume(t *testing.T, m *lab.Member, mount func(dir string) string) {
	dir := filepath.Dir(m.DataDir)
	shell(t, fmt.Sprintf("mkdir %s; %s; chown 65534 %[1]s", dir, mount(dir)))
	t.Cleanup(func() {
		m.KillAll()
		shell(t, "umount -l "+dir)
	})
}

func TestAFullDiskOnThePrimaryFailsOverAndHealsWithRoom(t *testing.T) {
	t.Parallel()
	c, leader := onOwnVolumes(t, func(dir string) string { return "mount -t tmpfs -o size=400m tmpfs " + dir })
	load, filler := c.Load(), filepath.Join(filepath.Dir(leader.DataDir), "filler")
	shell(t, "cat /dev/zero >"+filler+" || true")
	awaitReason(leader, ha.ReasonLowDisk)
	wait.For(t, "another member to lead", func() error {
		_, _ = leader.Query("SELECT pg_logical_emit_message(true, 'test', ''); SELECT pg_switch_wal()")
		if name := c.Others(leader)[0].Report().Leader; name == leader.Name || name == "" {
			return errors.New("none does")
		}
		return nil
	})
	load.Verify()
	shell(t, "rm "+filler)
	c.AwaitWhole()
	load.Verify()
}

func TestHungStorageOnThePrimaryFailsOver(t *testing.T) {
	t.Parallel()
	c, leader := onOwnVolumes(t, func(dir string) string {
		return fmt.Sprintf("truncate -s 1G %[1]s.img; mkfs.ext4 -q %[1]s.img; mount -o loop %[1]s.img %[1]s", dir)
	})
	load, dir := c.Load(), filepath.Dir(leader.DataDir)
	shell(t, "fsfreeze --freeze "+dir)
	thaw := sync.OnceFunc(func() { shell(t, "fsfreeze --unfreeze "+dir) })
	defer thaw()
	c.AwaitWhole(c.Others(leader)...)
	load.Verify()
	thaw()
	c.AwaitWhole()
	load.Verify()
}

func TestALogicalSlotSurvivesAFailover(t *testing.T) {
	t.Parallel()
	c := lab.Start(t,
		lab.Options{BinDir: pgtest.Newest(t), Members: 3, Settings: "postgresql: {parameters: {wal_level: logical}}"})
	leader := c.AwaitWhole()
	leader.SQL("CREATE TABLE orders (id int)")
	leader.SQL("SELECT pg_create_logical_replication_slot('feed', 'pgoutput', failover => true)")
	leader.SQL("CREATE PUBLICATION everything FOR ALL TABLES")
	changes := "SELECT count(*) FROM pg_logical_slot_get_binary_changes('feed', NULL, NULL, 'proto_version', '1', " +
		"'publication_names', 'everything') WHERE get_byte(data, 0) = ascii('I')"
	for range 2 {
		for _, standby := range c.Others(leader) {
			wait.For(t, "the slot to be synced", func() error {
				leader.SQL("SELECT pg_log_standby_snapshot()")
				leader.SQL(changes)
				if standby.SQL("SELECT count(*) FROM pg_replication_slots WHERE synced AND NOT temporary") != "1" {
					return errors.New("it is not")
				}
				return nil
			})
		}
		leader.SQL("INSERT INTO orders VALUES (1)")
		switchOver(leader, c.Others(leader)[0])
		leader = c.AwaitWhole()
		if got := leader.SQL(changes); got == "0" {
			t.Fatal("the consumer missed the insert")
		}
	}
}

func TestSettingsApplyByReloadAndBadOnesTakeNobodyDown(t *testing.T) {
	each(t, lab.Options{Members: 2}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		standby := c.Others(leader)[0]
		setParameters(leader, `"work_mem": "8MB", "max_connections": 50, "search_path": "\"a'\nb\""`)
		standby.AwaitSQL("SHOW work_mem", "8MB")
		leader.AwaitReport("a pending restart", func(r report.Member) bool {
			return slices.Equal(r.PendingRestart, []string{"max_connections"})
		})
		setParameters(leader, `"work_mem": "plenty"`)
		standby.AwaitReport("the refusal", func(r report.Member) bool {
			return strings.Contains(r.Rejected, `"work_mem"`)
		})
		setParameters(leader, `"work_mem": null, "shared_preload_libraries": "missing"`)
		standby.AwaitSQL("SHOW work_mem", "4MB")
		standby.Signal(lab.Postmaster, syscall.SIGKILL)
		standby.AwaitReport("streaming despite a failed start", func(r report.Member) bool {
			return r.Streaming && strings.Contains(r.Rejected, "did not start")
		})

		// A standby may not go below the primary's limit.
		setParameters(leader, `"shared_preload_libraries": null`)
		standby.Stop()
		standby.Start()
		c.AwaitWhole()
		standby.AwaitSQL("SHOW max_connections", "100")

		// Once it leads, it does not claim to have its settings before it has named that restart.
		standby.AwaitReport("its settings", func(r report.Member) bool { return r.Revision != "" })
		switchOver(leader, standby)
		var first report.Member
		standby.AwaitReport("its settings as the primary", func(r report.Member) bool {
			first = r
			return r.Role == report.Primary && r.Revision != ""
		})
		if !slices.Equal(first.PendingRestart, []string{"max_connections"}) {
			t.Errorf("the new leader needs a restart for %v", first.PendingRestart)
		}
	})
}

func TestAStalePidFileBlocksNoStart(t *testing.T) {
	each(t, lab.Options{Members: 1}, func(t *testing.T, c *lab.Cluster, only *lab.Member) {
		only.KillAll()
		only.Spawn("sleep", "1000")
		shell(t, fmt.Sprintf("sed -i 1s/.*/%d/ %s/postmaster.pid %s/.s.PGSQL.5432.lock", only.Processes("sleep")[0],
			only.DataDir, only.Dir))
		only.Start()
		c.AwaitWhole()
	})
}

func TestAReservedTimelineIsSkipped(t *testing.T) {
	each(t, lab.Options{Members: 3}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		doomed := c.Others(leader)[0]
		next := c.Others(leader)[1]
		// Nobody can fetch the history of the timeline that this member takes.
		doomed.RefusePort(5432)
		switchOver(leader, doomed)
		doomed.KillAll()
		winner := c.AwaitWhole(leader, next)
		if timeline := winner.Report().Timeline; timeline != 3 {
			t.Errorf("the next leader took timeline %d", timeline)
		}
		doomed.Restore()
		c.AwaitWhole()
		if strings.Contains(doomed.Log(), "Could not rewind") {
			t.Error("the member on the dead timeline could not be rewound")
		}
		switchOver(winner, doomed)
		c.AwaitWhole()
		load.Verify()
	})
}

func TestAnyMemberNameCanAcknowledge(t *testing.T) {
	t.Parallel()
	c := lab.New(t, lab.Options{
		BinDir:   pgtest.Newest(t),
		Members:  3,
		Settings: "synchronous_mode_strict: true, synchronous_node_count: 2",
	})
	for i, name := range []string{`any`, `Db-1.Éast\"*`, strings.Repeat("x_", 60)} {
		shell(t, fmt.Sprintf(`sed -i 's/^name: .*/name: %s/' %s`, name, c.Members[i].File()))
		c.Members[i].Start()
	}
	c.AwaitWhole()
	c.Load().Verify()
}

func TestAPrimaryThatLosesItsControlFileIsReplaced(t *testing.T) {
	each(t, lab.Options{Members: 2}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		shell(t, "rm "+leader.DataDir+"/global/pg_control")
		leader.Signal(lab.Postmaster, syscall.SIGKILL)
		c.AwaitWhole(c.Others(leader)...)
		awaitReason(leader, ha.ReasonForeignData)
		load.Verify()
	})
}

func TestARefusedEditUndoesNoEarlierOne(t *testing.T) {
	each(t, lab.Options{
		Members:  1,
		Settings: "postgresql: {parameters: {shared_preload_libraries: pg_stat_statements, max_wal_senders: 3}}",
	},
		func(t *testing.T, _ *lab.Cluster, only *lab.Member) {
			refused := func(r report.Member) bool {
				return r.Rejected != "" && r.Revision != "" && len(r.PendingRestart) == 0 &&
					!strings.Contains(r.Rejected, "hush")
			}
			setParameters(only, `"work_mem": "8MB", "pg_stat_statements.track": "hush"`)
			only.AwaitReport("a refusal, and no restart", refused)
			setParameters(only, `"pg_stat_statements.track": null`)
			only.AwaitReport("no refusal", func(r report.Member) bool { return r.Rejected == "" })
			setParameters(only, `"temp_buffers": "hush"`)
			only.AwaitReport("a refusal", refused)
			only.Kill(lab.Agent)
			only.Start()
			only.AwaitReport("the same refusal", refused)
			if got := only.SQL(
				"SELECT current_setting('work_mem') || current_setting('max_wal_senders')",
			); got != "8MB10" {
				t.Errorf("got %s", got)
			}
		})
}
