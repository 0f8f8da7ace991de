package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func awaitQuorum(leader *lab.Member, mode ha.Mode, acks int) {
	leader.AwaitReport(fmt.Sprint(mode, " with ", acks), func(r report.Member) bool {
		return r.Leading != nil && r.Leading.Mode == mode && r.Leading.Acks == acks
	})
}

func TestASingleMemberSurvivesItsCrashAndTheStoresOutage(t *testing.T) {
	each(t, lab.Options{Members: 1, Settings: quick}, func(t *testing.T, c *lab.Cluster, only *lab.Member) {
		load := c.Load()
		only.SQL("CREATE UNLOGGED TABLE cache AS SELECT 1")
		only.Stop()
		only.Start()
		only.AwaitSQL("SELECT count(*) FROM cache", "1")
		only.KillAll()
		only.Start()
		load.Verify()
		c.Etcd.Stop()
		steady(t, load, only, only.Report().Term, 6*time.Second)
	})
}

func TestTwoMembersGoOnAloneAndFailOverOnlyWhenThatIsSafe(t *testing.T) {
	each(t, lab.Options{Members: 2}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load, standby := c.Load(), c.Others(leader)[0]
		standby.PowerOff()
		awaitQuorum(leader, ha.ModeQuorum, 0)
		load.AwaitCommits()
		leader.KillAll()
		standby.Restore()
		awaitReason(standby, ha.ReasonWaitingForVoters)
		silent(t, load, 3*time.Second)
		leader.Start()
		c.AwaitWhole().PowerOff()
		load.Verify()
	})
}

func TestStrictModeWaitsForAStandbyEvenIfTheListIsResetByHand(t *testing.T) {
	each(
		t,
		lab.Options{Members: 2, Settings: "synchronous_mode: true, synchronous_mode_strict: true"},
		func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
			load, standby := c.Load(), c.Others(leader)[0]
			names := leader.SQL("SHOW synchronous_standby_names")
			leader.SQL("ALTER SYSTEM SET synchronous_standby_names = ''")
			leader.SQL("SELECT pg_reload_conf()")
			leader.AwaitSQL("SELECT count(*) FROM pg_file_settings WHERE sourcefile LIKE '%auto.conf'", "0")
			leader.AwaitSQL("SHOW synchronous_standby_names", names)
			standby.Wipe()
			awaitReason(leader, ha.ReasonWaitingForStandbys)
			time.Sleep(time.Second) // replies that were on their way
			silent(t, load, 4*time.Second)
			standby.Start()
			c.AwaitWhole()
			load.Verify()
		},
	)
}

func TestFiveMembersWithTwoAcksSurviveTwoLossesAtOnce(t *testing.T) {
	each(t, lab.Options{Members: 5, Settings: "synchronous_node_count: 2"},
		func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
			load := c.Load()
			awaitQuorum(leader, ha.ModeQuorum, 2)
			other := c.Others(leader)[0]
			other.PowerOff()
			leader.PowerOff()
			awaitQuorum(c.AwaitWhole(c.Others(leader, other)...), ha.ModeQuorum, 2)
			load.Verify()
		})
}

func TestModesChangeOnALiveCluster(t *testing.T) {
	each(t, lab.Options{Members: 3}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		load, term := c.Load(), leader.Report().Term
		for _, step := range []struct {
			patch string
			mode  ha.Mode
			acks  int
		}{
			{`{"synchronous_node_count": 2}`, ha.ModeQuorum, 2},
			{`{"synchronous_mode": false}`, ha.ModeAsync, 0},
			{`{"synchronous_mode": true, "synchronous_mode_strict": true}`, ha.ModeStrict, 2},
			{`{"synchronous_mode_strict": false, "synchronous_node_count": 1}`, ha.ModeQuorum, 1},
		} {
			leader.Must(http.MethodPatch, "/config", step.patch)
			awaitQuorum(leader, step.mode, step.acks)
			leader.AwaitSQL(
				"SELECT '0' || coalesce(substring(current_setting('synchronous_standby_names') FROM 'ANY (.)'), '0')",
				fmt.Sprintf("%02d", step.acks),
			)
			load.AwaitCommits()
		}
		if leader.Report().Term != term {
			t.Error("a change of mode caused an election")
		}
		leader.PowerOff()
		load.Verify()
	})
}

func TestInAsyncModeTheLeaseKillsAPrimaryWhoseAgentIsFrozen(t *testing.T) {
	each(t, lab.Options{Members: 3, Settings: quick + "synchronous_mode: false"},
		func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
			load, standbys := c.Load(), c.Others(leader)
			leader.Signal(lab.Agent, syscall.SIGSTOP)
			leader.Deafen(standbys[0].IP, standbys[1].IP)
			next := c.AwaitWhole(standbys...)
			if len(leader.Processes("postgres:")) > 0 {
				t.Error("the old primary outlived the election")
			}
			if election := next.Report().Leading.Election; election == nil || election.MayHaveLost == "" {
				t.Errorf("the loss is not reported: %+v", election)
			}
			if lost, split := load.CountLost(), load.SecondsWithTwoWriters(); lost == 0 || split > 0 {
				t.Errorf("%d commits were lost, with two writers for %d s; want some, and none", lost, split)
			}
			leader.Restore()
			c.AwaitWhole()
		})
}

func TestALeaderThatReachesNobodyStops(t *testing.T) {
	each(t, lab.Options{Members: 2, Settings: quick}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		leader.Isolate()
		wait.For(t, "the primary to stop", func() error {
			if len(leader.Processes(lab.Postmaster)) > 0 {
				return errors.New("it runs")
			}
			return nil
		})
		leader.Heal()
		c.AwaitWhole()
	})
}
