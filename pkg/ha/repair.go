package ha

// A standby that cannot stream from the leader gives up its identity and marks its
// data, and is then rewound or cloned. That happens only while a healthy leader is heard.

// mayOverwrite reports whether the view is clear enough to destroy data on.
func (m *Machine) mayOverwrite() bool {
	switch r := m.record; {
	case r.Paused && m.volume.Data != DataEmpty:
		m.explain(ReasonPaused)
	case m.healthyLeader() == nil:
		m.explain(ReasonWaitingForLeader, r.Leader.Name)
	case r.Restored && m.volume.Data == DataReady:
		m.explain(ReasonStoreLost)
	default:
		return true
	}
	return false
}

// mayBeAheadOfRecord reports whether this member's WAL may come from a term that it has not
// heard of. A standby that was cut off can stream from a member that has been elected again,
// while it hears only of the term between. A standby that a person has promoted is also on a
// later timeline, and only the store can tell the two apart.
func (m *Machine) mayBeAheadOfRecord() bool {
	t := &m.term
	laterTimeline := t.report != nil && t.report.End.Timeline > m.record.Timeline
	return laterTimeline && t.confirmedAt < t.fencedAt
}

// giveUpData marks data that cannot follow the leader, so that it is repaired.
func (m *Machine) giveUpData(rewindable bool) {
	if m.mayBeAheadOfRecord() {
		m.explain(ReasonWaitingForLeader, m.record.Leader.Name)
		if m.due(m.store.sentAt.Add(m.spec.Heartbeat())) {
			m.store.wanted = true
		}
		return
	}
	if m.mayOverwrite() && !m.work.busy {
		m.renew(DataDirty)
		m.rewindable = rewindable
	}
}

// repair rewinds if that has not been tried, and otherwise clones.
func (m *Machine) repair() {
	r := m.record
	task, reason := Task{Kind: TaskClone, From: r.Leader.Name, Lineage: r.Lineage, Timeline: r.Timeline}, ReasonCloning
	if m.rewindable {
		task.Kind, reason = TaskRewind, ReasonRewinding
	}
	if m.work.busy || m.mayOverwrite() {
		m.explain(reason, r.Leader.Name)
		m.volume.Data = DataDirty
		if m.promised() {
			m.run(task)
		}
	}
}

// recover takes a fresh copy to consistency. One from an earlier term may need
// WAL that the new leader never had, and is given only so long.
func (m *Machine) recover(attached bool) {
	t := &m.term
	m.explain(ReasonRecovering)
	switch {
	case m.pg.Role == RoleStandby:
		m.setData(DataReady)
	case m.work.failures >= strainedAfter, t.reach.stranded,
		attached && !t.copied && m.due(max(t.since, m.work.roleSince).Add(6*m.record.LeaseDuration)):
		m.giveUpData(false)
	case !attached && m.mayStart():
		m.attach()
	case attached:
		m.measureIfInDoubt()
	}
}

// reach is how far a copy can replay with the WAL that it holds.
//
// pg_rewind succeeds even if its source no longer has the WAL since the fork, and a leader
// may drop WAL while a long rewind runs. PostgreSQL then asks for that WAL for ever. It
// takes no connections meanwhile, so only its disk tells this from a long replay.
type reach struct {
	end LSN
	// stranded says that the leader no longer has the WAL that comes next.
	stranded bool
}

// reachOf judges a copy by the oldest WAL that the leader had before the copy was read.
// The other order could mistake a copy that has streamed on meanwhile.
func reachOf(held History, r *Record, oldest LSN) reach {
	end := held.End
	if !r.admits(end) {
		// A rewind leaves the records past the fork in the old timeline's segment.
		end = held.Common(r.Lineage)
	}
	return reach{end: end.LSN, stranded: end.LSN < oldest}
}

// measureIfInDoubt looks at a copy that is slow to open, and looks again whenever the
// leader has dropped WAL that the copy is not known to hold.
func (m *Machine) measureIfInDoubt() {
	leader := m.healthyLeader()
	inDoubt := leader != nil && m.term.reach.end < leader.OldestWAL
	if inDoubt && m.due(m.work.roleSince.Add(m.patience())) {
		m.run(Task{Kind: TaskMeasure, Start: leader.OldestWAL})
	}
}
