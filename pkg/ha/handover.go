package ha

import (
	"errors"
	"fmt"
	"slices"
)

// A leader that stops on purpose does the slow work while it still serves: it
// checkpoints, lets the poolers drain (drain.go), and only then claims the next term.

func (m *Machine) switchOver(candidate string) {
	m.explain(ReasonSwitchingOver)
	if m.readyToStop() {
		m.claim(CauseSwitchover, candidate)
	}
}

// handoverOverdue reports whether a leader that is to leave has waited long enough for the store.
func (m *Machine) handoverOverdue() bool {
	t := &m.term
	return m.due(max(m.leaving, t.checkpointedAt, t.drainedAt).Add(m.spec.FailureTimeout)) && !m.running(TaskCheckpoint) && !t.draining()
}

// readyToStop does the slow part first, so that clients are held only for the rest.
func (m *Machine) readyToStop() bool {
	return (m.term.drainingSince != 0 || m.checkpointed()) && m.drained()
}

// checkpointed writes dirty pages out while clients are still being served.
func (m *Machine) checkpointed() bool {
	at := m.term.checkpointedAt
	if at != 0 && m.now.Sub(at) < m.record.LeaseDuration {
		return true
	}
	if m.running(TaskEnforce) {
		m.cancel()
	}
	m.run(Task{Kind: TaskCheckpoint})
	return false
}

var (
	errNoSuccessor    = errors.New("no standby that may lead is streaming")
	errSortsOtherwise = errors.New("every standby that could lead would sort text differently; name one to move there all the same")
)

// successor returns nil if the candidate, or without one any member, could take over.
func (m *Machine) successor(candidate string) error {
	fit := func(s *Status) bool {
		return (candidate == "" || s.Member.Name == candidate) && s.Streaming && s.Data == DataReady && !s.NeverLead && !s.Leaving
	}
	sortsAlike := func(s *Status) bool {
		return s.CollationMismatch == "" || s.CollationMismatch == m.mismatchOf(m.record.Leader.Name)
	}
	// If the leader goes in any case, the choice is between such a member and none.
	goesAnyway := m.leaving != 0 || m.pg.Stalled > m.record.LeaseDuration
	switch {
	case !m.anyMember(fit) && candidate == "":
		return errNoSuccessor
	case !m.anyMember(fit):
		return fmt.Errorf("%s is not a streaming standby that may lead", candidate)
	case candidate == "" && !goesAnyway && !m.anyMember(func(s *Status) bool { return fit(s) && sortsAlike(s) }):
		return errSortsOtherwise
	}
	return nil
}

// anyMember reports whether this member, or one that is heard in this term, passes a test.
func (m *Machine) anyMember(test func(*Status) bool) bool {
	passes := func(p *peer) bool { return m.hears(p) && m.inTerm(p) && test(&p.Status) }
	return test(&m.status) || slices.ContainsFunc(m.peers, passes)
}
