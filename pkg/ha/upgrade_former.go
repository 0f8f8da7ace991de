package ha

// formerRole runs a member whose data an upgrade has superseded, or the way back from one.
// Such data has no vote. It is converted where that is safe, and otherwise cloned.
type formerRole struct {
	*standbyRole
	// linked says that converted data lies ready for TaskSwapIn.
	linked bool
}

// holdsFormerData reports whether the data is the cluster's own, from the other side of an upgrade.
func (v *view) holdsFormerData() bool {
	return v.record.Former != "" && v.pg.SystemID == v.record.Former && v.volume.Data != DataDirty
}

func (f *formerRole) step() {
	upgrade := &f.record.Upgrade
	convertible := f.record.OnTrial() || f.record.Upgraded()
	if f.record.Electing() {
		f.term.fence.doneWithoutData()
	} else if f.record.Leader.Name != f.name {
		f.updateSuspicion()
	}
	switch {
	case f.leaving():
		f.shutDown()
	case convertible && upgrade.By == f.self():
		f.takeUpOwnWork()
	case f.record.OnTrial() && upgrade.Keeper == f.self():
		f.keepOldData()
	case f.record.OnTrial() && f.spec.Arbiter:
		f.explain(ReasonKeepingOldData)
	case convertible && f.mayConvert():
		f.convert()
	case f.record.OnTrial():
		// No commit needs this member yet, and the way back would be glad of its data.
		f.explain(ReasonKeepingOldData)
	default:
		f.giveUpFormerData()
	}
}

// takeUpOwnWork is for the member that has run pg_upgrade. The record must be on disk first,
// or after a crash and a loss of the store the new data would seem to be a stranger's.
func (f *formerRole) takeUpOwnWork() {
	f.explain(ReasonUpgrading)
	if f.record.OnTrial() && f.leads() && f.work.keepsFailing() {
		f.claim(CausePrimaryExited, "")
		return
	}
	if f.termSaved() {
		f.tryRun(Task{Kind: TaskSwapIn, SystemID: f.record.SystemID})
	}
}

// keepOldData takes the cluster back to the old version if the trial fails.
func (f *formerRole) keepOldData() {
	f.explain(ReasonKeepingOldData)
	failed := f.record.Electing() || f.suspects
	// A record that was put back may be from before the trial's end.
	certain := !f.record.Restored && !f.record.HearAll
	if failed && certain && !f.record.Paused {
		f.explain(ReasonWaitingForStore)
		f.tryWrite(f.recordOfOldVersion())
	}
}

// recordOfOldVersion opens an election on the old data. The floor is the old primary's
// last WAL, so this member's ballot is enough.
func (f *formerRole) recordOfOldVersion() Record {
	next := f.record.claimed(CauseUpgradeFailed, "")
	oldWAL := next.Upgrade.OldWAL
	next.SystemID = f.record.Former
	next.Former = f.record.SystemID
	next.Timeline = oldWAL.End.Timeline
	next.Lineage = oldWAL
	next.Floor = oldWAL.End
	next.Quorum = Quorum{Voters: []Member{f.self()}, Acks: 1}
	// The leader's ballot may be about the new data, and must not count as the last leader's.
	next.LastLeader.Volume = ""

	var failure string
	leader := f.peer(f.record.Upgrade.By.Name)
	gaveUp := f.record.Electing() || f.hearsInTerm(leader) && leader.Resigned
	if gaveUp {
		failure = "the new version did not run on " + f.record.Upgrade.By.Name + ", whose log says why"
	}
	next.Upgrade.abandon(failure)
	return next
}

// mayConvert reports whether the member that has run pg_upgrade can be asked for its result.
func (f *formerRole) mayConvert() bool {
	if f.spec.Arbiter || f.volume.Data != DataReady || f.work.keepsFailing() {
		return false
	}
	return f.linked || f.running(TaskLink) || f.hears(f.peer(f.record.Upgrade.By.Name))
}

// convert stages the new data at once, but gives the old up only in favour of a healthy leader.
func (f *formerRole) convert() {
	f.explain(ReasonUpgrading)
	upgrade := &f.record.Upgrade
	switch {
	case !f.linked:
		f.hastenReplay()
		task := Task{Kind: TaskLink, From: upgrade.By.Name, Lineage: upgrade.OldWAL, SystemID: f.record.SystemID}
		f.tryRun(task)
	case f.obstacleToOverwriting().Code == "" && f.termSaved():
		f.tryRun(Task{Kind: TaskSwapIn, SystemID: f.record.SystemID})
	}
}

func (f *formerRole) giveUpFormerData() {
	if obstacle := f.obstacleToOverwriting(); obstacle.Code != "" {
		f.explain(ReasonWaitingForLeader)
		return
	}
	if !f.work.busy {
		f.markForRepair(byClone)
	}
}

// flushForUpgrade has a standby write its buffers out while the leader runs pg_upgrade. Its own
// shutdown would otherwise do that, while commits wait for it.
func (f *followerRole) flushForUpgrade() {
	leader := f.peer(f.record.Leader.Name)
	leaderConverts := f.record.Upgrade.Stage == UpgradeConverting && f.hearsInTerm(leader) && leader.Role == RoleStopped
	if !leaderConverts || f.pg.Role != RoleStandby {
		f.flushed = false
		return
	}
	f.replaceReason(Reason{Code: ReasonUpgrading})
	f.hastenReplay()
	if !f.flushed && f.pg.Replay.At >= f.pg.End.LSN {
		f.flushed = f.tryRun(Task{Kind: TaskCheckpoint})
	}
}
