package agent

import (
	"github.com/howdah-pg/howdah/internal/pooler/drain"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// tellPoolers says whether this member takes clients, once that is known.
func (a *Agent) tellPoolers(plan ha.Plan) {
	if !a.hasObserved() {
		return
	}
	self := &a.reported
	signal := drain.Signal{Term: self.Term, State: drain.Closed, Postgres: a.config.Address.Postgres}
	switch {
	case !self.Leads() || self.Reason == string(ha.ReasonStopping):
	case plan.Drain:
		signal.State = drain.Draining
	default:
		signal.State = drain.Open
	}
	signal.Upgrading = signal.State == drain.Closed && self.Leading != nil && self.Reason == string(ha.ReasonUpgrading)
	a.poolers.Tell(a.state.Drain.Token, signal)
}
