package simulate

import (
	"errors"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// sourceID is the system identifier of a cluster's source.
const sourceID = "source"

// choosePlot gives some seeds a restore in place, a source, a source to follow,
// members that are reinitialized, or one that commits are not to wait for.
func (w *world) choosePlot(seed uint64) {
	switch seed % 16 {
	case 1, 9:
		w.after(w.upTo(stormLength), w.askForRestore)
	case 2:
		w.copied = true
	case 4:
		w.copied, w.spec.Standby = true, true
		w.after(w.upTo(stormLength), func() {
			w.tell("the cluster is promoted")
			w.spec.Standby = false
			w.spreadSpec()
		})
	case 7:
		for range 3 {
			w.after(w.upTo(stormLength), w.askToReinitialize)
		}
	case 8:
		for range 3 {
			w.after(w.upTo(stormLength), w.toggleVote)
		}
	}
}

func (w *world) toggleVote() {
	n := w.nodes[w.random.IntN(len(w.nodes))]
	n.neverVote = !n.neverVote
	w.tell("spec: %s has NeverVote %t", n.name, n.neverVote)
	w.spreadSpec()
}

// askToReinitialize repeats its request for as long as the real agent does.
func (w *world) askToReinitialize() {
	n, asked := w.nodes[w.random.IntN(len(w.nodes))], w.now
	a := n.agent
	var try func()
	try = func() {
		switch err := a.machine.Reinitialize(asked, false); {
		case err == nil:
			w.tell("%s: is reinitialized", n.name)
			n.reinitialized = true
		case (errors.Is(err, ha.ErrUnconfirmed) || errors.Is(err, ha.ErrBusy)) && w.now.Sub(asked) < 10*time.Second:
			a.after(50*time.Millisecond, try)
		}
	}
	if a != nil {
		a.after(0, try)
	}
}

func (w *world) askForRestore() {
	n := w.nodes[w.random.IntN(len(w.nodes))]
	// As with a volume that is replaced, the store is not lost as well.
	if n.neverLead || w.judge.systemID == "" || w.spec.MayHoldData != nil {
		return
	}
	w.tell("%s is to restore to %s", n.name, w.judge.newestWAL.End)
	n.restore, n.staged, n.comesAndGoes, w.judge.destroyed = 1, w.judge.newestWAL, true, true
	w.spreadSpec()
	n.stage()
	w.judge.books.restorer = n
	w.tendRestore(n, &w.judge.archive)
	if w.oneIn(3) {
		w.after(w.upTo(4*time.Second), func() {
			w.tell("the restore is withdrawn")
			n.restore = 0
			w.spreadSpec()
		})
	}
}

func (n *node) stage() {
	if a := n.agent; a != nil && n.restore != 0 {
		a.after(n.upTo(2*time.Second), func() { a.machine.Staged(1) })
	}
}

func (j *job) restoreData() {
	j.stopPostgres(ha.ShutdownCrashed)
	j.pg.systemID, j.pg.spoiled, j.pg.shutdown, j.pg.wal = j.judge.systemID, false, ha.ShutdownAsStandby, j.staged
	j.restored = true
	j.then(j.latency(20*time.Millisecond), j.succeed)
}
