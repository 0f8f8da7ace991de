package simulate

import (
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// store is a linearizable register whose requests and replies can be late or lost.
type store struct {
	*world
	record ha.Record
	// version rises with every change, also with one that puts an old record back.
	version uint64
	past    []ha.Record
	down    bool
	wroteAt ha.Instant
}

func (s *store) reachable(n *node) bool { return !s.down && !n.storeCut && !n.off }

func (s *store) set(record ha.Record) {
	s.record = record
	s.version++
	s.wroteAt = s.now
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
	sent := &write{
		author:   a.node,
		record:   record,
		version:  a.version,
		told:     a.spec,
		held:     a.node.data.wal,
		restored: a.node.data.restored,
	}
	unknown := func() { a.machine.SwapDone(s.now, ha.SwapUnknown) }
	switch {
	case !s.reachable(a.node):
		a.after(s.upTo(time.Second), unknown)
	case !s.calm && s.oneIn(8):
		// The write is stuck somewhere, and may land long after it was given up.
		a.after(s.upTo(time.Second), unknown)
		s.after(s.upTo(pick(s.world, 10*time.Millisecond, 8*time.Second)), func() { s.apply(sent) })
	default:
		s.after(a.node.writeDelay+s.latency(5*time.Millisecond), func() {
			result, version := s.apply(sent)
			a.after(s.latency(5*time.Millisecond), func() {
				a.version = version
				a.machine.SwapDone(s.now, result)
			})
		})
	}
}

// apply compares and swaps, and gives the version that the author is told.
func (s *store) apply(sent *write) (ha.SwapResult, uint64) {
	switch {
	case sent.version == s.version:
		s.tell("store: %s writes %s", sent.author.name, describe{&sent.record})
		s.judge.written(s.world, sent)
		s.past = append(s.past, s.record)
		s.set(sent.record)
		return ha.SwapApplied, s.version
	case s.flaw == ClaimIgnored && s.record.Term > sent.record.Term:
		return ha.SwapApplied, sent.version
	}
	return ha.SwapRefused, sent.version
}

// describe formats a record only if the story is being told.
type describe struct{ *ha.Record }

func (d describe) String() string {
	r := d.Record
	text := fmt.Sprintf("#%d term %d, leader %q", r.Sequence, r.Term, r.Leader.Name)
	if r.Electing() {
		text = fmt.Sprintf("#%d a claim of term %d (%s)", r.Sequence, r.Term, r.Cause)
	}
	text += fmt.Sprintf(", %s, %d of [", r.Mode, r.Quorum.Acks)
	for _, voter := range r.Quorum.Voters {
		text += voter.Name
	}
	text += fmt.Sprintf("], floor %s", r.Floor)
	if r.Demoting {
		text += ", demoting"
	}
	if r.Standby {
		text += ", standby"
	}
	if r.Paused {
		text += ", paused"
	}
	if r.Restored {
		text += ", restored"
	}
	return text
}
