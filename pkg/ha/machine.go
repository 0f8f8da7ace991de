package ha

// Machine makes one member's decisions. Tell it what happened, then call Step.
type Machine struct {
	name   string
	spec   Spec
	random func() uint64
	boot   uint64

	now Instant
	// woke is when this process started or came back from a pause. Silence
	// before then says nothing about others.
	woke Instant

	volume Volume
	// record is the volume's: the newest known from the store, a peer or the disk.
	record *Record
	pg     Postgres
	peers  []*peer
	term   termState

	disk  disk
	store storeView
	work  work
	lease lease

	request Request
	// leaving is when Leave was called, and restarting when Restart was.
	leaving, restarting Instant
	// rewindable is true while dirty data has only been marked, not yet changed.
	rewindable bool
	// staged is the restore in place whose data lies ready.
	staged  uint64
	restore restoreState
	victory *Victory

	plan        Plan
	status      Status
	announced   gist
	announcedAt Instant
	reason      Reason
	voters      []Member
}

// New starts a member from what its volume holds, which is nothing if ID is
// empty. The clock must read above zero.
func New(now Instant, name string, spec Spec, volume Volume, random func() uint64) *Machine {
	m := &Machine{name: name, random: random, boot: random(), now: now, woke: now, volume: volume}
	m.record, m.disk.saved, m.term.since = &m.volume.Record, volume, now
	m.store.wanted = true
	m.SetSpec(spec)
	if volume.ID == "" {
		m.volume.ID = m.newID()
	}
	if volume.Data == "" {
		m.volume.Data = DataEmpty
	}
	return m
}

// SetSpec replaces what the user wants.
func (m *Machine) SetSpec(spec Spec) {
	spec.NeverLead = spec.NeverLead || spec.Arbiter
	m.spec = spec
}

// Step decides what to do next.
func (m *Machine) Step(now Instant) Plan {
	if now.Sub(m.now) > m.spec.FailureTimeout/2 {
		m.woke = now
	}
	m.now, m.plan, m.reason = now, Plan{Wake: Never, Victory: m.victory}, Reason{}
	m.victory = nil
	if m.work.task.Term != m.record.Term {
		m.cancel()
	}
	if m.pg.Role != "" {
		m.decide()
	}
	m.read()
	m.save()
	m.announce()
	return m.plan
}

func (m *Machine) decide() {
	if m.spec.Withheld {
		m.withhold()
		return
	}
	m.forgiveFailures()
	if m.pg.Role == RoleStopped || m.record.Electing() {
		m.restarting = 0
	}
	m.takeUpRestore()
	if m.spec.Arbiter && m.volume.Data == DataEmpty && !m.pg.Blank {
		// Nothing is known of WAL that was found on the volume.
		m.volume.Data = DataDirty
	}
	switch r := m.record; {
	case !m.checkData():
		m.explain(ReasonForeignData)
		m.plan.Left = m.leaving != 0
		if r.Leader == m.self() && !m.pg.Role.writes() {
			m.term.resigned = CausePrimaryExited
		}
		// The files may have been taken from under a server that still runs.
		m.plan.Kill = m.pg.Role.writes() && m.volume.Data == DataReady && r.Leader != m.self()
	case !r.born():
		m.bootstrap()
	case m.restoring():
		m.overturn()
	case r.Standby && m.spec.Arbiter:
		m.standBy()
	case r.Standby:
		m.mirror()
	case r.Leader == m.self():
		m.lead()
	case r.Electing():
		m.elect()
	case m.spec.Arbiter:
		m.arbitrate()
	default:
		m.follow()
	}
	m.tendRecord()
	m.explainLostVolumes()
	if m.pg.LowDisk {
		m.explain(ReasonLowDisk)
	}
}

func (m *Machine) self() Member { return Member{m.name, m.volume.ID} }
