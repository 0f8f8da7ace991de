package ha

import "slices"

// A standby cluster is promoted by an election. Its leader opens that only when it holds the
// source's farewell (demotion.go), which proves that the source takes no more commits and that all
// its WAL is here. A person can waive the proof, and a source that is not Howdah gives none.

// notePromotion follows a standby cluster that has been told to take writes, on every member.
func (a *actor) notePromotion() {
	source := &a.source
	if !a.record.Standby || a.spec.Standby {
		source.promotingSince = 0
		source.hasGoal = false
		return
	}
	arrived := max(a.pg.End.LSN, source.look.Arrived)
	if source.promotingSince == 0 {
		source.promotingSince = a.now
	}
	if arrived != source.arrived || source.arrivedAt < source.promotingSince {
		source.arrived = arrived
		source.arrivedAt = a.now
	}
}

// leadStandbyCluster keeps the record true to the source, and promotes the cluster when it may.
func (s *sourceRole) leadStandbyCluster() {
	next := *s.record
	if s.seesSource() && !s.sourceIsForeign() {
		next.Unprovable = !s.source.look.HandsOver
	}
	s.wakeAt(s.peersOverdueAt())
	agreed := s.allWantStandby(s.spec.Standby)
	if s.spec.Standby && agreed {
		next.Waived = false
	}
	leavesOwnHistory := s.sourceLacksOwnHistory() && !s.spec.Unarchived
	if leavesOwnHistory {
		next.Epoch++
		next.Lineage = History{}
	}
	if leavesOwnHistory || next.Unprovable != s.record.Unprovable || next.Waived != s.record.Waived {
		s.tryWrite(next)
		return
	}
	if !s.spec.Standby && agreed && !s.work.busy {
		s.considerPromotion()
	}
}

func (s *sourceRole) considerPromotion() {
	s.hastenReplay()
	needsNoProof := s.record.Waived || s.record.Unprovable
	switch {
	case s.holdsSourcesFarewell():
		s.claimPromotion(s.pg.Farewell)
	case !needsNoProof:
		s.replaceReason(Reason{Code: ReasonWaitingForHandover})
	case s.reached(s.drainedAt()):
		s.claimPromotion(Position{})
	default:
		s.wakeAt(s.drainedAt())
		s.replaceReason(Reason{Code: ReasonTakingLastWAL})
	}
}

// holdsSourcesFarewell reports whether this member's WAL ends in a farewell that still stands. This
// cluster's own does not count, nor one that it has used before: those are on timelines up to its last.
func (v *view) holdsSourcesFarewell() bool {
	farewell := v.pg.Farewell
	sourceWentOn := v.seesSource() && v.source.look.History.End.Timeline > farewell.Timeline
	return farewell != Position{} && !v.record.wrote(farewell) && !sourceWentOn
}

// drainedAt gives the time at which this member has all of the source's WAL that is within reach.
func (s *sourceRole) drainedAt() Instant {
	source := &s.source
	switch {
	case !source.hasGoal:
		return source.promotingSince.Add(2 * lookLifetime)
	case source.arrived >= source.goal || s.standing().astray():
		return 0
	}
	return source.arrivedAt.Add(s.record.LeaseDuration)
}

func (s *sourceRole) claimPromotion(handover Position) {
	if s.record.Restored {
		return
	}
	next := s.record.claimed(CausePromotion, s.name)
	next.Standby = false
	next.Promoting = true
	next.Handover = handover
	next.Waived = false
	s.tryWrite(next)
}

// waiveProof carries out a forced promotion in a standby cluster. This member becomes its leader,
// takes what it can still get from the source, and then opens the election.
func (a *actor) waiveProof() {
	next := a.record.claimed(CauseForced, a.name)
	next.Leader = a.self()
	next.Waived = true
	a.tryWrite(next)
}

// allWantStandby reports whether every member that is heard has been told the same. Members get a new
// spec at different times, and one that is late must not undo a promotion or a demotion.
func (v *view) allWantStandby(wanted bool) bool {
	disagrees := func(p *peer) bool { return v.hears(p) && p.WantsStandby != wanted }
	return v.spec.Standby == wanted && v.caughtUpOnPeers() && !slices.ContainsFunc(v.peers, disagrees)
}
