package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// archive stands for the storage, as far as a restore in place adds to it.
type archive struct {
	// archived are the histories that members have sent.
	archived []ha.History
	// gone is a commit that was on no usable volume any more before the restore could archive it.
	gone ha.Position
}

// tendRestore plays the archivers, and a person who asks again for a restore that
// has failed, until the restore is done or withdrawn.
func (w *world) tendRestore(restorer *node, to *archive) {
	if restorer.restore <= w.store.record.Restores {
		return
	}
	holdsCommit := func(n *node) bool {
		// A volume that is being rewound or cloned is no copy. That excuses a loss only if
		// the world has destroyed a volume, or members could excuse themselves by their marks.
		inRepair := w.judge.destroyed && n.volume.Data != ha.DataReady
		return !n.arbiter() && !n.pg.spoiled && !inRepair && n.pg.wal.Contains(w.judge.promised.End)
	}
	if restorer.volume.Restore == 0 && !slices.ContainsFunc(w.nodes, holdsCommit) {
		to.gone = w.judge.promised.End
	}
	for _, n := range w.nodes {
		if n.agent != nil && n.agent.machine.Archival().Pending() {
			n.agent.archive(to)
		}
	}
	if a := restorer.agent; a != nil && !a.machine.HoldsRestore(restorer.restore) && w.oneIn(10) {
		restorer.stage()
	}
	w.after(100*time.Millisecond, func() { w.tendRestore(restorer, to) })
}

func (a *agent) archive(to *archive) {
	n := a.node
	term, end := a.machine.Status().Record.Term, a.machine.Archival().End
	a.after(n.diskLatency(20*time.Millisecond), func() {
		if !n.pg.wal.Contains(end) || n.oneIn(10) {
			a.machine.Archived(term, end, "the storage failed")
			return
		}
		n.tell("%s: archives up to %s", n.name, end)
		to.archived = append(to.archived, ha.History{Forks: n.pg.wal.Forks, End: end})
		a.machine.Archived(term, end, "")
	})
}

// checkUndo checks that a commit which a restore in place discards has been archived.
func (j *judge) checkUndo(n *node) {
	commit := j.promised.End
	archived := slices.ContainsFunc(j.archive.archived, func(h ha.History) bool { return h.Contains(commit) })
	if !archived && commit != j.archive.gone {
		n.violate("lost commit: %s leads with restored data, and %s is in no archive", n.name, commit)
	}
}
