package pooler

import (
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/pooler/drain"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestRouting(t *testing.T) {
	type event func(*routing)
	record := func(term ha.Term, leader string, handingOver bool) event {
		address := report.Address{Postgres: leader}
		return func(c *routing) { c.leadership = leadership{term: term, address: address, handingOver: handingOver} }
	}
	claim := func(c *routing) { c.term, c.electing = c.term+1, true }
	signal := func(term ha.Term, from string, state drain.State) event {
		return func(c *routing) { c.signal = drain.Signal{Term: term, State: state, Postgres: from} }
	}
	type step struct {
		event   event
		after   time.Duration
		address string
		hold    bool
		cut     ha.Term
	}
	nothing := func(*routing) {}
	for name, steps := range map[string][]step{
		"a switchover cuts only once the old leader has stopped": {
			{signal(1, "a", drain.Draining), 0, "a", true, 0},
			{record(2, "a", true), 0, "a", true, 0},
			{record(2, "b", false), 0, "b", true, 2},
			{signal(2, "b", drain.Closed), 0, "b", true, 0},
			{signal(2, "b", drain.Open), 0, "b", false, 0},
		},
		"a failover cuts at once, and the old leader's word is void": {
			{record(2, "a", false), 0, "a", true, 2},
			{signal(1, "a", drain.Open), 0, "a", true, 0},
		},
		"clients are not let through to the last leader of a long election": {
			{claim, 0, "a", true, 2},
			{nothing, holdLimit, nowhere, false, 0},
			{record(2, "a", false), 0, "a", false, 0},
			{signal(2, "a", drain.Closed), 0, nowhere, false, 0},
			{signal(2, "a", drain.Open), 0, "a", false, 0},
		},
		"the agent can be ahead of the record": {{signal(2, "a", drain.Open), 0, "a", false, 2}},
		"an agent that dies while it drains holds nobody for long": {
			{signal(1, "a", drain.Draining), 0, "a", true, 0},
			{nothing, time.Second + drainSlack, "a", false, 0},
		},
		"a leader whose agent is never heard gets its clients in the end": {
			{record(2, "b", false), 0, "b", true, 2},
			{nothing, holdLimit, "b", false, 0},
			{signal(2, "b", drain.Open), 0, "b", false, 0},
			{signal(2, "b", drain.Closed), 0, "b", true, 0},
		},
	} {
		c, now := &routing{}, time.Now()
		for i, s := range append([]step{{record(1, "a", false), 0, "a", false, 0}}, steps...) {
			s.event(c)
			now = now.Add(s.after)
			got := c.decide(now, time.Second)
			c.droppedBefore = max(c.droppedBefore, got.dropBefore)
			if got.address != s.address || got.holds() != s.hold || got.dropBefore != s.cut {
				t.Errorf("%s: step %d gives %+v", name, i, got)
			}
		}
	}
}

func TestASidecarThatStartsDuringAnElectionWaitsForThePromotion(t *testing.T) {
	r := routing{leadership: leadership{term: 2, address: report.Address{Postgres: "a"}, electing: true}}
	if got := r.decide(time.Now(), time.Second); !got.holds() {
		t.Errorf("the election gives %+v", got)
	}
	r.leadership = leadership{term: 2, address: report.Address{Postgres: "b"}}
	if got := r.decide(time.Now(), time.Second); !got.holds() {
		t.Errorf("a winner that has said nothing gives %+v", got)
	}
}

func TestClientsAreHeldForAsLongAsTheLeaderSaysThatItUpgrades(t *testing.T) {
	for upgrading, holds := range map[bool]bool{true: true, false: false} {
		r := routing{leadership: leadership{term: 2, address: report.Address{Postgres: "a"}}}
		r.signal = drain.Signal{Term: 2, State: drain.Closed, Upgrading: upgrading}
		began := time.Now()
		r.decide(began, time.Second)
		if got := r.decide(began.Add(10*holdLimit), time.Second); got.holds() != holds {
			t.Errorf("with upgrading %t it gives %+v", upgrading, got)
		}
	}
}
