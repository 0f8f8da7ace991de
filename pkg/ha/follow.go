package ha

// followerRole runs a data member while another one leads.
type followerRole struct {
	*standbyRole
	// limit is the last measurement of a copy that is not yet consistent.
	limit replayLimit
}

func (f *followerRole) step() {
	f.watchLeader()
	if f.pg.Streaming || f.term.streamedAt == 0 {
		f.term.streamed(f.now)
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
	case f.attached() && f.pg.Streaming:
		// All is well.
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
		f.fence(0)
		return
	}

	held := f.term.fence.wal
	leader := f.healthyLeader()
	pastTheFork := !f.record.continues(held.End)
	tooFarBehind := leader != nil && held.End.LSN < leader.OldestWAL
	switch {
	case held.empty():
		f.giveUpData(byClone)
	case pastTheFork:
		f.giveUpData(byRewind)
	case tooFarBehind:
		f.giveUpData(byClone)
	default:
		f.explain(ReasonConnecting, f.record.Leader.Name)
		f.attach()
	}
}

// mayConnectAt gives the time until which a standby that does not stream is left as it is.
func (f *followerRole) mayConnectAt() Instant {
	switch {
	case f.attached():
		// PostgreSQL keeps trying by itself.
		return f.term.streamedAt.Add(f.voterTimeout())
	case f.pg.Role == RoleStopped && f.dispensable():
		// A start just after an election would take processor time from the members
		// that commits are waiting for.
		return f.term.chosenAt.Add(f.spec.Heartbeat())
	}
	return 0
}
