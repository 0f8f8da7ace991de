package ha

import "slices"

// Archival is a member's work of archiving the history that a restore in place leaves.
type Archival struct {
	// End is where that history ends. It is zero if the member has no such work.
	End     Position `json:"end,omitzero"`
	Done    bool     `json:"done,omitempty"`
	Failure string   `json:"failure,omitempty"`
}

// Pending reports whether the WAL up to End is to be archived now.
func (a Archival) Pending() bool { return a.End != (Position{}) && !a.Done && a.Failure == "" }

// restoreState is what a member knows of a restore in place whose data it has staged.
type restoreState struct {
	// holding is set while this member keeps an election open, so that the last
	// WAL can be archived.
	holding bool
	// progressAt is when it began to hold, or last saw a member archiving.
	progressAt Instant
	// failure says why the restore was given up.
	failure string
}

// Archival gives this member's work. While that is pending, the caller sends the
// member's WAL up to its End to every storage, and then calls Archived.
func (m *Machine) Archival() Archival { return m.term.archival }

// Archived ends the pending Archival of a term. The failure is empty if every
// storage now has the WAL up to end.
func (m *Machine) Archived(term Term, end Position, failure string) {
	if term == m.record.Term && end == m.term.archival.End {
		m.term.archival = Archival{End: end, Done: failure == "", Failure: failure}
	}
}

// tendArchival has this member archive its WAL if a restore waits for that.
func (m *Machine) tendArchival() {
	t := &m.term
	var end Position
	if m.record.Electing() && m.awaitsRestore() && !m.restoring() {
		if tail := m.findTail(); tail.known && tail.holder == m.name {
			end = tail.end
		}
	}
	switch {
	case end == t.archival.End:
	case end != (Position{}):
		t.archival = Archival{End: end}
	case t.archival.Pending():
		t.archival = Archival{}
	}
}

// archivalOf gives a member's work in this term.
func (m *Machine) archivalOf(name string) Archival {
	if name == m.name {
		return m.term.archival
	}
	if p := m.peer(name); m.inTerm(p) {
		return p.Archival
	}
	return Archival{}
}

// anyArchival reports whether the work of this member, or of one that is heard, passes a test.
func (m *Machine) anyArchival(test func(Archival) bool) bool {
	return test(m.term.archival) || slices.ContainsFunc(m.peers, func(p *peer) bool {
		return m.hears(p) && m.inTerm(p) && test(p.Archival)
	})
}

// tail is the end of the history that a restore leaves.
type tail struct {
	// known is set once no acknowledged commit beyond end can be had from any member.
	known bool
	end   Position
	// holder is the member that is to archive it. It is empty if no member has any data.
	holder string
	// outOfReach says that the last commits are on an arbiter alone, which runs no archiver.
	outOfReach bool
}

// findTail reads the reports of the open election as for choosing a leader.
func (m *Machine) findTail() tail {
	r := m.record
	// The checks that are shared with elections leave a reason, which is not this member's.
	defer func(reason Reason) { m.reason = reason }(m.reason)

	m.describe()
	reported := m.reported()
	count := &tally{floor: r.Floor}
	var best *Status
	for _, b := range reported {
		count.add(b.Status, b.live)
		if b.live && !b.Arbiter && b.Report.End != (Position{}) && m.archivesBetter(b.Status, best) {
			best = b.Status
		}
	}
	if m.awaitsLastLeader(reported) {
		return tail{}
	}
	proven := m.heardEveryone() && m.settleRequired(count, count.word(r)) && !count.unproven
	switch {
	case proven && best != nil && count.qualifies(best.Report):
	case proven && best != nil && count.holderFor(best.Report) != nil:
		return tail{outOfReach: true}
	case !m.allAccountedFor(reported):
		return tail{}
	case best == nil:
		return tail{known: true}
	}
	return tail{known: true, end: best.Report.End, holder: best.Member.Name}
}

// reported lists the members that have been fenced in this term, with or without WAL.
func (m *Machine) reported() (all []ballot) {
	if m.status.Report != nil {
		all = append(all, ballot{&m.status, true})
	}
	for _, p := range m.peers {
		if m.inTerm(p) && p.Report != nil {
			all = append(all, ballot{&p.Status, m.hears(p)})
		}
	}
	return all
}

// archivesBetter prefers more WAL, and then the restoring member, whose agent is sure
// to know how.
func (m *Machine) archivesBetter(one, other *Status) bool {
	switch {
	case other == nil:
		return true
	case one.Report.End != other.Report.End:
		return one.Report.End.After(other.Report.End)
	case one.Member.Name == m.record.Candidate || other.Member.Name == m.record.Candidate:
		return one.Member.Name == m.record.Candidate
	}
	return one.Member.Name < other.Member.Name
}

// awaitsLastLeader gives the primary the time to stop. It may have acknowledged commits
// that waited for no standby, in sessions that lowered synchronous_commit.
func (m *Machine) awaitsLastLeader(reported []ballot) bool {
	last := m.record.LastLeader.Name
	present := last == m.name || m.hears(m.peer(last))
	hasReported := slices.ContainsFunc(reported, func(b ballot) bool { return b.Member.Name == last })
	return present && !hasReported && !m.due(m.term.since.Add(2*m.record.LeaseDuration))
}

// allAccountedFor reports whether every member is heard, and has either told where
// its WAL ends or has lost its data. A commit that none of them has is gone already.
func (m *Machine) allAccountedFor(reported []ballot) bool {
	for _, name := range m.mayHoldCommits() {
		at := slices.IndexFunc(reported, func(b ballot) bool { return b.Member.Name == name })
		if at < 0 || !reported[at].live {
			return false
		}
		unreadable := reported[at].Data == DataReady && reported[at].Report.End == (Position{})
		if unreadable && !reported[at].Arbiter {
			return false
		}
	}
	return true
}
