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
	for name, c := range map[string]struct {
		leader report.Member
		late   time.Duration
	}{
		"another leader": {leader: report.Member{Name: "c"}},
		"a pause":        {leader: report.Member{Name: "a", Paused: true}},
		"too late":       {leader: report.Member{Name: "a"}, late: 2 * time.Minute},
	} {
		state := apiState{Switchover: &api.Switchover{At: at, From: "a"}}
		dropped := state.acceptSwitchover(c.leader, at.Add(c.late))
		if !dropped || state.Switchover != nil || state.Accepted != nil {
			t.Errorf("%s: got %+v", name, state)
		}
	}
}
