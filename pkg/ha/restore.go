package ha

import "cmp"

// A restore in place is an election that one member wins by decree:
//
//  1. It stages the restored data beside its own, while the cluster serves.
//  2. It claims a term, which fences the primary, and keeps that election open.
//  3. The member with the most WAL archives it (archival.go), so that the restore can
//     be undone. If that fails, the election ends like any other and nothing is lost.
//  4. It takes the restored data up under a new identity, and wins.
//
// The others give their data up only once it is a healthy primary, as they would
// after any fork.

// Staged says that the data of a restore in place lies ready for TaskRestore.
func (m *Machine) Staged(sequence uint64) { m.staged, m.restore = sequence, restoreState{} }

// HoldsRestore reports whether the data that was staged for a restore is still in
// use. If it is not, and there is no RestoreFailure, the data must be staged again.
func (m *Machine) HoldsRestore(sequence uint64) bool {
	return m.staged == sequence || m.volume.Restore == sequence
}

// RestoreFailure says why the restore that was last staged has been given up, if it has.
func (m *Machine) RestoreFailure() string { return m.restore.failure }

// restoring reports whether this member holds restored data that is yet to lead.
func (m *Machine) restoring() bool { return m.volume.Restore > m.record.Restores }

// takeUpRestore does every member's part in a restore, until the data has been swapped.
func (m *Machine) takeUpRestore() {
	m.restore.holding = false
	switch {
	case m.restoring():
		m.reviewRestoredData()
	case m.readyToRestore():
		m.holdElection()
	}
	m.tendArchival()
}

// reviewRestoredData gives up restored data that must not lead. The member is then
// just a standby that is far behind.
func (m *Machine) reviewRestoredData() {
	r := m.record
	withdrawn := m.volume.Restore != m.spec.Restore
	// Every new leader takes a timeline, and its commits are not known to be archived.
	overtaken := m.volume.RestoreAfter != r.Timeline
	// Where this member had the only copy, there is nothing to go back to.
	sole := len(r.Quorum.Voters) == 0 && cmp.Or(r.Leader, r.LastLeader).Name == m.name
	if (withdrawn || overtaken) && !sole {
		m.volume.Restore = 0
	}
}

func (m *Machine) readyToRestore() bool {
	r, wanted := m.record, m.spec.Restore
	due := wanted > max(r.Restores, m.volume.Restore)
	return due && m.staged == wanted && r.born() && !r.Standby && m.leaving == 0
}

// holdElection stops the cluster's commits, and takes the staged data up once they
// have all been archived.
func (m *Machine) holdElection() {
	r := m.record
	if m.restore.progressAt == 0 || m.anyArchival(Archival.Pending) {
		m.restore.progressAt = m.now
	}
	// This allows for a slow shutdown of the primary, or for the end of its lease.
	if m.silentFor(m.restore.progressAt, 3*r.LeaseDuration) {
		m.giveUpRestore("no member that has the last commit was able to archive it; " +
			"bring back or replace the members that are not well, or restore into a new cluster")
		return
	}
	// A person may force an election in order to end the very wait that holds the restore up.
	leftToOthers := m.term.yielded || r.Cause == CauseForced
	if r.Electing() && leftToOthers {
		return
	}
	m.restore.holding = true
	if !m.holdsElection(m.name) {
		m.claim(CauseRestore, m.name)
		return
	}

	tail := m.findTail()
	archived := func(a Archival) bool { return a.Done && !tail.end.After(a.End) }
	switch {
	case tail.outOfReach:
		// An ordinary election lets its winner fetch that WAL.
		m.term.yielded, m.restore.holding = true, false
	case !tail.known:
	case tail.holder == "" || m.anyArchival(archived):
		m.swapInRestoredData()
	case m.archivalOf(tail.holder).Failure != "":
		m.giveUpRestore(tail.holder + " could not archive the last WAL: " + m.archivalOf(tail.holder).Failure)
	}
}

// holdsElection reports whether the open election was claimed for that member's restore.
func (m *Machine) holdsElection(name string) bool {
	r := m.record
	return r.Electing() && r.Cause == CauseRestore && r.Candidate == name
}

func (m *Machine) giveUpRestore(why string) {
	m.staged = 0
	m.restore = restoreState{failure: "the restore could not have been undone, since " + why}
}

func (m *Machine) swapInRestoredData() {
	m.cancel()
	m.renew(DataDirty)
	m.volume.Restore = m.staged
	m.volume.RestoreAfter = m.record.Timeline
	m.staged = 0
	m.restore = restoreState{}
}

// overturn takes a member with restored data to the lead.
func (m *Machine) overturn() {
	m.explain(ReasonRestoring)
	m.plan.Kill = m.pg.Role.writes()
	switch {
	case m.leaving != 0:
		m.depart()
	case !m.promised():
	case m.volume.Data == DataDirty:
		m.run(Task{Kind: TaskRestore})
	case m.holdsElection(m.name):
		m.elect()
	default:
		m.claim(CauseRestore, m.name)
	}
}

// awaitsRestore reports whether the open election is left to a member that restores.
// If that one goes away or gives up, the others elect one of their own.
func (m *Machine) awaitsRestore() bool {
	r := m.record
	if m.restore.holding {
		return true
	}
	p := m.peer(r.Candidate)
	return r.Cause == CauseRestore && m.hears(p) && p.Restoring
}
