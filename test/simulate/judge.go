package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// judge holds the run to the guarantees. It sees everything, and trusts no member.
type judge struct {
	systemID string
	// promised is the last acknowledged commit, and promisedIn its term. All
	// earlier ones are its ancestors, unless an election was allowed to lose them.
	promised   ha.Position
	promisedIn ha.Term
	// newest is the latest term in which a primary opened, with its WAL then.
	newest    ha.Term
	newestWAL ha.History
	timelines []ha.Timeline
	// lossy are the terms whose winners may lack commits, and forced the last one
	// in which a person overrode the protocol.
	lossy  []ha.Term
	forced ha.Term
	// longestLease is the longest that each term has had.
	longestLease map[ha.Term]time.Duration
	// destroyed is set once a volume has been replaced.
	destroyed, rescued bool
	satisfied          bool
	storage            storage
}

func (j *judge) written(w *world, old, next *ha.Record) {
	j.longestLease[next.Term] = max(j.longestLease[next.Term], next.LeaseDuration)
	if !old.Electing() || next.Electing() || next.Restored {
		return
	}
	w.result.Elections++
	if next.Epoch > old.Epoch {
		j.forced = max(j.forced, next.Term)
	}
	if next.Epoch > old.Epoch || old.Mode == ha.ModeAsync {
		j.lossy = append(j.lossy, next.Term)
	}
}

func (j *judge) mayLose(acknowledgedIn, now ha.Term) bool {
	return slices.ContainsFunc(j.lossy, func(term ha.Term) bool { return acknowledgedIn < term && term <= now })
}

func (j *judge) opened(n *node) {
	pg := &n.pg
	n.tell("%s: is a primary in term %d at %s", n.name, pg.term, pg.wal.End)
	if n.arbiter() {
		n.violate("the arbiter %s leads", n.name)
	}
	if j.systemID != "" && j.systemID != pg.systemID {
		n.violate("%s serves a second initdb", n.name)
	}
	if pg.term == j.newest && !pg.wal.Contains(j.promised) && j.forced == 0 {
		n.violate("lost commit: %s leads in term %d, which has had a leader, without %s", n.name, pg.term, j.promised)
	}
	if j.systemID = pg.systemID; pg.term == j.newest {
		// A restart shows readers the commits that were still waiting.
		j.acknowledged(n, pg.wal.End)
	}
	if pg.term <= j.newest {
		return
	}
	j.checkUndo(n, &j.storage)
	if slices.Contains(j.timelines, pg.wal.End.Timeline) {
		n.violate("%s took timeline %d, which has been used before", n.name, pg.wal.End.Timeline)
	}
	j.timelines, j.newest, j.newestWAL = append(j.timelines, pg.wal.End.Timeline), pg.term, pg.wal
	switch {
	case pg.wal.Contains(j.promised):
	case j.mayLose(j.promisedIn, pg.term):
		j.promised = ha.Position{}
	default:
		n.violate("lost commit: %s leads without %s, which was acknowledged", n.name, j.promised)
	}
}

func (j *judge) acknowledged(n *node, commit ha.Position) {
	switch term := n.pg.term; {
	case term == j.newest:
		j.promised, j.promisedIn = commit, term
	case !j.newestWAL.Contains(commit) && j.forced <= term:
		n.violate("two writers: %s acknowledges %s in term %d, after term %d began without it", n.name, commit, term, j.newest)
	}
}

// erasing checks that data is destroyed only in favour of data that is no worse.
func (j *judge) erasing(n, source *node) {
	holds := func(n *node) bool {
		return !n.pg.spoiled && n.pg.systemID == j.systemID && n.pg.wal.Contains(j.promised)
	}
	if j.promised != (ha.Position{}) && holds(n) && (source == nil || !holds(source) && !j.mayLose(j.promisedIn, source.pg.term) && j.forced == 0) {
		n.violate("lost commit: %s erases %s, which its source lacks", n.name, j.promised)
	}
}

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
		return n.agent == nil || n.agent.machine.Reason().Code != "" || n.restore > r.Restores || !n.pg.wal.Contains(j.promised)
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
		best.agent.machine.Ask(ha.Request{Term: w.store.record.Term, Candidate: best.name, Force: true})
	}
}
