package ha

import (
	"errors"
	"fmt"
)

// Request asks for a change of leader. It holds for one term only, and acting
// on it ends that term, so a request that is left standing runs once.
type Request struct {
	Term Term `json:"term"`
	// Candidate names the preferred leader; empty leaves the choice open.
	Candidate string `json:"candidate,omitempty"`
	// Force allows a winner that may lack acknowledged commits.
	Force bool `json:"force,omitempty"`
}

// Ask makes a request known to all members, replacing the last one.
func (m *Machine) Ask(request Request) { m.request = request }

// pendingRequest gives a request for the current term that any member holds.
func (v *view) pendingRequest() Request {
	if v.request.Term == v.record.Term {
		return v.request
	}
	for _, p := range v.peers {
		if p.Request.Term == v.record.Term && v.hears(p) {
			return p.Request
		}
	}
	return Request{}
}

// Check says why a request could not be carried out now, or returns nil.
func (m *Machine) Check(request Request) error {
	r := m.record
	if !request.Force {
		if r.Electing() || !r.initialized() || r.Restored {
			return errors.New("there is no leader to switch over from")
		}
		if err := m.checkSuccessor(request.Candidate); err != nil {
			return err
		}
		return m.checkReadiness(request.Candidate)
	}
	status, heard := m.Peer(request.Candidate)
	if request.Candidate == m.name {
		status, heard = &m.status, true
	}
	switch {
	case !heard || status.Data != DataReady:
		return fmt.Errorf("%s is not running with usable data", request.Candidate)
	case status.NeverLead:
		return fmt.Errorf("%s may not lead", request.Candidate)
	case r.Standby && m.spec.Standby:
		return errors.New("the cluster is still told to follow its source")
	case status.Member == r.Leader && !r.Standby:
		return fmt.Errorf("%s is the leader already", request.Candidate)
	}
	return nil
}
