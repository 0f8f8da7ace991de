package ha

import (
	"math/rand/v2"
	"testing"
	"time"
)

func TestACopyIsStrandedOnlyIfTheLeaderHasDroppedWhatComesNext(t *testing.T) {
	const segment = 0x1000000
	fork := Position{Timeline: 1, LSN: 3*segment + 64}
	record := &Record{Timeline: 2, Lineage: History{End: fork}}
	pastTheFork := func(end LSN) History { return History{Forks: []Position{fork}, End: Position{2, end}} }
	for _, test := range []struct {
		name     string
		held     History
		oldest   LSN
		stranded bool
	}{
		{"the leader has the fork's segment", History{End: fork}, 3 * segment, false},
		{"the leader has dropped the fork's segment", History{End: fork}, 4 * segment, true},
		{"discarded records fill the fork's segment", History{End: Position{1, 4 * segment}}, 4 * segment, true},
		{"the copy ends where the leader begins", pastTheFork(5 * segment), 5 * segment, false},
		{"the leader has moved on during the copy", pastTheFork(5 * segment), 6 * segment, true},
		{"the copy lacks its first checkpoint", History{}, segment, true},
	} {
		if got := replayLimitOf(test.held, record, test.oldest); got.stranded != test.stranded {
			t.Errorf("%s: got %+v", test.name, got)
		}
	}
}

func TestWALOfALaterTimelineIsGivenUpOnlyOnTheStoresWord(t *testing.T) {
	spec := Spec{
		Mode: ModeQuorum, Acks: 1, Members: []string{"a", "b", "c"},
		FailureTimeout: 2 * time.Second, LeaseDuration: time.Minute,
	}
	record := *leader(t, spec).record
	held := History{Forks: []Position{{record.Timeline, 64}}, End: Position{record.Timeline + 1, 128}}
	volume := Volume{ID: b.Volume, Data: DataReady, Record: record}
	m := New(start, "b", spec, volume, rand.New(rand.NewPCG(1, 1)).Uint64)
	m.Step(start)
	m.ReadDone(start, &record)

	storeReturns := start.Add(10 * time.Second)
	for now := start; m.volume.Data == DataReady; {
		now = now.Add(50 * time.Millisecond)
		if now.Sub(storeReturns) > time.Minute {
			t.Fatal("the member was never rewound")
		}
		pg := Postgres{SystemID: "7", Role: RoleStandby, Answered: now}
		m.Observe(now, pg)
		m.Hear(now, &Message{Status: Status{Member: a, Record: record, Role: RolePrimary, Clonable: true}})
		plan := m.Step(now)
		if plan.Task != nil {
			m.TaskDone(now, Outcome{History: held}, pg)
		}
		if plan.Read && now < storeReturns {
			m.ReadDone(now, nil)
		} else if plan.Read {
			m.ReadDone(now, &record)
		}
		if m.volume.Data != DataReady && now < storeReturns {
			t.Fatal("the data was given up on a peer's word alone")
		}
	}
}
