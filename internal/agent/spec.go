package agent

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// absenceLimit is how long a silent member counts where no list names the members.
const absenceLimit = 30 * time.Minute

// spec gives the machine's part of the desired state.
func (a *Agent) spec(record *ha.Record) ha.Spec {
	s, d := &a.state, &a.members
	spec := ha.Spec{
		Mode: s.Mode, Acks: s.Acks, FailureTimeout: s.FailureTimeout, LeaseDuration: s.LeaseDuration, Paused: s.Paused,
		NeverVote: s.NeverVote, MayHoldData: slices.Concat(s.MayHoldData, d.withData), DrainTimeout: s.Drain.Timeout, Arbiter: a.Arbiter(),
		Withheld: a.withheld(record),
	}
	if source := s.Source; source != nil {
		spec.Standby = source.Standby || record.Standby && source.Storage != nil && !a.results.drained
	}
	if s.Orders.Restore.Member == a.config.Name {
		spec.Restore = s.Orders.Restore.Sequence
	}
	own := desired.Member{Priority: s.Priority, NeverLead: s.NeverLead || len(s.Members) > 0}
	for _, member := range s.Members {
		spec.Members = append(spec.Members, member.Name)
		if member.Name == a.config.Name {
			own = member
		}
	}
	if len(s.Members) == 0 {
		spec.Members = []string{a.config.Name}
		for name, seenAt := range d.seenAt {
			if time.Since(seenAt) < absenceLimit || name == record.Leader.Name {
				spec.Members = append(spec.Members, name)
			}
		}
		for _, voter := range record.Quorum.Voters {
			spec.Members = append(spec.Members, voter.Name)
		}
	}
	slices.Sort(spec.Members)
	spec.Members = slices.Compact(spec.Members)
	// Until the registrations have been read, this member must not run initdb.
	spec.Priority, spec.NeverLead = own.Priority, own.NeverLead || !d.read && record.SystemID == ""
	return spec
}

// refreshSpec passes the desired state and the members on to the machine and the engine.
func (a *Agent) refreshSpec() {
	record := &a.machine.Status().Record
	a.noteOrigin(record)
	spec := a.spec(record)
	a.machine.SetSpec(spec)
	request := a.state.Request
	if a.asked.Term != 0 {
		request = a.asked
	}
	a.machine.Ask(request)

	a.members.names = spec.Members
	peers := make(map[string]postgres.Peer, len(spec.Members))
	for name, address := range a.peerAddresses() {
		entry := postgres.Peer{Address: address.Postgres, Voter: isVoter(record, name)}
		if status, _ := a.machine.Peer(name); status != nil {
			entry.Holds = status.End.LSN
		}
		peers[name] = entry
	}
	a.engine.SetPeers(peers)
}
