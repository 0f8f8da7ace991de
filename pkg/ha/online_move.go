package ha

import (
	"cmp"
	"slices"
)

// The writers move to the other side in one round:
//
//  1. The leader writes the round into the record, and the primary that is aside prepares.
//  2. The poolers hold their clients, and the leader closes its primary to the rest.
//  3. The other side takes the last changes, and says which transaction would be the next.
//  4. Both primaries stop. If the leader's has had no further transaction, the other has all.
//  5. The leader swaps the sides. The other primary then opens as any leader that stopped cleanly.
//
// Once it has sealed, the primary that is aside starts again only under a record that has ended
// the round. The leader's starts again only after a write that shuts the swap out.

// mostMisses bounds the pauses that one attempt causes in vain.
const mostMisses = 3

// moveState is this process's round, as the leader of one term.
type moveState struct {
	round   uint64
	givenUp bool
	// closing is set from the start of TaskClose until the primary has stopped.
	closing bool
	// closedAt is when that task ended, and stoppedAt when the primary was first seen to be down.
	closedAt, stoppedAt Instant
	// nextXID is as the other side has sealed it.
	nextXID uint64
	// retryAt is the earliest time for another round.
	retryAt Instant
}

// moving reports whether the record's round is this process's, and goes on.
func (l *leaderRole) moving() bool {
	isOwn := l.record.Upgrade.Stage.MovesWriters() && l.record.Aside.Round == l.move.round
	return isOwn && !l.move.givenUp
}

func (l *leaderRole) wantsMove() bool {
	r := l.record
	order := l.spec.Online
	mayChangeLeader := !r.Restored && !r.Paused && !l.stopping() && r.Aside.Publisher == l.self()
	return mayChangeLeader && order.ID == r.Upgrade.Order.ID && order.Goal.WantsMove(r.Upgrade.Stage)
}

// mustMove reports whether a round is due.
func (l *leaderRole) mustMove() bool {
	r := l.record
	isIdle := r.Upgrade.Stage == UpgradeMirroring || r.Upgrade.Stage == UpgradeReversible
	if !isIdle || !l.wantsMove() || !l.mirror().Cleared || !l.reached(l.move.retryAt) || l.waitsForSilentVoters() {
		return false
	}
	standbys := len(l.standbysAside())
	if r.Upgrade.Stage == UpgradeMirroring {
		return standbys == len(r.Aside.Members)-1
	}
	// Whoever goes back may not want to wait for every member.
	return r.Mode != ModeStrict || standbys >= r.WantedAcks
}

// standbysAside lists those that stream from the primary of their side.
func (v *view) standbysAside() (standbys []Member) {
	for _, name := range v.record.Aside.Members {
		if p := v.knownPeer(name); v.hearsInTerm(p) && p.Data == DataReady && p.Streaming {
			standbys = append(standbys, p.Member)
		}
	}
	slices.SortFunc(standbys, Member.compare)
	return standbys
}

func (l *leaderRole) beginRound() {
	next := *l.record
	next.Upgrade.Stage = UpgradeMoving
	if l.record.Upgrade.Stage.HasMoved() {
		next.Upgrade.Stage = UpgradeMovingBack
	}
	next.Aside.Round = next.Sequence
	if l.tryWrite(next) {
		l.move = moveState{round: next.Aside.Round}
	}
}

// reviewMove comes before the leader's other decisions.
func (l *leaderRole) reviewMove() {
	if l.pg.Role == RoleStopped && l.move.closing {
		l.move.closing = false
		l.move.stoppedAt = l.now
	}
	if !l.moving() {
		return
	}
	mirror := l.mirror()
	if mirror.Sealed == l.move.round {
		l.move.nextXID = mirror.NextXID
	}
	giveUpAt := l.roundEndsAt()
	l.wakeAt(giveUpAt)
	isRefused := mirror.Broken != "" || mirror.Declined == l.move.round
	isUnheard := !l.hears(l.knownPeer(l.record.Aside.Primary.Name))
	hasOtherWork := l.hasResigned() || l.pendingRequest().Term != 0 || l.waitsForSilentVoters() && !l.drain.begun()
	if !l.wantsMove() || isRefused || isUnheard || hasOtherWork || l.reached(giveUpAt) {
		l.giveUpRound()
	}
}

// roundEndsAt bounds the writers' pause, but for the shutdown of this member's own primary.
func (l *leaderRole) roundEndsAt() Instant {
	switch {
	case l.move.stoppedAt != 0:
		return l.move.stoppedAt.Add(l.record.LeaseDuration)
	case l.move.closedAt != 0 && l.move.nextXID == 0:
		return l.move.closedAt.Add(l.spec.FailureTimeout)
	}
	return Never
}

func (l *leaderRole) giveUpRound() {
	l.move.givenUp = true
	l.move.retryAt = l.now.Add(l.record.LeaseDuration << min(l.record.Aside.Misses, 6))
	if l.downSince != 0 {
		l.downSince = l.now
	}
}

// endRound changes a record whose round has been given up, by this process or an earlier one.
func (l *leaderRole) endRound(next *Record) {
	if l.move.closedAt != 0 || l.move.round != next.Aside.Round {
		next.Aside.Misses++
	}
	switch {
	case next.Upgrade.Stage.HasMoved():
		next.Upgrade.Stage = UpgradeReversible
	case next.Aside.Misses >= mostMisses:
		cause := cmp.Or(l.mirror().Doing, "the last changes did not arrive in time")
		next.breakOff("the writers were paused three times, and could not be moved: "+cause, true)
	default:
		next.Upgrade.Stage = UpgradeMirroring
	}
}

// isLeftClosed reports whether the primary turns logins away for a round that is over. Only a restart
// opens it again. An agent that has started since can tell that only by not getting in.
func (l *leaderRole) isLeftClosed() bool {
	if l.moving() || !l.record.Upgrade.Stage.MovesWriters() {
		return l.move.closing && !l.moving()
	}
	shutOut := l.pg.Role == RolePromoting && !l.running(TaskPromote, TaskResume) && l.reached(l.peersOverdueAt())
	return l.move.closing || shutOut
}

// moveWriters takes one step of a round.
func (l *leaderRole) moveWriters() {
	switch {
	case l.move.stoppedAt != 0:
		l.explain(ReasonMovingWriters)
		l.swapSides()
	case l.move.closing:
		l.explain(ReasonMovingWriters)
		l.holdClients()
		if l.move.nextXID != 0 {
			l.tryRun(Task{Kind: TaskStop})
		}
	case l.pg.Role != RolePrimary:
		l.giveUpRound()
	case l.mirror().Prepared != l.move.round && !l.drain.begun():
		l.keepServing()
	default:
		l.explain(ReasonMovingWriters)
		l.prepareToStop()
		l.move.closing = l.readyToStop() && l.tryRun(Task{Kind: TaskClose})
	}
}

func (l *leaderRole) closeEnded(now Instant, done bool) {
	l.move.closedAt = now
	if !done {
		l.giveUpRound()
	}
}

// closedRound is for the other side, which waits for it.
func (l *leaderRole) closedRound() uint64 {
	if !l.moving() || l.move.closedAt == 0 {
		return 0
	}
	return l.move.round
}

func (l *leaderRole) swapSides() {
	mirror := l.mirror()
	switch {
	case l.work.busy:
	case l.term.fence.wal == nil:
		l.fence(0)
	case l.pg.Shutdown != ShutdownAsPrimary || l.move.nextXID == 0 || l.pg.NextXID != l.move.nextXID:
		l.giveUpRound()
	case mirror.Sealed == l.move.round && mirror.End != Position{}:
		l.tryWrite(l.recordOfOtherSide(mirror.End))
	}
}

// recordOfOtherSide makes the primary that is aside the leader, given the end of its WAL.
func (l *leaderRole) recordOfOtherSide(end Position) Record {
	r := l.record
	other := r.Aside
	next := *r
	next.Term++
	next.Cause = CauseUpgrade
	next.Leader = other.Primary
	next.LastLeader = l.self()
	next.Candidate = ""
	next.Members = other.Members
	next.Quorum = quorumOf(r.Mode, r.WantedAcks, l.standbysAside())
	next.Former = r.SystemID
	next.SystemID = other.SystemID
	next.Timeline = end.Timeline
	next.Lineage = History{Forks: other.WAL.Forks, End: end}
	next.Floor = end
	next.Demoted = Position{}
	next.KeptAfter = Position{}
	next.Handover = Position{}
	// The other side's data has no use for this one's archive.
	next.Epoch++
	next.Upgrade.OldEpoch = r.Epoch
	next.Upgrade.Setback = ""

	isArbiter := func(name string) bool { return l.lastStatusOf(name).Arbiter }
	withData := slices.DeleteFunc(slices.Clone(l.spec.Members), isArbiter)
	next.Aside = Aside{Since: r.Sequence, Members: withData, Published: true}
	if r.Upgrade.Stage == UpgradeMovingBack {
		next.Cause = CauseUpgradeTakenBack
		next.Upgrade.abandon("it was taken back")
		next.Upgrade.TakenBack = true
		return next
	}
	next.Upgrade.Stage = UpgradeReversible
	next.Aside.Publisher = other.Primary
	next.Aside.From = end.LSN
	next.Aside.Primary = l.self()
	next.Aside.SystemID = r.SystemID
	next.Aside.Version = r.Upgrade.Order.From
	next.Aside.WAL = *l.term.fence.wal
	return next
}
