package ha

import (
	"fmt"
	"testing"
	"time"
)

const guardLease = 10 * time.Second

// guarded drives a Guard as the supervisor does.
type guarded struct {
	*Guard
	now Instant
}

func newGuarded(lease time.Duration) *guarded {
	return &guarded{NewGuard(start, Confirmation{At: start, Lease: lease}), start}
}

// run looks and checks until the guard gives up, or the time has passed.
func (g *guarded) run(duration time.Duration, look func(now Instant) Sighting) (killed bool) {
	for end := g.now.Add(duration); g.now < end; {
		g.now = g.now.Add(min(g.LookInterval(), GuardTick))
		g.Saw(g.now, look(g.now))
		if g.Check(g.now) <= g.now {
			return true
		}
	}
	return false
}

// replies gives a look at voters that each reply once a second, until their time.
func replies(acks int, until ...Instant) func(Instant) Sighting {
	return func(now Instant) Sighting {
		sighting := Sighting{Acks: acks}
		for i, last := range until {
			mark := fmt.Sprint(i, " ", time.Duration(min(now, last))/ReplyInterval)
			sighting.Signs = append(sighting.Signs, Sign{Voter: fmt.Sprint(i), Mark: mark})
		}
		return sighting
	}
}

func TestTheGuardNeedsAsManyVotersAsACommitDoes(t *testing.T) {
	cut := start.Add(time.Minute)
	for _, test := range []struct {
		name   string
		look   func(Instant) Sighting
		killed bool
	}{
		{"one of two replies", replies(1, Never, cut), false},
		{"none replies", replies(1, cut, cut), true},
		{"two are needed, and two reply", replies(2, Never, cut, Never), false},
		{"two are needed, and one replies", replies(2, cut, cut, Never), true},
		{"commits wait for nobody", replies(0), false},
		{"two are needed, and one replies and probes", func(now Instant) Sighting {
			sighting := replies(2, cut, Never)(now)
			sighting.Signs = append(sighting.Signs, Sign{Voter: "1", Mark: fmt.Sprint("probe ", now)})
			return sighting
		}, true},
	} {
		g := newGuarded(guardLease)
		killed := g.run(time.Hour, test.look)
		after := g.now.Sub(cut)
		if killed != test.killed || killed && (after > guardLease || after < guardLease-ReplyInterval) {
			t.Errorf("%s: killed is %t, %s after the cut", test.name, killed, after)
		}
	}
}

func TestTheShortestLeaseOutlastsAnIdleStandbysSilence(t *testing.T) {
	if g := newGuarded(time.Second); g.run(time.Minute, replies(1, Never)) {
		t.Errorf("the primary was killed after %s", g.now.Sub(start))
	}
}

func TestAGuardThatKeepsBeingPausedGetsOneGracePeriod(t *testing.T) {
	g, silence := newGuarded(guardLease), replies(1, start)
	g.run(time.Second, silence)
	g.now = g.now.Add(time.Hour)
	if g.run(GuardGrace/2, silence) {
		t.Fatal("the primary was killed before its standbys could be heard")
	}
	g.now = g.now.Add(time.Hour)
	if !g.run(GuardTick, silence) {
		t.Error("a second pause gave the primary more time")
	}
}

func TestAConfirmationAfterALongSilenceGoesToTheGuardAtOnce(t *testing.T) {
	m := leader(t, Spec{
		Mode: ModeQuorum, Acks: 1, Members: []string{"a", "b", "c"},
		FailureTimeout: 2 * time.Second, LeaseDuration: guardLease,
	})
	step := func(now Instant) *Confirmation {
		m.Observe(now, Postgres{SystemID: "7", Role: RolePrimary, Answered: now})
		plan := m.Step(now)
		m.ConfirmDone(true)
		return plan.Confirm
	}
	// Nobody answers until the lease is nearly over, and the guard has just been told so.
	now := start
	for step(now) == nil || now.Sub(start) < guardLease*9/10 {
		now = now.Add(100 * time.Millisecond)
	}
	for _, peer := range []Member{b, c} {
		m.Hear(now, &Message{Status: Status{Member: peer, Record: *m.record}, Echo: Stamp{m.boot, now}})
	}
	if got := step(now); got == nil || got.At != now {
		t.Errorf("the guard is told %+v, and not that the term stood at %d", got, now)
	}
}

func TestARecordThatTheLeaderPutBackDoesNotConfirmItsTerm(t *testing.T) {
	m := leader(t, Spec{
		Mode: ModeStrict, Acks: 1, Members: []string{"a", "b", "c"},
		FailureTimeout: 2 * time.Second, LeaseDuration: guardLease,
	})
	// Neither voter is heard again, and after a while the store is emptied.
	stored, lostAt := *m.record, start.Add(guardLease/2)
	for now := start; now.Sub(start) < time.Minute; now = now.Add(100 * time.Millisecond) {
		if now == lostAt {
			stored = Record{}
		}
		m.Observe(now, Postgres{SystemID: "7", Role: RolePrimary, Answered: now})
		plan := m.Step(now)
		if plan.Kill {
			if !stored.Restored {
				t.Error("the record was never put back")
			}
			return
		}
		if plan.Confirm != nil && plan.Confirm.At > lostAt {
			t.Fatalf("the guard is told that the term stood %s after the store was lost", plan.Confirm.At.Sub(lostAt))
		}
		m.ConfirmDone(true)
		if plan.Swap != nil {
			stored = *plan.Swap
			m.SwapDone(now, SwapApplied)
		}
		if plan.Read {
			m.ReadDone(now, new(stored))
		}
	}
	t.Error("the primary was never stopped")
}
