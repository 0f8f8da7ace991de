package ha

// asideRole runs a member of the side that does not serve in an online upgrade (online.go).
type asideRole struct {
	*followerRole

	// These are about the conversion. goal is an end of the leader's WAL that the copy is to reach first.
	goal       LSN
	converting bool
	made       Outcome
	failure    string

	// seal is the last that the member's work has given.
	seal Mirror
}

func (v *view) isAside() bool { return v.record.Aside.Has(v.name) }

// withinSide runs do with the primary of this member's side in the leader's place, if there is one.
// Nothing may be written to the store meanwhile.
func (a *actor) withinSide(do func()) {
	whole := a.record
	side := &whole.Aside
	if !a.isAside() || side.Primary == (Member{}) {
		do()
		return
	}
	a.record = &Record{
		Cluster:       whole.Cluster,
		Term:          whole.Term,
		Mode:          ModeAsync,
		LeaseDuration: whole.LeaseDuration,
		Paused:        whole.Paused,
		Aside:         *side,
		Leader:        side.Primary,
		SystemID:      side.SystemID,
		Timeline:      side.WAL.End.Timeline,
		Lineage:       side.WAL,
		Upgrade:       Upgrade{Order: UpgradeOrder{From: side.Version}},
	}
	do()
	a.record = whole
}

func (a *asideRole) step() {
	side := &a.record.Aside
	hasPrimary := side.Primary != Member{} && side.Primary.Name != a.name
	switch {
	case a.stopping():
		a.shutDown()
	case a.awaitsNewLeader():
		a.keepQuiet()
	case side.Primary == a.self():
		a.runPrimary()
	case hasPrimary && a.holdsOtherThan(side.SystemID):
		a.giveUpOtherData()
	case hasPrimary:
		a.withinSide(a.keepCopy)
	case a.record.Upgrade.Stage == UpgradeCopying && side.copyingMember() == a.name:
		a.makeCopy()
	default:
		a.explain(ReasonStandingBy)
		a.stopServer()
	}
}

// awaitsNewLeader is true just after a move. A start would take processor time from
// the members that commits wait for, if they share a machine.
func (a *asideRole) awaitsNewLeader() bool {
	justMoved := a.record.Cause == CauseUpgrade || a.record.Cause == CauseUpgradeTakenBack
	return justMoved && !a.pg.Role.writes() && !a.reached(a.quietUntil())
}

func (a *asideRole) quietUntil() Instant { return a.term.since.Add(a.spec.FailureTimeout) }

// keepQuiet keeps a standby from trying again and again to reach its primary.
func (a *asideRole) keepQuiet() {
	a.explain(ReasonStandingBy)
	a.wakeAt(a.quietUntil())
	if a.volume.Data == DataReady && !a.term.fence.holds {
		a.fence(0)
	}
}

func (a *asideRole) stopServer() {
	if a.pg.Role != RoleStopped {
		a.tryRun(Task{Kind: TaskStop})
	}
}

// mayHavePrimary reports whether one that runs here is this side's.
func (a *asideRole) mayHavePrimary() bool {
	return a.converting || a.record.Aside.Primary == a.self()
}

func (v *view) holdsOtherThan(systemID string) bool {
	return !v.pg.Blank && v.volume.Data != DataDirty && v.pg.SystemID != systemID
}

// giveUpOtherData does so only with the cluster's own, and while the side that serves has a healthy leader.
func (a *asideRole) giveUpOtherData() {
	held := a.pg.SystemID
	isClusters := held != "" && (held == a.record.SystemID || held == a.record.Former)
	switch obstacle := a.obstacleToOverwriting(); {
	case !isClusters:
		a.explain(ReasonForeignData)
	case obstacle.Code != "":
		a.explain(obstacle.Code, obstacle.Members...)
	case !a.work.busy:
		a.markForRepair(byClone)
	}
}

// makeCopy follows the leader as any standby does, and then converts what it has. The data is
// dirty from then until the record has accepted it, so that a crash leads to a new clone.
func (a *asideRole) makeCopy() {
	switch {
	case a.failure != "":
		a.explain(ReasonStandingBy)
	case a.made.SystemID != "":
		a.explain(ReasonWaitingForStore)
		a.offerCopy()
	case a.converting:
		a.explain(ReasonConvertingCopy)
		if a.identitySaved() {
			a.tryRun(a.asidePrimaryTask(TaskConvert))
		}
	case a.record.Leader != a.record.Aside.Publisher:
		a.explain(ReasonWaitingForLeader)
	case a.holdsOtherThan(a.record.SystemID):
		a.giveUpOtherData()
	case !a.streamsFromHealthyLeader():
		a.keepCopy()
	default:
		a.catchUpToConvert()
	}
}

func (a *asideRole) streamsFromHealthyLeader() bool {
	isOpen := a.volume.Data == DataReady && a.pg.Role == RoleStandby
	return isOpen && a.attached() && a.pg.Streaming && !a.work.busy && a.healthyLeader() != nil
}

// catchUpToConvert has physical replication do what it can, since logical replication is slower.
func (a *asideRole) catchUpToConvert() {
	a.explain(ReasonConvertingCopy)
	a.hastenReplay()
	a.term.streamed(a.now)
	if a.goal == 0 {
		a.goal = max(a.healthyLeader().End.LSN, a.record.Aside.From)
	}
	if a.pg.Replay.At >= a.goal {
		a.converting = true
		a.markForRepair(byClone)
	}
}

func (a *asideRole) asidePrimaryTask(kind TaskKind) Task {
	return Task{
		Kind:         kind,
		Aside:        true,
		Version:      a.record.Upgrade.Order.To,
		Deadline:     Never,
		Confirmation: Confirmation{At: Never, Lease: a.record.LeaseDuration},
	}
}

func (a *asideRole) conversionEnded(outcome Outcome) {
	switch {
	case outcome.Result == ResultDone:
		a.made = outcome
	case a.work.cancelled:
		a.converting = false
	default:
		a.failure = "the copy could not be converted: " + outcome.Failure
	}
}

func (a *asideRole) offerCopy() {
	next := *a.record
	next.Upgrade.Stage = UpgradeMirroring
	next.Aside.Primary = a.self()
	next.Aside.SystemID = a.made.SystemID
	next.Aside.Version = next.Upgrade.Order.To
	next.Aside.WAL = a.made.History
	next.Aside.From = a.made.Marker
	a.tryWrite(next)
}

// runPrimary starts the server as a primary even after a crash, since no other member could take over.
func (a *asideRole) runPrimary() {
	side := &a.record.Aside
	isMoving := a.record.Upgrade.Stage.MovesWriters()
	if work := a.record.current(a.spec.Mirror); work.Sealed != 0 {
		a.seal = work
	}
	if a.pg.Role.writes() {
		a.term.fence.void()
	}
	switch {
	case a.work.busy:
	case a.pg.SystemID != side.SystemID:
		a.explain(ReasonForeignData)
	case a.volume.Data != DataReady:
		a.setData(DataReady)
	case a.pg.Role != RoleStopped:
		// After a crash of the agent, only the saved round keeps the server from being started again.
		if a.hasSealed() && a.allSaved() {
			a.stopServer()
		}
	case !a.term.fence.holds:
		a.fence(0)
	case isMoving:
		a.explain(ReasonMovingWriters)
	case a.holdsUnarchivedWAL():
		a.explain(ReasonArchivingLastWAL)
	case a.allSaved():
		a.tryRun(a.asidePrimaryTask(TaskResume))
	}
}

func (a *asideRole) hasSealed() bool {
	return a.record.Upgrade.Stage.MovesWriters() && a.seal.Sealed == a.record.Aside.Round
}

// holdsUnarchivedWAL reports whether the old version's archive is yet to get the last of what it served.
func (a *asideRole) holdsUnarchivedWAL() bool {
	isAsItServed := a.record.Upgrade.Stage.HasMoved() && a.term.fence.wal.End == a.record.Aside.WAL.End
	return isAsItServed && !a.record.current(a.spec.Mirror).Archived
}

// mirrorStatus adds this role's part to what the member's work says.
func (a *asideRole) mirrorStatus() Mirror {
	status := a.record.current(a.spec.Mirror)
	if a.hasSealed() {
		status = a.seal
		if a.term.fence.holds && a.pg.Role == RoleStopped && a.pg.Shutdown == ShutdownAsPrimary {
			status.End = a.term.fence.wal.End
		}
	}
	if a.failure != "" {
		status.Broken = a.failure
	}
	status.Since = a.record.Aside.Since
	return status
}
