package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// pair is two sites, of which one is to take writes and the other to follow it.
type pair struct {
	*universe
	// meant is the site that a person wants to take writes.
	meant *world
	// cut says that no traffic passes between the sites.
	cut bool
	// swapping is set until the person has done all that one swap takes.
	swapping bool

	// writer is the site that was promoted last, and base its WAL then. If that was forced, the other may go on.
	writer *world
	base   ha.History
	forced bool
	// forceAsked is set from a person's order until the promotion.
	forceAsked bool
	// kept is the WAL that members have copied before they rejoined.
	kept      []ha.History
	farewells []ha.Position
}

// hasTwoSites picks an eighth of the seeds.
func hasTwoSites(seed uint64) bool { return seed < FirstScripted && seed%8 == 5 }

// addSite gives a cluster a second one that follows it.
func (w *world) addSite(seed uint64) {
	other := newWorld(w.universe, seed)
	p := &pair{universe: w.universe, meant: w, writer: w}
	w.label, other.label = "east ", "west "
	w.other, other.other = other, w
	w.pair, other.pair = p, p
	other.spec.Standby = true
	other.copied = true
	w.spec.Delayed = w.oneIn(4)
	other.spec.Delayed = w.oneIn(4)
	other.improvise(seed)
	other.after(0, other.replicate)
	w.after(2*time.Second, p.trySwap)
	w.after(w.upTo(stormLength), p.cutLink)
}

func (p *pair) cutLink() {
	if p.calm {
		return
	}
	p.meant.tell("FAULT: the sites are cut off from each other")
	p.cut = true
	p.after(p.upTo(5*time.Second), func() { p.cut = false })
}

// trySwap begins a swap whenever the last one is over.
func (p *pair) trySwap() {
	if p.calm {
		return
	}
	old, next := p.meant, p.meant.other
	isOver := !p.swapping && p.writer == old && next.store.record.Standby
	if isOver && next.store.record.SystemID != "" {
		p.meant = next
		p.swapping = true
		// Only the record says which timelines are a cluster's own, so it is not lost while both sites write.
		keptRecords := !old.judge.books.storeRolledBack && !next.judge.books.storeRolledBack
		if keptRecords && p.oneIn(3) {
			p.swapByForce(old, next)
		} else {
			p.swapByPlan(old, next)
		}
	}
	p.after(p.upTo(4*time.Second), p.trySwap)
}

func (w *world) setStandby(standby bool) {
	w.tell("spec: standby is %t", standby)
	w.spec.Standby = standby
	w.spreadSpec()
}

// swapByPlan makes the two edits in any order. Sometimes the demotion is taken back for a while.
func (p *pair) swapByPlan(old, next *world) {
	p.after(p.upTo(2*time.Second), func() { next.setStandby(false) })
	p.after(p.upTo(2*time.Second), func() { old.setStandby(true) })
	wavers := p.oneIn(3)
	p.after(2*time.Second, func() {
		if wavers {
			old.setStandby(false)
		}
		p.after(p.upTo(3*time.Second), func() {
			old.setStandby(true)
			p.swapping = false
		})
	})
}

// swapByForce promotes one site whatever the other does, which is demoted only afterwards.
func (p *pair) swapByForce(old, next *world) {
	next.setStandby(false)
	p.forceAsked = true
	old.judge.strayed, next.judge.strayed = true, true
	var insist func()
	insist = func() {
		if p.writer == next {
			p.after(p.upTo(3*time.Second), func() {
				old.setStandby(true)
				p.swapping = false
			})
			return
		}
		next.forceSite()
		p.after(time.Second, insist)
	}
	insist()
}

// written follows each site's record.
func (p *pair) written(w *world, old, next *ha.Record) {
	if next.Standby && old.Demoting && w.judge.promised.End != (ha.Position{}) {
		w.left = w.judge.promised
		w.judge.promised = ha.History{}
	}
}

// opened checks the first primary of a site that has followed the other.
func (p *pair) opened(n *node) {
	if n.followedUntil == 0 || n.pg.term <= n.followedUntil {
		return
	}
	n.followedUntil = 0
	if p.writer == n.world && !p.forceAsked {
		n.violate("two writers: %s takes writes again, and nobody has forced that", n.name)
	}
	promised := n.other.judge.promised
	if promised.End == (ha.Position{}) {
		promised = n.other.left
	}
	n.left = ha.History{}
	p.writer, p.base = n.world, n.data.wal
	p.forced, p.forceAsked = p.forceAsked, false
	n.count(sitesSwapped, !p.forced)
	switch {
	case p.forced:
		n.judge.promised = ha.History{}
	case holds(n.data.wal, promised):
		n.judge.promised = promised
	default:
		n.violate("lost commit: %s takes over from the other site without %s", n.name, promised.End)
	}
}

// acknowledged checks a commit against the other site.
func (p *pair) acknowledged(n *node, commit ha.Position) {
	if p.writer != n.world && !p.forced && !holds(p.base, cutAt(n.data.wal, commit)) {
		n.violate("two writers: %s acknowledges %s, after the other site took over without it", n.name, commit)
	}
}

// holds tells the timelines of two sites apart, though they may have one number.
func holds(history, part ha.History) bool {
	return part.End == ha.Position{} || part.Parting(history) == part.End
}

// erasing checks that a member of a standby cluster does not erase the last copy of a commit.
func (p *pair) erasing(n, source *node) {
	has := func(h ha.History) bool { return holds(h, n.left) }
	hasWhole := func(other *node) bool { return !other.arbiter() && !other.data.spoiled && has(other.data.wal) }
	isOtherCopy := func(other *node) bool { return other != n && hasWhole(other) }
	survives := has(source.data.wal) || slices.ContainsFunc(p.kept, has) || slices.ContainsFunc(n.nodes, isOtherCopy)
	if hasWhole(n) && !survives {
		n.violate("lost commit: %s erases %s, which the other site lacks and nobody has kept", n.name, n.left.End)
	}
}

// awaitHealing ends the run once the right site takes writes, and the other follows it on one stream.
func (p *pair) awaitHealing(calmSince ha.Instant) {
	w := p.meant
	switch {
	case !p.swapping && p.writer == w && w.judge.whole(w) && w.other.follows():
		p.over = true
	case p.now.Sub(calmSince) >= calmLimit:
		w.violate("no healing: the records are %s, and %s", describe{&w.store.record}, describe{&w.other.store.record})
	default:
		if p.now.Sub(calmSince) > rescueAfter && w.numbersHaveCrossed() {
			p.forceAsked = true
			w.forceSite()
		}
		p.after(500*time.Millisecond, func() { p.awaitHealing(calmSince) })
	}
}

// numbersHaveCrossed reports whether forced promotions have let this site reserve a timeline as late as the
// other's last. It then cannot tell the other's farewell from one of its own, and rightly waits for a person.
func (w *world) numbersHaveCrossed() bool {
	return w.judge.strayed && w.other.store.record.Standby && w.store.record.Timeline >= w.other.store.record.Timeline
}

// forceSite orders the promotion of a standby cluster, unless that has been done.
func (w *world) forceSite() {
	record := &w.store.record
	if n := pick(w, w.nodes...); n.agent != nil && record.Standby && !record.Waived {
		w.tell("a person forces %s", n.name)
		n.agent.machine.Ask(ha.Request{Term: record.Term, Candidate: n.name, Force: true})
	}
}

func (w *world) follows() bool {
	streams := 0
	writer := w.other.named(w.other.store.record.Leader.Name)
	for _, n := range w.nodes {
		if n.agent == nil || n.agent.machine.Reason().Code != "" {
			return false
		}
		isNear := holds(writer.data.wal, n.data.wal) && n.data.wal.End.LSN+2*segmentSize > writer.data.flushed
		if !n.arbiter() && (!n.pg.streaming || !isNear) {
			return false
		}
		if n.pg.upstream.Name == ha.Source {
			streams++
		}
	}
	return w.store.record.Standby && streams == 1
}
