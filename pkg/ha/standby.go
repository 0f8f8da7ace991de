package ha

// standbyRole is what a data member and an arbiter have in common while another
// member leads. They stream from the leader, watch it (suspect.go), and give up
// data that cannot follow it (repair.go).
type standbyRole struct {
	*actor
	// suspects says that this member takes the leader for dead.
	suspects bool
	// leaderRefusedAt is when a probe last found that the leader is no primary.
	leaderRefusedAt Instant
	witness         witness
	port            portWatch
	// copiedInTerm says that the data was cloned or rewound from this term's leader.
	copiedInTerm bool
}

func (s *standbyRole) copyEnded(done bool) { s.copiedInTerm = done }

// attached reports whether PostgreSQL runs, and is set to stream from this term's leader.
func (s *standbyRole) attached() bool {
	return s.pg.Upstream == s.leaderAsUpstream() && s.pg.Role != RoleStopped
}

// receiver says who takes the leader's WAL.
type receiver bool

const (
	// byOwnReceiver is PostgreSQL's, or an arbiter's.
	byOwnReceiver receiver = false
	byStandIn     receiver = true
)

// attach sets this member to stream from the leader, and starts PostgreSQL if need be.
func (s *standbyRole) attach(by receiver) {
	task := s.taskFromLeader(TaskFollow)
	task.StandIn = by == byStandIn
	if s.termSaved() && s.tryRun(task) {
		s.term.fence.lift()
	}
}

// taskFromLeader gives a task that streams or copies from the leader.
func (s *standbyRole) taskFromLeader(kind TaskKind) Task {
	r := s.record
	return Task{Kind: kind, From: r.Leader.Name, Lineage: r.Lineage, Timeline: r.Timeline, Version: r.Version()}
}

// healthyLeader gives the leader's status if it is known to be a healthy primary, or else nil.
func (s *standbyRole) healthyLeader() *peer {
	p := s.peer(s.record.Leader.Name)
	if s.suspects || !s.hearsInTerm(p) || p.Member != s.record.Leader {
		return nil
	}
	if p.Role != RolePrimary || !p.Clonable || p.Resigned {
		return nil
	}
	return p
}

// leaderServedSince reports whether a healthy leader has said since the given time that its primary answers.
func (s *standbyRole) leaderServedSince(since Instant) bool {
	leader := s.healthyLeader()
	return leader != nil && leader.heardAt.Add(-leader.Quiet) > since
}

// stopStandby stops the server, once the leader has had a moment to take it off the
// voters. Otherwise commits would wait for it until the leader noticed.
func (s *standbyRole) stopStandby() {
	countedOn := s.record.Quorum.Has(s.self()) && s.pg.Streaming
	canBeDropped := s.record.Mode != ModeStrict || s.dispensable()
	stopBy := max(s.leavingSince, s.restartingSince).Add(s.spec.FailureTimeout)
	if countedOn && canBeDropped && !s.reached(stopBy) {
		s.wakeAt(stopBy)
		s.explain(ReasonStopping)
		return
	}
	s.shutDown()
}
