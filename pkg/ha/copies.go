package ha

import (
	"cmp"
	"slices"
	"strings"
)

// A member on a copy of its volume, as from a snapshot, has a new identity and no vote. If every member
// is on one, nobody is left to wait for. Each then replays what the archive has beyond its copy, and the
// one with the most WAL wins as if a person had forced that.

// census says what the members that may have had a commit are running on.
type census struct {
	// missing are away, or have no data.
	copies, missing []string
	hasOriginal     bool
}

func (e *election) census() (c census) {
	for _, name := range e.record.everyMember() {
		switch b := e.named(name); {
		case !b.heard:
			c.missing = append(c.missing, name)
		case b.Arbiter:
			c.hasOriginal = c.hasOriginal || e.record.Quorum.Has(b.Member)
		case b.Copy && !e.record.reliesOn(b.Member):
			c.copies = append(c.copies, name)
		case b.Data == DataEmpty:
			c.missing = append(c.missing, name)
		default:
			c.hasOriginal = true
		}
	}
	return c
}

// obstacle is zero if all the members are on copies, or none is.
func (c census) obstacle() Reason {
	switch {
	case len(c.copies) == 0:
	case len(c.missing) > 0:
		return Reason{ReasonWaitingForCopies, c.missing}
	case c.hasOriginal:
		return Reason{ReasonCopiesHaveNoVote, c.copies}
	}
	return Reason{}
}

func (r *Record) reliesOn(m Member) bool {
	return r.Quorum.Has(m) || m == cmp.Or(r.Leader, r.LastLeader)
}

// leaderIsOnCopy reports whether another volume has taken the place of the leader's. An
// election then disturbs nobody, although too few voters may be left to ask for one.
func (v *view) leaderIsOnCopy() bool {
	leader := v.election().named(v.record.Leader.Name)
	return leader.heard && leader.Copy && leader.Member != v.record.Leader
}

// tallyOfCopies takes the place of a tally that lets nobody win. It gives that one if no member is on a copy.
func (e *election) tallyOfCopies(count tally) tally {
	census := e.census()
	switch obstacle := census.obstacle(); {
	case len(census.copies) == 0:
		return count
	case obstacle.Code != "":
		count.obstacle = obstacle
	case e.record.Paused:
		count.obstacle = Reason{Code: ReasonPaused}
	case slices.ContainsFunc(e.members, ballot.expected):
		count = tally{}
	default:
		count = e.chooseAmongCopies()
	}
	count.replays = !e.record.Paused
	return count
}

// RenameMembers fits a record to a copy whose members' names begin otherwise.
func (r *Record) RenameMembers(oldPrefix, newPrefix string) {
	rename := func(name *string) {
		if rest, found := strings.CutPrefix(*name, oldPrefix); found {
			*name = newPrefix + rest
		}
	}
	r.Members = slices.Clone(r.Members)
	for i := range r.Members {
		rename(&r.Members[i])
	}
	r.Quorum.Voters = slices.Clone(r.Quorum.Voters)
	for i := range r.Quorum.Voters {
		rename(&r.Quorum.Voters[i].Name)
	}
	rename(&r.Leader.Name)
	rename(&r.LastLeader.Name)
	rename(&r.Candidate)
}

// everyMember names those that may have had a commit.
func (r *Record) everyMember() []string {
	names := slices.Clone(r.Members)
	for _, member := range append(slices.Clone(r.Quorum.Voters), cmp.Or(r.Leader, r.LastLeader)) {
		names = append(names, member.Name)
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

func (e *election) chooseAmongCopies() tally {
	var furthest Position
	for b := range e.usable {
		if b.heard && b.CopyIsFinal && !b.walOnly() {
			furthest = later(furthest, b.wal().End)
		}
	}
	var replaying []string
	for b := range e.usable {
		// One that keeps failing is not waited for, unless it has WAL that no other has.
		isNeeded := !b.Strained || b.wal().End.After(furthest)
		if b.heard && b.Copy && !b.CopyIsFinal && !b.walOnly() && isNeeded {
			replaying = append(replaying, b.Member.Name)
		}
	}
	// The last leader may run on where its pod was deleted by force, and needs a lease to stop itself.
	leaseEnd := e.openedAt.Add(e.record.LeaseDuration)
	switch {
	case len(replaying) > 0:
		slices.Sort(replaying)
		return tally{obstacle: Reason{ReasonReplayingArchive, replaying}}
	case furthest == Position{}:
		return tally{obstacle: Reason{Code: ReasonCopiesUnusable}}
	case e.now < leaseEnd:
		return tally{obstacle: Reason{Code: ReasonWaitingForLease}, changesAt: leaseEnd}
	}
	count := tally{decided: true, threshold: threshold{floor: furthest, unproven: true, forced: true, ofCopies: true}}
	count.candidates = e.candidates(count.threshold)
	if len(count.candidates) == 0 {
		count.obstacle = Reason{Code: ReasonNoCandidate}
	}
	return count
}

// replayState is how far a member on a copy has come in this term.
type replayState struct {
	// ended says that TaskReplay has succeeded, and counted that the member's ballot has its WAL.
	ended, counted bool
	// lastEpoch is the latest that has an archive. A record that came with the copies may not know of it.
	lastEpoch uint64
}

func (r *replayState) end(outcome Outcome) {
	*r = replayState{ended: outcome.Result == ResultDone, lastEpoch: outcome.Epoch}
}

func (r *replayState) count() { r.counted = true }

func (c *candidateRole) replayEnded(outcome Outcome) {
	c.term.replay.end(outcome)
	if outcome.Result == ResultDamaged {
		// Its data is ahead of its WAL, and no leader's WAL would mend that. It stays as it is until one serves.
		c.markForRepair(byClone)
	}
}

// mustReplay is false for a member that a person has forced to lead, once it has tried.
func (c *candidateRole) mustReplay(count *tally) bool {
	hasCopy := c.volume.CopyOf != "" && c.volume.Data == DataReady && !c.spec.Arbiter && !c.term.fence.wal.empty()
	isForced := c.record.Cause == CauseForced && c.record.Candidate == c.name
	givesUp := isForced && c.work.keepsFailing() && !c.running(TaskReplay)
	return count.replays && hasCopy && !c.term.replay.counted && !givesUp && !c.leaving()
}

// replayArchive fences the member again after every attempt, since each may have brought WAL.
func (c *candidateRole) replayArchive() {
	c.explain(ReasonReplayingArchive)
	switch {
	case c.work.busy:
	case !c.term.fence.holds:
		c.fence(0)
	case c.term.replay.ended:
		c.term.replay.count()
		c.wakeAt(c.now + 1)
	case c.tryRun(Task{Kind: TaskReplay, CopyOf: c.volume.CopyOf}):
		c.term.fence.lift()
	}
}

// noteJoining ends a volume's time as a copy, once it takes part in the cluster as it now is.
func (a *actor) noteJoining() {
	follows := a.pg.Streaming && !a.record.Electing() && a.volume.Data == DataReady
	if a.volume.CopyOf != "" && (follows || a.leads() && a.pg.Role == RolePrimary) {
		a.volume.CopyOf = ""
		a.disk.again = true
	}
}

// SubscriptionsDetached says that this primary has cut the subscriptions of a copy off from their
// publishers, by commits before a position. The record says so once no failover can undo those.
func (m *Machine) SubscriptionsDetached(before Position) { m.detachedBefore = before }

func (l *leaderRole) recordDetachment() {
	before := l.detachedBefore
	lacksIt := func(voter Member) bool {
		p := l.peer(voter.Name)
		return !l.hearsInTerm(p) || p.Member != voter || before.After(p.End)
	}
	isDue := before.Timeline == l.record.Timeline && l.record.Detached != l.record.Cluster
	if isDue && !slices.ContainsFunc(l.record.Quorum.Voters, lacksIt) {
		next := *l.record
		next.Detached = next.Cluster
		l.tryWrite(next)
	}
}
