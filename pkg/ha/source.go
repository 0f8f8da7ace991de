package ha

import "slices"

// Source is the name under which a standby cluster's source is followed.
const Source = "(source)"

// sourceRole runs a member of a standby cluster.
//
// The leader takes the source's WAL, and passes it on to the others. Where it cannot pass it on,
// each member follows the source by itself. No commit depends on any of that, so the members
// change their leader without an election. Their other work is in rejoin.go and promotion.go.
type sourceRole struct {
	*actor
	// kept is the member's WAL, once all of that which the source lacks has been copied.
	kept History
}

func (s *sourceRole) step() {
	if s.pg.Streaming || s.term.streamedAt == 0 {
		s.term.streamed(s.now)
	}
	switch data := s.volume.Data; {
	case s.stopping():
		s.shutDown()
	case s.spec.Arbiter:
		s.standIdle()
	case data == DataEmpty || data == DataDirty:
		s.repair()
	case s.mustRejoin():
		s.rejoin()
	case data == DataRecovering:
		s.recoverCopy()
	default:
		s.follow()
		s.seeToLeader()
	}
}

// standIdle has an arbiter only run, to be ready for the promotion. No commit needs it until then,
// and by then its WAL would be too old to be of use.
func (s *sourceRole) standIdle() {
	switch {
	case s.volume.Data == DataReady || s.volume.Data == DataRecovering:
		s.markForRepair(byClone)
	case s.pg.Role == RoleStopped || s.pg.Upstream.Name != "":
		s.tryRun(Task{Kind: TaskFollow})
	}
}

// follow keeps PostgreSQL running, and set to take WAL from the right place.
func (s *sourceRole) follow() {
	s.kept = History{}
	s.explainStanding()
	if s.pg.Role != RoleStandby {
		s.explain(ReasonRecovering)
	}
	upstream := Upstream{s.record.Term, s.chooseUpstream()}
	attached := s.pg.Role != RoleStopped && s.pg.Upstream == upstream && s.pg.StandsIn == s.spec.Delayed
	stalled := attached && s.streamIsStalled()
	// Only a fence tells where a stand-in begins, and gives a fresh copy the WAL of its spool.
	needsFence := stalled || s.spec.Delayed || s.volume.Data == DataRecovering
	switch {
	case attached && !stalled, s.stoppedByPerson(), !s.termSaved():
	case needsFence && !s.term.fence.holds:
		s.fence(0)
	default:
		s.attach(upstream.Name)
	}
}

func (s *sourceRole) attach(to string) {
	task := s.taskFromSource(TaskFollow)
	task.From = to
	// PostgreSQL starts a receiver only when it has replayed all that it has, which a delay keeps it from.
	task.StandIn = s.spec.Delayed
	if s.tryRun(task) {
		s.term.fence.lift()
	}
}

func (s *sourceRole) taskFromSource(kind TaskKind) Task {
	history := s.source.look.History
	return Task{Kind: kind, From: Source, Lineage: history, Timeline: history.End.Timeline, Follows: true}
}

// chooseUpstream leaves a member as it is while its leader starts or is being replaced.
func (s *sourceRole) chooseUpstream() string {
	name := s.record.Leader.Name
	leader := s.peer(name)
	switch {
	case leader == nil || leader.Member != s.record.Leader:
		return Source
	case s.pg.End.LSN != 0 && s.pg.End.LSN < leader.OldestWAL:
		return Source
	case leader.Relays:
		return name
	case leader.Role != RoleStandby && s.pg.Upstream.Name == name:
		return name
	}
	return Source
}

// streamIsStalled reports whether the source has WAL for this member, and none has come for a while.
// PostgreSQL may be heading for a timeline that the source has abandoned, which a fence mends.
func (s *sourceRole) streamIsStalled() bool {
	look := &s.source.look
	hasMore := s.standing() == standingOnCourse && look.History.End.After(look.Held.End)
	return hasMore && !s.spec.FromArchive && s.reached(s.term.streamedAt.Add(s.voterTimeout()))
}

// relays reports whether the other members of a standby cluster could take this one's WAL.
func (v *view) relays() bool {
	canGive := v.pg.Relays || v.spec.Delayed
	serves := v.pg.Role == RoleStandby && v.volume.Data == DataReady && !v.standing().astray()
	return v.record.Standby && !v.spec.FromArchive && canGive && serves
}

// seeToLeader does the leader's work, or sees to it that there is a leader.
func (s *sourceRole) seeToLeader() {
	if s.leads() {
		s.leadStandbyCluster()
	} else if s.pg.Role == RoleStandby {
		s.considerTakingOver()
	}
}

// considerTakingOver takes the place of a leader that does not serve, or that is to move.
// No commit is at stake, so one write does it, without a fence.
func (s *sourceRole) considerTakingOver() {
	leader := s.peer(s.record.Leader.Name)
	if s.serves(leader) {
		s.term.sawLeaderAlive(leader.heardAt)
	}
	goneAt := s.leaderGoneAt(leader)
	s.wakeAt(goneAt)

	request := s.pendingRequest()
	asked := request.Term != 0 && !request.Force && (request.Candidate == "" || request.Candidate == s.name)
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

// serves is false of a leader that cannot do what this member could: follow the source, or give
// the other site this cluster's farewell.
func (s *sourceRole) serves(leader *peer) bool {
	if !s.hears(leader) || leader.Member != s.record.Leader || leader.Role != RoleStandby || leader.Leaving {
		return false
	}
	canFollow := s.pg.Streaming || s.standing() == standingOnCourse
	farewell := s.record.Lineage.End
	hasFarewell := farewell != Position{} && s.pg.End == farewell
	followsWorse := leader.Astray && canFollow
	lacksFarewell := hasFarewell && farewell.After(leader.End)
	return !followsWorse && !lacksFarewell
}

// leaderGoneAt gives the time from which the leader may be replaced unasked. A member that
// has more WAL than this one gets the first try, since the source may have dropped that.
func (s *sourceRole) leaderGoneAt(leader *peer) Instant {
	switch {
	case s.record.Paused:
		return Never
	case leader != nil && leader.Member == s.record.Leader && !leader.willingToLead():
		return 0
	}
	goneAt := s.silentAt(max(s.term.leaderAliveAt, s.term.since), s.spec.FailureTimeout)
	isBetter := func(other *Status) bool {
		couldLead := other.Member != s.record.Leader && other.Role == RoleStandby && other.willingToLead()
		return couldLead && !other.Astray && (other.End.LSN > s.pg.End.LSN || s.standing().astray())
	}
	if s.anyPeerInTerm(isBetter) {
		return goneAt.Add(s.spec.FailureTimeout / 2)
	}
	return goneAt
}

// mayHaveMissedPromotion is true after a loss of the store, until every member has been
// heard. The record that was put back may hide a promotion, which any of them could know of.
func (s *sourceRole) mayHaveMissedPromotion() bool {
	unheard := func(name string) bool { return name != s.name && !s.inTerm(s.peer(name)) }
	return s.record.Restored || s.record.HearAll && slices.ContainsFunc(s.record.Members, unheard)
}
