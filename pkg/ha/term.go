package ha

// termState is what several roles need to know of the current term. It is
// forgotten when the term changes.
type termState struct {
	// since is when this process learned of the term, and chosenAt when it learned of its leader.
	since    Instant
	chosenAt Instant
	// confirmedAt is a time at which no later term had been claimed, or none that
	// could end without waiting a whole lease from then.
	confirmedAt Instant
	// leaderAliveAt is the leader's last sign of life.
	leaderAliveAt Instant
	// streamedAt is when this member last streamed, or was told to.
	streamedAt Instant
	// handedOverAt is when the agent last left the taking of WAL to PostgreSQL.
	handedOverAt Instant
	// caughtUpFrom is where the WAL ended before the last TaskCatchUp.
	caughtUpFrom Position

	fence  fenceState
	replay replayState
}

func (t *termState) confirm(at Instant) { t.confirmedAt = max(t.confirmedAt, at) }

func (t *termState) leaderChosen(now Instant) {
	t.chosenAt = now
	t.leaderAliveAt = now
}

func (t *termState) sawLeaderAlive(at Instant) { t.leaderAliveAt = max(t.leaderAliveAt, at) }

func (t *termState) streamed(now Instant) { t.streamedAt = now }

func (t *termState) handedOver(now Instant) { t.handedOverAt = now }

func (t *termState) catchesUpFrom(held Position) { t.caughtUpFrom = held }

// fenceState is the result of this member's last fence in the term.
type fenceState struct {
	// wal is what the fence found on disk. It is nil if there has been no fence, and
	// zero if the member has no usable WAL.
	wal *History
	// holds says that the member has not been set to stream since, so wal is still exact.
	holds bool
	// at is when the last TaskFence ended.
	at Instant
	// replay goes with the ballot, and is as of replayAt. It seldom changes, so that
	// all members put the candidates in the same order.
	replay   Replay
	replayAt Instant
}

func (f *fenceState) done(now Instant, wal History, replay Replay) {
	f.wal = &wal
	f.holds = true
	f.at = now
	f.noteReplay(now, replay)
}

func (f *fenceState) noteReplay(now Instant, replay Replay) {
	f.replay = replay
	f.replayAt = now
}

// doneWithoutData is the fence of a member that has nothing to stop or to read.
func (f *fenceState) doneWithoutData() {
	f.wal = &History{}
	f.holds = true
}

// lift notes that the member may take WAL again. What it had is still on its disk.
func (f *fenceState) lift() { f.holds = false }

// void forgets a fence that says nothing of the data as it is now.
func (f *fenceState) void() {
	f.wal = nil
	f.holds = false
}
