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
		w.copied = true
		w.spec.Standby = true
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
	n := pick(w, w.nodes...)
	n.neverVote = !n.neverVote
	w.tell("spec: %s has NeverVote %t", n.name, n.neverVote)
	w.spreadSpec()
}

// askToReinitialize repeats its request for as long as the real agent does.
func (w *world) askToReinitialize() {
	n, asked := pick(w, w.nodes...), w.now
	a := n.agent
	var try func()
	try = func() {
		err := a.machine.Reinitialize(asked, false)
		passing := errors.Is(err, ha.ErrUnconfirmed) || errors.Is(err, ha.ErrBusy)
		switch {
		case err == nil:
			w.tell("%s: is reinitialized", n.name)
			n.reinitialized = true
		case passing && w.now.Sub(asked) < 10*time.Second:
			a.after(50*time.Millisecond, try)
		}
	}
	if a != nil {
		a.after(0, try)
	}
}
