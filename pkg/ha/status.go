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
	// Replay says how soon the member could take over.
	Replay Replay `json:"replay,omitzero"`
	// Spools says that commits may wait for its spool, while its data is dirty.
	Spools bool `json:"spools,omitempty"`

	// FencedWAL is the member's ballot: its WAL, once it is fenced for the record's term.
	// It is zero if the member has no usable data.
	FencedWAL *History `json:"report,omitempty"`
	// Copy says that it is on a copy of its volume, and CopyIsFinal that its ballot has all
	// that the archive adds to that.
	Copy        bool `json:"copy,omitempty"`
	CopyIsFinal bool `json:"copyIsFinal,omitempty"`
	// CopyEnd is where the WAL of a copy ends, even if its server does not run.
	CopyEnd Position `json:"copyEnd,omitzero"`
	// Suspects says that a standby takes the leader for dead.
	Suspects bool `json:"suspects,omitempty"`
	// Unreachable says that a standby hears the leader's agent, and cannot reach its PostgreSQL.
	Unreachable bool `json:"unreachable,omitempty"`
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
	Resigned bool `json:"resigned,omitempty"`
	// Resignation is why, in case a standby's claim comes before its own. No decision rests on it.
	Resignation Cause `json:"resignation,omitempty"`
	Clonable    bool  `json:"clonable,omitempty"`
	OldestWAL   LSN   `json:"oldestWAL,omitempty"`

	// Missed names the members that the leader hears, and whose WAL receivers it does not.
	Missed []string `json:"missed,omitempty"`
	// Successor names the member to which the leader means to hand over. Unready says
	// that this one has come no nearer to being ready for a long time.
	Successor string `json:"successor,omitempty"`
	Unready   bool   `json:"unready,omitempty"`
	// Unserved is how long the leader has not been known to serve.
	Unserved time.Duration `json:"unserved,omitempty"`

	// Holds is WAL that the member is sure to have. Keep, which the leader gives,
	// is the least that any data member holds, or zero if that is not known.
	Holds Position `json:"holds,omitzero"`
	Keep  LSN      `json:"keep,omitempty"`
	// Settled says that no write of the leader's can still replace its Record.
	Settled bool `json:"settled,omitempty"`
	// Arbiter says that it keeps only WAL, and Full that it can take no more.
	Arbiter bool `json:"arbiter,omitempty"`
	Full    bool `json:"full,omitempty"`

	// Relays says that the other members of a standby cluster can take its WAL. Astray says that it
	// cannot take the source's, and Rejoins that it is to be repaired for that.
	Relays  bool `json:"relays,omitempty"`
	Astray  bool `json:"astray,omitempty"`
	Rejoins bool `json:"rejoins,omitempty"`

	// These are as in Postgres.
	SiteSlots         map[string]LSN           `json:"siteSlots,omitzero"`
	FlushTimes        map[string]time.Duration `json:"flushTimes,omitempty"`
	CrowdedOut        Crowding                 `json:"crowdedOut,omitempty"`
	CollationMismatch string                   `json:"collationMismatch,omitempty"`
	Unlogged          string                   `json:"unlogged,omitempty"`

	// CanRun is as in Spec.
	CanRun int    `json:"canRun,omitempty"`
	Mirror Mirror `json:"mirror,omitzero"`

	Leaving      bool    `json:"leaving,omitempty"`
	Strained     bool    `json:"strained,omitempty"`
	NeverLead    bool    `json:"neverLead,omitempty"`
	NeverVote    bool    `json:"neverVote,omitempty"`
	Place        Place   `json:"place,omitzero"`
	Priority     int     `json:"priority,omitempty"`
	WantsPause   bool    `json:"wantsPause,omitempty"`
	WantsStandby bool    `json:"wantsStandby,omitempty"`
	Request      Request `json:"request,omitzero"`
}

// Status gives this member's status as of the last Step.
func (m *Machine) Status() *Status { return &m.status }

// commonStatus gives the part of this member's status that does not depend on its role.
func (v *view) commonStatus() Status {
	rightUpstream := v.record.Standby || v.pg.Upstream == v.leaderAsUpstream()
	status := Status{
		Member:            v.self(),
		Record:            *v.record,
		Data:              v.volume.Data,
		Role:              v.pg.Role,
		End:               v.pg.End,
		Streaming:         v.streams() && rightUpstream,
		Replay:            v.replay(),
		Spools:            v.volume.SpoolVotes && v.identitySaved(),
		FlushTimes:        v.pg.FlushTimes,
		CrowdedOut:        v.pg.CrowdedOut,
		Promoting:         v.pg.Role == RolePrimary && v.running(TaskPromote, TaskResume),
		Copy:              v.volume.CopyOf != "",
		CopyIsFinal:       v.term.replay.counted,
		Clonable:          v.pg.Clonable,
		OldestWAL:         v.pg.OldestWAL,
		Holds:             v.streamsOnFrom(),
		Arbiter:           v.spec.Arbiter,
		CollationMismatch: v.pg.CollationMismatch,
		Unlogged:          v.pg.Unlogged,
		Leaving:           v.stopping(),
		Strained:          v.pg.LowDisk || v.work.keepsFailing(),
		NeverLead:         v.spec.NeverLead,
		NeverVote:         v.spec.NeverVote,
		Place:             v.spec.Place,
		Priority:          v.spec.Priority,
		WantsPause:        v.spec.Paused,
		WantsStandby:      v.spec.Standby,
		Relays:            v.relays(),
		Astray:            v.record.Standby && v.standing().astray(),
		Rejoins:           v.record.Standby && v.mustRejoin(),
		Request:           v.request,
		CanRun:            v.spec.CanRun,
	}
	if v.holdsFormerData() {
		// Its positions mean nothing in the cluster's present WAL.
		status.Data = DataFormer
		status.End = Position{}
		status.Holds = Position{}
		status.Replay = Replay{}
		status.Streaming = false
	}
	// An arbiter must not become a voter before it is ready on disk as well.
	// Otherwise it could come back from a crash and drop WAL that it had acknowledged.
	if v.spec.Arbiter && v.volume.Data == DataReady && v.disk.saved.Data != DataReady {
		status.Data = DataRecovering
	}
	if status.Copy && v.term.fence.wal != nil {
		status.CopyEnd = v.term.fence.wal.End
	}
	if v.pg.Role == RolePrimary && !v.restarting() {
		status.Quiet = v.now.Sub(max(v.pg.Answered, v.woke))
	}
	// A ballot is a promise to take no more WAL from the old leader. It is cast only
	// once the term is saved, so that the promise outlives a crash.
	if v.record.Electing() && v.termSaved() {
		status.FencedWAL = v.ballotWAL()
		status.Replay = v.term.fence.replay
	}
	return status
}

// noWAL is the ballot of a member that has none to offer.
var noWAL History

// ballotWAL leaves out a spool that may not vote, since nobody could stream on from it.
func (v *view) ballotWAL() *History {
	if v.term.fence.wal != nil && v.volume.Data == DataDirty && !v.volume.SpoolVotes {
		return &noWAL
	}
	return v.term.fence.wal
}

// updateStatus adds what the roles have to say.
func (m *Machine) updateStatus() {
	m.withinSide(func() { m.status = m.commonStatus() })
	m.status.Record = *m.record
	if m.isAside() {
		m.status.Mirror = m.aside.mirrorStatus()
	}
	m.status.Suspects = m.standby.suspects
	m.status.Unreachable = m.standby.portIsUnreachable()
	m.status.FetchingFrom = m.candidate.fetchingFrom
	m.status.Restoring = m.restoring() || m.restorer.holding
	m.status.Archival = m.restorer.archival
	m.status.Resigned = m.leader.hasResigned()
	m.status.Resignation = m.leader.resigned
	m.status.Full = m.arbiter.full()
	if m.leads() {
		m.status.Keep = m.heldByAllDataMembers()
		m.status.Settled = m.store.settled
		m.status.SiteSlots = m.pg.SiteSlots
		m.status.Missed = m.leader.missedStandbys()
		m.status.Successor = m.leader.successor.name
		m.status.Unready = m.leader.successorIsStuck()
		m.status.Unserved = m.leader.unserved()
		m.status.Mirror = Mirror{Since: m.record.Aside.Since, Closed: m.leader.closedRound()}
	}
}

// announcement is the last time that the peers were sent this member's status.
type announcement struct {
	at     Instant
	urgent urgentStatus
}

// urgentStatus is the part of a Status whose change cannot wait for a heartbeat.
type urgentStatus struct {
	volume       string
	fetchingFrom string
	record       recordVersion
	data         Data
	role         Role
	fencedWAL    *History
	request      Request
	successor    string
	crowdedOut   Crowding
	mirror       Mirror
	// replayAt is set in an election only.
	replayAt LSN
	flags    [16]bool
}

func (s *Status) urgent() urgentStatus {
	urgent := urgentStatus{
		successor:    s.Successor,
		crowdedOut:   s.CrowdedOut,
		mirror:       s.Mirror,
		volume:       s.Member.Volume,
		fetchingFrom: s.FetchingFrom,
		record:       s.Record.version(),
		data:         s.Data,
		role:         s.Role,
		fencedWAL:    s.FencedWAL,
		request:      s.Request,
		flags: [...]bool{
			s.Streaming, s.Suspects, s.Resigned, s.Clonable, s.Leaving,
			s.Strained, s.WantsPause, s.Restoring, s.Full, s.Promoting, s.Unreachable, s.Unready,
			s.WantsStandby, s.Relays, s.Rejoins, s.CopyIsFinal,
		},
	}
	if s.FencedWAL != nil {
		urgent.replayAt = s.Replay.At
	}
	return urgent
}

// announce has the status sent at every heartbeat, and at once if it has changed in an urgent way.
func (m *Machine) announce() {
	m.updateStatus()
	urgent := m.status.urgent()
	if urgent != m.announced.urgent || m.reached(m.announced.at.Add(m.spec.Heartbeat())) {
		m.announced = announcement{at: m.now, urgent: urgent}
		m.plan.Announce = true
	}
	m.wakeAt(m.announced.at.Add(m.spec.Heartbeat()))
}
