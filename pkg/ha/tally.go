package ha

import (
	"cmp"
	"slices"
)

// ballot is the status of a member that has reported usable WAL for this term.
// The report stands even if the member has since gone silent.
type ballot struct {
	*Status
	live bool
}

// tally is what the reports of an election allow.
type tally struct {
	reports []ballot
	// A winner must contain floor, and must not end before required.
	floor, required Position
	// candidates can win, at once or after a fetch. The best comes first.
	candidates []ballot
	// stragglers is set while a member that is heard has yet to report.
	stragglers bool
	// unproven is set if a winner may lack acknowledged commits, and forced if
	// that is by a person's order.
	unproven, forced bool
}

// tally counts the reports, and explains why if nobody can win yet.
func (m *Machine) tally() *tally {
	r := m.record
	count := &tally{floor: r.Floor}
	count.add(&m.status, true)
	for _, p := range m.peers {
		if m.inTerm(p) && p.Report != nil {
			count.add(&p.Status, m.hears(p))
		} else if m.hears(p) && p.Member != r.LastLeader {
			count.stragglers = true
		}
	}

	word := count.word(r)
	if m.restoring() {
		m.override(count, word != nil)
		return count
	} else if m.awaitsRestore() {
		m.reason = Reason{ReasonRestoring, []string{r.Candidate}}
		return count
	}
	decidable := m.heardEveryone() && m.settleRequired(count, word)
	if decidable {
		m.nominate(count, word != nil)
	}
	if len(count.candidates) == 0 && r.Cause == CauseForced && r.Candidate == m.name {
		m.override(count, word != nil)
	}
	return count
}

func (t *tally) add(status *Status, live bool) {
	if status.Report.End != (Position{}) {
		t.reports = append(t.reports, ballot{status, live})
	}
}

// word gives the last leader's report. It has stopped, so it holds every commit
// that it acknowledged, unless its volume has been rolled back.
func (t *tally) word(r *Record) *History {
	at := slices.IndexFunc(t.reports, func(b ballot) bool { return b.Member == r.LastLeader })
	if at < 0 || !t.reports[at].Report.Contains(r.Floor) {
		return nil
	}
	word := t.reports[at].Report
	for _, other := range t.reports {
		if end := other.Report.End; end.Timeline == r.Timeline && end.After(word.End) {
			return nil
		}
	}
	return word
}

// heardEveryone is the extra condition after the store was lost: the record may
// be out of date, so only all members together can know where the data is.
func (m *Machine) heardEveryone() bool {
	if !m.record.HearAll {
		return true
	}
	var missing []string
	for _, name := range m.record.Members {
		if p := m.peer(name); name != m.name && (!m.inTerm(p) || p.Report == nil) {
			missing = append(missing, name)
		}
	}
	if len(missing) > 0 {
		m.reason = Reason{ReasonStoreLost, missing}
	}
	return len(missing) == 0
}

// settleRequired finds the lowest position that is sure to be beyond every
// acknowledged commit, and reports whether the old leader is fenced.
func (m *Machine) settleRequired(count *tally, word *History) bool {
	r := m.record
	if !r.served() {
		return m.settlePromotion(count)
	}
	var votes []Position
	var highest Position
	for _, b := range count.reports {
		// A member without the floor is fenced, but its WAL counts for nothing.
		var end Position
		if b.Report.Contains(r.Floor) {
			end = b.Report.End
		}
		if r.Quorum.Has(b.Member) {
			votes = append(votes, end)
		}
		if end.After(highest) && (r.HearAll || b.live && b.Member != r.LastLeader) {
			highest = end
		}
	}
	slices.SortFunc(votes, Position.compare)

	switch overlap := r.Quorum.overlap(); {
	case r.Quorum.Acks > 0 && len(votes) >= overlap:
		count.required = votes[overlap-1]
		if word != nil && count.required.After(word.End) {
			count.required = word.End
		}
	case r.leased() && len(votes) > 0 && !count.serves(r.LastLeader, word) && m.due(m.term.since.Add(r.LeaseDuration)):
		count.required, count.unproven = highest, true
	case word != nil:
		count.required = word.End
	case r.leased() && len(votes) > 0:
		m.reason = Reason{Code: ReasonWaitingForLease}
		return false
	default:
		m.reason = Reason{ReasonWaitingForVoters, count.absent(r)}
		return false
	}
	if r.HearAll && highest.After(count.required) {
		count.required = highest
	}
	return true
}

// serves reports whether the last leader's tail can still be had.
func (t *tally) serves(last Member, word *History) bool {
	return word != nil && slices.ContainsFunc(t.reports, func(b ballot) bool {
		return b.live && b.Report.Contains(word.End) && (b.Member != last || !b.Strained)
	})
}

// absent names the voters and the last leader, less those that have reported.
func (t *tally) absent(r *Record) []string {
	var names []string
	for _, member := range append(slices.Clone(r.Quorum.Voters), r.LastLeader) {
		if !slices.ContainsFunc(t.reports, func(b ballot) bool { return b.Member == member && b.live }) {
			names = append(names, member.Name)
		}
	}
	return names
}

// nominate lists who can win. Preferences order them, and exclude nobody.
func (m *Machine) nominate(count *tally, word bool) {
	r := m.record
	for _, b := range count.reports {
		switch {
		case !b.live || b.NeverLead || b.Leaving:
		case r.Paused && r.Cause != CauseSwitchover && r.Cause != CauseForced && r.Cause != CauseLeaderLost && b.Member != r.LastLeader:
		case count.unproven && !word && !r.Quorum.Has(b.Member):
			// Only a voter's silence is sure to have ended the old lease.
		case count.qualifies(b.Report) || count.holderFor(b.Report) != nil && r.served():
			count.candidates = append(count.candidates, b)
		}
	}
	if len(count.candidates) == 0 {
		m.reason = Reason{ReasonNoCandidate, count.absent(r)}
	}
	// A last leader that is down may be in for a long crash recovery.
	down := func(b ballot) bool { return b.Member == r.LastLeader && b.Role != RoleStandby }
	slices.SortFunc(count.candidates, func(a, b ballot) int {
		return cmp.Or(
			trueFirst(a.Member.Name == r.Candidate, b.Member.Name == r.Candidate),
			trueFirst(!a.Strained, !b.Strained),
			cmp.Compare(m.sortingRank(a.Status), m.sortingRank(b.Status)),
			trueFirst(!down(a), !down(b)),
			trueFirst(r.Cause != CauseSwitchover || a.Member != r.LastLeader, r.Cause != CauseSwitchover || b.Member != r.LastLeader),
			cmp.Compare(b.Priority, a.Priority),
			b.Report.End.compare(a.Report.End),
			a.Member.compare(b.Member))
	})
}

// sortingRank is lowest for a member that sorts text as the databases have recorded.
// Next comes one that differs as the last leader does, which wrote the newest index entries.
func (m *Machine) sortingRank(s *Status) int {
	switch s.CollationMismatch {
	case "":
		return 0
	case m.mismatchOf(m.record.LastLeader.Name):
		return 1
	}
	return 2
}

// mismatchOf gives a member's CollationMismatch as it was last heard.
func (m *Machine) mismatchOf(name string) string {
	if name == m.name {
		return m.status.CollationMismatch
	}
	if p := m.peer(name); p != nil {
		return p.CollationMismatch
	}
	return ""
}

// awaitsBetterSorting reports whether a member that would sort better than this one
// is heard, and has yet to report.
func (m *Machine) awaitsBetterSorting() bool {
	return slices.ContainsFunc(m.peers, func(p *peer) bool {
		reported := m.inTerm(p) && p.Report != nil
		mayLead := p.Data == DataReady && !p.NeverLead && !p.Leaving && p.Member != m.record.LastLeader
		return m.hears(p) && !reported && mayLead && m.sortingRank(&p.Status) < m.sortingRank(&m.status)
	})
}

// override lets a forced candidate win with whatever WAL it can get. Without the
// word it first gives a cut-off leader the time to stop itself.
func (m *Machine) override(count *tally, word bool) {
	wait := m.record.LeaseDuration
	if word {
		wait = m.spec.FailureTimeout
	}
	own := m.status.Report
	if own.End == (Position{}) {
		return
	}
	if !m.due(m.term.since.Add(wait)) {
		m.reason = Reason{Code: ReasonWaitingForLease}
		return
	}
	count.floor, count.required, count.unproven, count.forced = own.End, own.End, true, true
	for _, b := range count.reports {
		if b.live && !b.Strained && !m.restoring() && b.extends(own.End) && b.Report.End.After(count.required) {
			count.required = b.Report.End
		}
	}
	count.candidates = []ballot{{&m.status, true}}
}

func (t *tally) qualifies(held *History) bool {
	return held.Contains(t.floor) && !t.required.After(held.End)
}

// holderFor gives a member that qualifies and from which held can be extended.
func (t *tally) holderFor(held *History) *Status {
	var holder *Status
	for _, b := range t.reports {
		if b.live && t.qualifies(b.Report) && b.extends(held.End) && (holder == nil || b.Role == RoleStandby && holder.Role != RoleStandby) {
			holder = b.Status
		}
	}
	return holder
}

// rank gives a member's place among the candidates, or -1.
func (t *tally) rank(name string) int {
	return slices.IndexFunc(t.candidates, func(b ballot) bool { return b.Member.Name == name })
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
