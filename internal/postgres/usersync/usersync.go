// Package usersync is what the agent and the operator share in running package
// users again and again: when to run a pass, and how to name the spec that it had.
package usersync

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

// Revision is the same for equal specs, and otherwise differs.
func Revision(spec users.Spec) string {
	data, _ := json.Marshal(spec) // no field can fail
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:8])
}

// Interval is how soon a change made by hand is put back.
const Interval = 30 * time.Second

// Pace spaces passes: it tries again soon after trouble, and then ever less often.
type Pace struct{ backoff retry.Backoff }

// After says how long to wait after a pass.
func (p *Pace) After(result syncer.Result, err error) time.Duration {
	if err == nil && len(result.Failures) == 0 {
		p.backoff.Reset()
		return Interval
	}
	// They are set here so that the zero Pace is ready for use.
	p.backoff.First = 500 * time.Millisecond
	p.backoff.Longest = Interval
	return p.backoff.Next()
}
