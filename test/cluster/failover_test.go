// Package cluster tests real agents, PostgreSQL and etcd under faults.
package cluster

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestMain(m *testing.M) { lab.Main(m, buildRelease) }

// quick shortens the lease, which several tests must outwait.
const quick = "lease_duration: 4s, "

// each runs a test on a whole cluster of every PostgreSQL version.
func each(t *testing.T, options lab.Options, test func(t *testing.T, c *lab.Cluster, leader *lab.Member)) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		options.BinDir = binDir
		c := lab.Start(t, options)
		test(t, c, awaitOpen(c))
	})
}

// awaitOpen gives the leader of a new cluster. A single member is whole before it has set the superuser's password.
func awaitOpen(c *lab.Cluster) *lab.Member {
	leader := c.AwaitWhole()
	if len(c.Members) == 1 {
		leader.AwaitSQL("SELECT 1", "1")
	}
	return leader
}

func awaitReason(m *lab.Member, reason ha.ReasonCode) {
	m.AwaitReport(string(reason), func(r report.Member) bool { return r.Reason == string(reason) })
}

func awaitTermAfter(m *lab.Member, term ha.Term) {
	m.AwaitReport("a later term", func(r report.Member) bool { return r.Term > term })
}

func switchOver(from, to *lab.Member) string {
	return from.Must(http.MethodPost, "/switchover", fmt.Sprintf(`{"leader": %q, "candidate": %q}`, from.Name, to.Name))
}

func TestEachWayToLoseThePrimaryLosesNoCommit(t *testing.T) {
	each(t, lab.Options{Members: 3}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		for _, fault := range []func(*lab.Member){
			func(m *lab.Member) { m.Signal(lab.Postmaster, syscall.SIGKILL) },
			func(m *lab.Member) { m.Signal(lab.Supervisor, syscall.SIGKILL) },
			(*lab.Member).KillAll,
			(*lab.Member).PowerOff,
			(*lab.Member).Stop,
			(*lab.Member).Wipe,
			func(m *lab.Member) { m.Signal("", syscall.SIGSTOP) },
			func(m *lab.Member) { m.Signal("postgres", syscall.SIGSTOP) },
			// The client still reaches this one.
			func(m *lab.Member) { m.Deafen(c.Others(m)[0].IP, c.Others(m)[1].IP); m.CutFromStore() },
		} {
			term := leader.Report().Term
			fault(leader)
			awaitTermAfter(c.Others(leader)[0], term)
			load.AwaitCommits()
			leader.Restore()
			leader = c.AwaitWhole()
			load.Verify()
		}
		history := leader.Must(http.MethodGet, "/elections", "")
		if !strings.Contains(history, `"cause":"LeaderLost"`) {
			t.Errorf("the history lacks the failovers: %s", history)
		}
	})
}

func TestSwitchoverNeedsNoRewind(t *testing.T) {
	each(t, lab.Options{Members: 3}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		for range 3 {
			target, volume := c.Others(leader)[1], leader.Report().Volume
			if reply := switchOver(leader, target); !strings.HasPrefix(reply, "Successfully switched over") {
				t.Fatal(reply)
			}
			if got := c.AwaitWhole(); got != target || leader.Report().Volume != volume {
				t.Fatalf("%s leads, and the old leader's volume went from %s to %s", got.Name, volume,
					leader.Report().Volume)
			}
			leader = target
		}
		load.Verify()
	})
}

// steady fails the test if the term changes, or commits stop, within a while.
func steady(t *testing.T, load lab.Load, witness *lab.Member, term ha.Term, duration time.Duration) {
	t.Helper()
	wait.Throughout(t, duration, "no election", func() error {
		if r := witness.Report(); r.Term > term {
			return fmt.Errorf("the term went from %d to %d", term, r.Term)
		}
		return nil
	})
	load.AwaitCommits()
}

// silent fails the test if a commit is acknowledged within a while.
func silent(t *testing.T, load lab.Load, duration time.Duration) {
	t.Helper()
	before := load.Acknowledged()
	wait.Throughout(t, duration, "no commit", func() error {
		if more := load.Acknowledged() - before; more > 0 {
			return fmt.Errorf("%d were acknowledged", more)
		}
		return nil
	})
}

func TestNoFailoverWhilePostgresIsWell(t *testing.T) {
	each(t, lab.Options{Members: 3, Settings: quick}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		standby := c.Others(leader)[0]
		before := leader.Report()
		leader.Kill(lab.Agent)
		steady(t, load, standby, before.Term, 5*time.Second)
		leader.Restore()
		c.AwaitWhole()
		leader.Signal(lab.Agent, syscall.SIGSTOP)
		steady(t, load, standby, before.Term, 5*time.Second)
		leader.Restore()
		c.Etcd.Stop()
		steady(t, load, standby, before.Term, 6*time.Second)
		c.Etcd.Restart()
		standby.Deafen(leader.IP)
		steady(t, load, standby, before.Term, 5*time.Second)
		standby.Heal()
		if c.AwaitWhole() != leader || leader.Report().Started != before.Started {
			t.Error("PostgreSQL was restarted")
		}
		load.Verify()
	})
}

func TestAStaleStandbyWaitsUntilItIsForced(t *testing.T) {
	each(t, lab.Options{Members: 3, Settings: quick}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		stale := c.Others(leader)[0]
		fresh := c.Others(leader)[1]
		stale.KillAll()
		load.AwaitCommits()
		load.AwaitCommits()
		leader.KillAll()
		fresh.KillAll()
		stale.Start()
		awaitReason(stale, ha.ReasonWaitingForVoters)
		if message := stale.Report().Message; !strings.Contains(message, fresh.Name) {
			t.Errorf("%q does not name the member that is needed", message)
		}
		silent(t, load, 3*time.Second)
		code, _, _ := stale.Call(http.MethodPost, "/failover", `{"candidate": "`+stale.Name+`"}`)
		if code != http.StatusPreconditionFailed {
			t.Errorf("a failover without force gave %d", code)
		}

		stale.Must(http.MethodPost, "/failover", `{"candidate": "`+stale.Name+`", "force": true}`)
		election := stale.Report().Leading.Election
		if election == nil || election.Cause != "Forced" || election.Epoch != 1 || election.MayHaveLost == "" {
			t.Errorf("the act is recorded as %+v", election)
		}
		if load.CountLost() == 0 {
			t.Error("nothing was lost, so the standby was not stale")
		}
		// Both are past the fork now, one as a primary and one as a standby.
		leader.Start()
		fresh.Start()
		c.AwaitWhole()
		for _, m := range []*lab.Member{leader, fresh} {
			kept, _ := filepath.Glob(m.DataDir + ".howdah/diverged/*/*")
			if len(kept) == 0 || strings.Contains(m.Log(), "Could not rewind") {
				t.Errorf("%s was not rewound with its WAL kept aside", m.Name)
			}
		}
	})
}

func TestPausedReplayNeitherBlocksTheFenceNorHidesWAL(t *testing.T) {
	each(t, lab.Options{Members: 3}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		ahead := c.Others(leader)[0]
		behind := c.Others(leader)[1]
		ahead.SQL("SELECT pg_wal_replay_pause()")
		behind.Signal(lab.Receiver, syscall.SIGSTOP)
		leader.SQL("CREATE TABLE big AS SELECT generate_series(1, 500000)")
		leader.Deafen(ahead.IP, behind.IP)
		leader.CutFromStore()
		ahead.AwaitSQL("SELECT count(*) FROM big WHERE NOT pg_is_in_recovery()", "500000")
		leader.Restore()
		behind.Restore()
		c.AwaitWhole()
		load.Verify()
	})
}

func TestTheWholeClusterComesBackFromAPowerCut(t *testing.T) {
	each(t, lab.Options{Members: 3}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		for _, m := range c.Members {
			m.Isolate()
		}
		for _, m := range c.Members {
			m.KillAll()
		}
		for _, m := range c.Others(leader) {
			m.Restore()
		}
		load.Verify()
		leader.Restore()
		c.AwaitWhole()
		load.Verify()
	})
}

func TestAPreferredMemberFetchesWhatItLacksAndOneThatNeverLeadsVotes(t *testing.T) {
	options := lab.Options{Members: 3, Tags: map[int]string{1: "failover_priority: 5", 2: "nofailover: true"}}
	each(t, options, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		if leader != c.Members[0] {
			switchOver(leader, c.Members[0])
		}
		leader = c.AwaitWhole()
		load := c.Load()
		preferred := c.Members[1]
		voter := c.Members[2]
		code, _, _ := leader.Call(http.MethodPost, "/switchover", `{"leader": "m0", "candidate": "m2"}`)
		if code != http.StatusPreconditionFailed {
			t.Errorf("a switchover to a member that never leads gave %d", code)
		}
		preferred.Deafen(leader.IP)
		load.AwaitCommits()
		leader.PowerOff()
		if c.AwaitWhole(preferred, voter) != preferred ||
			!strings.Contains(preferred.Log(), string(ha.ReasonFetching)) {
			t.Error("the preferred member did not win by fetching")
		}
		load.Verify()
	})
}

func TestPauseHoldsAFailoverBackUntilResumed(t *testing.T) {
	each(t, lab.Options{Members: 3}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load, standby := c.Load(), c.Others(leader)[0]
		standby.Must(http.MethodPatch, "/config", `{"pause": true}`)
		standby.AwaitReport("the pause", func(r report.Member) bool { return r.Paused })
		leader.KillAll()
		awaitReason(standby, ha.ReasonPaused)
		silent(t, load, 3*time.Second)
		c.Etcd.Stop()
		code, reply, err := standby.Call(http.MethodPatch, "/config", `{"pause": null}`)
		if code != http.StatusServiceUnavailable {
			t.Fatal("without the store, resuming is answered with", code, reply, err)
		}
		c.Etcd.Restart()
		standby.Must(http.MethodPatch, "/config", `{"pause": null}`)
		load.Verify()
	})
}

func TestALostOrRestoredStoreIsRebuiltFromTheMembers(t *testing.T) {
	each(t, lab.Options{Members: 3}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load := c.Load()
		restore := c.Etcd.Snapshot()
		switchOver(leader, c.Others(leader)[0])
		for _, fault := range []func(){restore, c.Etcd.Wipe} {
			leader = c.AwaitWhole()
			term := leader.Report().Term
			fault()
			awaitTermAfter(leader, term)
			if c.AwaitWhole() != leader {
				t.Error("the leader moved")
			}
			load.Verify()
		}
	})
}

func TestAFrozenPostmasterIsReplacedThoughItsSessionsWork(t *testing.T) {
	each(t, lab.Options{Members: 3, Settings: quick}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load, term := c.Load(), leader.Report().Term
		leader.Signal(lab.Postmaster, syscall.SIGSTOP)
		awaitTermAfter(leader, term)
		c.AwaitWhole()
		load.Verify()
	})
}
