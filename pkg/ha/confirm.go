package ha

import "slices"

// guardLink follows what the leader tells its supervisor's Guard. That keeps a
// primary going whose standbys are silent, while the store or their agents show
// that its term stands.
type guardLink struct {
	// safeAt is the last time at which no other member can have been elected.
	safeAt Instant

	sent   Confirmation
	sentAt Instant
	busy   bool
	// present is false if the supervisor is too old to have a guard.
	present bool
}

func (g *guardLink) wasSafeAt(at Instant) { g.safeAt = max(g.safeAt, at) }

// ConfirmDone ends the Confirm of a Plan, and says whether a guard took it.
func (m *Machine) ConfirmDone(taken bool) {
	m.guard.busy = false
	m.guard.present = taken
}

func (a *actor) sendConfirmation(guard *guardLink, confirmation Confirmation) {
	guard.sent = confirmation
	guard.sentAt = a.now
	guard.busy = true
	a.plan.Confirm = &guard.sent
}

// confirmToGuard passes on to the guard what this member knows of its term.
func (l *leaderRole) confirmToGuard() {
	l.guard.wasSafeAt(max(l.term.confirmedAt, l.echoedByEnoughAt()))
	// An agent that has just started knows less than the guard does, and keeps quiet.
	if !l.pg.Role.writes() || l.guard.safeAt == 0 {
		return
	}

	stale := l.now.Sub(max(l.guard.safeAt, l.term.since)) >= l.record.LeaseDuration/4
	askedLately := l.now.Sub(l.store.sentAt) < l.spec.Heartbeat()
	if l.guard.present && stale && !askedLately {
		l.store.wantRead()
	}

	if next := l.confirmation(); !l.guard.busy && l.worthSending(next) {
		l.sendConfirmation(l.guard, next)
	}
}

// worthSending limits confirmations to about ten in a lease, unless they bring news.
func (l *leaderRole) worthSending(next Confirmation) bool {
	last := l.guard.sent
	interval := l.record.LeaseDuration / 10
	termsChanged := next.Lease != last.Lease || (next.At == Never) != (last.At == Never)
	// The first confirmation after a long silence may come at the last moment, and must not wait.
	muchNewer := next.At.Sub(last.At) >= interval
	return termsChanged || muchNewer || l.now.Sub(l.guard.sentAt) >= interval
}

func (l *leaderRole) confirmation() Confirmation {
	if l.alone() {
		return Confirmation{At: Never, Lease: l.record.LeaseDuration}
	}
	return Confirmation{At: l.guard.safeAt, Lease: l.record.LeaseDuration}
}

// echoedByEnoughAt gives the last time at which enough agents to block any election knew
// of no later term. Replies of WAL receivers are left to the guard: an agent that
// has just started cannot tell how old they are.
func (v *view) echoedByEnoughAt() Instant {
	quorum := v.record.Quorum
	// A write whose result is unknown may have left any member as the only voter.
	votersKnown := v.store.settled
	if !votersKnown || v.record.fencedByTime() || v.alone() {
		return v.echoedByAllAt()
	}
	if len(quorum.Voters) == 0 {
		// Only a forced election can do without this member's ballot, and any peer may know of it.
		return v.echoedByAnyAt()
	}

	times := make([]Instant, len(quorum.Voters))
	for i, voter := range quorum.Voters {
		if p := v.peer(voter.Name); p != nil && p.Member == voter {
			times[i] = p.confirmedAt
		}
	}
	slices.Sort(times)
	return times[min(quorum.overlap(), len(times))-1]
}

// stoppedByGuard reports whether the primary's exit is explained by its isolation.
func (l *leaderRole) stoppedByGuard() bool {
	killed := l.promoted && l.pg.Role == RoleStopped && l.pg.Shutdown == ShutdownCrashed
	if !l.guard.present || !killed {
		return false
	}
	// The guard goes by the last confirmation that it got, which may be a little older.
	sureAt := max(l.guard.safeAt, l.backedAt(), l.term.since)
	return l.now.Sub(sureAt) > l.record.LeaseDuration*3/4
}
