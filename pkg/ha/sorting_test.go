package ha

import (
	"testing"
	"time"
)

// timeToStand gives how long b waits to take over from a. Its rival c, which has less
// WAL, reports after a delay and never stands.
func timeToStand(t *testing.T, ofA, ofB, ofC string, delay time.Duration) time.Duration {
	spec := specOfThree()
	record := leader(t, spec).record.claimed(CauseSwitchover, "")
	record.Floor = Position{2, 1}
	held, less := History{End: Position{2, 64}}, History{End: Position{2, 32}}
	m := machineOf(b, spec, record)
	for now := start; now.Sub(start) < time.Minute; now = now.Add(50 * time.Millisecond) {
		last := Status{Member: a, Record: record, Data: DataReady, FencedWAL: &held, CollationMismatch: ofA}
		last.Leaving = true
		rival := Status{Member: c, Record: record, Data: DataReady, CollationMismatch: ofC}
		if now.Sub(start) >= delay {
			rival.FencedWAL = &less
		}
		m.Hear(now, &Message{Status: last})
		m.Hear(now, &Message{Status: rival})
		pg := Postgres{SystemID: "7", Role: RoleStandby, Answered: now, End: held.End, CollationMismatch: ofB}
		m.Observe(now, pg)
		plan := m.Step(now)
		if plan.Swap != nil {
			return now.Sub(start)
		}
		if plan.Read {
			m.ReadDone(now, new(record))
		}
		if plan.Task != nil {
			m.TaskDone(now, Outcome{History: held}, pg)
		}
	}
	t.Fatalf("it never stood: %s", m.Reason())
	return 0
}

func TestAMemberThatSortsDifferentlyStandsLastButStands(t *testing.T) {
	for _, test := range []struct {
		ofA, ofB, ofC string
		delay         time.Duration
		yields        bool
	}{
		{"", "", "", 0, false},
		{"", "x", "", 0, true},
		{"", "x", "", time.Hour, true},
		{"x", "x", "x", 0, false},
		{"x", "y", "x", 0, true},
		{"x", "x", "y", time.Hour, false},
	} {
		waited := timeToStand(t, test.ofA, test.ofB, test.ofC, test.delay)
		if yielded := waited >= 2*time.Second; yielded != test.yields {
			t.Errorf("%+v: it stood after %s", test, waited)
		}
	}
}
