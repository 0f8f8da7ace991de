package ha

import "fmt"

// A major upgrade in place gives the cluster new data, with a new system identifier:
//
//  1. The leader stops cleanly, and runs pg_upgrade beside its data, which stays whole. The
//     record is still the old version's, so the standbys elect as usual if the leader is lost.
//  2. It writes a term for the new data, and opens that with a quorum that nobody can meet.
//     This is the trial. One standby, the keeper, leaves its copy of the old data untouched,
//     and takes the cluster back to that if the leader fails. The others convert theirs.
//  3. Once the new primary answers, the leader records that it serves. Only then does it let
//     commits through, and only then does the keeper convert its data.
//
// The end of the trial and the way back are swaps of the same record, so only one of them
// happens, and no commit is acknowledged on data that is then given up.
//
// This file has the leader's part, and upgrade_former.go that of members with superseded data.

// UpgradeStage says how far an upgrade has come.
type UpgradeStage string

// The stages.
const (
	UpgradeConverting UpgradeStage = "Converting"
	UpgradeOnTrial    UpgradeStage = "OnTrial"
	// UpgradeServing lasts until statistics and extensions have been brought up to date.
	UpgradeServing UpgradeStage = "Serving"
	UpgradeDone    UpgradeStage = "Done"
	// UpgradeAbandoned has left the cluster on the old version.
	UpgradeAbandoned UpgradeStage = "Abandoned"
)

// upgradeAttempts bounds the pauses that one order causes when members keep dying.
const upgradeAttempts = 3

// UpgradeOrder asks for an upgrade. One that has failed is not tried again under the same ID.
type UpgradeOrder struct {
	ID   string `json:"id"`
	From int    `json:"from"`
	To   int    `json:"to"`
}

// Upgrade is the record's account of the last one.
type Upgrade struct {
	Order    UpgradeOrder `json:"order"`
	Stage    UpgradeStage `json:"stage"`
	Attempts int          `json:"attempts"`
	// Failure says why an abandoned upgrade is not tried again, or what a finished one has left undone.
	Failure string `json:"failure,omitempty"`
	// Setback says why an online upgrade had to start again, or why its way back has ended early.
	Setback   string `json:"setback,omitempty"`
	TakenBack bool   `json:"takenBack,omitempty"`

	// By is the member that has run pg_upgrade, and Keeper the one that waits for the trial's end.
	By     Member `json:"by,omitzero"`
	Keeper Member `json:"keeper,omitzero"`
	// OldWAL is all that the old version wrote while it served, and OldEpoch its last.
	OldWAL   History `json:"oldWAL,omitzero"`
	OldEpoch uint64  `json:"oldEpoch,omitempty"`
}

// OnTrial reports whether the record is of new data on which no commit has been acknowledged.
func (r *Record) OnTrial() bool { return r.Upgrade.Stage == UpgradeOnTrial }

// Upgraded reports whether the cluster has served on the data of its last upgrade.
func (r *Record) Upgraded() bool {
	return r.Upgrade.Stage == UpgradeServing || r.Upgrade.Stage == UpgradeDone
}

// Version gives the major version of the cluster's data, or zero if no upgrade has ever begun.
func (r *Record) Version() int {
	if r.OnTrial() || r.Upgraded() || r.Upgrade.Stage.HasMoved() {
		return r.Upgrade.Order.To
	}
	return r.Upgrade.Order.From
}

// Awaits reports whether an order is yet to be carried out, or to be tried again.
func (r *Record) Awaits(order UpgradeOrder) bool {
	last := &r.Upgrade
	switch {
	case order.ID == "" || r.Version() == order.To || r.Aside.Published || r.Importing:
		return false
	case last.Order.ID == order.ID:
		return last.Failure == ""
	}
	return !r.OnTrial() && last.Stage != UpgradeServing
}

// endTrial closes the way back. The new data has no use for the old archive, so it begins an epoch.
func (r *Record) endTrial() {
	if r.OnTrial() {
		r.Upgrade.Stage = UpgradeServing
		r.Epoch++
	}
}

// shortFailure keeps the record within the size of a volume's files.
func shortFailure(failure string) string { return fmt.Sprintf("%.1000s", failure) }

// abandon ends an attempt. Without a failure it was interrupted, and may be repeated.
func (u *Upgrade) abandon(failure string) {
	u.Stage = UpgradeAbandoned
	u.Failure = shortFailure(failure)
	if failure == "" && u.Attempts >= upgradeAttempts {
		u.Failure = fmt.Sprintf("it was interrupted %d times", u.Attempts)
	}
}

// upgradeState is this process's attempt, as the leader of one term.
type upgradeState struct {
	// attempt is the number that was sent to the store.
	attempt int
	// stopped says that the primary has been asked to stop.
	stopped bool
	// made is the result of TaskUpgrade, and madeAt when that ended.
	made   *Outcome
	madeAt Instant
	// givenUp is final for the attempt, and failure is why, unless it was withdrawn.
	givenUp bool
	failure string
}

// UpgradeEnded gives an end that comes about while the primary serves: UpgradeAbandoned for an order
// that could not be prepared, or UpgradeDone. The leader records it, if it still applies.
func (m *Machine) UpgradeEnded(end Upgrade) { m.leader.upgradesEnd = end }

// upgrading reports whether the record's attempt is this process's, and goes on.
func (l *leaderRole) upgrading() bool {
	recorded := &l.record.Upgrade
	isOwn := recorded.Stage == UpgradeConverting && recorded.Attempts == l.upgrade.attempt
	return isOwn && l.upgrade.attempt != 0 && !l.upgrade.givenUp
}

// reviewUpgrade comes before the leader's other decisions.
func (l *leaderRole) reviewUpgrade() {
	if !l.upgrading() {
		return
	}
	withdrawn := l.spec.Upgrade != l.record.Upgrade.Order
	if withdrawn || l.stopping() || l.record.Restored || l.hasResigned() {
		l.giveUpUpgrade("")
	}
}

// giveUpUpgrade has the old version resume, which it does only after a write that shuts out any earlier one.
func (l *leaderRole) giveUpUpgrade(failure string) {
	l.upgrade.givenUp = true
	l.upgrade.failure = failure
	if l.running(TaskUpgrade) {
		l.cancelTask()
	}
	if l.downSince != 0 {
		l.downSince = l.now
	}
}

// mustUpgrade reports whether an attempt is due.
func (l *leaderRole) mustUpgrade() bool {
	r := l.record
	settled := r.Upgrade.Stage != UpgradeConverting && !r.Restored && !r.Paused && len(r.Aside.Members) == 0
	return settled && r.Awaits(l.spec.Upgrade) && l.spec.Restore == 0
}

// unfitForUpgrade names the members that could not follow an upgrade now.
func (l *leaderRole) unfitForUpgrade() (names []string) {
	for _, name := range l.spec.Members {
		if name == l.name {
			continue
		}
		p := l.peer(name)
		if !l.hearsInTerm(p) || !p.Streaming || p.Data != DataReady || p.CanRun != l.spec.Upgrade.To {
			names = append(names, name)
		}
	}
	return names
}

// beginUpgrade records the attempt, once the standbys could follow it without delay.
func (l *leaderRole) beginUpgrade() {
	if unfit := l.unfitForUpgrade(); len(unfit) > 0 {
		l.explain(ReasonUpgradeWaits, unfit...)
		l.keepServing()
		return
	}
	if l.checkSuccessor("") == nil {
		l.watchSuccessor("")
		if l.awaitsSuccessor() {
			l.explain(ReasonUpgradeWaits, l.successor.name)
			l.keepServing()
			return
		}
	}
	l.explain(ReasonUpgrading)
	next := *l.record
	next.Upgrade = Upgrade{Order: l.spec.Upgrade, Stage: UpgradeConverting, Attempts: 1}
	if l.record.Upgrade.Order == l.spec.Upgrade {
		next.Upgrade.Attempts += l.record.Upgrade.Attempts
	}
	if l.tryWrite(next) {
		l.upgrade = upgradeState{attempt: next.Upgrade.Attempts}
	}
}

// stopForUpgrade does the slow work while the primary serves.
func (l *leaderRole) stopForUpgrade() {
	if l.waitsForSilentVoters() && !l.upgrade.stopped {
		l.giveUpUpgrade("")
		return
	}
	l.prepareToStop()
	if l.readyToStop() {
		l.upgrade.stopped = true
		l.shutDown()
	}
	l.explain(ReasonUpgrading)
}

// convert takes a leader whose primary has stopped to the trial.
func (l *leaderRole) convert() {
	l.explain(ReasonUpgrading)
	switch {
	case l.work.busy:
	case !l.upgrade.stopped:
		// A person has stopped the server, before the poolers held their clients.
		l.giveUpUpgrade("")
	case l.upgrade.made != nil:
		l.beginTrial()
	case l.term.fence.wal == nil:
		l.fence(0)
	default:
		l.tryRun(Task{Kind: TaskUpgrade, Version: l.record.Upgrade.Order.To})
	}
}

// upgradeEnded takes the end of a TaskUpgrade.
func (l *leaderRole) upgradeEnded(now Instant, outcome Outcome) {
	if l.upgrade.givenUp || outcome.Result != ResultDone {
		// pg_upgrade has run the old server, which has added to the WAL.
		l.term.fence.void()
		l.downSince = now
	}
	switch {
	case l.upgrade.givenUp:
	case outcome.Result == ResultDone:
		l.upgrade.made = &outcome
		l.upgrade.madeAt = now
	default:
		l.giveUpUpgrade(outcome.Failure)
	}
}

// beginTrial asks the record to accept the new data as the cluster's.
func (l *leaderRole) beginTrial() {
	oldWAL := *l.term.fence.wal
	keeper := l.chooseKeeper(oldWAL.End)
	giveUpAt := l.upgrade.madeAt.Add(l.record.LeaseDuration)
	l.wakeAt(giveUpAt)
	lacksKeeper := keeper == Member{} && l.hasPossibleKeeper()
	switch {
	case l.reached(giveUpAt):
		// The standbys or the store have gone away, and the clients have waited long enough.
		l.term.fence.void()
		l.giveUpUpgrade("")
		return
	case lacksKeeper:
		return
	}

	made := l.upgrade.made
	next := *l.record
	next.Term++
	next.Cause = CauseUpgrade
	next.LastLeader = l.self()
	next.Candidate = ""
	next.Former = l.record.SystemID
	next.SystemID = made.SystemID
	next.Timeline = made.History.End.Timeline
	next.Lineage = made.History
	next.Floor = made.History.End
	next.Quorum = nobody
	next.Demoted = Position{}
	next.KeptAfter = Position{}
	next.Handover = Position{}
	next.Upgrade.Stage = UpgradeOnTrial
	next.Upgrade.By = l.self()
	next.Upgrade.Keeper = keeper
	next.Upgrade.OldWAL = oldWAL
	next.Upgrade.OldEpoch = l.record.Epoch
	if keeper == (Member{}) {
		next.endTrial()
	}
	l.tryWrite(next)
}

func (s *Status) couldKeep() bool { return !s.Arbiter && !s.NeverLead }

func (l *leaderRole) hasPossibleKeeper() bool {
	for _, name := range l.spec.Members {
		if p := l.peer(name); p != nil && p.couldKeep() {
			return true
		}
	}
	return false
}

// chooseKeeper gives the last standby by name that has all the old WAL, or the zero value.
func (l *leaderRole) chooseKeeper(end Position) (keeper Member) {
	for _, name := range l.spec.Members {
		p := l.peer(name)
		if !l.hearsInTerm(p) || !p.couldKeep() || p.Data != DataReady {
			continue
		}
		if p.End.Timeline == end.Timeline && p.End.LSN >= end.LSN {
			keeper = p.Member
		}
	}
	return keeper
}

// concludeTrial waits a moment for a converted standby, so that the first commits have two copies.
func (l *leaderRole) concludeTrial() {
	l.explain(ReasonUpgrading)
	streaming, _ := l.streamingStandbys()
	converts := func(s *Status) bool { return !s.Arbiter && s.Member != l.record.Upgrade.Keeper }
	waitUntil := l.servingSince.Add(l.spec.FailureTimeout)
	l.wakeAt(waitUntil)
	if len(streaming) == 0 && l.anyPeerInTerm(converts) && !l.reached(waitUntil) {
		return
	}
	next := *l.record
	next.endTrial()
	l.tryWrite(next)
}

// failsTrial reports whether the new version does not start, while there is a way back.
func (l *leaderRole) failsTrial() bool { return l.record.OnTrial() && l.work.keepsFailing() }

// recordUpgradesEnd is for a leader that serves.
func (l *leaderRole) recordUpgradesEnd() {
	next := *l.record
	end := l.upgradesEnd
	switch stage := next.Upgrade.Stage; {
	case stage == UpgradeConverting && !l.upgrading():
		next.Upgrade.abandon(l.upgrade.failure)
	case end.Stage == UpgradeAbandoned && stage != UpgradeConverting && next.Awaits(end.Order):
		next.Upgrade = Upgrade{Order: end.Order}
		next.Upgrade.abandon(end.Failure)
	case end.Stage == UpgradeDone && stage == UpgradeServing && end.Order == next.Upgrade.Order:
		next.Upgrade.Stage = UpgradeDone
		next.Upgrade.Failure = shortFailure(end.Failure)
	default:
		return
	}
	l.tryWrite(next)
}
