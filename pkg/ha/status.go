package ha

import "time"

// Status is what a member tells the others, at every heartbeat and every change.
type Status struct {
	Member Member `json:"member"`
	Record Record `json:"record"`
	Data   Data   `json:"data"`
	Role   Role   `json:"role"`
	// Quiet is how long its PostgreSQL has not answered.
	Quiet     time.Duration `json:"quiet,omitempty"`
	End       Position      `json:"end,omitzero"`
	Streaming bool          `json:"streaming,omitempty"`

	// Report is the member's WAL once it is fenced for the record's term. It is
	// zero if the member has no usable data.
	Report *History `json:"report,omitempty"`
	// Suspects says that a standby takes the leader for dead.
	Suspects bool `json:"suspects,omitempty"`
	// FetchingFrom names the member whose WAL this one needs in order to win.
	FetchingFrom string `json:"fetchingFrom,omitempty"`

	// Restoring says that it holds the data of a restore in place, and is to lead.
	Restoring bool `json:"restoring,omitempty"`
	// Archival is its part in archiving the WAL that such a restore leaves behind.
	Archival Archival `json:"archival,omitzero"`

	// Promoting says that PostgreSQL is a primary already, and the task that makes
	// it one has not ended. That can still fail.
	Promoting bool `json:"promoting,omitempty"`

	// Resigned says that the leader is no primary and will not become one.
	Resigned  bool `json:"resigned,omitempty"`
	Clonable  bool `json:"clonable,omitempty"`
	OldestWAL LSN  `json:"oldestWAL,omitempty"`

	// Holds is WAL that the member is sure to have. Keep, which the leader gives,
	// is the least that any data member holds, or zero if that is not known.
	Holds Position `json:"holds,omitzero"`
	Keep  LSN      `json:"keep,omitempty"`
	// Settled says that no write of the leader's can still replace its Record.
	Settled bool `json:"settled,omitempty"`
	// Arbiter says that it keeps only WAL, and Full that it can take no more.
	Arbiter bool `json:"arbiter,omitempty"`
	Full    bool `json:"full,omitempty"`

	// CollationMismatch and Unlogged are as in Postgres.
	CollationMismatch string `json:"collationMismatch,omitempty"`
	Unlogged          string `json:"unlogged,omitempty"`

	Leaving    bool    `json:"leaving,omitempty"`
	Strained   bool    `json:"strained,omitempty"`
	NeverLead  bool    `json:"neverLead,omitempty"`
	NeverVote  bool    `json:"neverVote,omitempty"`
	Priority   int     `json:"priority,omitempty"`
	WantsPause bool    `json:"wantsPause,omitempty"`
	Request    Request `json:"request,omitzero"`
}

// gist is the part of a Status whose change cannot wait for a heartbeat.
type gist struct {
	volume, fetchingFrom string
	edition              edition
	data                 Data
	role                 Role
	report               *History
	request              Request
	flags                [10]bool
}

// Status gives this member's status as of the last Step.
func (m *Machine) Status() *Status { return &m.status }

// describe brings this member's own status up to date.
func (m *Machine) describe() {
	t, pg := &m.term, &m.pg
	m.status = Status{
		Member: m.self(), Record: *m.record, Data: m.volume.Data, Role: pg.Role,
		End: pg.End, Streaming: pg.Streaming && (m.record.Standby || pg.Upstream == Upstream{m.record.Term, m.record.Leader.Name}),
		Suspects: t.suspects, FetchingFrom: t.fetchingFrom,
		Restoring: m.restoring() || m.restore.holding, Archival: t.archival,
		Promoting: pg.Role == RolePrimary && m.running(TaskPromote, TaskResume),
		Resigned:  t.resigned != "", Clonable: pg.Clonable, OldestWAL: pg.OldestWAL,
		Leaving: m.stopping(), Strained: pg.LowDisk || m.work.failures >= strainedAfter,
		NeverLead: m.spec.NeverLead, Priority: m.spec.Priority, WantsPause: m.spec.Paused, Request: m.request,
		Holds: m.holds(), NeverVote: m.spec.NeverVote, Arbiter: m.spec.Arbiter, Full: m.full(),
		CollationMismatch: pg.CollationMismatch, Unlogged: pg.Unlogged,
	}
	if m.record.Leader == m.self() {
		m.status.Keep, m.status.Settled = m.keep(), m.store.settled
	}
	// After a crash, an arbiter that is not ready on disk would drop its WAL.
	if m.spec.Arbiter && m.volume.Data == DataReady && m.disk.saved.Data != DataReady {
		m.status.Data = DataRecovering
	}
	if pg.Role == RolePrimary && m.restarting == 0 {
		m.status.Quiet = m.now.Sub(max(pg.Answered, m.woke))
	}
	if m.record.Electing() && m.promised() {
		m.status.Report = t.report
	}
}

func (m *Machine) announce() {
	m.describe()
	s := &m.status
	now := gist{s.Member.Volume, s.FetchingFrom, s.Record.edition(), s.Data, s.Role, s.Report, s.Request,
		[10]bool{s.Streaming, s.Suspects, s.Resigned, s.Clonable, s.Leaving, s.Strained, s.WantsPause, s.Restoring, s.Full, s.Promoting}}
	if now != m.announced || m.now >= m.announcedAt.Add(m.spec.Heartbeat()) {
		m.announced, m.announcedAt, m.plan.Announce = now, m.now, true
	}
	m.due(m.announcedAt.Add(m.spec.Heartbeat()))
}
