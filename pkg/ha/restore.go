package ha

import "cmp"

// restorerRole does a member's part in a restore in place. That is an election which
// one member wins by a person's order:
//
//  1. It stages the restored data beside its own, while the cluster serves.
//  2. It claims a term, which fences the primary, and keeps that election open.
//  3. The member with the most WAL archives it (archival.go), so that the restore can
//     be undone. If that fails, the election ends like any other and nothing is lost.
//  4. It takes the restored data up under a new identity, and wins.
//
// The others give their data up only once it is a healthy primary, as they would
// after any fork.
type restorerRole struct {
	*actor
	candidate *candidateRole

	// staged is the sequence of the restore whose data lies ready, or zero.
	staged uint64
	// holding is set while this member keeps an election open, so that the last
	// WAL can be archived.
	holding bool
	// progressAt is when it began to hold, or last saw a member archiving.
	progressAt Instant
	// failure says why the restore was given up.
	failure string

	// The rest is about the current term only.
	archival Archival
	// yielded says that this member lets the others finish the election.
	yielded bool
}

func (r *restorerRole) beginTerm() {
	r.archival = Archival{}
	r.yielded = false
}

// setStaged begins a new attempt, or with zero ends the present one.
func (r *restorerRole) setStaged(sequence uint64) {
	r.staged = sequence
	r.holding = false
	r.progressAt = 0
	r.failure = ""
}

// Staged says that the data of a restore in place lies ready for TaskRestore.
func (m *Machine) Staged(sequence uint64) { m.restorer.setStaged(sequence) }

// HoldsRestore reports whether the data that was staged for a restore is still in
// use. If it is not, and there is no RestoreFailure, the data must be staged again.
func (m *Machine) HoldsRestore(sequence uint64) bool {
	return m.restorer.staged == sequence || m.volume.Restore == sequence
}

// RestoreFailure says why the restore that was last staged has been given up, if it has.
func (m *Machine) RestoreFailure() string { return m.restorer.failure }

// restoring reports whether this member holds restored data that is yet to lead.
func (v *view) restoring() bool { return v.volume.Restore > v.record.Restores }

// prepare does steps 2 and 3. It runs on every member, beside whatever other duty it has.
func (r *restorerRole) prepare() {
	r.holding = false
	switch {
	case r.restoring():
		if r.restoredDataMustNotLead() || r.restoredDataCannotLead() {
			r.abandonRestoredData()
		}
	case r.readyToRestore():
		r.holdElection()
	}
	r.updateArchival()
}

// restoredDataMustNotLead reports whether the restore was withdrawn, or came too late.
func (r *restorerRole) restoredDataMustNotLead() bool {
	withdrawn := r.volume.Restore != r.spec.Restore
	// Every new leader takes a timeline, and its commits are not known to be archived.
	overtaken := r.volume.RestoreAfter != r.record.Timeline
	// Where this member had the only copy, there is nothing to go back to.
	lastLeader := cmp.Or(r.record.Leader, r.record.LastLeader)
	hadOnlyCopy := len(r.record.Quorum.Voters) == 0 && lastLeader.Name == r.name
	return (withdrawn || overtaken) && !hadOnlyCopy
}

// restoredDataCannotLead reports whether the data has vanished, cannot be read or does not
// start. It would keep the election open for ever. Once it is given up, it is staged again.
func (r *restorerRole) restoredDataCannotLead() bool {
	if r.volume.Data != DataReady {
		return r.volume.Data == DataEmpty
	}
	unreadable := r.term.fence.wal != nil && r.term.fence.wal.empty()
	failsToStart := r.pg.Role == RoleStopped && r.work.keepsFailing()
	return unreadable || failsToStart
}

// abandonRestoredData leaves the member as a standby that is far behind.
func (a *actor) abandonRestoredData() { a.volume.Restore = 0 }

// takeUpRestoredData gives up the member's own data. TaskRestore then swaps the directories.
func (a *actor) takeUpRestoredData(sequence uint64) {
	a.cancelTask()
	a.renewIdentity(DataDirty)
	a.volume.Restore = sequence
	a.volume.RestoreAfter = a.record.Timeline
}

func (r *restorerRole) readyToRestore() bool {
	wanted := r.spec.Restore
	outstanding := wanted > max(r.record.Restores, r.volume.Restore)
	clusterAllows := r.record.initialized() && !r.record.Standby
	return outstanding && r.staged == wanted && clusterAllows && !r.leaving()
}

// holdElection stops the cluster's commits, for as long as the archiving makes progress.
func (r *restorerRole) holdElection() {
	if r.progressAt == 0 || r.anyArchival(Archival.Pending) {
		r.progressAt = r.now
	}
	// Three leases allow for a slow shutdown of the primary, or for the end of its lease.
	giveUpAt := r.silentAt(r.progressAt, 3*r.record.LeaseDuration)
	if r.reached(giveUpAt) {
		r.giveUp("no member that has the last commit was able to archive it; " +
			"bring back or replace the members that are not well, or restore into a new cluster")
		return
	}
	r.wakeAt(giveUpAt)

	// A person may force an election in order to end the very wait that holds the restore up.
	leftToOthers := r.yielded || r.record.Cause == CauseForced
	if r.record.Electing() && leftToOthers {
		return
	}
	r.holding = true
	if !r.electionIsOwn() {
		r.claim(CauseRestore, r.name)
		return
	}
	r.awaitArchival()
}

// awaitArchival takes the staged data up once every commit has been archived.
func (r *restorerRole) awaitArchival() {
	tail := r.election().findTail(r.mayHoldCommits())
	r.wakeAt(tail.changesAt)
	coversTail := func(a Archival) bool { return a.Done && !tail.end.After(a.End) }
	switch {
	case tail.onArbiterAlone:
		// An ordinary election lets its winner fetch that WAL. The restore follows it.
		r.yielded = true
		r.holding = false
	case !tail.known:
	case tail.holder == "" || r.anyArchival(coversTail):
		r.takeUpRestoredData(r.staged)
		r.setStaged(0)
	case r.archivalOf(tail.holder).Failure != "":
		r.giveUp(tail.holder + " could not archive the last WAL: " + r.archivalOf(tail.holder).Failure)
	}
}

func (r *restorerRole) giveUp(why string) {
	r.setStaged(0)
	r.failure = "the restore could not have been undone, since " + why
}

// step does step 4, for a member that has taken the restored data up.
func (r *restorerRole) step() {
	r.explain(ReasonRestoring)
	switch {
	case r.leaving():
		r.shutDown()
	case !r.termSaved():
	case r.volume.Data == DataDirty:
		r.tryRun(Task{Kind: TaskRestore})
	case r.electionIsOwn():
		r.candidate.step(r.electionIsHeld())
	default:
		r.claim(CauseRestore, r.name)
	}
}

// electionIsOwn reports whether the open election was claimed for this member's restore.
func (r *restorerRole) electionIsOwn() bool {
	return r.record.Electing() && r.record.Cause == CauseRestore && r.record.Candidate == r.name
}

// electionIsHeld reports whether the open election is left to a member that restores.
// If that one goes away or gives up, the others elect one of their own.
func (r *restorerRole) electionIsHeld() bool {
	if r.holding {
		return true
	}
	p := r.peer(r.record.Candidate)
	return r.record.Cause == CauseRestore && r.hears(p) && p.Restoring
}
