package ha

// duty is what a member has to do. It is worked out afresh at every Step, so no
// change of role can be missed.
type duty int

const (
	// dutyWithheld keeps out a member whose data is not what the user asked for.
	dutyWithheld duty = iota
	// dutyAside is that of a member of the side that does not serve in an online upgrade.
	dutyAside
	// dutyFormerData is that of a member whose data is on the other side of an upgrade.
	dutyFormerData
	// dutyForeignData leaves alone a data directory that is unreadable or another cluster's.
	dutyForeignData
	// dutyBootstrap creates the cluster.
	dutyBootstrap
	// dutyRestore takes restored data to the lead.
	dutyRestore
	// dutyFollowSource is every member's in a standby cluster.
	dutyFollowSource
	dutyLead
	dutyElect
	// dutyArbitrate is an arbiter's while another member leads, and dutyFollow a data member's.
	dutyArbitrate
	dutyFollow
)

func (v *view) duty() duty {
	switch {
	case v.spec.Withheld:
		return dutyWithheld
	case v.isAside():
		return dutyAside
	case v.holdsFormerData():
		return dutyFormerData
	case v.dataIsForeign():
		return dutyForeignData
	case !v.record.initialized():
		return dutyBootstrap
	case v.restoring():
		return dutyRestore
	case v.record.Standby:
		return dutyFollowSource
	case v.leads():
		return dutyLead
	case v.record.Electing():
		return dutyElect
	case v.spec.Arbiter:
		return dutyArbitrate
	}
	return dutyFollow
}

// perform lets the role that has the duty take one step.
func (m *Machine) perform(duty duty) {
	switch duty {
	case dutyWithheld:
		m.withhold()
	case dutyAside:
		m.aside.step()
	case dutyFormerData:
		m.former.step()
	case dutyForeignData:
		m.leaveDataAlone()
	case dutyBootstrap:
		m.founder.step()
	case dutyRestore:
		m.restorer.step()
	case dutyFollowSource:
		m.relay.step()
	case dutyLead:
		m.leader.step()
	case dutyElect:
		m.candidate.step(m.restorer.electionIsHeld())
	case dutyArbitrate:
		m.arbiter.step()
	case dutyFollow:
		m.candidate.stopFetching()
		m.follower.step()
	}
}

// mustKillPrimary reports whether a primary that runs on this member must be
// stopped at once. Plan.Kill is decided here and nowhere else.
func (m *Machine) mustKillPrimary(duty duty) bool {
	switch duty {
	case dutyWithheld, dutyFormerData, dutyRestore, dutyFollow:
		return true
	case dutyAside:
		return !m.aside.mayHavePrimary()
	case dutyFollowSource:
		// It was deposed before the cluster was demoted.
		return true
	case dutyLead:
		return m.leader.hasResigned()
	case dutyElect:
		// A leader that hands over shuts down cleanly, so that its standbys get all of its WAL.
		return !m.handingOver()
	case dutyForeignData:
		// The files may have been taken from under this cluster's own server, which
		// must not outlive its term. A server that was never ours is left running.
		return m.volume.Data == DataReady && !m.leads()
	}
	// A founder and an arbiter run no primary that takes clients.
	return false
}

// withhold starts nothing, writes nothing to the store, and leaves the data as it is.
func (a *actor) withhold() {
	a.explain(ReasonSourceMismatch)
	if a.leaving() {
		a.shutDown()
		return
	}
	a.cancelTask()
}

// leaveDataAlone runs no task. A leader whose primary is gone lets the others elect.
func (m *Machine) leaveDataAlone() {
	m.explain(ReasonForeignData)
	m.plan.Left = m.leaving()
	if m.leads() && !m.pg.Role.writes() {
		m.leader.resign(CausePrimaryExited)
	}
}
