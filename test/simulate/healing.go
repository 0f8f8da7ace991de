package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// awaitHealing ends the run once the cluster is whole and has gone quiet.
func (j *judge) awaitHealing(w *world, limit ha.Instant) {
	r := &w.store.record
	switch {
	case j.whole(w) && w.now.Sub(w.store.wroteAt) > time.Second:
		j.satisfied = true
	case j.destroyed && !j.rescued && w.now.Sub(w.store.wroteAt) > 15*time.Second && w.now.Sub(limit) > 30*time.Second-calmLimit && j.needsLostVolume(w):
		j.rescue(w)
		fallthrough
	case w.now < limit:
		w.after(500*time.Millisecond, func() { j.awaitHealing(w, limit) })
	default:
		w.violate("no healing: the record is %s", describe{r})
	}
}

func (j *judge) whole(w *world) bool {
	r := &w.store.record
	if r.Leader.Name == "" || r.Mode != w.spec.Mode || len(r.Quorum.Voters) != len(w.nodes)-1 || j.promisedIn != r.Term {
		return false
	}
	return !slices.ContainsFunc(w.nodes, func(n *node) bool {
		return n.agent == nil || n.agent.machine.Reason().Code != "" || n.restore > r.Restores || !n.pg.wal.Contains(j.promised.End)
	})
}

// needsLostVolume reports whether the protocol is right to wait for a person.
func (j *judge) needsLostVolume(w *world) bool {
	r := &w.store.record
	last := r.Leader
	if r.Electing() {
		last = r.LastLeader
	}
	return last.Name == "" || w.named(last.Name).volume.ID != last.Volume
}

// rescue does what a person would: force the member with the most data.
func (j *judge) rescue(w *world) {
	j.rescued = true
	var best *node
	for _, n := range w.nodes {
		if n.volume.Data == ha.DataReady && !n.neverLead && (best == nil || n.pg.wal.End.After(best.pg.wal.End)) {
			best = n
		}
	}
	if j.satisfied = best == nil; best != nil {
		w.tell("a person forces %s", best.name)
		best.agent.force(w.store.record.Term)
	}
}
