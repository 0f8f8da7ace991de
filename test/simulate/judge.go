package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// judge holds the run to the guarantees. It sees everything, and trusts no member.
type judge struct {
	systemID string
	// promised ends with the last acknowledged commit that must survive, and promisedIn is the
	// term in which that was acknowledged.
	promised   ha.History
	promisedIn ha.Term
	// newest is the latest term in which a primary opened, with its WAL then.
	newest    ha.Term
	newestWAL ha.History
	timelines []ha.Timeline
	// longestLease is the longest that each term has had.
	longestLease map[ha.Term]time.Duration

	books   books
	archive archive

	// destroyed is set once the world has destroyed a member's data.
	destroyed bool
	// strayed is set once a person has promoted a standby by hand.
	strayed bool
	// rescued is set once a person has had to force a promotion after the faults.
	rescued bool
}

// write is a member's request to replace the record.
type write struct {
	author  *node
	record  ha.Record
	version uint64
	// told is the spec that the world had given the author when it sent this.
	told ha.Spec
	// held is the WAL that the author had then.
	held ha.History
	// restored says that its data was that of a restore in place.
	restored bool
}

// written checks a write that is about to be applied.
func (j *judge) written(w *world, write *write) {
	old, next := &w.store.record, &write.record
	j.longestLease[next.Term] = max(j.longestLease[next.Term], next.LeaseDuration)
	if !j.books.checkMode(old, write) {
		w.violate("unasked: %s goes into async mode", write.author.name)
	}
	if next.Standby && !next.Restored {
		w.followedUntil = max(w.followedUntil, next.Term)
	}
	if w.pair != nil {
		w.pair.written(w, old, next)
	}
	if old.Electing() && !next.Electing() && !next.Restored {
		w.result.Elections++
		w.count(unreachablePrimary, old.Cause == ha.CausePrimaryUnreachable)
		j.books.elected(old, write)
	}
}

// opened checks a server that has become a primary.
func (j *judge) opened(n *node) {
	pg, data := &n.pg, &n.data
	n.tell("%s: is a primary in term %d at %s", n.name, pg.term, data.wal.End)
	if n.arbiter() {
		n.violate("the arbiter %s leads", n.name)
	}
	if j.systemID != "" && j.systemID != data.systemID {
		n.violate("%s serves another cluster's data, or a second initdb", n.name)
	}
	j.systemID = data.systemID
	if n.pair != nil {
		n.pair.opened(n)
	}

	switch {
	case pg.term == j.newest:
		if !data.wal.Contains(j.promised.End) {
			n.violate("lost commit: %s leads again in term %d without %s", n.name, pg.term, j.promised.End)
		}
		// A restart shows readers the commits that were still waiting, unless it is only to say farewell.
		if !n.volume.Record.Demoting {
			j.acknowledged(n, data.wal.End)
		}
	case pg.term > j.newest:
		j.beginTerm(n)
	}
}

func (j *judge) beginTerm(n *node) {
	pg, data := &n.pg, &n.data
	timeline := data.wal.End.Timeline
	if slices.Contains(j.timelines, timeline) {
		n.violate("%s took timeline %d, which has been used before", n.name, timeline)
	}
	j.timelines = append(j.timelines, timeline)
	j.newest = pg.term
	j.newestWAL = data.wal

	j.excuseLosses(n)
	if !data.wal.Contains(j.promised.End) {
		n.violate("lost commit: %s leads without %s, which was acknowledged", n.name, j.promised.End)
	}
}

// excuseLosses releases a new primary from the commits that were lost by request.
// Whatever the winner of such an election did hold stays promised.
func (j *judge) excuseLosses(n *node) {
	for _, e := range j.books.excuses {
		if n.data.wal.Contains(j.promised.End) {
			return
		}
		inBetween := j.promisedIn < e.term && e.term <= n.pg.term
		if !inBetween || e.held.Contains(j.promised.End) {
			continue
		}
		if e.request == RestoreInPlace {
			j.checkUndo(n)
		}
		n.tell("judge: %s excuses the loss of %s", e.request, j.promised.End)
		n.result.Lost[e.request] = true
		j.promised = cutAt(j.promised, j.promised.Common(e.held))
	}
}

// cutAt gives the part of a history that ends at one of its positions.
func cutAt(history ha.History, end ha.Position) ha.History {
	forks := history.Forks
	for len(forks) > 0 && forks[len(forks)-1].Timeline >= end.Timeline {
		forks = forks[:len(forks)-1]
	}
	return ha.History{Forks: forks, End: end}
}

// acknowledged checks a commit of which a client has been told.
func (j *judge) acknowledged(n *node, commit ha.Position) {
	term := n.pg.term
	if n.pair != nil {
		n.pair.acknowledged(n, commit)
	}
	if term == j.newest {
		j.promised = cutAt(n.data.wal, commit)
		j.promisedIn = term
		return
	}
	if j.newestWAL.Contains(commit) {
		return
	}
	if request, found := j.books.overriding(term); found {
		n.result.Lost[request] = true
		return
	}
	n.violate("two writers: %s acknowledges %s in term %d, after term %d began without it",
		n.name, commit, term, j.newest)
}

// holdsPromised reports whether a member's data has every commit that must survive.
func (j *judge) holdsPromised(n *node) bool {
	return !n.data.spoiled && n.data.systemID == j.systemID && n.data.wal.Contains(j.promised.End)
}

// erasing checks that data is destroyed only in favour of data that is no worse.
// The source is nil for initdb.
func (j *judge) erasing(n, source *node) {
	if n.data.systemID == foreignID {
		n.violate("%s erases another cluster's data", n.name)
	}
	if j.promised.End == (ha.Position{}) || !j.holdsPromised(n) {
		return
	}
	if source == nil || !j.holdsPromised(source) {
		n.violate("lost commit: %s erases %s, which its source lacks", n.name, j.promised.End)
	}
}
