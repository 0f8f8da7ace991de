package agent

import (
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestTheLagBehindASourceIsNeverLessThanWhatWasSeen(t *testing.T) {
	start := time.Unix(1000, 0)
	var meter lagMeter
	see := func(second int, end ha.LSN) {
		at := start.Add(time.Duration(second) * time.Second)
		history := ha.History{End: ha.Position{Timeline: 1, LSN: end}}
		meter.saw(job.Look{SourceLook: ha.SourceLook{History: history}, Reached: at}, at)
	}
	expect := func(when string, second int, p progress, bytes, unreceived int64, seconds float64) {
		t.Helper()
		meter.advance(p)
		lag := meter.measure(p, false, start.Add(time.Duration(second)*time.Second))
		if *lag.Bytes != bytes || *lag.UnreceivedBytes != unreceived || *lag.Seconds != seconds {
			t.Errorf("%s: got %d, %d and %g s", when, *lag.Bytes, *lag.UnreceivedBytes, *lag.Seconds)
		}
	}
	if lag := meter.measure(progress{replayed: 100}, false, start); lag.Bytes != nil || lag.Seconds != nil {
		t.Errorf("before the source has answered, the lag is %+v", lag)
	}
	see(0, 100)
	expect("it has all", 0, progress{received: 100, replayed: 100}, 0, 0, 0)
	see(60, 100)
	expect("the source is idle", 60, progress{received: 100, replayed: 100}, 0, 0, 0)
	see(65, 600)
	expect("it is behind", 65, progress{received: 400, replayed: 100}, 500, 200, 5)
	see(70, 600)
	expect("it has caught up", 70, progress{received: 600, replayed: 600}, 0, 0, 0)
	meter.missed()
	expect("the source is silent", 100, progress{received: 600, replayed: 600}, 0, 0, 30)
	if lag := meter.measure(progress{replayed: 900, astray: true}, false, start); lag.Bytes != nil {
		t.Errorf("on another history, it lags by %d bytes", *lag.Bytes)
	}
}
