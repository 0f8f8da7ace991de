package patroni

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Verdict says what becomes of a key.
type Verdict string

// The verdicts.
const (
	Honoured    Verdict = "honoured"
	Meaningless Verdict = "no meaning"
	Unsupported Verdict = "unsupported"
	Missing     Verdict = "missing"
	Invalid     Verdict = "invalid"
	// ReadOnly is the verdict on a REST API that has no guard.
	ReadOnly Verdict = "read-only"
)

// Fatal reports whether the verdict stops the member from running.
func (v Verdict) Fatal() bool { return v == Unsupported || v == Missing || v == Invalid }

// Finding is the verdict on one key.
type Finding struct {
	// Key is the whole path, such as bootstrap.dcs.ttl.
	Key     string
	Verdict Verdict
	// Why never holds the value of a key that may be a secret.
	Why string
	// Part is set if the verdict is only that of the mapping around the key.
	Part bool
}

func (f Finding) String() string {
	return strings.TrimSuffix(fmt.Sprintf("%s: %s: %s", f.Key, f.Verdict, f.Why), ": ")
}

// parts passes a verdict on to all the keys within a value.
func (f Finding) parts(value any) (all Findings) {
	tree, _ := value.(Tree)
	for key, inner := range tree {
		part := Finding{Key: f.Key + "." + key, Verdict: f.Verdict, Why: f.Why, Part: true}
		all = append(append(all, part), part.parts(inner)...)
	}
	return all
}

// Findings are in the order of their keys.
type Findings []Finding

func (f Findings) sorted() Findings {
	slices.SortStableFunc(f, func(a, b Finding) int { return strings.Compare(a.Key, b.Key) })
	return f
}

// With adds findings, each in the place of one that only says that its key is honoured.
func (f Findings) With(more Findings) Findings {
	isReplaced := func(old Finding) bool {
		return old.Why == "" && slices.ContainsFunc(more, func(added Finding) bool { return added.Key == old.Key })
	}
	kept := slices.DeleteFunc(slices.Clone(f), isReplaced)
	return append(kept, more...).sorted()
}

// Notable leaves out the keys that are honoured just as they are written.
func (f Findings) Notable() Findings {
	return slices.DeleteFunc(slices.Clone(f), func(finding Finding) bool { return finding.Why == "" || finding.Part })
}

// causeLimit is how many findings one error names.
const causeLimit = 100

// Err names the fatal findings, or is nil.
func (f Findings) Err() error {
	var causes []string
	for _, finding := range f.Notable() {
		if finding.Verdict.Fatal() {
			causes = append(causes, finding.String())
		}
	}
	if causes == nil {
		return nil
	}
	if more := len(causes) - causeLimit; more > 0 {
		causes = append(causes[:causeLimit], fmt.Sprintf("and %d more", more))
	}
	return errors.New(strings.Join(causes, "; "))
}
