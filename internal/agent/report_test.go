package agent

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// promoting gives b at the moment when it has won and begins to promote, and c, which has voted.
func promoting(t *testing.T) (winner, voter *Agent, now ha.Instant, pg ha.Postgres) {
	a := ha.Member{Name: "a", Volume: "1"}
	b := ha.Member{Name: "b", Volume: "2"}
	c := ha.Member{Name: "c", Volume: "3"}
	spec := ha.Spec{
		Mode:           ha.ModeQuorum,
		Acks:           1,
		FailureTimeout: 2 * time.Second,
		LeaseDuration:  time.Minute,
		Members:        []string{"a", "b", "c"},
	}
	held := ha.History{End: ha.Position{Timeline: 2, LSN: 64}}
	record := ha.Record{
		Format:        ha.RecordFormat,
		Cluster:       "x",
		SystemID:      "7",
		Sequence:      5,
		Term:          3,
		LastLeader:    a,
		Cause:         ha.CauseSwitchover,
		Candidate:     "b",
		Timeline:      2,
		Floor:         held.End,
		Mode:          ha.ModeQuorum,
		Quorum:        ha.Quorum{Voters: []ha.Member{b, c}, Acks: 1},
		WantedAcks:    1,
		LeaseDuration: spec.LeaseDuration,
		Members:       spec.Members,
	}
	now = ha.Instant(time.Hour)
	open := func(self ha.Member) *Agent {
		saved := ha.Volume{ID: self.Volume, Data: ha.DataReady, Record: record}
		agent := &Agent{}
		agent.machine = ha.New(now, self.Name, spec, saved, rand.New(rand.NewPCG(1, 1)).Uint64)
		agent.config.Name = self.Name
		agent.members.names = spec.Members
		return agent
	}
	winner, voter = open(b), open(c)
	for m, end := winner.machine, now.Add(time.Minute); now < end; now = now.Add(50 * time.Millisecond) {
		for _, peer := range []ha.Member{a, c} {
			status := ha.Status{Member: peer, Record: record, Data: ha.DataReady, FencedWAL: &held}
			m.Hear(now, &ha.Message{Status: status})
		}
		pg = ha.Postgres{SystemID: "7", Role: ha.RoleStandby, Answered: now, End: held.End}
		m.Observe(now, pg)
		plan := m.Step(now)
		if plan.Swap != nil {
			record = *plan.Swap
			m.SwapDone(now, ha.SwapApplied)
		}
		if plan.Read {
			m.ReadDone(now, new(record))
		}
		if plan.Save != nil {
			m.SaveDone(now, true)
		}
		if plan.Task != nil && plan.Task.Kind == ha.TaskPromote {
			return winner, voter, now, pg
		} else if plan.Task != nil {
			m.TaskDone(now, ha.Outcome{History: held}, pg)
		}
	}
	t.Fatalf("it never won: %s", winner.machine.Reason())
	return nil, nil, now, pg
}

// A request for a new leader is answered, by any member, once its list has a primary.
func TestNobodyReportsAPrimaryBeforeItsPromotionHasEnded(t *testing.T) {
	for _, lowDisk := range []bool{false, true} {
		winner, voter, now, pg := promoting(t)
		expect := func(want report.Role) {
			t.Helper()
			plan := winner.machine.Step(now)
			if plan.Announce {
				voter.machine.Hear(now, &ha.Message{Status: *winner.machine.Status()})
			}
			voter.machine.Step(now)
			own, heard := winner.describeCluster(), voter.describeCluster()
			allAgree := own.Self.Role == want && own.Members[1].Role == want && heard.Members[1].Role == want
			won := plan.Victory != nil
			if !allAgree || won != (want == report.Primary) {
				t.Errorf("with a low disk %t, want %s: it says %s, its list %s and the voter's %s, with the victory %v",
					lowDisk, want, own.Self.Role, own.Members[1].Role, heard.Members[1].Role, plan.Victory)
			}
		}
		pg.Role, pg.LowDisk = ha.RolePrimary, lowDisk
		winner.machine.Observe(now, pg)
		expect(report.Starting)
		winner.machine.TaskDone(now, ha.Outcome{}, pg)
		expect(report.Primary)
	}
}

// Whoever takes such a member for a voter may go on to replace the next volume, and lose the election's last witness.
func TestAMemberOnANewVolumeIsNoVoterBeforeTheRecordSaysSo(t *testing.T) {
	for volume, votes := range map[string]bool{"3": true, "new": false} {
		winner, _, now, _ := promoting(t)
		status := ha.Status{
			Member: ha.Member{Name: "c", Volume: volume},
			Record: winner.machine.Status().Record,
			Data:   ha.DataReady,
			Role:   ha.RoleStandby,
		}
		winner.machine.Hear(now, &ha.Message{Status: status})

		cluster := winner.describeCluster()
		if got := cluster.Self.Standby("c").Voter; got != votes {
			t.Errorf("on the volume %q, the leader's report has voter %t", volume, got)
		}
		if got := cluster.Members[2].Voter; got != votes {
			t.Errorf("on the volume %q, the list of members has voter %t", volume, got)
		}
	}
}
