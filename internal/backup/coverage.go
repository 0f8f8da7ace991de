package backup

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// sample is a look at a primary: every transaction that had ended by a time lies
// before an LSN. The snapshot changes whenever one more has ended.
type sample struct {
	at       time.Time
	lsn      ha.LSN
	snapshot string
}

// coverage works out up to which time the archive has every commit. On a quiet
// cluster that moves on though no WAL is sent.
type coverage struct {
	// waiting are not archived yet, oldest first.
	waiting []quietRun
	// covered is the last that was archived, and reached the result.
	covered sample
	reached time.Time
}

// quietRun is a sample that also stands for those after it with the same snapshot.
type quietRun struct {
	sample
	// until is the time of the last of those.
	until time.Time
}

// keptSamples bounds the memory that a long outage takes.
const keptSamples = 1000

func (c *coverage) add(s sample) {
	switch last := len(c.waiting) - 1; {
	case last < 0 && s.snapshot == c.covered.snapshot:
		c.reached = s.at
	case last >= 0 && s.snapshot == c.waiting[last].snapshot:
		c.waiting[last].until = s.at
	case last == keptSamples:
		c.waiting[last] = quietRun{s, s.at}
	default:
		c.waiting = append(c.waiting, quietRun{s, s.at})
	}
}

func (c *coverage) archived(end ha.LSN) {
	for len(c.waiting) > 0 && c.waiting[0].lsn <= end {
		c.covered = c.waiting[0].sample
		c.reached = c.waiting[0].until
		c.waiting = c.waiting[1:]
	}
}

// empty is true until the first sample has been added.
func (c *coverage) empty() bool { return c.reached.IsZero() && len(c.waiting) == 0 }

// waitsSince reports whether a commit from before a time lies beyond an LSN.
func (c *coverage) waitsSince(at time.Time, beyond ha.LSN) bool {
	for _, s := range c.waiting {
		if s.lsn > beyond {
			return !s.at.After(at)
		}
	}
	return false
}
