package ha

import "slices"

// claim opens an election. Once the store has applied it, the old leader's writes
// are refused, so the voters that the election counts on cannot change.
func (a *actor) claim(cause Cause, candidate string) {
	// A record that was put back is good only for an election that hears every
	// member, or that a person has ordered.
	allowedAfterLoss := cause == CauseStoreLost || cause == CauseForced || cause == CauseRestore
	if a.record.Restored && !allowedAfterLoss {
		return
	}
	a.tryWrite(a.record.claimed(cause, candidate))
}

// claimed gives the record that opens the next election.
func (r *Record) claimed(cause Cause, candidate string) Record {
	next := *r
	next.Term++
	if r.Restored {
		// The lost store may have applied a claim whose answer is still on its way.
		// Skip that term, so that two elections never share a number.
		next.Term++
		next.HearAll = true
		next.Restored = false
	}
	if !next.Electing() {
		next.LastLeader = r.Leader
	}
	next.Leader = Member{}
	next.Cause = cause
	next.Candidate = candidate
	return next
}

// maintainRecord makes the writes that any member may make: it puts a lost record back,
// claims a term after that or when it is forced to, and records a pause.
func (a *actor) maintainRecord() {
	switch {
	case a.store.foreign:
		a.explain(ReasonForeignRecord)
	case !a.record.initialized() || a.leaving():
	case a.store.behind:
		a.putRecordBack()
	case a.forcedToLead() && a.record.Standby:
		a.waiveProof()
	case a.forcedToLead():
		a.claim(CauseForced, a.name)
	case a.record.Restored:
		a.claimAfterStoreLoss()
	case a.spec.Paused != a.record.Paused:
		a.recordPause()
	}
}

// putRecordBack writes this member's copy into a store that has lost the record.
func (a *actor) putRecordBack() {
	if a.store.busy || !a.store.fresh {
		return
	}
	restored := *a.record
	restored.Restored = true
	a.swap(restored)
}

// forcedToLead reports whether a person has ordered this member's promotion, and it can obey.
func (v *view) forcedToLead() bool {
	request := v.pendingRequest()
	ordered := request.Force && request.Candidate == v.name
	able := v.volume.Data == DataReady && !v.spec.NeverLead
	if v.record.Standby {
		return ordered && able && !v.spec.Standby
	}
	return ordered && able && !v.leads()
}

// claimAfterStoreLoss waits for every member, since any of them may have a newer copy.
func (a *actor) claimAfterStoreLoss() {
	needed := a.record.Members
	if a.record.Upgrade.Stage.MovesWriters() {
		// The lost record may have made that member the leader.
		needed = append(slices.Clone(needed), a.record.Aside.Primary.Name)
	}
	if missing := a.unheard(needed); len(missing) > 0 {
		reason := Reason{ReasonStoreLost, missing}
		if a.volume.CopyOf != "" {
			reason.Code = ReasonWaitingForCopies
		}
		a.replaceReason(reason)
		return
	}
	a.claim(CauseStoreLost, a.record.Leader.Name)
}

// recordPause writes a pause, or its end, once every member that is heard wants it.
// Members get a new spec at different times, and must not undo each other's writes.
func (a *actor) recordPause() {
	a.wakeAt(a.peersOverdueAt())
	disagrees := func(p *peer) bool { return a.hears(p) && p.WantsPause != a.spec.Paused }
	if !a.caughtUpOnPeers() || slices.ContainsFunc(a.peers, disagrees) {
		return
	}
	next := *a.record
	next.Paused = a.spec.Paused
	a.tryWrite(next)
}
