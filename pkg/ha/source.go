package ha

import "slices"

// Source is the name under which a standby cluster's source is followed.
const Source = "(source)"

// sourceRole runs a member of a standby cluster.
//
// There every member follows the source by itself, so none needs another's WAL or a
// login that the source lacks. The leader is only the member that clients are sent
// to. Promotion is the cluster's first true election.
type sourceRole struct{ *actor }

func (s *sourceRole) step() {
	switch {
	case s.stopping():
		s.shutDown()
	case s.spec.Arbiter:
		// No commit needs an arbiter here. It only runs, to be ready for the promotion.
		if s.pg.Role == RoleStopped {
			s.tryRun(Task{Kind: TaskFollow})
		}
	case s.volume.Data != DataReady:
		s.copySource()
	case s.pg.Role == RoleStopped || s.pg.Upstream.Name != Source:
		s.followSource()
	case s.pg.Role != RoleStandby:
		s.explain(ReasonRecovering)
	case !s.leads():
		s.considerTakingOver()
	case !s.spec.Standby:
		s.claim(CausePromotion, "")
	}
}

func (s *sourceRole) copySource() {
	s.explain(ReasonInitializing)
	s.markDirty()
	if s.termSaved() {
		s.tryRun(Task{Kind: TaskInit, From: Source})
	}
}

func (s *sourceRole) followSource() {
	s.explain(ReasonRecovering)
	if s.termSaved() && !s.stoppedByPerson() {
		s.tryRun(Task{Kind: TaskFollow, From: Source})
	}
}

// considerTakingOver takes the place of a leader that does not serve, or that is to move.
// No commit is at stake, so one write does it, without a fence.
func (s *sourceRole) considerTakingOver() {
	leader := s.peer(s.record.Leader.Name)
	if s.serves(leader) {
		s.term.sawLeaderAlive(s.now)
	}
	goneAt := s.leaderGoneAt(leader)
	s.wakeAt(goneAt)

	request := s.pendingRequest()
	asked := request.Term != 0 && (request.Candidate == "" || request.Candidate == s.name)
	wanted := asked || s.reached(goneAt)
	if !wanted || s.spec.NeverLead || s.mayHaveMissedPromotion() {
		return
	}
	next := *s.record
	next.Term++
	next.Leader = s.self()
	next.Members = s.spec.Members
	next.HearAll = false
	s.tryWrite(next)
}

func (s *sourceRole) serves(leader *peer) bool {
	return s.hears(leader) && leader.Member == s.record.Leader && leader.Role == RoleStandby && !leader.Leaving
}

// leaderGoneAt gives the time from which the leader may be replaced unasked.
func (s *sourceRole) leaderGoneAt(leader *peer) Instant {
	switch {
	case s.record.Paused:
		return Never
	case leader != nil && !leader.willingToLead():
		return 0
	}
	return s.silentAt(s.term.leaderAliveAt, s.spec.FailureTimeout)
}

// mayHaveMissedPromotion is true after a loss of the store, until every member has been
// heard. The record that was put back may hide a promotion, which any of them could know of.
func (s *sourceRole) mayHaveMissedPromotion() bool {
	unheard := func(name string) bool { return name != s.name && !s.inTerm(s.peer(name)) }
	return s.record.Restored || s.record.HearAll && slices.ContainsFunc(s.record.Members, unheard)
}
