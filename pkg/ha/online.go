package ha

import (
	"fmt"
	"slices"
)

// An online upgrade has two sides under one record. The members that serve go on as ever. Those
// that are aside have no vote, take no writer, and elect nobody:
//
//  1. The leader sets spare members aside, and has its primary publish its changes.
//  2. The first of them copies the leader, converts that copy, and is the primary of its side from
//     then on. It applies the leader's changes, and the other spares are its standbys.
//  3. The writers move (online_move.go). One swap of the record exchanges the two sides.
//  4. The old side applies the new one's changes, so that the writers can move back the same way.
//  5. That ends. The old side's members rejoin, and are cloned.
//
// Nothing that is acknowledged depends on the side that is aside. So whatever goes wrong there only
// ends the attempt, or the way back. The part of its members is in aside.go.

// The stages of an online upgrade. It ends in UpgradeServing or in UpgradeAbandoned.
const (
	UpgradePublishing UpgradeStage = "Publishing"
	UpgradeCopying    UpgradeStage = "Copying"
	UpgradeMirroring  UpgradeStage = "Mirroring"
	UpgradeMoving     UpgradeStage = "Moving"
	UpgradeReversible UpgradeStage = "Reversible"
	UpgradeMovingBack UpgradeStage = "MovingBack"
)

// HasTwoSides reports whether this is one of those.
func (s UpgradeStage) HasTwoSides() bool {
	return s == UpgradePublishing || s == UpgradeCopying || s == UpgradeMirroring || s.MovesWriters() || s.HasMoved()
}

// HasMoved reports whether the new version serves, and the old one is kept up to date.
func (s UpgradeStage) HasMoved() bool { return s == UpgradeReversible || s == UpgradeMovingBack }

// MovesWriters reports whether a move is being tried, in either direction.
func (s UpgradeStage) MovesWriters() bool { return s == UpgradeMoving || s == UpgradeMovingBack }

// Goal is how far an online upgrade is to go.
type Goal string

// The goals.
const (
	// GoalHold stops before the move, and GoalMove before the end of the way back.
	GoalHold   Goal = "hold"
	GoalMove   Goal = "move"
	GoalFinish Goal = "finish"
	// GoalBack asks for the old version.
	GoalBack Goal = "back"
)

// WantsMove reports whether the writers are to change sides from a stage.
func (g Goal) WantsMove(from UpgradeStage) bool {
	if from.HasMoved() {
		return g == GoalBack
	}
	return g == GoalMove || g == GoalFinish
}

// OnlineOrder asks for an online upgrade.
type OnlineOrder struct {
	UpgradeOrder
	// Spares name the members for the new version. Whatever copy of the data they have is given up.
	Spares []string `json:"spares"`
	Goal   Goal     `json:"goal"`
}

// Aside is the record's account of the side that does not serve.
type Aside struct {
	// Since is the record's sequence at the last change of the sides.
	Since   uint64   `json:"since,omitempty"`
	Members []string `json:"members,omitempty"`
	// Published is set for as long as the serving side's catalogs may have objects of the upgrade.
	Published bool `json:"published,omitempty"`
	// Publisher is the leader that keeps the changes.
	Publisher Member `json:"publisher,omitzero"`
	// From is the position in the publisher's WAL that the copy has reached. Until there is one, it is the least.
	From LSN `json:"from,omitempty"`

	// Primary is zero until there is a copy. The next three describe its data, as it was at that time.
	Primary  Member  `json:"primary,omitzero"`
	SystemID string  `json:"systemID,omitempty"`
	Version  int     `json:"version,omitempty"`
	WAL      History `json:"wal,omitzero"`

	// Round is the record's sequence when the last move began, and Misses counts those that paused writers in vain.
	Round  uint64 `json:"round,omitempty"`
	Misses int    `json:"misses,omitempty"`
}

// Has reports whether a member is aside.
func (a *Aside) Has(name string) bool { return slices.Contains(a.Members, name) }

// AreApart reports whether neither of two members will take the other's WAL.
func (r *Record) AreApart(one, other string) bool {
	side := &r.Aside
	switch {
	case r.Upgrade.Stage == UpgradeCopying && !side.Has(one):
		return side.Has(other) && other != side.copyingMember()
	case side.Primary == Member{}:
		return side.Has(one) || side.Has(other)
	}
	return side.Has(one) != side.Has(other)
}

// Mirror is how far a member's own work for an online upgrade has come.
type Mirror struct {
	// Since is that of the Aside for which it is done.
	Since uint64 `json:"since,omitempty"`
	// Doing says what it does or waits for, for a person.
	Doing string `json:"doing,omitempty"`
	// Broken says why it cannot go on, and Final that another attempt would fare no better.
	Broken string `json:"broken,omitempty"`
	Final  bool   `json:"final,omitempty"`

	// These are the leader's. Published is what From must be at least, and Closed is a Round.
	Published LSN    `json:"published,omitempty"`
	Removed   bool   `json:"removed,omitempty"`
	Closed    uint64 `json:"closed,omitempty"`

	// The rest are those of the primary that is aside. Archived says that the last WAL from when it
	// served needs no more archiving.
	Archived bool `json:"archived,omitempty"`
	// Ready says that it has been compared and keeps up, and Cleared that nothing is against a move.
	Ready   bool `json:"ready,omitempty"`
	Cleared bool `json:"cleared,omitempty"`
	// Each of these is a Round. Sealed says that it has all that was written before NextXID.
	Prepared uint64 `json:"prepared,omitempty"`
	Declined uint64 `json:"declined,omitempty"`
	Sealed   uint64 `json:"sealed,omitempty"`
	NextXID  uint64 `json:"nextXID,omitempty"`
	// End is that of its WAL, once it has then stopped cleanly.
	End Position `json:"end,omitzero"`
}

// awaitsOnline reports whether an order is yet to be carried out, or to be tried again.
func (r *Record) awaitsOnline(order OnlineOrder) bool {
	return order.Goal != GoalBack && r.Upgrade.Stage != UpgradeConverting && r.Awaits(order.UpgradeOrder)
}

// takeSide leaves a member that serves with no knowledge of those that are aside, so that
// none of its decisions can count on them.
func (m *Machine) takeSide() {
	m.spec = m.wanted
	m.peers = m.known
	aside := &m.record.Aside
	if aside.Has(m.name) {
		m.spec.Members = aside.Members
		m.spec.NeverLead = true
		m.spec.NeverVote = true
		m.spec.Archives = false
		m.spec.Restore = 0
		return
	}
	var spares []string
	if m.record.awaitsOnline(m.spec.Online) {
		spares = m.spec.Online.Spares
	}
	if len(aside.Members) == 0 && len(spares) == 0 {
		return
	}
	isLeftOut := func(name string) bool { return name != m.name && (aside.Has(name) || slices.Contains(spares, name)) }
	m.spec.Members = slices.DeleteFunc(slices.Clone(m.spec.Members), isLeftOut)
	m.peers = slices.DeleteFunc(slices.Clone(m.known), func(p *peer) bool { return aside.Has(p.Member.Name) })
}

// current gives nothing of work that was for other sides.
func (r *Record) current(work Mirror) Mirror {
	if work.Since != r.Aside.Since {
		return Mirror{}
	}
	return work
}

// copyingMember gives the member that makes the copy, and then applies the changes.
func (a *Aside) copyingMember() string {
	if a.Primary.Name == "" && len(a.Members) > 0 {
		return a.Members[0]
	}
	return a.Primary.Name
}

// mirror gives what that member says, if it is heard.
func (v *view) mirror() Mirror {
	p := v.knownPeer(v.record.Aside.copyingMember())
	if !v.hears(p) {
		return Mirror{}
	}
	return v.record.current(p.Mirror)
}

// steerOnline takes an online upgrade through all but its moves. It is for a leader that serves.
func (l *leaderRole) steerOnline() {
	r := l.record
	switch {
	case r.Upgrade.Stage.HasTwoSides():
		l.advanceOnline()
	case r.Aside.Published:
		if r.current(l.spec.Mirror).Removed {
			next := *r
			next.Aside.Published = false
			l.tryWrite(next)
		}
	case r.awaitsOnline(l.spec.Online):
		l.setSparesAside()
	case len(r.Aside.Members) > 0:
		next := *r
		next.Aside = Aside{Since: r.Sequence}
		l.tryWrite(next)
	}
}

// setSparesAside waits until no commit and no election can depend on them.
func (l *leaderRole) setSparesAside() {
	order := l.spec.Online
	next := *l.record
	next.Upgrade = Upgrade{Order: order.UpgradeOrder, Stage: UpgradePublishing, Attempts: 1}
	if last := l.record.Upgrade; last.Order.ID == order.ID {
		next.Upgrade.Attempts += last.Attempts
		next.Upgrade.Setback = last.Setback
	}
	if slices.Contains(order.Spares, l.name) {
		next.Upgrade.abandon(l.name + " leads, and cannot be a spare")
		l.tryWrite(next)
		return
	}
	isSpare := func(name string) bool { return slices.Contains(order.Spares, name) }
	votes := func(voter Member) bool { return isSpare(voter.Name) }
	counted := slices.ContainsFunc(next.Members, isSpare) || slices.ContainsFunc(next.Quorum.Voters, votes)
	if counted || next.Paused {
		return
	}
	next.Aside = Aside{Since: next.Sequence, Members: order.Spares, Published: true, Publisher: l.self()}
	l.tryWrite(next)
}

func (l *leaderRole) advanceOnline() {
	next := *l.record
	order := l.spec.Online
	stage := next.Upgrade.Stage
	own, mirror := next.current(l.spec.Mirror), l.mirror()
	isOrdered := order.ID == next.Upgrade.Order.ID
	switch {
	case !stage.HasMoved() && (!isOrdered || order.Goal == GoalBack):
		next.endSides()
		next.Upgrade.Stage = UpgradeAbandoned
	case stage.HasMoved() && isOrdered && order.Goal == GoalFinish:
		next.endSides()
		next.Upgrade.Stage = UpgradeServing
	case next.Aside.Publisher != l.self() && stage.HasMoved():
		// The slots may have been copied here. The other side finds out, and compares the data again.
		next.Aside.Publisher = l.self()
	case next.Aside.Publisher != l.self():
		next.breakOff("the leader has changed", false)
	case l.copyIsLost():
		next.breakOff(next.Aside.Primary.Name+" has lost its data", false)
	case own.Broken != "":
		next.breakOff(own.Broken, own.Final)
	case mirror.Broken != "":
		next.breakOff(mirror.Broken, mirror.Final)
	case stage == UpgradePublishing && own.Published != 0:
		next.Upgrade.Stage = UpgradeCopying
		next.Aside.From = own.Published
	case stage.MovesWriters() && !l.moving():
		l.endRound(&next)
	default:
		return
	}
	l.tryWrite(next)
}

func (v *view) copyIsLost() bool {
	primary := v.record.Aside.Primary
	p := v.knownPeer(primary.Name)
	return v.hears(p) && p.Record.Sequence > v.record.Aside.Since && p.Member != primary
}

// endSides comes before the change of the stage. Spares stay aside, since another attempt may want them.
func (r *Record) endSides() {
	if r.Aside.SystemID != "" {
		r.Former = r.Aside.SystemID
	}
	spares := r.Aside.Members
	if r.Upgrade.Stage.HasMoved() {
		spares = nil
	}
	r.Aside = Aside{Since: r.Sequence, Members: spares, Published: true}
}

// breakOff ends the attempt, or the way back.
func (r *Record) breakOff(cause string, final bool) {
	r.endSides()
	upgrade := &r.Upgrade
	upgrade.Setback = shortFailure(cause)
	switch {
	case upgrade.Stage.HasMoved():
		upgrade.Stage = UpgradeServing
	case final:
		upgrade.abandon(cause)
	case upgrade.Attempts >= upgradeAttempts:
		upgrade.abandon(fmt.Sprintf("%d attempts were broken off, the last because %s", upgrade.Attempts, cause))
	default:
		upgrade.abandon("")
	}
}
