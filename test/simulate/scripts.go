package simulate

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// FirstScripted is the first seed that follows a script in place of random faults.
// Scripts line up what chance next to never does. The seed still decides all timing.
const FirstScripted = 1 << 32

// script harms a whole cluster of three, given its leader and the other two.
type script struct {
	mode ha.Mode
	// arbiter makes the third an arbiter.
	arbiter bool
	run     func(leader, b, c *node)
}

var scripts = []script{
	// A voter that cannot save crashes in an election, and then meets only the old leader.
	{ha.ModeQuorum, false, func(leader, b, _ *node) {
		term := b.store.record.Term
		b.savesFail = true
		leader.partition(true)
		b.when(func() bool { return b.store.record.Term > term }, func() {
			b.after(b.upTo(600*time.Millisecond), func() {
				b.killAgent()
				b.partition(true)
				b.savesFail = false
				b.join(leader)
				b.boot()
			})
		})
	}},
	// The store is lost, and only a deposed leader reaches the empty one.
	{ha.ModeQuorum, false, func(leader, b, c *node) {
		leader.partition(true)
		b.after(5*time.Second, func() {
			b.storeCut, c.storeCut, leader.storeCut = true, true, false
			b.rollStoreBack(ha.Record{})
		})
	}},
	// The supervisor takes no deadline while the mode becomes async.
	{ha.ModeQuorum, false, func(leader, _, _ *node) {
		leader.supervisorDeaf, leader.spec.Mode = true, ha.ModeAsync
		leader.spreadSpec()
		leader.after(leader.upTo(4*time.Second), func() {
			leader.killAgent()
			leader.partition(true)
		})
	}},
	// The leader keeps one peer, and the other has the store.
	{ha.ModeAsync, false, func(leader, b, _ *node) {
		leader.partition(true)
		b.partition(true)
		b.join(leader)
	}},
	// The standby is down, perhaps until the arbiter is full. Then the leader is lost
	// for as long as nobody has taken its place, and the standby returns.
	{ha.ModeStrict, true, func(leader, b, _ *node) {
		b.off = true
		b.killAll()
		b.after(b.upTo(10*time.Second), func() {
			leader.off, leader.lostUntil = true, b.store.record.Term+1
			leader.killAll()
			b.after(b.upTo(3*time.Second), b.boot)
		})
	}},
	// The leader's agent dies, and nothing else goes wrong.
	{ha.ModeQuorum, false, func(leader, _, _ *node) {
		leader.killAgent()
		leader.expectToServeOn()
	}},
	// The leader's agent dies, and both standbys' servers hang. Their agents still probe.
	{ha.ModeStrict, false, func(leader, b, c *node) {
		leader.killAgent()
		b.pg.frozenUntil = b.now.Add(stormLength)
		c.pg.frozenUntil = c.now.Add(stormLength)
		leader.expectToServeOn()
	}},
	// The leader is cut off, and its agent keeps crashing.
	{ha.ModeQuorum, false, func(leader, _, _ *node) {
		leader.partition(true)
		for crash := range 8 {
			leader.after(time.Duration(crash)*2*time.Second+leader.upTo(time.Second), func() {
				leader.killAgent()
				leader.boot()
			})
		}
	}},
	// A standby is taken off the voters, and the leader's agent may not learn that its
	// write has landed. The leader is then cut off together with that standby.
	{ha.ModeQuorum, false, func(leader, b, c *node) {
		c.neverVote = true
		c.spreadSpec()
		leader.when(func() bool { return len(leader.store.record.Quorum.Voters) == 1 }, func() {
			if leader.oneIn(2) {
				leader.killAgent()
			}
			leader.partition(true)
			c.partition(true)
			c.join(leader)
		})
	}},
}

// expectToServeOn fails the run if this primary stops before the faults do.
func (n *node) expectToServeOn() {
	run := n.pg.run
	n.when(func() bool { return n.pg.run != run }, func() { n.violate("false stop: %s was healthy", n.name) })
}

func (w *world) follow(s script) {
	w.spec.Mode, w.spec.Acks = s.mode, 1
	if s.arbiter {
		w.chooseRoom()
	}
	w.resize(3)
	w.when(func() bool { return w.judge.whole(w) }, func() {
		at := w.named(w.store.record.Leader.Name).index
		b, c := w.nodes[(at+1)%3], w.nodes[(at+2)%3]
		if b.arbiter() {
			b, c = c, b
		}
		s.run(w.nodes[at], b, c)
	})
}

// when acts as soon as something holds, unless the faults have stopped by then.
func (w *world) when(holds func() bool, do func()) {
	switch {
	case w.calm:
	case holds():
		do()
	default:
		w.after(10*time.Millisecond, func() { w.when(holds, do) })
	}
}

func (n *node) join(other *node) {
	n.cut[n.index][other.index], n.cut[other.index][n.index] = false, false
}
