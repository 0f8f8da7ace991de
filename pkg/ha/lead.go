package ha

import "slices"

// lead runs the member that the record names.
func (m *Machine) lead() {
	t := &m.term
	m.keepLease()
	m.vouch()
	if t.resigned == "" {
		t.resigned = m.causeToResign()
	}
	if m.pg.Role.writes() {
		t.idleSince, t.promoted, t.report, t.detached, t.floorRaised = 0, true, nil, false, false
	} else if t.idleSince == 0 {
		t.idleSince = m.now
		t.forgetDrain()
	}

	switch {
	case t.resigned != "":
		m.explain(ReasonWaitingForStore)
		m.plan.Kill = m.pg.Role.writes()
		if m.leaving != 0 && !m.pg.Role.writes() && m.due(m.leaving.Add(m.spec.FailureTimeout)) {
			m.depart()
		} else if m.cancel(); m.acquainted() {
			m.claim(t.resigned, "")
		}
	case m.pg.Role == RolePrimary && !m.running(TaskPromote, TaskResume):
		m.serve()
	case m.leaving != 0:
		m.depart()
	case m.work.busy || m.pg.Role == RolePromoting:
		m.explain(ReasonPromoting)
	case m.justWon():
		m.promote()
	default:
		m.resume()
	}
}

// justWon reports whether the record was written by this process for the WAL
// that it holds now. Anything else must be elected afresh.
func (m *Machine) justWon() bool {
	t := &m.term
	return t.bid && !t.promoted && t.detached && t.report.End == m.record.Lineage.End && m.pg.Role != RoleStopped
}

func (m *Machine) causeToResign() Cause {
	r, t := m.record, &m.term
	switch {
	case m.pg.Role.writes() && m.unconfirmed(), m.stoppedByGuard():
		return CauseLeaderIsolated
	case m.pg.Stalled > r.LeaseDuration && !r.Paused && m.successor("") == nil:
		return CausePrimaryHung
	case !m.pg.Role.writes() && len(r.Quorum.Voters) > 0 && !r.Paused && t.idleSince != 0 && m.silentFor(t.idleSince, 2*m.spec.FailureTimeout):
		// It cannot start, save or reach the store. Perhaps another can.
		return CausePrimaryExited
	case m.pg.Role.writes(), m.running(TaskPromote, TaskResume, TaskStop), m.justWon():
		return ""
	case m.pg.Shutdown == ShutdownAsStandby && !r.served():
		return CausePromotion
	case m.pg.Role != RoleStopped || m.pg.Shutdown != ShutdownAsPrimary || m.volume.Data != DataReady:
		return CausePrimaryExited
	case t.report != nil && !m.holdsEverything():
		return CausePrimaryExited
	}
	return ""
}

// holdsEverything looks for signs that a stopped leader's volume was rolled back.
func (m *Machine) holdsEverything() bool {
	r, held := m.record, m.term.report
	return held.End.Timeline == r.Timeline && held.Contains(r.Floor) &&
		!slices.ContainsFunc(m.peers, func(p *peer) bool { return m.inTerm(p) && p.End.After(held.End) })
}

func (m *Machine) promote() {
	r, t := m.record, &m.term
	m.explain(ReasonPromoting)
	t.victory.Choose = t.chosenAt.Sub(t.decidableAt)
	if deadline, ok := m.firstDeadline(); ok && m.durable() {
		task := Task{
			Kind: TaskPromote, Timeline: r.Timeline, Quorum: r.Quorum,
			Deadline: deadline, Confirmation: m.confirmation(),
		}
		if m.run(task) {
			t.promoted, m.lease.until = true, deadline
		}
	}
}

// resume starts a leader that stopped cleanly as a primary again, which keeps
// unlogged tables. Its last commits were waiting for standbys when it stopped
// and are visible from now on, so the floor must cover them.
func (m *Machine) resume() {
	r, t := m.record, &m.term
	if !m.mayStart() {
		return
	}
	m.explain(ReasonPromoting)
	switch {
	case t.report == nil:
		m.fence(0)
	case !m.acquainted():
	case !t.floorRaised:
		m.explain(ReasonWaitingForStore)
		next := *r
		next.Floor = t.report.End
		t.floorRaised = m.write(next)
	case m.store.settled && m.durable():
		deadline, ok := m.firstDeadline()
		task := Task{Kind: TaskResume, Quorum: r.Quorum, Deadline: deadline, Confirmation: m.confirmation()}
		if ok && m.run(task) {
			t.floorRaised, m.lease.until = false, deadline
		}
	}
}

// serve runs a leader whose PostgreSQL is a primary.
func (m *Machine) serve() {
	if m.term.servingSince == 0 {
		m.term.servingSince = m.now
	}
	request := m.pendingRequest()
	switch {
	case m.leaving != 0 && (m.successor("") != nil || m.record.Paused || m.handoverOverdue()):
		if m.drained() {
			m.depart()
		}
	case m.leaving != 0:
		m.switchOver("")
	case m.restarting != 0:
		if m.readyToStop() {
			m.depart()
		}
	case request.Term != 0 && !request.Force && !m.record.Restored && m.successor(request.Candidate) == nil:
		m.switchOver(request.Candidate)
	case m.spec.NeverLead && !m.record.Paused && !m.record.Restored && m.successor("") == nil:
		m.switchOver("")
	default:
		m.term.forgetDrain()
		m.tendVoters()
	}
	if m.pg.Stalled > m.spec.FailureTimeout {
		m.explain(ReasonStalled)
	}
}
