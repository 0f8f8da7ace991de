package standalone

import (
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

func TestAScheduledSwitchoverIsBoundToOneTerm(t *testing.T) {
	at := time.Date(2027, 1, 31, 3, 0, 0, 0, time.UTC)
	state := apiState{Switchover: &api.Switchover{At: at, From: "a", To: "b"}}
	state.acceptSwitchover(report.Member{Name: "a", Term: 3}, at.Add(-time.Second))
	if state.Switchover == nil || state.Accepted != nil {
		t.Fatalf("before its time it is %+v", state)
	}
	state.acceptSwitchover(report.Member{Name: "a", Term: 4}, at)
	state.acceptSwitchover(report.Member{Name: "a", Term: 5}, at.Add(time.Second))
	want := operation.Switchover{Term: 4, Candidate: "b"}
	if state.Switchover != nil || state.Accepted.Parameters != want || state.Accepted.Member != "a" {
		t.Errorf("the request is %+v, and the operation %+v", state.Switchover, state.Accepted)
	}
}

func TestAScheduledSwitchoverThatNoLongerFitsIsDropped(t *testing.T) {
	at := time.Date(2027, 1, 31, 3, 0, 0, 0, time.UTC)
	for why, c := range map[string]struct {
		leader report.Member
		late   time.Duration
	}{
		"a no longer leads":     {leader: report.Member{Name: "c"}},
		"the cluster is paused": {leader: report.Member{Name: "a", Paused: true}},
		"its time is long past": {leader: report.Member{Name: "a"}, late: 2 * time.Minute},
	} {
		state := apiState{Switchover: &api.Switchover{At: at, From: "a"}}
		said := state.acceptSwitchover(c.leader, at.Add(c.late))
		if said != why || state.Switchover != nil || state.Accepted != nil {
			t.Errorf("%s: it says %q, and leaves %+v", why, said, state)
		}
	}
}
