package ha

import (
	"slices"
	"time"
)

// The tally is a pure function of an election. It keeps these invariants, unless it
// says that its result is unproven:
//
//   - Safety. A history that meets the threshold contains the record's floor, and
//     every commit that Acks of the record's voters hold. So it contains every commit
//     that the last leader has acknowledged.
//   - Fencing. There is a threshold only when the last leader can acknowledge no
//     more: it has cast a ballot itself, or fewer than Acks of its voters have not.
//   - Progress. The threshold is the lowest that the ballots prove safe, so that as
//     many members as possible can win. It is higher only after a loss of the store,
//     and for a short while after a leader has handed over.

// election is all that a tally depends on.
type election struct {
	record *Record
	// members holds this member first, and then each peer that has ever been heard.
	members []ballot

	now Instant
	// openedAt is when this member learned of the election.
	openedAt       Instant
	failureTimeout time.Duration

	// restoring says that this member holds the data of a restore in place.
	restoring bool
	// heldForRestore says that the election is kept open for a member that will.
	heldForRestore bool
}

// ballot is one member's part in an election.
type ballot struct {
	*Status
	// cast says that the member has been fenced in this term, and has said where its
	// WAL ends. That stands even if the member has since gone silent.
	cast  bool
	heard bool
	// end is the position by which a cast ballot is compared with others. See Record.reservedEnd.
	end Position
	// delay is how long a candidate would need to take writes. It is set in tally.candidates only.
	delay time.Duration
}

// newBallot reads a status. A ballot counts only in its own term, because the member
// may have streamed and acknowledged more since an earlier one.
func newBallot(record *Record, status *Status, heard bool) ballot {
	sameTerm := status.Record.Term == record.Term && status.Record.Cluster == record.Cluster
	b := ballot{Status: status, cast: sameTerm && status.FencedWAL != nil, heard: heard}
	if b.cast {
		b.end = record.reservedEnd(b.wal())
	}
	return b
}

// wal is what the member held when it was fenced. The ballot must have been cast.
func (b ballot) wal() *History { return b.FencedWAL }

// usable reports whether the ballot was cast by a member that has any WAL.
func (b ballot) usable() bool { return b.cast && !b.wal().empty() }

// expected reports whether the ballot is likely to be cast in a moment.
func (b ballot) expected() bool { return b.heard && !b.cast }

// election gathers what this member knows of the open election.
func (v *view) election() *election {
	own := v.commonStatus()
	members := make([]ballot, 0, 1+len(v.peers))
	members = append(members, newBallot(v.record, &own, true))
	for _, p := range v.peers {
		members = append(members, v.ballotOf(p))
	}
	return &election{
		record:         v.record,
		members:        members,
		now:            v.now,
		openedAt:       v.term.since,
		failureTimeout: v.spec.FailureTimeout,
		restoring:      v.restoring(),
	}
}

func (v *view) ballotOf(p *peer) ballot {
	if p == nil {
		return ballot{}
	}
	return newBallot(v.record, &p.Status, v.hears(p))
}

func (e *election) own() ballot { return e.members[0] }

// named gives a member's ballot. For an unknown member it is neither cast nor heard.
func (e *election) named(name string) ballot {
	for _, b := range e.members {
		if b.Member.Name == name {
			return b
		}
	}
	return ballot{}
}

// usable yields the ballots that count.
func (e *election) usable(yield func(ballot) bool) {
	for _, b := range e.members {
		if b.usable() && !yield(b) {
			return
		}
	}
}

// hasStragglers reports whether a member other than the last leader is still being fenced.
func (e *election) hasStragglers() bool {
	return slices.ContainsFunc(e.members, func(b ballot) bool {
		return b.expected() && b.Member != e.record.LastLeader
	})
}

// ballotsAreOnTheirWay reports whether the election is young, and a member is still being fenced.
func (e *election) ballotsAreOnTheirWay() bool {
	young := e.now < e.openedAt.Add(e.failureTimeout)
	return young && slices.ContainsFunc(e.members, ballot.expected)
}

// threshold is the WAL that a winner must hold.
type threshold struct {
	// A winner must contain floor, and must not end before required.
	floor    Position
	required Position
	// unproven is set if a winner may lack acknowledged commits all the same, and
	// forced if that is by a person's order.
	unproven bool
	forced   bool
	// ofCopies is set with both, if every member is on a copy of its volume.
	ofCopies bool
}

// metBy reports whether a member may win with the WAL in its ballot. The floor is judged by
// ancestry, because a higher position can lie on a branch that was abandoned.
func (t threshold) metBy(b ballot) bool {
	return b.wal().Contains(t.floor) && !t.required.After(b.end)
}

// tally is what the ballots of an election allow.
type tally struct {
	// decided says that the last leader is fenced, and the threshold is known.
	decided bool
	threshold
	// candidates can win, at once or after a fetch. The best comes first.
	candidates []ballot
	// obstacle says what keeps the election from ending in the ordinary way, if anything.
	obstacle Reason
	// changesAt is when time alone may change the result. It is zero if it cannot.
	changesAt Instant
	// replays says that the election has no ordinary end, so that members on copies are to replay the archive.
	replays bool
}

// ownHandicap is how much longer than the first candidate the named one would need to take
// writes. It gives the first that much more time, and goes on replaying meanwhile.
func (t *tally) ownHandicap(name string) time.Duration {
	place := slices.IndexFunc(t.candidates, func(b ballot) bool { return b.Member.Name == name })
	return max(0, t.candidates[place].delay-t.candidates[0].delay)
}

// tally counts the ballots. This member must have cast its own.
func (e *election) tally() tally {
	if e.restoring {
		return e.forceWin(tally{})
	}
	if e.heldForRestore {
		return tally{obstacle: Reason{ReasonRestoring, []string{e.record.Candidate}}}
	}

	count := e.findThreshold(e.hasStragglers())
	if count.decided {
		count.candidates = e.candidates(count.threshold)
		if len(count.candidates) == 0 {
			count.obstacle = Reason{ReasonNoCandidate, e.absent()}
		}
	}
	if len(count.candidates) == 0 && count.obstacle.Code != "" && count.obstacle.Code != ReasonWaitingForLease {
		count = e.tallyOfCopies(count)
	}
	// Even a forced election loses nothing if it can end in the ordinary way.
	forced := e.record.Cause == CauseForced && e.record.Candidate == e.own().Member.Name
	if forced && len(count.candidates) == 0 {
		return e.forceWin(count)
	}
	return count
}

// findThreshold finds the lowest position that is sure to be beyond every
// acknowledged commit, or else says what is missing for that.
func (e *election) findThreshold(stragglers bool) tally {
	if missing := e.missingAfterStoreLoss(); len(missing) > 0 {
		return tally{obstacle: Reason{ReasonStoreLost, missing}}
	}
	if !e.record.hasHadPrimary() {
		return e.thresholdForFirstPrimary(stragglers)
	}
	count := e.thresholdAfterPrimary()
	if count.decided && e.record.HearAll {
		// The record may be out of date, so any member may have been a voter or the leader.
		count.required = later(count.required, e.furthest())
	}
	if count.decided && e.record.movesLeader() {
		return e.requiringAllOfLeader(count)
	}
	return count
}

// requiringAllOfLeader has the winner fetch what a leader that hands over did not get to send.
// That saves the commits which waited for no standby, and spares the leader a rewind.
// It is given up in time, since no promise rests on it.
func (e *election) requiringAllOfLeader(count tally) tally {
	giveUpAt := e.openedAt.Add(2 * e.failureTimeout)
	leaderEnd, leaderVoted := e.lastLeaderEnd()
	if !leaderVoted || !e.canSupply(leaderEnd) || e.now >= giveUpAt || !leaderEnd.After(count.required) {
		return count
	}
	count.required = leaderEnd
	count.changesAt = giveUpAt
	return count
}

// thresholdAfterPrimary takes one of three proofs that the last leader is fenced: the
// ballots of enough voters, its own ballot, or in async mode the end of its lease.
func (e *election) thresholdAfterPrimary() tally {
	quorum := e.record.Quorum
	votes := e.votes()
	leaderEnd, leaderVoted := e.lastLeaderEnd()

	if quorum.Acks > 0 && len(votes) >= quorum.overlap() {
		// Any overlap() voters include one that has the last acknowledged commit. Take
		// those with the least WAL: the furthest of them is the lowest safe bound.
		required := votes[quorum.overlap()-1]
		if leaderVoted && required.After(leaderEnd) {
			required = leaderEnd
		}
		return e.requiring(required)
	}

	var leaseEnd Instant
	nothingLost := leaderVoted && e.canSupply(leaderEnd)
	mayOutwaitLease := e.record.fencedByTime() && len(votes) > 0 && !nothingLost
	if mayOutwaitLease {
		leaseEnd = e.openedAt.Add(e.record.LeaseDuration)
	}

	var count tally
	switch {
	case mayOutwaitLease && e.now >= leaseEnd:
		count = e.requiring(e.furthest())
		count.unproven = true
	case leaderVoted:
		count = e.requiring(leaderEnd)
	case mayOutwaitLease:
		count.obstacle = Reason{Code: ReasonWaitingForLease}
	case e.ballotsAreOnTheirWay():
		// Nobody is to be told to force a promotion in the midst of an ordinary one.
	default:
		count.obstacle = Reason{ReasonWaitingForVoters, e.absent()}
	}
	count.changesAt = leaseEnd
	return count
}

// thresholdForFirstPrimary is for data that came from elsewhere. It requires all the WAL
// that any member in sight could lead with. No commit was acknowledged in this cluster,
// so nobody who is away need be waited for, unless it alone has the source's farewell.
func (e *election) thresholdForFirstPrimary(stragglers bool) tally {
	// A member that has yet to be rewound can seem to be ahead.
	base := e.record.Handover
	if last := e.named(e.record.LastLeader.Name); base == (Position{}) && last.usable() && last.heard {
		base = last.end
	}
	var required Position
	for b := range e.usable {
		if b.heard && !b.walOnly() && b.willingToLead() && b.wal().Contains(base) {
			required = later(required, b.end)
		}
	}
	count := e.requiring(required)
	count.floor = e.record.Handover
	if required != (Position{}) {
		count.floor = base
	}
	count.unproven = e.record.Promoting && e.record.Handover == Position{}
	if stragglers || e.named(e.record.LastLeader.Name).expected() {
		count.changesAt = e.openedAt.Add(e.record.LeaseDuration)
		count.decided = e.now >= count.changesAt
	}
	return count
}

func (e *election) requiring(required Position) tally {
	return tally{decided: true, threshold: threshold{floor: e.record.Floor, required: required}}
}

// countedEnd gives a ballot's position. A member without the floor is fenced like any
// other, but its WAL counts for nothing: it is too short, or on an abandoned branch.
func (e *election) countedEnd(b ballot) Position {
	if !b.wal().Contains(e.record.Floor) {
		return Position{}
	}
	return b.end
}

// votes gives the positions of the record's voters, lowest first.
func (e *election) votes() []Position {
	var votes []Position
	for b := range e.usable {
		if e.record.Quorum.Has(b.Member) {
			votes = append(votes, e.countedEnd(b))
		}
	}
	slices.SortFunc(votes, Position.compare)
	return votes
}

// furthest gives the highest position among the standbys that are heard, or after
// a loss of the store among all members.
func (e *election) furthest() Position {
	var furthest Position
	for b := range e.usable {
		standbyAtHand := b.heard && b.Member != e.record.LastLeader && b.Data == DataReady
		if standbyAtHand || e.record.HearAll {
			furthest = later(furthest, e.countedEnd(b))
		}
	}
	return furthest
}

// lastLeaderEnd gives the position in the last leader's ballot. That member has stopped,
// so it holds every commit that it acknowledged. The ballot does not count if there are
// signs that its volume has been rolled back.
func (e *election) lastLeaderEnd() (end Position, voted bool) {
	last := e.named(e.record.LastLeader.Name)
	if !last.usable() || last.Member != e.record.LastLeader || !last.wal().Contains(e.record.Floor) {
		return Position{}, false
	}
	for b := range e.usable {
		if b.end.Timeline == e.record.Timeline && b.end.After(last.end) {
			return Position{}, false
		}
	}
	return last.end, true
}

// canSupply reports whether all of the last leader's WAL can still be had from some member.
func (e *election) canSupply(leaderEnd Position) bool {
	for b := range e.usable {
		failingLeader := b.Member == e.record.LastLeader && b.Strained
		if b.heard && !failingLeader && b.wal().Contains(leaderEnd) {
			return true
		}
	}
	return false
}

// missingAfterStoreLoss names the peers without whose ballots a record that was put back
// cannot be trusted. It may be out of date, so only all members together know where the data is.
func (e *election) missingAfterStoreLoss() []string {
	if !e.record.HearAll {
		return nil
	}
	var missing []string
	for _, name := range e.record.Members {
		if name != e.own().Member.Name && !e.named(name).cast {
			missing = append(missing, name)
		}
	}
	return missing
}

// absent names those of the voters and the last leader that are not at hand with a ballot.
func (e *election) absent() []string {
	var names []string
	for _, member := range append(slices.Clone(e.record.Quorum.Voters), e.record.LastLeader) {
		b := e.named(member.Name)
		atHand := b.usable() && b.heard && b.Member == member
		if !atHand {
			names = append(names, member.Name)
		}
	}
	return names
}

// forceWin changes a tally so that this member wins with whatever WAL it can get. That
// is for a forced promotion and a restore in place, which a person has ordered.
func (e *election) forceWin(count tally) tally {
	own := e.own()
	if !own.usable() || own.walOnly() || own.Leaving {
		return count
	}
	// A last leader that has cast no ballot may be cut off, and needs a lease to stop itself.
	wait := e.record.LeaseDuration
	if _, leaderVoted := e.lastLeaderEnd(); leaderVoted {
		wait = e.failureTimeout
	}
	if allowedAt := e.openedAt.Add(wait); e.now < allowedAt {
		count.obstacle = Reason{Code: ReasonWaitingForLease}
		// Every wait of the ordinary tally lasts a lease, and may be the shorter one.
		if count.changesAt <= e.now || allowedAt < count.changesAt {
			count.changesAt = allowedAt
		}
		return count
	}

	count.threshold = threshold{floor: own.wal().End, required: own.end, unproven: true, forced: true}
	count.candidates = []ballot{own}
	if e.restoring {
		// The others' WAL continues the very history that the restore is to leave.
		return count
	}
	for b := range e.usable {
		if b.heard && !b.Strained && b.canExtend(own.wal().End) {
			count.required = later(count.required, b.end)
		}
	}
	return count
}
