package operation

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"
	"time"
)

const (
	// Format is the version of an encoded Ledger.
	Format = 1
	// rememberedLimit is how many requests from one source are remembered beside those that stand.
	// One that Git keeps putting back is always among the latest.
	rememberedLimit = 1000
)

// Ledger holds the progress of operations, and remembers the requests that have been taken up.
// Its keeper stores it before acting on what Advance has decided.
type Ledger struct {
	Format int `json:"format"`
	// Requests holds digests of names by their source. Those that were last seen come last.
	Requests map[string][]string `json:"requests"`
	// Operations are in the order in which they were admitted.
	Operations []Operation `json:"operations,omitempty"`
}

// NewLedger gives an empty one.
func NewLedger() Ledger {
	return Ledger{Format: Format, Requests: map[string][]string{}}
}

// ReadLedger reads what Encode gave. No bytes are an empty ledger.
func ReadLedger(data []byte) (Ledger, error) {
	ledger := NewLedger()
	if len(data) == 0 {
		return ledger, nil
	}
	err := json.Unmarshal(data, &ledger)
	// A later format may well fail to decode, and its number says more than that failure would.
	if ledger.Format != Format {
		return Ledger{}, fmt.Errorf("the ledger of operations has format %d, and this program reads %d",
			ledger.Format, Format)
	}
	if err != nil {
		return Ledger{}, fmt.Errorf("read the ledger of operations: %w", err)
	}
	if ledger.Requests == nil {
		ledger.Requests = map[string][]string{}
	}
	return ledger, nil
}

// Encode gives the same bytes for the same ledger.
func (l *Ledger) Encode() []byte {
	data, _ := json.Marshal(l) // no field can fail
	return data
}

func (l *Ledger) index(id ID) int {
	return slices.IndexFunc(l.Operations, func(o Operation) bool { return o.ID == id })
}

// Get gives the operation with an ID, if the ledger holds it.
func (l *Ledger) Get(id ID) (Operation, bool) {
	at := l.index(id)
	if at < 0 {
		return Operation{}, false
	}
	return l.Operations[at], true
}

// Admit adds an operation. If the ledger holds it already, the stored progress stays and the
// parameters are brought up to date. Only an end overrides stored progress, so that an old
// copy of the ledger cannot bring back what a user has been told is over.
func (l *Ledger) Admit(o Operation) {
	at := l.index(o.ID)
	if at < 0 {
		l.Operations = append(l.Operations, o)
		return
	}
	if held := l.Operations[at]; held.Ended() || !o.Ended() {
		o.Progress = held.Progress
	}
	l.Operations[at] = o
}

// Withdraw skips an operation, and reports whether it had yet to end.
func (l *Ledger) Withdraw(id ID) bool {
	at := l.index(id)
	if at < 0 || l.Operations[at].Ended() {
		return false
	}
	o := &l.Operations[at]
	o.Progress = o.end(Skipped, Withdrawn)
	return true
}

// Retain drops the operations that keep does not want. Those of unknown kinds always stay.
func (l *Ledger) Retain(keep func(Operation) bool) {
	l.Operations = slices.DeleteFunc(l.Operations, func(o Operation) bool { return o.isKnown() && !keep(o) })
}

// Advance starts, resumes, ends or skips each operation, as the facts demand. It gives the
// next time at which one would change though the facts did not, or zero.
func (l *Ledger) Advance(facts Facts) (again time.Time) {
	for i := range l.Operations {
		o := &l.Operations[i]
		if !o.isKnown() {
			continue
		}
		o.Progress = o.next(facts, l.hasTurn(*o))
		for _, at := range []time.Time{o.NotBefore, o.Deadline} {
			if !o.Ended() && at.After(facts.Now) && (again.IsZero() || at.Before(again)) {
				again = at
			}
		}
	}
	return again
}

// hasTurn reports whether an operation is the first of its kind that runs, or none does.
func (l *Ledger) hasTurn(o Operation) bool {
	for _, other := range l.Operations {
		if other.Kind() == o.Kind() && other.Phase == Running {
			return other.ID == o.ID
		}
	}
	return true
}

// Running gives the operations that are to be acted on.
func (l *Ledger) Running() []Operation {
	var running []Operation
	for _, o := range l.Operations {
		if o.Phase == Running && o.isKnown() {
			running = append(running, o)
		}
	}
	return running
}

func digestOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}

// Remembers reports whether a request of that name has come from a source before.
func (l *Ledger) Remembers(source, name string) bool {
	return slices.Contains(l.Requests[source], digestOf(name))
}

// Remember adds the names of the requests that stand, and forgets the earliest others beyond the limit.
func (l *Ledger) Remember(source string, standing ...string) {
	if len(standing) == 0 {
		return
	}
	digests := make([]string, len(standing))
	for i, name := range standing {
		digests[i] = digestOf(name)
	}
	slices.Sort(digests)
	earlier := slices.DeleteFunc(l.Requests[source], func(digest string) bool {
		_, stands := slices.BinarySearch(digests, digest)
		return stands
	})
	forgotten := max(0, len(earlier)-rememberedLimit)
	l.Requests[source] = append(earlier[forgotten:], digests...)
}
