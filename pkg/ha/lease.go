package ha

import "slices"

// A leader keeps confirming that its term stands, through its peers or the store. It
// resigns after a lease without that. In async mode the supervisor also holds a
// deadline, because there the winner of an election relies on time alone.

// leaseState follows the deadline at which the supervisor kills the primary.
type leaseState struct {
	// until is the deadline in force: Never if there is none, zero if that is unknown.
	until Instant
	// sending is on its way to the supervisor while busy is set.
	sending Instant
	busy    bool
	retryAt Instant
}

// armed reports whether the supervisor is known to hold a deadline, and is not being told to drop it.
func (s *leaseState) armed() bool {
	disarming := s.busy && s.sending == Never
	return s.until != 0 && s.until != Never && !disarming
}

// startedWith notes the deadline that a new primary was given.
func (s *leaseState) startedWith(deadline Instant) { s.until = deadline }

// LeaseDone ends the Lease of a Plan.
func (m *Machine) LeaseDone(now Instant, ok bool) {
	m.lease.busy = false
	if ok {
		m.lease.until = m.lease.sending
		return
	}
	m.lease.until = 0
	m.lease.retryAt = now.Add(m.spec.Heartbeat())
}

// sendDeadline gives the supervisor a new deadline, unless the last try has only just failed.
func (a *actor) sendDeadline(deadline Instant) {
	if !a.reached(a.lease.retryAt) {
		a.wakeAt(a.lease.retryAt)
		return
	}
	a.lease.busy = true
	a.lease.sending = deadline
	a.plan.Lease = deadline
}

// confirmByStore takes the store's answer as a confirmation, dated to when the request was sent.
//
// A restored record is only some member's copy, and the lost store may have held an election
// that the voters finished by themselves. Any other election would have needed this member's
// ballot or the end of its lease, so a leader that has no voters, or is in async mode, goes on.
func (a *actor) confirmByStore() {
	votersCanElect := len(a.record.Quorum.Voters) > 0 && !a.record.fencedByTime()
	if a.record.Restored && votersCanElect {
		return
	}
	a.term.confirm(a.store.sentAt)
}

// keepLease renews the leader's confirmation, and the deadline that rests on it.
func (l *leaderRole) keepLease() {
	if l.record.Mode == ModeAsync || l.spec.Mode == ModeAsync || l.lease.armed() {
		// Any voter can win by itself, and any member may just have become one.
		l.term.confirm(l.echoedByAllAt())
	}
	if l.alone() {
		l.aloneAt = l.now
	} else {
		// The store is asked only when the peers do not suffice, so that an idle cluster leaves it alone.
		sureAt := l.term.confirmedAt
		if !l.needsDeadline() && !l.lease.armed() {
			sureAt = max(sureAt, l.backedAt())
		}
		l.askStoreAt(sureAt.Add(l.record.LeaseDuration / 4))
	}
	if deadline, changed := l.nextDeadline(); changed {
		l.sendDeadline(deadline)
	}
}

// needsDeadline reports whether the record relies on a deadline, or is about to.
func (l *leaderRole) needsDeadline() bool {
	enteringAsync := l.spec.Mode == ModeAsync && !l.alone()
	return l.record.fencedByTime() || enteringAsync
}

// leaseEnd is a lease after the last confirmation.
func (l *leaderRole) leaseEnd() Instant { return l.term.confirmedAt.Add(l.record.LeaseDuration) }

// nextDeadline gives the deadline that a running primary should have, if it is to be sent now.
func (l *leaderRole) nextDeadline() (deadline Instant, changed bool) {
	if !l.pg.Role.writes() || l.lease.busy {
		return 0, false
	}
	if !l.needsDeadline() {
		// Drop the deadline only when no write that says async can still land.
		return Never, l.store.settled && l.lease.until != Never
	}
	deadline = l.leaseEnd()
	valid := l.term.confirmedAt != 0 && !l.reached(deadline)
	hardlyLater := l.lease.armed() && deadline.Sub(l.lease.until) < l.record.LeaseDuration/10
	return deadline, valid && !hardlyLater
}

// firstDeadline gives the deadline with which a primary starts, and whether that leaves it the time to.
func (l *leaderRole) firstDeadline() (deadline Instant, longEnough bool) {
	if !l.record.fencedByTime() {
		return Never, true
	}
	deadline = l.leaseEnd()
	return deadline, l.term.confirmedAt != 0 && deadline.Sub(l.now) > l.record.LeaseDuration/2
}

// isolatedAt gives the time at which a primary has gone a whole lease without knowing
// that its term stands. The only member of a cluster has nobody to fear.
func (l *leaderRole) isolatedAt() Instant {
	if !l.pg.Role.writes() || l.alone() {
		return Never
	}
	sureAt := max(l.term.confirmedAt, l.term.since, l.backedAt(), l.aloneAt)
	return l.silentAt(sureAt, l.record.LeaseDuration)
}

// echoedAt gives the last time at which the named member knew of no later term.
func (v *view) echoedAt(name string) Instant {
	if p := v.peer(name); p != nil {
		return p.confirmedAt
	}
	return 0
}

// echoedByAllAt gives the last time at which no other member knew of a later term.
func (v *view) echoedByAllAt() Instant {
	earliest := v.now
	for _, names := range [][]string{v.spec.Members, v.record.Members} {
		for _, name := range names {
			if name != v.name {
				earliest = min(earliest, v.echoedAt(name))
			}
		}
	}
	for _, voter := range v.record.Quorum.Voters {
		earliest = min(earliest, v.echoedAt(voter.Name))
	}
	return earliest
}

// echoedByAnyAt gives the last time at which some other member knew of no later term.
func (v *view) echoedByAnyAt() Instant {
	var latest Instant
	for _, p := range v.peers {
		latest = max(latest, p.confirmedAt)
	}
	return latest
}

// backedAt gives the last time at which enough voters to acknowledge a commit
// were with this leader. With nobody to wait for, any peer will do.
func (l *leaderRole) backedAt() Instant {
	quorum := l.record.Quorum
	if l.record.fencedByTime() {
		return 0
	}
	if len(quorum.Voters) == 0 {
		return l.echoedByAnyAt()
	}
	times := make([]Instant, 0, usualMembers)
	for _, voter := range quorum.Voters {
		times = append(times, max(l.repliedAt(voter), l.echoedAt(voter.Name)))
	}
	slices.Sort(times)
	needed := max(1, min(quorum.Acks, len(times)))
	return times[len(times)-needed]
}
