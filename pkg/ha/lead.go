package ha

import "slices"

// leaderRole runs the member that the record names. It opens a primary, serves, and
// resigns when it cannot. Its other work is in voters.go, lease.go, confirm.go,
// handover.go, demotion.go, upgrade.go, online.go and online_move.go.
type leaderRole struct {
	*actor
	bid   *bidState
	guard *guardLink

	// resigned is why this member has given the term up. It is empty until then, and final.
	resigned Cause
	// promoted says that a promotion has begun in this term, or a primary has been seen.
	promoted bool
	// floorRaised says that the floor for a clean restart has been sent, and has not failed.
	floorRaised bool
	// downSince is when PostgreSQL was first seen not to be a primary. It is zero while it is one.
	downSince Instant
	// servingSince is when the primary opened.
	servingSince Instant
	// aloneAt is when this was last the only member, which has no need to confirm its term.
	aloneAt Instant

	enforced enforcement
	// replies holds each standby's last reply, also beyond the end of its connection.
	replies []Sender

	successor      successorState
	checkpointedAt Instant
	drain          drainState

	upgrade upgradeState
	// upgradesEnd is as given to UpgradeEnded.
	upgradesEnd Upgrade
	move        moveState
}

func (l *leaderRole) step() {
	l.keepLease()
	l.confirmToGuard()
	l.reviewUpgrade()
	l.reviewMove()
	if !l.hasResigned() {
		l.considerResigning()
	}
	if l.pg.Role.writes() {
		l.primaryIsUp()
	} else if l.downSince == 0 {
		l.primaryWentDown()
	}

	switch {
	case l.hasResigned():
		l.stepDown()
	case l.isLeftClosed():
		l.shutDown()
	case l.moving():
		l.noteReplies()
		l.moveWriters()
	case l.pg.Role == RolePrimary && !l.running(TaskPromote, TaskResume):
		l.serve()
	case l.upgrading():
		l.convert()
	case l.holdsOwnFarewell() && !l.work.busy:
		l.completeDemotion()
	case l.leaving():
		l.shutDown()
	case l.work.busy || l.pg.Role == RolePromoting:
		l.explainOpening()
	case l.mustDemote():
		l.beginDemotion()
	case l.spec.Standby && !l.record.Demoting && !l.caughtUpOnPeers():
		l.wakeAt(l.peersOverdueAt())
	case l.justWon():
		l.promote()
	default:
		l.resume()
	}
}

func (l *leaderRole) explainOpening() {
	if l.record.Demoting {
		l.explain(ReasonDemoting)
	}
	if l.record.OnTrial() {
		l.explain(ReasonUpgrading)
	}
	l.explain(ReasonPromoting)
}

// primaryIsUp forgets all that was known of the WAL's end, since a primary writes more.
func (l *leaderRole) primaryIsUp() {
	l.downSince = 0
	l.promoted = true
	l.floorRaised = false
	l.term.fence.void()
}

func (l *leaderRole) primaryWentDown() {
	l.downSince = l.now
	l.drain = drainState{}
}

// openingEnded takes the end of a promotion or of a clean restart.
func (l *leaderRole) openingEnded(now Instant, quorum Quorum, done bool) {
	l.servingSince = now
	l.enforced = enforcement{proved: done, quorum: quorum}
}

// writeFailed takes a swap that was refused, or whose result is unknown.
func (l *leaderRole) writeFailed() { l.floorRaised = false }

func (l *leaderRole) resign(cause Cause) { l.resigned = cause }

func (l *leaderRole) hasResigned() bool { return l.resigned != "" }

// considerResigning gives the term up if this member cannot, or must not, go on as the primary.
func (l *leaderRole) considerResigning() {
	isolatedAt := l.isolatedAt()
	l.wakeAt(isolatedAt)
	if l.reached(isolatedAt) || l.stoppedByGuard() {
		l.resign(CauseLeaderIsolated)
		return
	}
	if l.hung() && !l.record.Paused && l.checkSuccessor("") == nil {
		l.resign(CausePrimaryHung)
		return
	}

	openBy := l.mustOpenBy()
	l.wakeAt(openBy)
	switch {
	case l.reached(openBy), l.failsTrial():
		l.resign(CausePrimaryExited)
	case l.pg.Role.writes(), l.running(TaskPromote, TaskResume, TaskStop), l.justWon():
		// There is a primary, or one is on its way.
	case l.pg.Shutdown == ShutdownAsStandby && !l.record.hasHadPrimary():
		// The founder's data is a copy from elsewhere, which only an election can promote.
		l.resign(CausePromotion)
	case !l.mayResume():
		l.resign(CausePrimaryExited)
	}
}

// hung reports whether the volume or the postmaster has not answered for a whole lease.
func (v *view) hung() bool { return v.pg.Stalled > v.record.LeaseDuration }

// mustOpenBy gives the time at which a leader without a primary lets another member try.
// It may be unable to start PostgreSQL, to save its volume, or to reach the store.
func (l *leaderRole) mustOpenBy() Instant {
	down := !l.pg.Role.writes() && l.downSince != 0
	failoverPossible := len(l.record.Quorum.Voters) > 0 && !l.record.Paused
	if !down || !failoverPossible || l.upgrading() || l.running(TaskUpgrade) || l.moving() {
		return Never
	}
	return l.silentAt(l.downSince, 2*l.spec.FailureTimeout)
}

// justWon reports whether the record was written by this process for the WAL
// that it holds now. Anything else must be elected afresh.
func (l *leaderRole) justWon() bool {
	fence := &l.term.fence
	walUnchanged := fence.holds && fence.wal.End == l.record.Lineage.End
	return l.bid.sent && !l.promoted && walUnchanged && l.pg.Role != RoleStopped
}

// mayResume reports whether the server may start as a primary without an election.
// After a crash it may not: it is elected like any member, so that its WAL is
// compared with the others', and nobody need wait for a long recovery.
func (l *leaderRole) mayResume() bool {
	stoppedCleanly := l.pg.Role == RoleStopped && l.pg.Shutdown == ShutdownAsPrimary
	return stoppedCleanly && l.volume.Data == DataReady && !l.seemsRolledBack()
}

// seemsRolledBack reports whether a fence has found less WAL than this leader is known to have written.
func (l *leaderRole) seemsRolledBack() bool {
	held := l.term.fence.wal
	if held == nil {
		return false
	}
	isAhead := func(p *peer) bool { return l.inTerm(p) && p.End.After(held.End) }
	matchesRecord := held.End.Timeline == l.record.Timeline && held.Contains(l.record.Floor)
	return !matchesRecord || slices.ContainsFunc(l.peers, isAhead)
}

// stepDown claims the next term for a leader that has resigned. One that is to leave
// tries only for a while, since the others can claim it too.
func (l *leaderRole) stepDown() {
	l.explain(ReasonWaitingForStore)
	if l.leaving() && !l.pg.Role.writes() {
		giveUpAt := l.leavingSince.Add(l.spec.FailureTimeout)
		if l.reached(giveUpAt) {
			l.shutDown()
			return
		}
		l.wakeAt(giveUpAt)
	}
	l.cancelTask()
	l.wakeAt(l.peersOverdueAt())
	if l.caughtUpOnPeers() {
		l.claim(l.resigned, "")
	}
}

// promote turns the winner's standby into a primary, with the record's quorum in force
// from the first commit.
func (l *leaderRole) promote() {
	l.explainOpening()
	l.bid.accepted(l.term.chosenAt)
	if l.tryOpen(Task{Kind: TaskPromote, Timeline: l.record.Timeline}) {
		l.promoted = true
	}
}

// resume starts a leader that stopped cleanly as a primary again, which keeps
// unlogged tables.
func (l *leaderRole) resume() {
	if l.stoppedByPerson() {
		l.explain(ReasonPaused)
		return
	}
	l.explainOpening()
	if l.term.fence.wal == nil {
		l.fence(0)
		return
	}
	l.wakeAt(l.peersOverdueAt())
	switch {
	case !l.caughtUpOnPeers():
	case !l.floorRaised:
		l.raiseFloor()
	case l.store.settled:
		if l.tryOpen(Task{Kind: TaskResume}) {
			l.floorRaised = false
		}
	}
}

// raiseFloor puts the floor at the end of a stopped leader's WAL. Its last commits may
// have been waiting for standbys when it stopped. They are visible to clients once it
// starts, so no later winner may lack them.
func (l *leaderRole) raiseFloor() {
	l.explain(ReasonWaitingForStore)
	next := *l.record
	next.Floor = l.term.fence.wal.End
	l.floorRaised = l.tryWrite(next)
}

// tryOpen starts a task that makes a primary, with all that must hold from its first commit.
func (l *leaderRole) tryOpen(task Task) bool {
	deadline, leaseLongEnough := l.firstDeadline()
	if !leaseLongEnough || !l.allSaved() {
		return false
	}
	task.Quorum = l.record.Quorum
	if l.record.Demoting {
		task.Quorum = nobody
	}
	task.Deadline = deadline
	task.Confirmation = l.confirmation()
	if !l.tryRun(task) {
		return false
	}
	l.lease.startedWith(deadline)
	return true
}

// serve runs a leader whose PostgreSQL is a primary.
func (l *leaderRole) serve() {
	if l.servingSince == 0 {
		l.servingSince = l.now
	}
	l.noteReplies()
	request := l.pendingRequest()
	switch {
	case l.record.OnTrial() && !l.leaving():
		l.concludeTrial()
	case l.upgrading():
		l.stopForUpgrade()
	case l.record.Demoting:
		l.sayFarewell()
	case l.mustDemote() && !l.stopping():
		l.prepareDemotion()
	case l.leaving():
		l.leave()
	case l.restarting():
		l.restartInPlace()
	case l.canSwitchOverFor(request):
		l.switchOver(request.Candidate)
	case l.shouldYield():
		l.switchOver("")
	case l.portIsUnreachable():
		l.yieldToReachable()
	case l.mustUpgrade():
		l.beginUpgrade()
	case l.mustMove():
		l.beginRound()
	default:
		l.successor = successorState{}
		l.keepServing()
	}
	if l.pg.Stalled > l.spec.FailureTimeout {
		l.explain(ReasonStalled)
	}
	if l.spec.Standby && l.sourceIsForeign() {
		l.explain(ReasonForeignSource)
	}
}

// keepServing is for as long as no stop is near.
func (l *leaderRole) keepServing() {
	l.drain = drainState{}
	if l.record.OnTrial() {
		// No commit may pass before the way back is closed.
		return
	}
	l.adjustVoters()
	l.recordDetachment()
	l.recordUpgradesEnd()
	l.steerOnline()
	l.recordImportsEnd()
}
