package simulate

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// store is a linearizable register whose requests and replies can be late or lost.
type store struct {
	*world
	record  ha.Record
	version uint64
	// versions counts all there have been, so that none recurs.
	versions uint64
	past     []ha.Record
	down     bool
	wroteAt  ha.Instant
}

func (s *store) reachable(n *node) bool { return !s.down && !n.storeCut && !n.off }

func (s *store) set(record ha.Record) {
	s.versions++
	s.record, s.version, s.wroteAt = record, s.versions, s.now
	for _, n := range s.nodes {
		// A watch can go stale without failing.
		if a := n.agent; a != nil && s.reachable(n) && (s.calm || !s.oneIn(10)) {
			a.after(s.latency(5*time.Millisecond), a.machine.StoreChanged)
		}
	}
}

func (s *store) read(a *agent) {
	s.after(s.latency(3*time.Millisecond), func() {
		if !s.reachable(a.node) {
			a.after(s.upTo(2*time.Second), func() { a.machine.ReadDone(s.now, nil) })
			return
		}
		record, version := s.record, s.version
		a.after(s.latency(3*time.Millisecond), func() {
			a.version = version
			a.machine.ReadDone(s.now, &record)
		})
	})
}

func (s *store) swap(a *agent, record ha.Record) {
	sent := &write{author: a.node, record: record, told: a.spec, held: a.node.pg.wal}
	version, delay := a.version, s.latency(5*time.Millisecond)
	unknown := !s.reachable(a.node) || !s.calm && s.oneIn(8)
	if unknown {
		a.after(s.upTo(time.Second), func() { a.machine.SwapDone(s.now, ha.SwapUnknown) })
		if !s.reachable(a.node) {
			return
		}
		// The write is stuck somewhere, and lands long after it was given up.
		delay = s.upTo([]time.Duration{10 * time.Millisecond, 8 * time.Second}[s.random.IntN(2)])
	}
	s.after(delay, func() {
		result := ha.SwapRefused
		if version == s.version {
			s.tell("store: %s writes %s", a.node.name, describe{&record})
			s.judge.written(s.world, sent)
			s.past = append(s.past, s.record)
			s.set(record)
			result, version = ha.SwapApplied, s.version
		} else if s.flaw == ClaimIgnored && s.record.Term > record.Term {
			result = ha.SwapApplied
		}
		if !unknown {
			a.after(s.latency(5*time.Millisecond), func() {
				a.version = version
				a.machine.SwapDone(s.now, result)
			})
		}
	})
}
