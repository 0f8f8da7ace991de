package ha

import "slices"

// vouching tracks what the leader tells its supervisor's Guard. That keeps a
// primary going whose standbys are silent, while the store or their agents show
// that its term stands.
type vouching struct {
	// safeAt is the last time at which no other member can have been elected.
	safeAt Instant

	sent   Confirmation
	sentAt Instant
	busy   bool
	// guarded is false if the supervisor is too old to have a guard.
	guarded bool
}

// ConfirmDone ends the Confirm of a Plan, and says whether a guard took it.
func (m *Machine) ConfirmDone(taken bool) {
	m.lease.vouching.busy = false
	m.lease.vouching.guarded = taken
}

// vouch passes on to the guard what this member knows of its term.
func (m *Machine) vouch() {
	v, lease := &m.lease.vouching, m.record.LeaseDuration
	v.safeAt = max(v.safeAt, m.term.confirmedAt, m.echoedAt())
	// An agent that has just started knows less than the guard does.
	if !m.pg.Role.writes() || v.safeAt == 0 {
		return
	}

	stale := m.now.Sub(max(v.safeAt, m.term.since)) >= lease/4
	if v.guarded && stale && m.now.Sub(m.store.sentAt) >= m.spec.Heartbeat() {
		m.store.wanted = true
	}

	next := m.confirmation()
	termsChanged := next.Lease != v.sent.Lease || (next.At == Never) != (v.sent.At == Never)
	// The first confirmation after a long silence may come at the last moment, and must not wait.
	muchNewer := next.At.Sub(v.sent.At) >= lease/10
	if !v.busy && (termsChanged || muchNewer || m.now.Sub(v.sentAt) >= lease/10) {
		v.sent = next
		v.sentAt = m.now
		v.busy = true
		m.plan.Confirm = &v.sent
	}
}

func (m *Machine) confirmation() Confirmation {
	if m.alone() {
		return Confirmation{At: Never, Lease: m.record.LeaseDuration}
	}
	return Confirmation{At: m.lease.vouching.safeAt, Lease: m.record.LeaseDuration}
}

// echoedAt gives the last time at which enough agents to block any election knew
// of no later term. Replies of WAL receivers are left to the guard: an agent that
// has just started cannot tell how old they are.
func (m *Machine) echoedAt() Instant {
	quorum := m.record.Quorum
	// A write whose result is unknown may have left any member as the only voter.
	votersKnown := m.store.settled
	if !votersKnown || m.record.leased() || m.alone() {
		return m.echoedByAllAt()
	}

	if len(quorum.Voters) == 0 {
		// Only a forced election can do without this member's word, and any peer may know of it.
		var latest Instant
		for _, p := range m.peers {
			latest = max(latest, p.confirmedAt)
		}
		return latest
	}
	times := make([]Instant, len(quorum.Voters))
	for i, voter := range quorum.Voters {
		if p := m.peer(voter.Name); p != nil && p.Member == voter {
			times[i] = p.confirmedAt
		}
	}
	slices.Sort(times)
	return times[min(quorum.overlap(), len(times))-1]
}

// stoppedByGuard reports whether the primary's exit is explained by its isolation.
func (m *Machine) stoppedByGuard() bool {
	v := &m.lease.vouching
	killed := m.term.promoted && m.pg.Role == RoleStopped && m.pg.Shutdown == ShutdownCrashed
	// The guard goes by the last confirmation that it got, which may be a little older.
	isolated := m.now.Sub(max(v.safeAt, m.backedAt(), m.term.since)) > m.record.LeaseDuration*3/4
	return v.guarded && killed && isolated
}
