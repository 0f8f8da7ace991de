package ha

import (
	"slices"
	"time"
)

// elect takes this member through an open election.
func (m *Machine) elect() {
	r, t := m.record, &m.term
	m.explain(ReasonElecting)
	handingOver := r.Orderly() && r.LastLeader == m.self()
	m.plan.Kill = m.pg.Role.writes() && !handingOver
	if t.report == nil {
		if handingOver {
			m.fence(r.LeaseDuration)
		} else if !m.awaitsWord() {
			m.fence(0)
		}
		return
	}
	if !m.promised() {
		return
	}
	if t.report.End == (Position{}) && m.volume.Data == DataReady && m.due(t.fencedAt.Add(r.LeaseDuration)) {
		// A person may have mended the WAL.
		m.fence(0)
	}

	m.describe()
	count := m.tally()
	t.fetchingFrom = ""
	if rank := count.rank(m.name); rank >= 0 && m.myTurn(count, rank) {
		m.stand(count)
		return
	}
	needed := slices.ContainsFunc(m.peers, func(p *peer) bool { return m.hears(p) && m.inTerm(p) && p.FetchingFrom == m.name })
	overdue := m.due(t.since.Add(m.spec.FailureTimeout))
	switch {
	case m.leaving != 0 && overdue && !needed:
		m.depart()
	case m.volume.Data != DataReady && m.volume.Data != DataRecovering:
	case m.pg.Role == RoleStopped && (needed || overdue) && m.mayStart():
		// Nobody waits for this start, but readers and a fetching peer can use it.
		m.run(Task{Kind: TaskFollow})
	case m.volume.Data == DataRecovering && m.pg.Role == RoleStandby && !m.spec.Arbiter:
		m.setData(DataReady)
	case !t.detached:
		m.fence(0)
	}
}

// awaitsWord lets a standby go on streaming while a leader shuts down in good
// order, so that it gets the very last record and nobody needs a rewind.
func (m *Machine) awaitsWord() bool {
	last := m.peer(m.record.LastLeader.Name)
	return m.record.Orderly() && m.hears(last) && (!m.inTerm(last) || last.Report == nil) &&
		!m.due(m.term.since.Add(m.spec.FailureTimeout))
}

// fence stops this member from making or taking WAL, and finds where its WAL ends.
func (m *Machine) fence(grace time.Duration) {
	if m.volume.Data != DataReady {
		m.term.report, m.term.detached = &History{}, true
		return
	}
	m.run(Task{Kind: TaskFence, Grace: grace})
}

// myTurn lets the best candidate act at once, and each next one a while later,
// in case those before it cannot reach the store or see things otherwise.
func (m *Machine) myTurn(count *tally, rank int) bool {
	t := &m.term
	if t.decidableAt == 0 {
		t.decidableAt = m.now
	}
	// A member that reports a moment later need not miss being a voter.
	if count.stragglers && !m.due(t.decidableAt.Add(m.spec.FailureTimeout/10)) {
		return false
	}
	if asked := m.peer(m.record.Candidate); m.hears(asked) && (!m.inTerm(asked) || asked.Report == nil) {
		// The one that was asked for keeps the first place while it is being fenced.
		rank++
	}
	if m.record.Candidate != m.name && m.awaitsBetterSorting() {
		rank++
	}
	return m.due(t.decidableAt.Add(time.Duration(rank) * m.spec.FailureTimeout))
}

// stand gets this member ready to lead, and then writes it into the record.
func (m *Machine) stand(count *tally) {
	r, t := m.record, &m.term
	switch {
	case !count.qualifies(t.report):
		m.fetch(count)
	case !t.detached:
		m.fence(0)
	case m.work.busy:
	case m.pg.Role == RoleStopped:
		// A winner that could not start would leave a floor that only it holds.
		if m.mayStart() {
			m.run(Task{Kind: TaskFollow})
		}
	case m.pg.Role == RoleStarting && !m.due(m.work.roleSince.Add(r.LeaseDuration)):
		// One with very many subtransactions opens only when it is promoted.
	default:
		m.explain(ReasonWaitingForStore)
		if m.write(m.choice(count)) {
			t.bid = true
			t.victory.Unproven = count.unproven && !m.restoring()
			t.victory.Fence = t.decidableAt.Sub(t.since)
		}
	}
}

// fetch streams the missing WAL from a fenced member that has it.
func (m *Machine) fetch(count *tally) {
	t := &m.term
	holder := count.holderFor(t.report)
	t.fetchingFrom = holder.Member.Name
	m.explain(ReasonFetching, t.fetchingFrom)
	if holder.Arbiter && m.pg.Streaming {
		// It may have a great deal to give, and each new start goes back to a segment's beginning.
		t.streamedAt = m.now
	}
	switch {
	case m.pg.Upstream != Upstream{m.record.Term, t.fetchingFrom}:
		if m.mayStart() && m.run(Task{Kind: TaskFollow, From: t.fetchingFrom, Lineage: *holder.Report, Timeline: holder.Report.End.Timeline}) {
			t.detached = false
		}
	case m.pg.End.LSN >= holder.Report.End.LSN && m.pg.End != t.report.End, m.due(t.streamedAt.Add(m.spec.FailureTimeout)):
		m.fence(0)
	}
}

// unknownTimelines is more elections than a member is likely to have missed.
const unknownTimelines = 32

// choice is the record that makes this member the leader.
func (m *Machine) choice(count *tally) Record {
	next, held := *m.record, *m.term.report
	var voters []Member
	for _, report := range count.reports {
		next.Timeline = max(next.Timeline, report.Report.End.Timeline)
		if report.Member != m.self() && report.live && !report.Leaving && !report.Full && !report.NeverVote && held.Contains(report.Report.End) {
			voters = append(voters, report.Member)
		}
	}
	slices.SortFunc(voters, Member.compare)
	next.Timeline++
	if count.forced && next.HearAll {
		// Members that are away may have taken numbers that only the lost record knew.
		next.Timeline += unknownTimelines
	}
	next.Leader, next.Lineage, next.Floor, next.HearAll = m.self(), held, held.End, false
	next.Quorum = quorumOf(next.Mode, next.WantedAcks, voters)
	next.LeaseDuration = m.spec.LeaseDuration
	if !slices.Contains(next.Members, m.name) {
		next.Members = append(slices.Clone(next.Members), m.name)
	}
	if count.forced {
		next.Epoch++
	}
	if m.restoring() {
		next.Restores = m.volume.Restore
	}
	return next
}
