package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

var names = [maxMembers]string{"A", "B", "C", "D", "E"}

func (w *world) chooseMode() {
	w.spec.Mode = pick(w, ha.ModeQuorum, ha.ModeQuorum, ha.ModeStrict, ha.ModeAsync)
	w.spec.Acks = pick(w, 1, 1, 2)
	w.spec.LeaseDuration = pick(w, leaseDuration, leaseDuration+2*time.Second)
	w.tell("spec: %s, %d acks", w.spec.Mode, w.spec.Acks)
	w.spreadSpec()
}

func (w *world) setPaused(paused bool) {
	w.spec.Paused = paused
	w.spreadSpec()
}

// resize starts the members that the spec names, and asks the others to leave.
func (w *world) resize(size int) {
	w.spec.Members = slices.Clone(names[:size])
	w.tell("spec: %d members", size)
	for len(w.nodes) < size {
		w.addNode()
	}
	for _, n := range w.nodes {
		n.retired = n.index >= size
		if !n.retired {
			w.after(w.upTo(100*time.Millisecond), n.boot)
			continue
		}
		n.comesAndGoes = true
		if a := n.agent; a != nil {
			a.after(w.upTo(time.Second), func() { a.machine.Leave(w.now) })
		}
	}
	w.spreadSpec()
}

func (w *world) addNode() {
	index := len(w.nodes)
	n := &node{
		world:    w,
		index:    index,
		name:     names[index],
		priority: pick(w, 0, 0, 0, 1),
		pg:       postgres{role: ha.RoleStopped},
		// The first members are all added at the first instant.
		comesAndGoes: w.now > beginning,
	}
	n.neverLead = index == arbiterIndex && (n.arbiter() || w.oneIn(4))
	w.nodes = append(w.nodes, n)
}

// spreadSpec reaches each member in its own time.
func (w *world) spreadSpec() {
	for _, n := range w.nodes {
		if a := n.agent; a != nil {
			a.after(w.latency(300*time.Millisecond), a.takeSpec)
		}
	}
}
