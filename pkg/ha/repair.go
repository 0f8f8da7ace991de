package ha

// A standby that cannot stream from the leader gives up its identity and marks its
// data, and is then rewound or cloned. That happens only while a healthy leader is heard.

// repairMethod is what is tried first on data that has been given up.
type repairMethod int

const (
	byClone repairMethod = iota
	byRewind
)

// markForRepair gives up the data. The new identity has no vote, so nothing counts
// on the commits that the repair may remove.
func (a *actor) markForRepair(method repairMethod) {
	a.renewIdentity(DataDirty)
	a.rewindable = method == byRewind
}

// obstacleToOverwriting says why the data must not be destroyed now. It is zero if it may be.
func (s *standbyRole) obstacleToOverwriting() Reason {
	switch {
	case s.record.Paused && s.volume.Data != DataEmpty:
		return Reason{Code: ReasonPaused}
	case s.healthyLeader() == nil:
		return Reason{ReasonWaitingForLeader, []string{s.record.Leader.Name}}
	case s.record.Restored && s.volume.Data == DataReady:
		return Reason{Code: ReasonStoreLost}
	}
	return Reason{}
}

// mayBeAheadOfRecord reports whether this member's WAL may come from a term that it has not
// heard of. A standby that was cut off can stream from a member that has been elected again,
// while it hears only of the term between. A standby that a person has promoted is also on a
// later timeline, and only the store can tell the two apart.
func (s *standbyRole) mayBeAheadOfRecord() bool {
	fence := &s.term.fence
	laterTimeline := fence.wal != nil && fence.wal.End.Timeline > s.record.Timeline
	return laterTimeline && s.term.confirmedAt < fence.at
}

// giveUpData marks data that cannot follow the leader, once that is safe.
func (s *standbyRole) giveUpData(method repairMethod) {
	if s.mayBeAheadOfRecord() {
		s.explain(ReasonWaitingForLeader, s.record.Leader.Name)
		s.askStoreAt(s.now)
		return
	}
	if obstacle := s.obstacleToOverwriting(); obstacle.Code != "" {
		s.explain(obstacle.Code, obstacle.Members...)
		return
	}
	if !s.work.busy {
		s.markForRepair(method)
	}
}

// repair rewinds if that has not been tried, and otherwise clones.
func (f *followerRole) repair() {
	if obstacle := f.obstacleToOverwriting(); obstacle.Code != "" && !f.work.busy {
		f.explain(obstacle.Code, obstacle.Members...)
		return
	}
	kind, reason := TaskClone, ReasonCloning
	if f.rewindable {
		kind, reason = TaskRewind, ReasonRewinding
	}
	f.explain(reason, f.record.Leader.Name)
	f.markDirty()
	if f.termSaved() {
		f.tryRun(f.taskFromLeader(kind))
	}
}

// recoverCopy takes a fresh clone or rewind to consistency, or gives it up.
func (f *followerRole) recoverCopy() {
	f.explain(ReasonRecovering)
	if f.pg.Role == RoleStandby {
		f.setData(DataReady)
		return
	}
	hopelessAt := f.copyHopelessAt()
	f.wakeAt(hopelessAt)
	switch {
	case f.reached(hopelessAt):
		f.giveUpData(byClone)
	case f.attached():
		f.measureIfInDoubt()
	case !f.stoppedByPerson():
		f.attach()
	}
}

// copyHopelessAt gives the time at which a copy that is not consistent is given up.
func (f *followerRole) copyHopelessAt() Instant {
	switch {
	case f.work.keepsFailing() || f.limit.stranded:
		return 0
	case f.attached() && !f.copiedInTerm:
		// A copy from an earlier term may need WAL that the new leader never had.
		return max(f.term.since, f.work.roleSince).Add(6 * f.record.LeaseDuration)
	}
	return Never
}

// replayLimit is how far a copy can replay with the WAL that it holds.
//
// pg_rewind succeeds even if its source no longer has the WAL since the fork, and a leader
// may drop WAL while a long rewind runs. PostgreSQL then asks for that WAL for ever. It
// takes no connections meanwhile, so only its disk tells this from a long replay.
type replayLimit struct {
	end LSN
	// stranded says that the leader no longer has the WAL that comes next.
	stranded bool
}

// replayLimitOf judges a copy by the oldest WAL that the leader had before the copy was
// read. A later value could condemn a copy that has streamed on meanwhile.
func replayLimitOf(held History, record *Record, leadersOldest LSN) replayLimit {
	end := held.End
	if !record.continues(end) {
		// A rewind leaves the records past the fork in the old timeline's segment.
		end = held.Common(record.Lineage)
	}
	return replayLimit{end: end.LSN, stranded: end.LSN < leadersOldest}
}

func (f *followerRole) measured(held History, leadersOldest LSN) {
	f.limit = replayLimitOf(held, f.record, leadersOldest)
}

func (f *followerRole) forgetReplayLimit() { f.limit = replayLimit{} }

// measureIfInDoubt looks at a copy that is slow to open, and looks again whenever the
// leader has dropped WAL that the copy is not known to hold.
func (f *followerRole) measureIfInDoubt() {
	leader := f.healthyLeader()
	if leader == nil || f.limit.end >= leader.OldestWAL {
		return
	}
	slowAt := f.work.roleSince.Add(f.voterTimeout())
	f.wakeAt(slowAt)
	if f.reached(slowAt) {
		f.tryRun(Task{Kind: TaskMeasure, Start: leader.OldestWAL})
	}
}
