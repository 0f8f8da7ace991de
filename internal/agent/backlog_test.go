package agent

import (
	"testing"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestAStandbyIsFarBehindByTheAgeOfItsBacklog(t *testing.T) {
	var b backlog
	second := 1000
	// The primary writes 100 bytes a second, and the standby is so many seconds behind.
	run := func(seconds, behind int) (changes int) {
		for range seconds {
			second++
			was := b.far
			now := ha.Instant(0).Add(time.Duration(second) * time.Second)
			b.note(now, ha.LSN(second*100), ha.Replay{At: ha.LSN((second - behind) * 100), Rate: 1 << 20})
			if b.far != was {
				changes++
			}
		}
		return changes
	}
	for _, step := range []struct {
		behind, changes int
		far             bool
	}{{0, 0, false}, {45, 0, false}, {300, 1, true}, {45, 0, true}, {10, 1, false}} {
		if changes := run(600, step.behind); changes != step.changes || b.far != step.far {
			t.Errorf("%d s behind: far is %t after %d changes, want %+v", step.behind, b.far, changes, step)
		}
		if len(b.marks) > 2*int(farBehind/markPause) {
			t.Errorf("%d marks are kept", len(b.marks))
		}
	}
}

func TestAStandbyThatReturnsToALongBacklogIsFarBehindAtOnce(t *testing.T) {
	var b backlog
	b.note(1, 100<<20, ha.Replay{Rate: 1 << 20})
	if !b.far {
		t.Error("100 s of replay do not count")
	}
}

func TestAnIdleStandbyIsNotBehindForHalfARecord(t *testing.T) {
	var b backlog
	for minute := range 5 {
		b.note(ha.Instant(1).Add(time.Duration(minute)*time.Minute), 3*walPage, ha.Replay{At: 3*walPage - 88})
	}
	if b.far {
		t.Error("it is far behind")
	}
}

func TestAMemberThatIsSetAsideIsNotBehindTheLeader(t *testing.T) {
	record := &ha.Record{Timeline: 2, Aside: ha.Aside{Members: []string{"old"}}}
	leaders := ha.Position{Timeline: 2, LSN: 900}
	for member, want := range map[string]ha.LSN{"old": 0, "serving": 900} {
		if got := endToReach(record, member, leaders); got != want {
			t.Errorf("%s is to reach %s, want %s", member, got, want)
		}
	}
}
