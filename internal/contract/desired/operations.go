package desired

import (
	"time"

	"github.com/howdah-pg/howdah/internal/contract/operation"
)

// Assign hands a running operation to the agents. It also spells it out in the fields that
// agents of the first release read, since those run until the operator has replaced them.
func (s *State) Assign(o operation.Operation) {
	s.Operations = append(s.Operations, o)
	s.Request = operation.LeaderChange(s.Operations...)
	switch p := o.Parameters.(type) {
	case operation.Restart:
		for i := range s.Members {
			if s.Members[i].Name == p.Member {
				s.Members[i].Restart = p.Postmasters[0]
			}
		}
	case operation.Backup:
		s.Orders.Backup = BackupOrder{ID: string(o.ID), Member: o.Member, Storage: p.Storage}
	case operation.Restore:
		s.Orders.Restore = RestoreOrder{
			Sequence: p.Sequence,
			Member:   o.Member,
			Storage:  p.Storage,
			Target:   p.Target,
			Asked:    p.Asked,
		}
	}
}

// Assigned gives the operations that the agents are to carry out, whichever release wrote the state.
func (s State) Assigned() []operation.Operation {
	if len(s.Operations) > 0 {
		return s.Operations
	}
	var all []operation.Operation
	add := func(id, member string, parameters operation.Parameters) {
		o := operation.New(operation.ID(id), parameters)
		o.Progress = operation.Progress{Phase: operation.Running, Member: member}
		all = append(all, o)
	}
	switch request := s.Request; {
	case request.Force:
		add("request", "", operation.ForcePromote{Term: request.Term, Candidate: request.Candidate})
	case request.Term != 0:
		add("request", "", operation.Switchover{Term: request.Term, Candidate: request.Candidate})
	}
	for _, member := range s.Members {
		if member.Restart != "" {
			add("restart", "", operation.Restart{Member: member.Name, Postmasters: []string{member.Restart}})
		}
	}
	if order := s.Orders.Backup; order.ID != "" {
		add(order.ID, order.Member, operation.Backup{Storage: order.Storage})
	}
	if order := s.Orders.Restore; order.Sequence != 0 {
		add("restore", order.Member, operation.Restore{
			Sequence: order.Sequence,
			Storage:  order.Storage,
			Target:   order.Target,
			Asked:    order.Asked,
		})
	}
	return all
}

// BackupOrder is an operation.Backup as the first release spells it.
type BackupOrder struct {
	ID      string `json:"id"`
	Member  string `json:"member"`
	Storage string `json:"storage"`
}

// RestoreOrder is an operation.Restore as the first release spells it.
type RestoreOrder struct {
	Sequence uint64    `json:"sequence"`
	Member   string    `json:"member"`
	Storage  string    `json:"storage"`
	Target   Target    `json:"target,omitzero"`
	Asked    time.Time `json:"asked"`
}
