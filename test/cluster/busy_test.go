package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/strain"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// The strains in these tests last for ever, so that a test that waits for commits needs no clock.

// startOne starts a cluster of one PostgreSQL version, for a test that does not depend on that.
func startOne(t *testing.T, options lab.Options) (*lab.Cluster, *lab.Member) {
	t.Parallel()
	options.BinDir = pgtest.Newest(t)
	c := lab.Start(t, options)
	return c, awaitOpen(c)
}

func awaitNewLeader(t *testing.T, c *lab.Cluster, old *lab.Member) (leader *lab.Member) {
	t.Helper()
	wait.For(t, "another leader", func() error {
		for _, m := range c.Others(old) {
			if m.Report().Role == report.Primary {
				leader = m
				return nil
			}
		}
		return errors.New("none leads")
	})
	return leader
}

func TestAQueryHoldsUpNoElection(t *testing.T) {
	settings := strict + ", postgresql: {parameters: {max_standby_streaming_delay: -1}}"
	each(t, lab.Options{Members: 3, Settings: settings}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		readers := strain.Apply(t, strain.ConflictingReaders(strain.Vacuum, leader, c.Others(leader)...))
		leader.KillAll()
		winner := awaitNewLeader(t, c, leader)
		// The only voter is the other standby, whose query is left alone.
		load.Verify()
		const conflicts = "SELECT count(*) FROM pg_stat_activity WHERE starts_with(wait_event, 'RecoveryConflict')"
		c.Others(leader, winner)[0].AwaitSQL(conflicts, "1")
		readers.End()

		leader.Start()
		c.AwaitWhole()
		strain.Apply(t, strain.ConflictingReaders(strain.Lock, winner, c.Others(winner)...))
		switchOver(winner, leader)
		load.Verify()
	})
}

func TestTheReadiestStandbyWins(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 3, Settings: strict})
	// The laggard is the first by name, and would win a tie.
	laggard, ready := c.Others(leader)[0], c.Others(leader)[1]
	load := c.Load()
	lag := strain.Apply(t, strain.Laggard(96<<20, leader, laggard, ready))

	request := fmt.Sprintf(`{"leader": %q, "candidate": %q}`, leader.Name, laggard.Name)
	if code, reply, _ := leader.Call(http.MethodPost, "/switchover", request); !strings.Contains(reply, "paused") {
		t.Fatalf("a switchover to the laggard gives %d %s", code, reply)
	}
	leader.KillAll()
	if winner := awaitNewLeader(t, c, leader); winner != ready {
		t.Fatalf("%s has won", winner.Name)
	}
	load.Verify()
	ready.AwaitReport("the laggard's takeover", func(r report.Member) bool { return r.Leading.TakeoverSeconds > 1 })

	// Only the laggard's agent has the last commits, and the old leader needs them in order to win.
	leader.Deafen(ready.IP)
	leader.Start()
	load.AwaitCommits()
	ready.PowerOff()
	leader.Heal()
	load.Verify()

	lag.End()
	ready.Restore()
	c.AwaitWhole()
	for _, standby := range c.Others(c.AwaitWhole()) {
		standby.AwaitSQL("SELECT count(*) FROM pg_stat_wal_receiver", "1")
	}
	load.Verify()
}

// A server that has started with a backlog looks for a later timeline only at its end, and obeys
// an order to promote before it looks.
func TestAWinnerWhoseReplayIsATimelineBehindKeepsItsCommits(t *testing.T) {
	const replayer = ": startup recovering"
	c, first := startOne(t, lab.Options{Members: 3, Settings: strict})
	laggard, second := c.Others(first)[0], c.Others(first)[1]
	load := c.Load()
	strain.Apply(t, strain.Laggard(96<<20, first, laggard, second))
	laggard.KillAll()
	laggard.Start()
	wait.For(t, "the laggard's recovery", func() error {
		if len(laggard.Processes(replayer)) == 0 {
			return errors.New("nothing is replayed")
		}
		return nil
	})
	laggard.Signal(replayer, syscall.SIGSTOP)
	frozen := laggard.Processes(replayer)

	first.KillAll()
	awaitNewLeader(t, c, first)
	load.AwaitCommits()
	second.KillAll()
	wait.For(t, "the laggard's promotion to be ordered or given up", func() error {
		if !slices.Equal(laggard.Processes(replayer), frozen) {
			return nil
		}
		_, err := os.Stat(filepath.Join(laggard.DataDir, "promote"))
		return err
	})
	laggard.Thaw()
	first.Start()
	load.Verify()
}

func TestASlowDiskNeitherWinsNorIsCrashed(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 3, SlowableDisks: true})
	slow, quick := c.Others(leader)[0], c.Others(leader)[1]
	load := c.Load()
	started := slow.Report().Started
	disk := strain.Apply(t, strain.SlowWAL(1500*time.Millisecond, leader, slow))
	// The leader tells only of its readiest standby.
	quick.Stop()
	leader.AwaitReport("the slow disk", func(r report.Member) bool { return r.Leading.TakeoverSeconds > 5 })
	quick.Start()
	c.AwaitWhole()

	leader.KillAll()
	if winner := awaitNewLeader(t, c, leader); winner != quick {
		t.Errorf("%s has won", winner.Name)
	}
	if slow.Report().Started != started {
		t.Error("the fence has restarted the standby")
	}
	disk.End()
	load.Verify()
}

func TestGoingAloneDoesNotWaitForTheCheckpointer(t *testing.T) {
	each(t, lab.Options{Members: 2}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		standby := c.Others(leader)[0]
		load := c.Load()
		leader.Signal(": checkpointer", syscall.SIGSTOP)
		standby.KillAll()
		load.Verify()
		// The next agent goes on with the bridge.
		leader.Kill(lab.Agent)
		leader.Start()
		load.Verify()

		leader.Thaw()
		leader.AwaitSQL("SHOW synchronous_standby_names", "")
		standby.Start()
		c.AwaitWhole()
		load.Verify()
	})
}

func TestAFormerLeaderIsRewoundThoughClientsHoldEveryConnection(t *testing.T) {
	settings := "postgresql: {parameters: {max_connections: 20}}"
	each(t, lab.Options{Members: 2, Settings: settings}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		next := diverge(c, leader)
		pool := strain.Apply(t, strain.FullConnections(strain.Superuser, next, next))
		// The pool takes the agent's own connections too.
		next.Kill(lab.Agent)
		wait.For(t, "the pool to grow", func() error {
			if left := next.Processes("postgres postgres [local]"); len(left) > 1 {
				return fmt.Errorf("%d local sessions are left", len(left))
			}
			return pool.Check(t.Context())
		})
		next.Start()
		logged := len(leader.Log())
		leader.Restore()
		c.AwaitWhole()
		if strings.Contains(leader.Log()[logged:], string(ha.ReasonCloning)) {
			t.Error("the former leader was cloned")
		}
		leader.AwaitSQL("SELECT count(*) FROM t", "1000")
	})
}

func TestAStandbyThatTakesNoConnectionsVotesAndTakesOver(t *testing.T) {
	each(t, lab.Options{Members: 2, Settings: strict}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		standby := c.Others(leader)[0]
		load := c.Load()
		strain.Apply(t, strain.OpenBatch(leader, standby))
		standby.KillAll()
		standby.Start()
		awaitReason(standby, ha.ReasonNotOpen)
		load.AwaitCommits()

		// A fresh copy does not open either, and is kept all the same.
		volume := standby.Report().Volume
		standby.Must(http.MethodPost, "/reinitialize", `{"force": true}`)
		standby.AwaitReport("a copy that is consistent", func(r report.Member) bool {
			return r.Volume != volume && r.Reason == string(ha.ReasonNotOpen)
		})
		load.AwaitCommits()

		leader.KillAll()
		awaitNewLeader(t, c, leader)
		leader.Start()
		load.Verify()
	})
}

func TestAStalledConsumerTurnsNoRestartIntoACrash(t *testing.T) {
	settings := "postgresql: {parameters: {wal_level: logical, wal_sender_timeout: 0}}"
	each(t, lab.Options{Members: 2, Settings: settings}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		leader.SQL("CREATE UNLOGGED TABLE kept AS SELECT 1")
		term := leader.Report().Term
		strain.Apply(t, strain.StalledConsumer(leader))
		leader.Must(http.MethodPost, "/restart", "{}")
		if got := c.AwaitWhole(); got != leader || leader.Report().Term != term {
			t.Fatalf("%s leads in term %d", got.Name, got.Report().Term)
		}
		leader.AwaitSQL("SELECT count(*) FROM kept", "1")
	})
}

// The shutdown checkpoint never begins, so the old leader is killed. Nothing but the handover
// flushes the commits of a session that does not wait for that.
func TestASwitchoverThatCutsTheShutdownShortLosesNoCommit(t *testing.T) {
	each(t, lab.Options{Members: 2}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		next, volume := c.Others(leader)[0], leader.Report().Volume
		leader.SQL("CREATE TABLE hasty (id int)")
		leader.Signal(": walwriter", syscall.SIGSTOP)
		conn, err := pgx.Connect(t.Context(), leader.URI()+"&synchronous_commit=off")
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close(context.Background())
		var committed atomic.Int64
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			for t.Context().Err() == nil {
				if _, err := conn.Exec(t.Context(), "INSERT INTO hasty SELECT 1 FROM pg_sleep(0.001)"); err != nil {
					return
				}
				committed.Add(1)
			}
		}()

		switchOver(leader, next)
		<-ended
		c.AwaitWhole()
		if rows, _ := strconv.ParseInt(next.SQL("SELECT count(*) FROM hasty"), 10, 64); rows < committed.Load() {
			t.Errorf("%d of %d commits are left", rows, committed.Load())
		}
		if leader.Report().Volume != volume {
			t.Error("the old leader had to be rewound")
		}
	})
}

func TestElectionsLeaveNoCopiesOfASegmentBehind(t *testing.T) {
	c, only := startOne(t, lab.Options{Members: 1})
	for range 6 {
		term := only.Report().Term
		only.Signal(lab.Postmaster, syscall.SIGKILL)
		awaitTermAfter(only, term)
		c.AwaitWhole()
	}
	wait.For(t, "the copies to go", func() error {
		segments, _ := filepath.Glob(filepath.Join(only.DataDir, "pg_wal", strings.Repeat("?", 24)))
		if len(segments) > 3 {
			return fmt.Errorf("pg_wal holds %v", segments)
		}
		return nil
	})
	only.Signal(lab.Postmaster, syscall.SIGKILL)
	awaitTermAfter(only, 7)
	c.AwaitWhole()
}

func TestALeaderThatHasDroppedCopiesOfASegmentCanBeCloned(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 2})
	for range 5 {
		switchOver(leader, c.Others(leader)[0])
		leader = c.AwaitWhole()
	}
	wait.For(t, "the second timeline's copy to go", func() error {
		copies, _ := filepath.Glob(filepath.Join(leader.DataDir, "pg_wal", "00000002"+strings.Repeat("?", 16)))
		if len(copies) > 0 {
			return fmt.Errorf("pg_wal holds %v", copies)
		}
		return nil
	})
	standby := c.Others(leader)[0]
	standby.Wipe()
	standby.Start()
	c.AwaitWhole()
}

func TestHistoryCountsTheTimeInWhichTheWholeMemberWasDown(t *testing.T) {
	c, only := startOne(t, lab.Options{Members: 1})
	only.KillAll()
	const down = 2 * time.Second
	time.Sleep(down)
	only.Start()
	c.AwaitWhole()
	var history []report.Election
	wait.For(t, "the election in the history", func() error {
		reply := only.Must(http.MethodGet, "/elections", "")
		if err := json.Unmarshal([]byte(reply), &history); err != nil || len(history) == 0 {
			return fmt.Errorf("the history is %s", reply)
		}
		return nil
	})
	if detect := history[len(history)-1].Detect; detect < down {
		t.Errorf("the member was down for %s, and its history says %s", down, detect)
	}
}

// Logins wait for these locks, and the second outlives its server.
func TestALockOnACatalogNeitherDeposesNorHoldsUpALeader(t *testing.T) {
	settings := quick + "postgresql: {parameters: {max_prepared_transactions: 1}}"
	each(t, lab.Options{Members: 3, Settings: settings}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		run := func(m *lab.Member, statements string) {
			if _, err := connect(t, m).Exec(t.Context(), statements); err != nil {
				t.Fatal(err)
			}
		}
		run(leader, "BEGIN; LOCK pg_authid")
		steady(t, load, leader, leader.Report().Term, 2*quickLease)
		switchOver(leader, c.Others(leader)[0])
		leader = c.AwaitWhole()
		load.Verify()

		run(leader, "BEGIN; LOCK pg_class; PREPARE TRANSACTION 'forgotten'")
		leader.KillAll()
		winner := awaitNewLeader(t, c, leader)
		term := winner.Report().Term
		wait.Throughout(t, 2*quickLease, "the winner to lead", func() error {
			if r := winner.Report(); r.Term != term || r.Role != report.Primary {
				return fmt.Errorf("it is %s in term %d: %s", r.Role, r.Term, r.Message)
			}
			return nil
		})
	})
}

func TestHistoryGivesTheLeadersOwnCauseThoughAStandbyClaimed(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 3})
	leader.CutFromStore()
	leader.Signal(lab.Postmaster, syscall.SIGKILL)
	winner := awaitNewLeader(t, c, leader)
	winner.AwaitReport("its election", func(r report.Member) bool { return r.Leading.Election != nil })
	if cause := winner.Report().Leading.Election.Cause; cause != string(ha.CausePrimaryExited) {
		t.Errorf("the cause is %s", cause)
	}
}
