package ha

// Machine makes one member's decisions. Tell it what happened, then call Step.
// It takes the events in, and leaves the deciding to its roles.
type Machine struct {
	actor

	// A new term resets these.
	founder   founderRole
	candidate candidateRole
	leader    leaderRole
	standby   standbyRole
	follower  followerRole
	arbiter   arbiterRole
	relay     sourceRole
	former    formerRole
	aside     asideRole

	// These outlive a term.
	restorer  restorerRole
	guard     guardLink
	announced announcement
	// victory is for the next Plan.
	victory *Victory
}

// New starts a member from what its volume holds, which is nothing if ID is
// empty. The clock must read above zero.
func New(now Instant, name string, spec Spec, volume Volume, random func() uint64) *Machine {
	m := &Machine{}
	m.random = random
	m.view = view{
		name:   name,
		boot:   random(),
		now:    now,
		woke:   now,
		volume: volume,
		record: &m.volume.Record,
		disk:   diskState{saved: volume},
		store:  storeState{readWanted: true},
	}
	m.rewindTo = volume.RewindTo
	m.restorer = restorerRole{actor: &m.actor, candidate: &m.candidate}
	m.beginTerm(now)
	m.SetSpec(spec)
	if volume.ID == "" {
		m.volume.ID = NewID(random())
	}
	if volume.Data == "" {
		m.volume.Data = DataEmpty
	}
	return m
}

// SetSpec replaces what the user wants.
func (m *Machine) SetSpec(spec Spec) {
	spec.NeverLead = spec.NeverLead || spec.Arbiter
	m.wanted = spec
	m.takeSide()
}

// Step decides what to do next.
func (m *Machine) Step(now Instant) Plan {
	m.beginStep(now)
	// A copy of the source does not depend on who leads the standby cluster.
	copiesSource := m.record.Standby && m.work.task.From == Source
	if m.work.task.Term != m.record.Term && !copiesSource {
		m.cancelTask()
	}
	if m.work.outdated {
		m.cancelTask()
	}
	if observed := m.pg.Role != ""; observed {
		m.decide()
	}
	m.readStore()
	m.saveVolume()
	m.announce()
	return m.plan
}

func (m *Machine) beginStep(now Instant) {
	// Steps come at every heartbeat, so a much longer gap means that the process was paused.
	if now.Sub(m.now) > m.spec.FailureTimeout/2 {
		m.woke = now
	}
	m.now = now
	m.plan = Plan{Wake: Never, Victory: m.victory}
	m.reason = Reason{}
	m.victory = nil
}

// decide brings the member's own state up to date, and then does its duty.
func (m *Machine) decide() {
	if !m.spec.Withheld {
		m.forgiveFailures()
		m.endRestart()
		m.restorer.prepare()
		m.reconcileData()
		m.noteSource()
		m.noteJoining()
	}

	duty := m.duty()
	m.perform(duty)
	m.plan.Kill = m.pg.Role.writes() && m.mustKillPrimary(duty)

	if !m.spec.Withheld {
		m.maintainRecord()
		m.explainLostVolumes()
		if m.pg.LowDisk {
			m.explain(ReasonLowDisk)
		}
	}
}

// learn takes a record as the newest.
func (m *Machine) learn(now Instant, next *Record) {
	if next.Term != m.record.Term || next.Cluster != m.record.Cluster {
		m.beginTerm(now)
	}
	if next.Leader != m.record.Leader {
		m.term.leaderChosen(now)
	}
	sidesChange := next.Aside.Since != m.record.Aside.Since
	if sidesChange && (m.isAside() || next.Aside.Has(m.name)) {
		m.changeSide()
	}
	*m.record = *next
	m.takeSide()
}

// changeSide drops a copy that is being made, since its source may now be another.
func (m *Machine) changeSide() {
	m.aside = asideRole{followerRole: &m.follower}
	m.former = formerRole{standbyRole: &m.standby}
	m.work.outdated = m.work.busy
	if m.volume.Data == DataDirty {
		m.markForRepair(byClone)
	}
}

// beginTerm forgets all that was true of the last term only.
func (m *Machine) beginTerm(now Instant) {
	m.term = termState{since: now}
	m.founder = founderRole{actor: &m.actor}
	m.candidate = candidateRole{actor: &m.actor}
	m.leader = leaderRole{actor: &m.actor, bid: &m.candidate.bid, guard: &m.guard}
	m.standby = standbyRole{actor: &m.actor}
	m.follower = followerRole{standbyRole: &m.standby}
	m.arbiter = arbiterRole{standbyRole: &m.standby}
	m.relay = sourceRole{actor: &m.actor}
	m.former = formerRole{standbyRole: &m.standby}
	m.aside = asideRole{followerRole: &m.follower}
	m.restorer.beginTerm()
}
