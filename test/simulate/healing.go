package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// A person steps in once the faults have been over for rescueAfter, and the
	// record has not changed for rescueIdle.
	rescueAfter = 30 * time.Second
	rescueIdle  = 15 * time.Second
)

// heal ends all faults, and brings back every member there has been.
func (w *world) heal() {
	w.tell("the faults stop")
	w.calm = true
	w.mend()
	if w.pair == nil {
		w.judge.awaitHealing(w, w.now)
		return
	}
	w.other.mend()
	w.pair.awaitHealing(w.now)
}

func (w *world) mend() {
	w.store.down = false
	w.spec.Paused = false
	if w.spec.Mode == ha.ModeStrict && w.spec.Acks >= len(w.nodes) {
		w.spec.Mode = ha.ModeQuorum
	}
	for _, n := range w.nodes {
		n.heal()
	}
	w.resize(len(w.nodes))
}

func (n *node) heal() {
	n.reconnect()
	n.diskHungUntil = 0
	n.diskLowUntil = 0
	n.slowUntil = 0
	n.portClosedUntil = 0
	n.pg.replayHeldUntil = 0
	n.pg.frozenUntil = min(n.pg.frozenUntil, n.now)
	n.pausedUntil = min(n.pausedUntil, n.now)
	n.savesFail = false
	n.writeDelay = 0
	n.supervisorDeaf = false
	n.neverVote = false
}

// awaitHealing ends the run once the cluster is whole and has gone quiet.
func (j *judge) awaitHealing(w *world, calmSince ha.Instant) {
	idle, waited := w.now.Sub(w.store.wroteAt), w.now.Sub(calmSince)
	switch {
	case j.whole(w) && idle > time.Second:
		w.over = true
		return
	case waited >= calmLimit:
		w.violate("no healing: the record is %s", describe{&w.store.record})
		return
	case waited < rescueAfter || idle < rescueIdle:
	case !j.rescued && j.needsLostData(w) && !votersSuffice(w):
		j.rescue(w)
	}
	w.after(500*time.Millisecond, func() { j.awaitHealing(w, calmSince) })
}

// whole reports whether a leader commits as the spec asks, with the right voters.
func (j *judge) whole(w *world) bool {
	r := &w.store.record
	commits := r.Leader.Name != "" && j.promisedIn == r.Term
	if !commits || r.Mode != w.spec.Mode || !w.votersAreRight() {
		return false
	}
	return !slices.ContainsFunc(w.nodes, func(n *node) bool {
		troubled := n.agent == nil || n.agent.machine.Reason().Code != ""
		return troubled || n.restore > r.Restores || !j.holdsPromised(n)
	})
}

// needsLostData reports whether the protocol is right to wait for a person: the world
// has destroyed data, and the last leader no longer has what it led with.
func (j *judge) needsLostData(w *world) bool {
	r := &w.store.record
	last := r.Leader
	if r.Electing() {
		last = r.LastLeader
	}
	if !j.destroyed {
		return false
	}
	if last.Name == "" {
		return true
	}
	n := w.named(last.Name)
	return n.volume.ID != last.Volume || n.data.damaged
}

// votersSuffice reports whether enough voters have kept their data to do without the last
// leader, and one of them that may lead has all that any member has.
func votersSuffice(w *world) bool {
	r := &w.store.record
	needed := len(r.Quorum.Voters) - r.Quorum.Acks + 1
	if r.Mode == ha.ModeAsync {
		needed = 1
	}
	intact, canLead := 0, false
	for _, voter := range r.Quorum.Voters {
		n := w.named(voter.Name)
		if n.volume.ID != voter.Volume || n.volume.Data != ha.DataReady || n.data.damaged {
			continue
		}
		intact++
		hasMore := func(other *node) bool { return !n.data.wal.Contains(other.data.wal.End) }
		hasAll := n.data.wal.Contains(r.Floor) && !slices.ContainsFunc(w.nodes, hasMore)
		canLead = canLead || hasAll && !n.neverLead
	}
	return canLead && intact >= needed
}

// rescue does what a person would: force the member with the most data.
func (j *judge) rescue(w *world) {
	j.rescued = true
	var best *node
	for _, n := range w.nodes {
		usable := n.volume.Data == ha.DataReady && !n.data.damaged && !n.neverLead
		if usable && (best == nil || n.data.wal.End.After(best.data.wal.End)) {
			best = n
		}
	}
	if best == nil {
		w.tell("no member is left that could lead")
		w.count(noDataLeft, true)
		w.over = true
		return
	}
	w.tell("a person forces %s", best.name)
	best.agent.force(w.store.record.Term)
}
