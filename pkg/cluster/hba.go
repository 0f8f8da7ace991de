package cluster

import (
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/hba"
	"github.com/howdah-pg/howdah/internal/contract/health"
)

// settleRules replaces rules that are refused by those that the members have been given.
// They then hold for agents of any version, for new pods and for new members, and the
// rest of the spec is still acted on. It reports false if there are none to go on with.
func (p *pass) settleRules(state, inForce *desired.State) bool {
	refusal := hba.Check(*state)
	if refusal == nil {
		return true
	}
	if inForce == nil {
		p.obstruct(health.ReasonInvalidSpec, "%v", refusal)
		return false
	}
	p.obstruct(health.ReasonSettingsRejected, "%v; until then the rules in force stay", refusal)
	state.HBA = inForce.HBA
	return true
}
