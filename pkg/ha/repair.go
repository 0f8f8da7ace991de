package ha

// A standby that cannot stream from the leader gives up its identity and marks its
// data, and is then rewound or cloned. That happens only while a healthy leader is heard.
// Meanwhile it takes the leader's WAL into a spool (spool.go).

// byClone is the place to rewind to for data that must be cloned.
const byClone LSN = 0

// markForRepair gives up the data. The new identity has no vote, so nothing counts
// on the commits that the repair may remove.
func (a *actor) markForRepair(rewindTo LSN) {
	a.renewIdentity(DataDirty)
	a.setRewindTo(rewindTo)
}

func (a *actor) setRewindTo(fork LSN) {
	a.rewindTo = fork
	a.volume.RewindTo = fork
}

// repairEnded takes the result of a task that repairs the data.
func (a *actor) repairEnded(now Instant, kind TaskKind, result Result) {
	// A recovery that is cut short leaves the data as a crash does.
	stillWhole := result == ResultUntouched || kind == TaskRecover && a.work.cancelled
	switch {
	case result == ResultDone && kind == TaskRecover:
		// The rewind waits until this is saved, so that one which a crash cuts short is not repeated.
		a.volume.RewindTo = 0
	case result == ResultDone:
		a.setData(DataRecovering)
		a.work.copied(now)
	case stillWhole:
		a.setRewindTo(a.rewindTo)
	default:
		a.setRewindTo(byClone)
	}
}

// obstacleToOverwriting says why the data must not be destroyed now. It is zero if it may be.
func (s *standbyRole) obstacleToOverwriting() Reason {
	switch {
	case s.record.Paused && s.volume.Data != DataEmpty:
		return Reason{Code: ReasonPaused}
	case s.healthyLeader() == nil:
		return Reason{ReasonWaitingForLeader, []string{s.record.Leader.Name}}
	case s.record.Restored && s.mayHaveVoted():
		return Reason{Code: ReasonStoreLost}
	}
	return Reason{}
}

// mayHaveVoted reports whether commits can have waited for this member's present identity.
func (v *view) mayHaveVoted() bool {
	freshCopy := v.volume.Data == DataRecovering && !v.spec.Arbiter
	return v.volume.Data == DataReady || freshCopy || v.volume.SpoolVotes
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
func (s *standbyRole) giveUpData(rewindTo LSN) {
	if s.mayBeAheadOfRecord() {
		s.explain(ReasonWaitingForLeader, s.record.Leader.Name)
		s.askStoreAt(s.now)
		return
	}
	if obstacle := s.obstacleToOverwriting(); obstacle.Code != "" {
		s.explain(obstacle.Code, obstacle.Members...)
		return
	}
	// The leader may have died a moment ago, and then a poor copy is the best that is left.
	mayBeLastCopy := s.volume.Data == DataReady && rewindTo == byClone && !s.leaderServedSince(s.term.fence.at)
	if mayBeLastCopy {
		s.explain(ReasonWaitingForLeader, s.record.Leader.Name)
		return
	}
	if !s.work.busy {
		s.markForRepair(rewindTo)
	}
}

// leaveDeadBranch repairs a member whose WAL goes on past the leader's fork.
func (f *followerRole) leaveDeadBranch(fork LSN) {
	switch {
	case f.leaderHasDropped(fork):
		f.giveUpData(byClone)
	case f.volume.Data == DataReady:
		f.giveUpData(fork)
	case f.pg.Role == RoleStopped:
		// A fresh copy can be rewound once it is consistent, and it has the WAL for that.
		f.tryRun(Task{Kind: TaskFollow})
	}
}

// repair rewinds if that has not been tried, and otherwise clones.
func (f *followerRole) repair() {
	if obstacle := f.obstacleToOverwriting(); obstacle.Code != "" && !f.work.busy {
		f.explain(obstacle.Code, obstacle.Members...)
		return
	}
	kind, reason := f.nextRepair()
	f.explain(reason, f.record.Leader.Name)
	f.markDirty()
	switch {
	case f.running(TaskCatchUp), f.work.busy && f.spoolIsStranded():
		f.cancelTask()
	case f.work.busy:
	case f.spoolIsAttached() && !f.spoolIsStranded():
		f.runRepair(kind)
	case !f.term.fence.holds:
		f.fence(0)
	default:
		f.attachSpool(kind)
	}
}

func (v *view) nextRepair() (TaskKind, ReasonCode) {
	switch {
	case v.volume.RewindTo != byClone:
		return TaskRecover, ReasonRewinding
	case v.rewindTo != byClone:
		return TaskRewind, ReasonRewinding
	}
	return TaskClone, ReasonCloning
}

func (f *followerRole) runRepair(kind TaskKind) {
	task := f.taskFromLeader(kind)
	task.Start = f.firstWALToSpool(f.healthyLeader())
	if f.termSaved() && f.tryRun(task) {
		f.term.fence.lift()
	}
}

// recoverCopy takes a fresh clone or rewind to consistency, however long that takes. The copy
// has all the WAL for that, so it is given up only if it does not start.
func (f *followerRole) recoverCopy() {
	f.explain(ReasonRecovering)
	switch {
	case f.copyBecameConsistent():
		f.setData(DataReady)
	case f.work.keepsFailing() && f.copyHasHadItsTime():
		f.giveUpData(byClone)
	default:
		f.keepStreaming()
	}
}

// copyHasHadItsTime spares the leader one clone after another, when the fault is the host's and
// no copy would start. From the second in a row, each is tried for twice as long as the one before.
func (f *followerRole) copyHasHadItsTime() bool {
	if f.work.copies < 2 {
		return true
	}
	doublings := min(f.work.copies-2, 10)
	return f.reached(f.work.copiedAt.Add(f.spec.LeaseDuration << doublings))
}

func (v *view) copyBecameConsistent() bool {
	freshCopy := v.volume.Data == DataRecovering && !v.spec.Arbiter
	return freshCopy && (v.pg.Role == RoleStandby || v.pg.Consistent)
}
