package ha

import "slices"

// lease tracks the deadline at which the supervisor kills the primary in async mode.
type lease struct {
	// until is the deadline in force: Never if there is none, zero if unknown.
	until, sending Instant
	busy           bool
	retryAt        Instant

	// vouching is for the modes that have no such deadline.
	vouching vouching
}

// LeaseDone ends the Lease of a Plan.
func (m *Machine) LeaseDone(now Instant, ok bool) {
	m.lease.busy, m.lease.until = false, m.lease.sending
	if !ok {
		m.lease.until, m.lease.retryAt = 0, now.Add(m.spec.Heartbeat())
	}
}

// confirm notes that no later term had been claimed at the given time, or none
// that could end without waiting a whole lease from then.
func (m *Machine) confirm(at Instant) { m.term.confirmedAt = max(m.term.confirmedAt, at) }

// confirmByStore takes the store's answer to a request that was sent at the given time.
//
// A restored record is only some member's copy, and the lost store may have held an election
// that the voters finished by themselves. Any other election would have needed this member's
// word or the end of its lease, so a leader that has no voters, or is in async mode, goes on.
func (m *Machine) confirmByStore(sentAt Instant) {
	r := m.record
	votersCanElect := len(r.Quorum.Voters) > 0 && !r.leased()
	if r.Restored && votersCanElect {
		return
	}
	m.confirm(sentAt)
}

// keepLease renews the leader's confirmation, and the deadline that rests on it.
func (m *Machine) keepLease() {
	r, l := m.record, &m.lease
	m.confirm(m.confirmedByPeers())
	timed := r.leased() || m.spec.Mode == ModeAsync && !m.alone()
	// The store is asked only when the peers do not suffice.
	sure := m.term.confirmedAt
	if !timed && !m.armed() {
		sure = max(sure, m.backedAt())
	}
	if !m.alone() && m.due(max(sure.Add(r.LeaseDuration/4), m.store.sentAt.Add(m.spec.Heartbeat()))) {
		m.store.wanted = true
	}

	want := m.term.confirmedAt.Add(r.LeaseDuration)
	switch {
	case !m.pg.Role.writes() || l.busy || m.running(TaskStop):
		return
	case timed:
		if m.term.confirmedAt == 0 || m.armed() && want.Sub(l.until) < r.LeaseDuration/10 || want <= m.now {
			return
		}
	case m.store.settled && l.until != Never:
		want = Never
	default:
		return
	}
	if m.due(l.retryAt) {
		l.busy, l.sending, m.plan.Lease = true, want, want
	}
}

func (m *Machine) armed() bool {
	l := &m.lease
	return l.until != 0 && l.until != Never && (!l.busy || l.sending != Never)
}

// firstDeadline gives the deadline with which a primary may start, if it may.
func (m *Machine) firstDeadline() (Instant, bool) {
	r := m.record
	deadline := m.term.confirmedAt.Add(r.LeaseDuration)
	if !r.leased() {
		return Never, true
	}
	return deadline, m.term.confirmedAt != 0 && deadline.Sub(m.now) > r.LeaseDuration/2
}

// confirmedByPeers gives the last time at which peers that could block any
// election still knew of none.
func (m *Machine) confirmedByPeers() Instant {
	if m.record.Mode == ModeAsync || m.spec.Mode == ModeAsync || m.armed() {
		// Any voter can win by itself, and any member may just have become one.
		return m.echoedByAllAt()
	}
	return 0
}

// echoedByAllAt gives the last time at which no other member knew of a later term.
func (m *Machine) echoedByAllAt() Instant {
	at := func(name string) Instant {
		if p := m.peer(name); p != nil {
			return p.confirmedAt
		}
		return 0
	}
	all := m.now
	for _, names := range [][]string{m.spec.Members, m.record.Members} {
		for _, name := range names {
			if name != m.name {
				all = min(all, at(name))
			}
		}
	}
	for _, voter := range m.record.Quorum.Voters {
		all = min(all, at(voter.Name))
	}
	return all
}

// unconfirmed reports whether the leader has gone a whole lease without knowing
// that its term stands. The only member of a cluster has nobody to fear.
func (m *Machine) unconfirmed() bool {
	return !m.alone() && m.silentFor(max(m.term.confirmedAt, m.term.since, m.backedAt()), m.record.LeaseDuration)
}

// backedAt gives the last time at which enough voters to acknowledge a commit
// were with this leader. With nobody to wait for, any peer will do.
func (m *Machine) backedAt() Instant {
	q := m.record.Quorum
	if m.record.leased() {
		return 0
	}
	times := make([]Instant, 0, 16)
	for _, p := range m.peers {
		if len(q.Voters) == 0 {
			times = append(times, p.confirmedAt)
		}
	}
	for _, voter := range q.Voters {
		at := m.repliedAt(voter)
		if p := m.peer(voter.Name); p != nil {
			at = max(at, p.confirmedAt)
		}
		times = append(times, at)
	}
	if len(times) == 0 {
		return 0
	}
	slices.Sort(times)
	return times[len(times)-max(1, min(q.Acks, len(q.Voters)))]
}

func (m *Machine) alone() bool {
	return len(m.spec.Members) <= 1 && len(m.record.Quorum.Voters) == 0
}
