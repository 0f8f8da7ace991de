package ha

import (
	"cmp"
	"slices"
	"time"
)

// candidates is where the next leader is chosen. It lists the members that can win,
// and the first is the choice. Every member works this list out for itself, and
// stands when its own turn comes.
//
// Safety decides who is on the list, and preferences only order it. So no preference
// keeps the only safe member from winning.
func (e *election) candidates(needed threshold) []ballot {
	var candidates []ballot
	soonest := time.Duration(Never)
	for b := range e.usable {
		if e.mayStand(b, needed) && e.canMeet(b, needed) {
			b.delay = e.takeover(b, needed)
			soonest = min(soonest, b.delay)
			candidates = append(candidates, b)
		}
	}
	slices.SortFunc(candidates, func(one, other ballot) int { return e.comparePreference(one, other, soonest) })
	return candidates
}

func (s *Status) willingToLead() bool { return !s.NeverLead && !s.Leaving }

// walOnly reports whether a member has no data to lead with, whatever WAL it holds.
func (s *Status) walOnly() bool { return s.Arbiter || s.Data != DataReady }

// mayStand reports whether a member may lead, leaving its WAL aside.
func (e *election) mayStand(b ballot, needed threshold) bool {
	record := e.record
	if !b.heard || b.walOnly() || !b.willingToLead() {
		return false
	}
	// A pause lets the leader move only if a person asked for that, or if the
	// failover was under way already.
	wasAskedFor := record.movesLeader() || record.Cause == CauseForced || record.Promoting
	mayMove := wasAskedFor || record.Cause == CauseLeaderLost
	if record.Paused && !mayMove && b.Member != record.LastLeader {
		return false
	}
	// Without the store, the old leader extends its deadline only while every voter echoes
	// its term. So only a voter can be sure that the deadline passed while it waited.
	_, leaderVoted := e.lastLeaderEnd()
	reliesOnLease := needed.unproven && !needed.ofCopies && !leaderVoted && record.hasHadPrimary()
	return !reliesOnLease || record.Quorum.Has(b.Member)
}

// canMeet reports whether a member holds the WAL that a winner needs, or can fetch it.
// Before a cluster's first primary there may be no login to fetch with.
func (e *election) canMeet(b ballot, needed threshold) bool {
	if needed.metBy(b) {
		return true
	}
	return e.record.hasHadPrimary() && e.supplierFor(b.wal(), needed) != nil
}

// supplierFor gives a member that meets the threshold, and from which a member with
// the given WAL can stream on. It prefers one whose server is up already.
func (e *election) supplierFor(held *History, needed threshold) *Status {
	var supplier *Status
	for b := range e.usable {
		if !b.heard || !needed.metBy(b) || !b.canExtend(held.End) {
			continue
		}
		if b.Role == RoleStandby {
			return b.Status
		}
		if supplier == nil {
			supplier = b.Status
		}
	}
	return supplier
}

// canExtend reports whether this member has the WAL that follows p. It may have dropped
// that, or have been cloned since. One that does not say where its WAL begins is tried.
func (b ballot) canExtend(p Position) bool {
	return b.wal().Contains(p) && b.OldestWAL <= p.LSN
}

// comparePreference puts the better of two candidates first. Each line counts only
// if those above it find no difference. It is given the shortest delay of any candidate.
func (e *election) comparePreference(one, other ballot, soonest time.Duration) int {
	record := e.record
	prefer := func(test func(ballot) bool) int { return trueFirst(test(one), test(other)) }
	avoid := func(test func(ballot) bool) int { return -prefer(test) }

	askedFor := func(b ballot) bool { return b.Member.Name == record.Candidate }
	promotedByHand := func(b ballot) bool { return b.end != b.wal().End }
	strained := func(b ballot) bool { return b.Strained }
	// A last leader that is down may be in for a long crash recovery.
	leaderThatIsDown := func(b ballot) bool { return b.Member == record.LastLeader && b.Role != RoleStandby }
	leaderThatHandsOver := func(b ballot) bool { return b.Member == record.LastLeader && record.movesLeader() }
	readierBy := func(margin time.Duration) int {
		return cmp.Compare(lateness(one.delay, soonest, margin), lateness(other.delay, soonest, margin))
	}

	return cmp.Or(
		prefer(askedFor),
		avoid(strained),
		cmp.Compare(e.collationRank(one), e.collationRank(other)),
		avoid(leaderThatHandsOver),
		readierBy(e.failureTimeout/2),
		avoid(leaderThatIsDown),
		cmp.Compare(other.Priority, one.Priority),
		readierBy(e.failureTimeout/20),
		other.end.compare(one.end),
		avoid(promotedByHand),
		one.Member.compare(other.Member),
	)
}

func trueFirst(one, other bool) int {
	switch {
	case one == other:
		return 0
	case one:
		return -1
	}
	return 1
}

// collationRank is lowest for a member that sorts text as the databases have recorded.
// Next comes one that differs as the last leader does, which wrote the newest index entries.
func (e *election) collationRank(b ballot) int {
	if b.CollationMismatch == "" {
		return 0
	}
	last := e.named(e.record.LastLeader.Name)
	if last.Status != nil && last.CollationMismatch == b.CollationMismatch {
		return 1
	}
	return 2
}

// ownPlace gives this member's place in the queue of candidates, counted from zero, and
// whether it has one. Places are kept for better members that are still being fenced.
func (e *election) ownPlace(count *tally) (place int, isCandidate bool) {
	own := e.own()
	place = slices.IndexFunc(count.candidates, func(b ballot) bool { return b.Member.Name == own.Member.Name })
	if place < 0 {
		return 0, false
	}
	if e.named(e.record.Candidate).expected() {
		place++
	}
	if e.record.Candidate != own.Member.Name && e.expectsBetterCollation() {
		place++
	}
	return place, true
}

// expectsBetterCollation reports whether a member that would sort text better than
// this one is about to cast its ballot.
func (e *election) expectsBetterCollation() bool {
	return slices.ContainsFunc(e.members, func(b ballot) bool {
		couldWin := b.Data == DataReady && b.willingToLead() && b.Member != e.record.LastLeader
		return b.expected() && couldWin && e.collationRank(b) < e.collationRank(e.own())
	})
}

// unknownTimelines is more elections than a member is likely to have missed.
const unknownTimelines = 32

// winningRecord gives the record that makes this member the leader.
func (e *election) winningRecord(count *tally) Record {
	own := e.own()
	held := *own.wal()

	next := *e.record
	next.Leader = own.Member
	next.Timeline = e.freshTimeline(count.threshold)
	next.Lineage = held
	// The winner's WAL includes every commit so far, and the new voters answer only for later ones.
	next.Floor = held.End
	next.Quorum = quorumOf(next.Mode, next.WantedAcks, e.firstVoters())
	next.HearAll = false
	next.Promoting = false
	// The winner acknowledges commits from its first moment.
	next.endTrial()
	if !slices.Contains(next.Members, own.Member.Name) {
		next.Members = append(slices.Clone(next.Members), own.Member.Name)
	}
	if count.forced {
		next.Epoch++
	}
	if count.ofCopies {
		next.Cause = CauseCopies
	}
	return next
}

// freshTimeline gives a number that no member has had. PostgreSQL would take the one
// after its own, which a winner that died unseen may have taken already.
func (e *election) freshTimeline(won threshold) Timeline {
	highest := e.record.Timeline
	for b := range e.usable {
		highest = max(highest, b.wal().End.Timeline)
	}
	if won.forced && e.record.HearAll || won.ofCopies {
		// Members that are away, or the originals of copies, may have taken numbers that only a lost record knew.
		highest += unknownTimelines
	}
	return highest + e.timelinesOfOtherSite() + 1
}

// timelinesOfOtherSite gives how many numbers the promotion of a standby cluster leaves to the other
// site, which is to be rewound to this one. Each costs the first commit a little time.
func (e *election) timelinesOfOtherSite() Timeline {
	record := e.record
	switch {
	case !record.Promoting || record.Unprovable:
		return 0
	case record.Handover != Position{}:
		// It holds elections only if it loses a leader before its demotion is complete.
		return unknownTimelines / 4
	case record.wrote(e.own().wal().End):
		// It may have been promoted from this very history, and have passed over numbers itself.
		return 2 * unknownTimelines
	}
	return unknownTimelines
}

// firstVoters lists the members that can stream from this one as soon as it is promoted.
// The others become voters after their repair.
func (e *election) firstVoters() []Member {
	own := e.own()
	var voters []Member
	for b := range e.usable {
		// In async mode a voter is of use only as a candidate.
		ofUse := b.Data == DataReady || e.record.Mode != ModeAsync
		willAcknowledge := b.heard && b.willingToVote() && ofUse
		if b.Member != own.Member && willAcknowledge && own.wal().Contains(b.wal().End) {
			voters = append(voters, b.Member)
		}
	}
	slices.SortFunc(voters, Member.compare)
	if e.record.Mode == ModeAsync {
		return voters
	}
	// A member without whole data is not worth leaving out a standby for, so it counts as near as can be.
	return keepApart(voters, e.record.WantedAcks, func(voter Member) distance {
		if b := e.named(voter.Name); b.Data == DataReady {
			return own.Place.distanceTo(b.Place)
		}
		return own.Place.distanceTo(own.Place)
	})
}

func (s *Status) willingToVote() bool { return !s.Leaving && !s.Full && !s.NeverVote }
