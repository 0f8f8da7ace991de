package ha

// followerRole runs a data member while another one leads.
type followerRole struct {
	*standbyRole
	standIn standInState
	// flushed is as in flushForUpgrade.
	flushed bool
}

func (f *followerRole) step() {
	f.watchLeader()
	f.keepCopy()
}

func (f *followerRole) keepCopy() {
	if f.pg.Streaming || f.term.streamedAt == 0 {
		f.term.streamed(f.now)
	}
	if leader := f.healthyLeader(); leader != nil && leader.Successor == f.name {
		f.hastenReplay()
	}

	switch data := f.volume.Data; {
	case f.stopping():
		f.stopStandby()
	case f.record.Leader.Name == f.name:
		// The record names this member's former volume. There is nobody to follow
		// until the others have noticed, and elected another leader.
	case data == DataEmpty || data == DataDirty:
		f.repair()
	case data == DataRecovering:
		f.recoverCopy()
	default:
		f.flushForUpgrade()
		f.keepStreaming()
	}
}

func (f *followerRole) keepStreaming() {
	switch {
	case f.running(TaskCatchUp):
		f.keepCatchingUp()
	case f.attached() && f.streams():
		if f.pg.Role == RoleStarting {
			f.explain(ReasonNotOpen)
		}
		f.endStandIn()
	case f.pg.Role == RoleStopped && f.stoppedByPerson():
		f.explain(ReasonPaused)
	default:
		f.connect()
	}
}

// connect gets a standby that does not stream to do so, or finds that it needs repair.
func (f *followerRole) connect() {
	if at := f.mayConnectAt(); !f.reached(at) {
		f.wakeAt(at)
		f.explain(ReasonConnecting, f.record.Leader.Name)
		return
	}
	if !f.term.fence.holds || f.pg.Role.writes() {
		// Only a fence gives an exact position, and only that tells whether streaming can work.
		f.explain(ReasonConnecting, f.record.Leader.Name)
		f.noteFailedReceiver()
		f.fence(0)
		return
	}

	held := f.term.fence.wal
	pastTheFork := !f.record.continues(held.End)
	switch {
	case held.empty():
		f.giveUpData(byClone)
	case pastTheFork:
		f.leaveDeadBranch(held.Common(f.record.history()).LSN)
	case f.leaderHasDropped(held.End.LSN) && f.mayCatchUp(held.End):
		f.catchUp(held.End)
	case f.leaderHasDropped(held.End.LSN):
		f.giveUpData(byClone)
	default:
		f.explain(ReasonConnecting, f.record.Leader.Name)
		f.attach(f.bestReceiver())
	}
}

// leaderHasDropped reports whether the leader is known to lack the WAL at a position.
func (f *followerRole) leaderHasDropped(lsn LSN) bool {
	leader := f.healthyLeader()
	return leader != nil && lsn < leader.OldestWAL
}

// mayConnectAt gives the time until which a standby that does not stream is left as it is.
func (f *followerRole) mayConnectAt() Instant {
	switch {
	case f.attached() && !f.pg.StandsIn && f.leaderServedSince(f.term.streamedAt):
		// PostgreSQL tries again only once it has nothing to replay.
		return f.term.streamedAt.Add(f.receiverTimeout())
	case f.attached():
		return f.term.streamedAt.Add(f.voterTimeout())
	case f.pg.Role == RoleStopped && f.dispensable():
		// A start just after an election would take processor time from the members
		// that commits are waiting for.
		return f.term.chosenAt.Add(f.spec.Heartbeat())
	}
	return 0
}
