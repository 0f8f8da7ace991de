package ha

// drainState follows the poolers' holding of their clients before a planned stop.
type drainState struct {
	since Instant
	// confirmed says that the poolers have answered.
	confirmed bool
	// endedAt is when the leader stopped waiting for them.
	endedAt Instant
}

func (d *drainState) begun() bool { return d.since != 0 }

func (d *drainState) ended() bool { return d.endedAt != 0 }

func (d *drainState) underWay() bool { return d.begun() && !d.ended() }

// Drained says that poolers hold their clients, as a Plan has asked, and that no
// transaction of theirs is running.
func (m *Machine) Drained() { m.leader.drain.confirmed = m.leader.drain.begun() }

// drainClients lets a leader's clients finish before it stops on purpose. That is a
// courtesy: it ends in time whatever happens, and is not repeated while the same
// stop is still held up by something else.
func (l *leaderRole) drainClients() {
	if l.spec.DrainTimeout == 0 {
		return
	}
	if !l.drain.begun() {
		l.drain.since = l.now
	}
	if !l.drain.ended() {
		timeoutAt := l.drain.since.Add(l.spec.DrainTimeout)
		if !l.drain.confirmed && !l.reached(timeoutAt) {
			l.wakeAt(timeoutAt)
			l.holdClients()
			return
		}
		l.drain.endedAt = l.now
	}
	// If the stop does not follow soon, the clients are better off served.
	if releaseAt := l.drain.endedAt.Add(l.spec.FailureTimeout); !l.reached(releaseAt) {
		l.wakeAt(releaseAt)
		l.holdClients()
	}
}

// clientsDrained reports whether the leader need wait for its clients no longer.
func (l *leaderRole) clientsDrained() bool { return l.spec.DrainTimeout == 0 || l.drain.ended() }
