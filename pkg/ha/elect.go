package ha

import "time"

// candidateRole takes a member through an open election: it is fenced, casts its
// ballot, and stands if its turn comes. Who may win is decided in tally.go and
// candidates.go.
type candidateRole struct {
	*actor
	// fetchingFrom names the member whose WAL this one streams in order to win.
	fetchingFrom string
	// fetched is how far that has come.
	fetched Position
	bid     bidState
}

// bidState is this process's attempt to win the term. The leader's role takes it over.
type bidState struct {
	// candidateSince is when this member was first among the candidates.
	candidateSince Instant
	// sent says that a record which names this member was sent to the store.
	sent    bool
	victory Victory
}

func (b *bidState) becameCandidate(now Instant) {
	if b.candidateSince == 0 {
		b.candidateSince = now
	}
}

func (b *bidState) recordSent(openedAt Instant, outageBefore time.Duration, unproven bool) {
	b.sent = true
	b.victory.Detect = outageBefore
	b.victory.Unproven = unproven
	b.victory.Fence = b.candidateSince.Sub(openedAt)
}

func (b *bidState) promotes(standbyCluster bool) { b.victory.OverSource = standbyCluster }

func (b *bidState) accepted(chosenAt Instant) { b.victory.Choose = chosenAt.Sub(b.candidateSince) }

func (c *candidateRole) stopFetching() { c.fetchingFrom = "" }

// step is told whether the election is kept open for a restore in place.
func (c *candidateRole) step(heldForRestore bool) {
	c.explain(ReasonElecting)
	if c.leavesWithoutBallot() {
		c.shutDown()
		return
	}
	if c.term.fence.wal == nil {
		c.beginFence()
		return
	}
	if !c.termSaved() {
		return
	}
	c.rereadDamagedWAL()
	c.refreshReplay()
	c.stopFetching()

	election := c.election()
	election.heldForRestore = heldForRestore
	count := election.tally()
	c.wakeAt(count.changesAt)
	if count.obstacle.Code != "" {
		c.replaceReason(count.obstacle)
	}

	if c.mustReplay(&count) {
		c.replayArchive()
		return
	}
	if c.running(TaskReplay) {
		c.cancelTask()
	}
	if place, isCandidate := election.ownPlace(&count); isCandidate {
		c.bid.becameCandidate(c.now)
		turn := c.turnAt(place, election.hasStragglers()).Add(count.ownHandicap(c.name))
		if c.reached(turn) {
			c.stand(election, &count)
			return
		}
		c.wakeAt(turn)
	}
	c.awaitWinner()
}

// leavesWithoutBallot reports whether a member that is to leave has tried for a lease to cast its
// ballot. Its volume may be broken, and then the election may never end.
func (c *candidateRole) leavesWithoutBallot() bool {
	hasCast := c.term.fence.wal != nil && c.termSaved()
	if !c.leaving() || hasCast || c.running(TaskFence) {
		return false
	}
	return c.reached(max(c.term.since, c.leavingSince).Add(c.record.LeaseDuration))
}

// handingOver reports whether this member was a healthy leader when the election began.
func (v *view) handingOver() bool {
	return v.record.Orderly() && v.record.LastLeader == v.self()
}

// beginFence fences this member for the first time in the term.
func (c *candidateRole) beginFence() {
	if c.handingOver() {
		c.fence(c.handoverGrace())
		return
	}
	if until := c.keepStreamingUntil(); !c.reached(until) {
		c.wakeAt(until)
		return
	}
	c.fence(0)
}

// handoverGrace is short, since every client waits. A leader that is killed then has lost
// nothing, and recovers while another serves. After a loss of the store it is to lead again
// itself, and its shutdown is quicker than its recovery would be.
func (c *candidateRole) handoverGrace() time.Duration {
	if c.record.Cause == CauseStoreLost {
		return WhileItProgresses
	}
	return 2 * c.spec.negligible()
}

// refreshReplay keeps the ballot's account of replay true in an election that lasts.
func (c *candidateRole) refreshReplay() {
	if c.reached(c.term.fence.replayAt.Add(c.spec.FailureTimeout)) {
		c.term.fence.noteReplay(c.now, c.replay())
	}
}

// keepStreamingUntil lets a standby go on streaming while a leader shuts down in good
// order, so that it gets the very last record and nobody needs a rewind.
func (c *candidateRole) keepStreamingUntil() Instant {
	last := c.ballotOf(c.peer(c.record.LastLeader.Name))
	if c.record.Orderly() && last.expected() {
		return c.term.since.Add(c.spec.FailureTimeout)
	}
	return 0
}

// rereadDamagedWAL repeats a fence that could not read the WAL, once in a lease,
// because a person may have mended it.
func (c *candidateRole) rereadDamagedWAL() {
	if !c.term.fence.wal.empty() || c.volume.Data != DataReady {
		return
	}
	againAt := c.term.fence.at.Add(c.record.LeaseDuration)
	c.wakeAt(againAt)
	if c.reached(againAt) {
		c.fence(0)
	}
}

// turnAt lets the best candidate act at once, and each next one a while later,
// in case those before it cannot reach the store or see things otherwise.
func (c *candidateRole) turnAt(place int, stragglers bool) Instant {
	// A member that casts its ballot a moment later need not miss being a voter.
	graceEnd := c.bid.candidateSince.Add(c.spec.FailureTimeout / 10)
	if stragglers && !c.reached(graceEnd) {
		return graceEnd
	}
	return c.bid.candidateSince.Add(time.Duration(place) * c.spec.FailureTimeout)
}

// stand gets this member ready to lead, and then writes it into the record.
func (c *candidateRole) stand(election *election, count *tally) {
	openBy := c.startProvedAt()
	switch {
	case !count.metBy(election.own()):
		c.fetch(election.supplierFor(c.term.fence.wal, count.threshold))
	case !c.term.fence.holds:
		c.fence(0)
	case c.work.busy:
	case c.pg.Role == RoleStopped && c.stoppedByPerson():
		c.explain(ReasonPaused)
	case c.pg.Role == RoleStopped:
		// Start first: a winner that could not start would leave a floor that only it holds.
		c.tryRun(Task{Kind: TaskFollow})
	case c.pg.Role == RoleStarting && !c.reached(openBy):
		c.wakeAt(openBy)
	default:
		c.sendBid(election, count)
	}
}

// startProvedAt gives the time until which a candidate waits for its server to take connections.
// One that meets very many subtransactions takes none until it is promoted.
func (c *candidateRole) startProvedAt() Instant {
	if c.pg.Replaying {
		return c.work.roleSince.Add(c.spec.Heartbeat())
	}
	return c.work.roleSince.Add(c.record.LeaseDuration)
}

// sendBid asks the store to make this member the leader. The compare-and-swap lets
// only one bid in a term succeed.
func (c *candidateRole) sendBid(election *election, count *tally) {
	c.explain(ReasonWaitingForStore)
	next := election.winningRecord(count)
	next.LeaseDuration = c.spec.LeaseDuration
	if c.restoring() {
		next.Restores = c.volume.Restore
	}
	if count.forced {
		next.Epoch = max(next.Epoch, c.term.replay.lastEpoch+1)
	}
	if c.tryWrite(next) {
		c.bid.recordSent(c.term.since, c.outageBeforeTerm(), count.unproven && !c.restoring())
		c.bid.promotes(c.record.Promoting)
	}
}

// fetch streams the missing WAL from a fenced member that has it, and then fences again.
func (c *candidateRole) fetch(supplier *Status) {
	c.fetchingFrom = supplier.Member.Name
	c.explain(ReasonFetching, c.fetchingFrom)
	if c.pg.End.After(c.fetched) {
		// There may be a great deal to fetch, and it is not interrupted while it arrives.
		c.fetched = c.pg.End
		c.term.streamed(c.now)
	}

	if c.pg.Role == RoleStopped && !c.term.fence.holds {
		// The server has died during the fetch. Its ballot may no longer be true, and
		// the supplier would wait for ever if the WAL is too damaged to start from.
		c.fence(0)
		return
	}
	wanted := supplier.FencedWAL
	if c.pg.Upstream != (Upstream{c.record.Term, c.fetchingFrom}) {
		c.beginFetch(wanted)
		return
	}
	arrived := c.pg.End.LSN >= wanted.End.LSN && c.pg.End != c.term.fence.wal.End
	lookAgainAt := c.term.streamedAt.Add(c.spec.FailureTimeout)
	if arrived || c.reached(lookAgainAt) {
		c.fence(0)
		return
	}
	c.wakeAt(lookAgainAt)
}

func (c *candidateRole) beginFetch(wanted *History) {
	if c.stoppedByPerson() {
		c.explain(ReasonPaused)
		return
	}
	if !c.term.fence.holds {
		c.fence(0)
		return
	}
	// The agent takes the WAL, since PostgreSQL would first replay all that it has.
	task := Task{Kind: TaskFollow, From: c.fetchingFrom, Lineage: *wanted, Timeline: wanted.End.Timeline}
	task.StandIn = true
	task.FromFenced = true
	if c.tryRun(task) {
		c.term.fence.lift()
	}
}

// awaitWinner keeps a member that is not standing fenced, and of use to others.
func (c *candidateRole) awaitWinner() {
	needed := c.anyPeerInTerm(func(s *Status) bool { return s.FetchingFrom == c.name })
	overdueAt := c.term.since.Add(c.spec.FailureTimeout)
	c.wakeAt(overdueAt)
	overdue := c.reached(overdueAt)

	if c.leaving() && overdue && !needed {
		c.shutDown()
		return
	}
	if c.volume.Data != DataReady && c.volume.Data != DataRecovering {
		return
	}
	if c.pg.Role == RoleStopped && (needed || overdue) {
		if !c.stoppedByPerson() {
			// The election does not wait for this start, but readers and a fetching peer can use it.
			c.tryRun(Task{Kind: TaskFollow})
			return
		}
		c.explain(ReasonPaused)
	}

	switch {
	case c.copyBecameConsistent():
		c.setData(DataReady)
	case !c.term.fence.holds:
		c.fence(0)
	}
}
