package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// fault does harm to a node, and returns what ends that, if anything.
type fault struct {
	name  string
	apply func(n *node, length time.Duration) (end func())
}

var faults = []fault{
	{"PostgreSQL crashes", func(n *node, _ time.Duration) func() { n.stopPostgres(ha.ShutdownCrashed); return nil }},
	{"the agent crashes", func(n *node, _ time.Duration) func() { n.killAgent(); return n.boot }},
	{"the agent restarts", func(n *node, _ time.Duration) func() { n.killAgent(); n.boot(); return nil }},
	{"everything is killed", func(n *node, _ time.Duration) func() { n.killAll(); return n.boot }},
	{"the power fails", func(n *node, _ time.Duration) func() { n.off = true; n.killAll(); return n.boot }},
	{"the agent is paused", func(n *node, length time.Duration) func() { n.freezeAgent(length); return nil }},
	{"PostgreSQL is paused", func(n *node, length time.Duration) func() { n.pg.frozenUntil = n.now.Add(length); return nil }},
	{"the host is paused", func(n *node, length time.Duration) func() {
		n.freezeAgent(length)
		n.pg.frozenUntil = n.now.Add(length)
		n.pausedUntil = n.pg.frozenUntil
		return nil
	}},
	{"the disk hangs", func(n *node, length time.Duration) func() { n.diskHungUntil = n.now.Add(length); return nil }},
	{"one link is cut, one way", func(n *node, _ time.Duration) func() {
		link := &n.cut[n.index][n.random.IntN(len(n.nodes))]
		*link = true
		return func() { *link = false }
	}},
	{"it is cut off from its peers", func(n *node, _ time.Duration) func() { return n.partition(false) }},
	{"it is cut off from peers and store", func(n *node, _ time.Duration) func() { return n.partition(true) }},
	{"it loses the store", func(n *node, _ time.Duration) func() { n.storeCut = true; return func() { n.storeCut = false } }},
	{"the store goes down", func(n *node, _ time.Duration) func() { n.store.down = true; return func() { n.store.down = false } }},
	{"it is asked to leave", tellAgent(func(n *node, m *ha.Machine) { m.Leave(n.now) })},
	{"it is asked to restart", tellAgent(func(n *node, m *ha.Machine) { m.Restart(n.now) })},
	{"a switchover is asked for", tellAgent(func(n *node, m *ha.Machine) {
		m.Ask(ha.Request{Term: m.Status().Record.Term, Candidate: []string{"", n.name}[n.random.IntN(2)]})
	})},
	{"the mode changes", func(n *node, _ time.Duration) func() { n.chooseMode(); return nil }},
}

// rareFaults would drown the others if they were as common.
var rareFaults = []fault{
	{"the volume is replaced", func(n *node, _ time.Duration) func() {
		// The documented limit: a volume and the store are not lost together.
		if n.spec.MayHoldData != nil {
			return nil
		}
		n.killAll()
		n.judge.destroyed, n.replaced = true, true
		n.volume, n.pg = ha.Volume{}, postgres{role: ha.RoleStopped, run: n.pg.run + 1}
		return n.boot
	}},
	{"the store is lost", func(n *node, _ time.Duration) func() { n.rollStoreBack(ha.Record{}); return nil }},
	{"the store is restored", func(n *node, _ time.Duration) func() {
		if past := n.store.past; len(past) > 0 {
			n.rollStoreBack(past[n.random.IntN(len(past))])
		}
		return nil
	}},
	{"the size changes", func(n *node, _ time.Duration) func() {
		n.resize(min(max(len(n.spec.Members)+n.random.IntN(4)-2, 1)+n.random.IntN(2), maxMembers))
		return nil
	}},
	{"the cluster is paused", func(n *node, _ time.Duration) func() {
		n.spec.Paused = true
		n.spreadSpec()
		return func() { n.spec.Paused = false; n.spreadSpec() }
	}},
	{"its promotion is forced", tellAgent(func(n *node, m *ha.Machine) {
		n.agent.force(m.Status().Record.Term)
	})},
}

func tellAgent(say func(*node, *ha.Machine)) func(*node, time.Duration) func() {
	return func(n *node, _ time.Duration) func() {
		if a := n.agent; a != nil {
			a.after(0, func() { say(n, a.machine) })
		}
		return nil
	}
}

func (w *world) storm() {
	if w.calm {
		return
	}
	f, n := faults[w.random.IntN(len(faults))], w.nodes[w.random.IntN(len(w.nodes))]
	if w.oneIn(8) {
		f = rareFaults[w.random.IntN(len(rareFaults))]
	}
	if leader := w.store.record.Leader.Name; leader != "" && w.oneIn(3) {
		n = w.named(leader)
	}
	length := w.upTo([]time.Duration{time.Second, 5 * time.Second, 12 * time.Second}[w.random.IntN(3)])
	w.tell("FAULT on %s: %s (%s)", n.name, f.name, length.Round(time.Millisecond))
	w.result.Faults++
	if end := f.apply(n, length); end != nil {
		w.after(length, func() {
			w.tell("END on %s: %s", n.name, f.name)
			end()
		})
	}
	w.after(w.upTo([]time.Duration{100 * time.Millisecond, 2 * time.Second, 6 * time.Second}[w.random.IntN(3)]), w.storm)
}

func (n *node) killAll() {
	n.killAgent()
	n.stopPostgres(ha.ShutdownCrashed)
}

func (n *node) freezeAgent(length time.Duration) {
	if n.agent != nil {
		n.agent.frozenUntil = n.now.Add(length)
	}
}

func (n *node) partition(fromStore bool) (end func()) {
	set := func(cut bool) {
		for other := range maxMembers {
			n.cut[n.index][other], n.cut[other][n.index] = cut, cut
		}
		n.storeCut = cut && fromStore
	}
	set(true)
	return func() { set(false) }
}

// rollStoreBack keeps to the documented limit: every member with data must have
// saved a later record, and so be able to tell.
func (w *world) rollStoreBack(to ha.Record) {
	witnesses := 0
	for _, n := range w.nodes {
		saved := &n.volume.Record
		if n.pg.systemID == "" {
			continue
		}
		if witnesses++; saved.SystemID == "" || saved.Term <= to.Term && saved.Sequence <= to.Sequence || saved.Term < to.Term {
			return
		}
	}
	if witnesses == 0 || w.judge.destroyed || to.Term != 0 && to.SystemID == "" {
		return
	}
	w.tell("store: goes back to %s", describe{&to})
	// The operator knows that the claims are older than the store.
	w.spec.MayHoldData = nil
	for _, n := range w.nodes {
		w.spec.MayHoldData = append(w.spec.MayHoldData, n.name)
	}
	for _, n := range w.nodes {
		if n.agent != nil {
			n.agent.takeSpec()
		}
	}
	w.judge.books.storeRolledBack = true
	w.store.set(to)
}

func (w *world) chooseMode() {
	w.spec.Mode = []ha.Mode{ha.ModeQuorum, ha.ModeQuorum, ha.ModeStrict, ha.ModeAsync}[w.random.IntN(4)]
	w.spec.Acks = 1 + w.random.IntN(3)/2
	w.spec.LeaseDuration = leaseDuration + time.Duration(w.random.IntN(2))*2*time.Second
	w.tell("spec: %s, %d acks", w.spec.Mode, w.spec.Acks)
	w.spreadSpec()
}

func (w *world) resize(size int) {
	w.spec.Members = slices.Clone([]string{"A", "B", "C", "D", "E"}[:size])
	w.tell("spec: %d members", size)
	for index := len(w.nodes); index < size; index++ {
		w.nodes = append(w.nodes, &node{
			world: w, index: index, name: w.spec.Members[index], pg: postgres{role: ha.RoleStopped},
			priority: w.random.IntN(4) / 3, neverLead: index == 2 && (w.oneIn(4) || w.room != 0),
			comesAndGoes: w.result.Faults > 0,
		})
	}
	for _, n := range w.nodes {
		n.retired = n.index >= size
		if n.comesAndGoes = n.comesAndGoes || n.retired; !n.retired {
			w.after(w.upTo(100*time.Millisecond), n.boot)
		} else if a := n.agent; a != nil {
			a.after(w.upTo(time.Second), func() { a.machine.Leave(w.now) })
		}
	}
	w.spreadSpec()
}

// spreadSpec reaches each member in its own time.
func (w *world) spreadSpec() {
	for _, n := range w.nodes {
		if a := n.agent; a != nil {
			a.after(w.latency(300*time.Millisecond), a.takeSpec)
		}
	}
}

// heal ends all faults, and brings back every member there has been.
func (w *world) heal() {
	w.tell("the faults stop")
	w.calm, w.cut, w.store.down, w.spec.Paused = true, [maxMembers][maxMembers]bool{}, false, false
	if w.spec.Mode == ha.ModeStrict && w.spec.Acks >= len(w.nodes) {
		w.spec.Mode = ha.ModeQuorum
	}
	for _, n := range w.nodes {
		n.storeCut, n.diskHungUntil, n.pg.frozenUntil = false, 0, min(n.pg.frozenUntil, w.now)
		n.pausedUntil = min(n.pausedUntil, w.now)
		n.savesFail, n.supervisorDeaf, n.neverVote = false, false, false
	}
	w.resize(len(w.nodes))
	w.judge.awaitHealing(w, w.now.Add(calmLimit))
}
