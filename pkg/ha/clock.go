package ha

import (
	"math"
	"time"
)

// Instant is a reading of a monotonic clock that also runs during a suspend.
type Instant time.Duration

// Never is later than every reading.
const Never Instant = math.MaxInt64

// Add gives the instant d later.
func (t Instant) Add(d time.Duration) Instant { return t + Instant(d) }

// Sub gives the time since u.
func (t Instant) Sub(u Instant) time.Duration { return time.Duration(t - u) }

// reached reports whether a time has come.
func (v *view) reached(at Instant) bool { return v.now >= at }

// silentAt gives the time at which something that was last heard at the given time
// has been silent for d. Only time in which this process ran counts.
func (v *view) silentAt(last Instant, d time.Duration) Instant {
	return max(last, v.woke).Add(d)
}
