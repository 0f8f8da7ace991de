package ha

import "slices"

// A member of a standby cluster whose WAL goes on past the source's fork is rewound to the source, or
// else copies it anew. That WAL may be the only copy of some commits, so all of it is kept first.
// Members go one at a time, which leaves the others whole if the source is lost meanwhile.

// mustRejoin is false once a person has chosen this cluster's data over the source's.
func (v *view) mustRejoin() bool {
	standing := v.standing()
	canBeMended := standing == standingDiverged || standing == standingLeftBehind
	return canBeMended && !v.record.Waived
}

func (s *sourceRole) rejoin() {
	look := &s.source.look
	diverged := s.standing() == standingDiverged
	parting := look.Held.Parting(look.History)
	isKept := !s.kept.empty() && s.kept.End == look.Held.End
	// A member that was copied after the parting has never had the WAL from there on.
	isKeptByAnother := s.work.keepsFailing() && s.anotherHasKept(parting)
	if s.record.Paused {
		s.explain(ReasonPaused)
	} else if diverged {
		s.explain(ReasonDiverged)
	} else {
		s.explain(ReasonLeftBehind)
	}
	switch {
	case s.work.busy:
	case s.record.Paused || s.anotherRejoinsFirst() || s.mayHaveMissedPromotion() || s.sourceLacksOwnHistory():
		s.serveMeanwhile()
	case !diverged || s.volume.Data == DataRecovering:
		// A fresh copy holds nothing that did not come from the source or the last leader.
		s.markForRepair(byClone)
	case !isKept && !isKeptByAnother:
		s.keepDivergedWAL()
	case look.Held.End == s.record.Demoted && s.record.KeptAfter != parting && !s.record.Restored:
		next := *s.record
		next.KeptAfter = parting
		s.tryWrite(next)
	case s.spec.FromArchive:
		s.markForRepair(byClone)
	default:
		s.markForRepair(parting.LSN)
	}
}

// anotherHasKept reports whether all this member's WAL from there on is safe with one that has rejoined.
func (s *sourceRole) anotherHasKept(parting Position) bool {
	end, demoted := s.source.look.Held.End, s.record.Demoted
	isCovered := s.record.KeptAfter == parting && end.Timeline == demoted.Timeline && end.LSN <= demoted.LSN
	hasRejoined := func(other *Status) bool { return other.Data == DataReady && other.Streaming && !other.Astray }
	return isCovered && s.anyPeerInTerm(hasRejoined)
}

// serveMeanwhile lets readers see the data for as long as it is not touched.
func (s *sourceRole) serveMeanwhile() {
	if s.pg.Role == RoleStopped && !s.stoppedByPerson() && s.termSaved() && s.volume.Data == DataReady {
		s.kept = History{}
		s.tryRun(Task{Kind: TaskFollow, Follows: true})
	}
	if s.volume.Data == DataReady {
		s.seeToLeader()
	}
}

func (s *sourceRole) keepDivergedWAL() {
	task := s.taskFromSource(TaskKeep)
	task.OwnCommits = s.record.wrote(s.source.look.Held.End)
	if !s.tryRun(task) {
		s.serveMeanwhile()
	}
}

func (s *sourceRole) keepEnded(held History) { s.kept = held }

// anotherRejoinsFirst lets the leader go first, and then the others by name. It passes over
// a member that keeps failing.
func (s *sourceRole) anotherRejoinsFirst() bool {
	goesFirst := func(p *peer) bool {
		if !s.hears(p) || p.Arbiter || p.Strained {
			return false
		}
		precedes := p.Member == s.record.Leader || !s.leads() && p.Member.Name < s.name
		return p.Data == DataDirty || p.Data == DataRecovering && !p.Astray || p.Rejoins && precedes
	}
	return slices.ContainsFunc(s.peers, goesFirst)
}

// sourceLacksOwnHistory is true until the leader has begun a new epoch, and so a new archive.
// The old one keeps the commits that the source lacks.
func (s *sourceRole) sourceLacksOwnHistory() bool {
	own, look := &s.record.Lineage, &s.source.look
	if own.empty() || !s.seesSource() || s.sourceIsForeign() {
		return false
	}
	parting := own.Parting(look.History)
	sourceWentOn := look.Primary || look.History.End.Timeline > own.End.Timeline
	return sourceWentOn && parting != own.End && parting != look.History.End
}

// repair rewinds if that has not been tried, and otherwise copies the source.
func (s *sourceRole) repair() {
	kind, reason := s.nextRepair()
	if kind == TaskClone {
		kind, reason = TaskInit, ReasonInitializing
	}
	s.explain(reason)
	s.markDirty()
	// Data that a repair has yet to touch may be the best that is left.
	mayOverwrite := s.pg.Blank || s.seesSource() && !s.sourceIsForeign()
	switch {
	case s.work.busy || !s.termSaved():
	case !mayOverwrite:
		s.replaceReason(Reason{Code: ReasonWaitingForSource})
	case kind != TaskInit && s.spec.FromArchive:
		s.setRewindTo(byClone)
	default:
		s.tryRun(s.taskFromSource(kind))
	}
}

// recoverCopy takes a rewound copy to consistency.
func (s *sourceRole) recoverCopy() {
	s.explain(ReasonRecovering)
	switch {
	case s.copyBecameConsistent():
		s.setData(DataReady)
	case s.work.keepsFailing() && s.seesSource() && !s.work.busy:
		s.markForRepair(byClone)
	default:
		s.follow()
	}
}
