package rollout

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Progress is each member's part in a rollout. The resource's status keeps it.
//
// It follows what is observed, and not what was done. A member has been changed once something
// that was due is no longer so, and it runs anew. If it runs as before, the edit was taken back.
type Progress []v1.RolloutMember

// Advance brings the last progress up to date with the facts.
func Advance(last Progress, c *Cluster, now time.Time) Progress {
	members := c.order()
	if c.Spec.Arbiter != nil && !c.Spec.Hibernate {
		members = append(members, c.Arbiter)
	}
	var next Progress
	for _, m := range members {
		part := c.advance(last.of(m.Name), m, now)
		if isDue(part) || wasChanged(part) {
			next = append(next, part)
		}
	}
	slices.SortFunc(next, byName)
	if slices.ContainsFunc(next, isDue) {
		return next
	}
	// The last member is watched to the end, since a lower limit on a primary makes its standbys due only later.
	return slices.DeleteFunc(next, func(part v1.RolloutMember) bool {
		return part.Crash != "" || c.hasProved(part, now)
	})
}

func (c *Cluster) advance(part v1.RolloutMember, m *Member, now time.Time) v1.RolloutMember {
	due := c.dueFor(m)
	switch {
	case !m.Pod.Exists || m.Pod.Terminating:
		return part
	case !isSubset(due, part.Due):
		// This also forgets a crash, since the new change may be what mends it.
		part = v1.RolloutMember{Name: m.Name, Before: m.Run}
	case len(due) < len(part.Due) && m.Run != part.Before, wasChanged(part) && part.ChangedPod != m.Pod.UID:
		part = v1.RolloutMember{Name: m.Name, Before: m.Run, EarlierCrash: part.EarlierCrash, ChangedPod: m.Pod.UID}
	}
	part.Due = due
	if !wasChanged(part) {
		part.EarlierCrash = stamp(m.LastCrash.At)
		return part
	}
	return c.watch(part, m, now)
}

// watch follows a member that has been changed.
func (c *Cluster) watch(part v1.RolloutMember, m *Member, now time.Time) v1.RolloutMember {
	if c.mayBeMended(part, m) {
		part.Crash = ""
		part.CrashParameters = ""
		part.EarlierCrash = stamp(m.LastCrash.At)
	}
	crashedSince := part.EarlierCrash == nil || m.LastCrash.At.After(part.EarlierCrash.Time)
	if part.Crash == "" && crashedSince && m.LastCrash.Message != "" {
		part.Crash = m.LastCrash.Message
		part.CrashParameters = c.parametersDigest()
	}
	isWell := m.Healthy && !m.Pod.isSettling()
	switch {
	case part.Crash != "":
		part.WellSince = nil
	case isWell && part.WellSince == nil:
		part.WellSince = stamp(now)
	// One that has proved itself need not do so again after each change of leader.
	case !isWell && !c.hasProved(part, now):
		part.WellSince = nil
	}
	return part
}

// mayBeMended reports whether a member that crashed now runs with other parameters. One that keeps
// crashing takes those at its next start, so no restart ever becomes due for it.
func (c *Cluster) mayBeMended(part v1.RolloutMember, m *Member) bool {
	wereEdited := part.Crash != "" && part.CrashParameters != c.parametersDigest()
	return wereEdited && m.Report != nil && m.hasSettings(c.Revision)
}

func (c *Cluster) parametersDigest() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", c.Spec.Parameters))
	return hex.EncodeToString(sum[:8])
}

func (c *Cluster) dueFor(m *Member) (due []v1.Change) {
	if m.NewStorage != "" {
		due = append(due, v1.ChangeStorage)
	}
	if m.Pod.Outdated {
		due = append(due, v1.ChangePod)
	}
	// An arbiter's agent is changed with its pod.
	if m.Pod.AgentOutdated && m != c.Arbiter {
		due = append(due, v1.ChangeAgent)
	}
	if m.Report != nil && len(m.Report.PendingRestart) > 0 {
		due = append(due, v1.ChangeSettings)
	}
	return due
}

// provedAt is zero for a member that is not proving itself.
func (c *Cluster) provedAt(part v1.RolloutMember) time.Time {
	if part.WellSince == nil {
		return time.Time{}
	}
	return part.WellSince.Add(c.Spec.Rollout.ProvingDuration())
}

func (c *Cluster) hasProved(part v1.RolloutMember, now time.Time) bool {
	return part.WellSince != nil && !c.provedAt(part).After(now)
}

// NextProof gives the first time at which a member will have proved itself, or zero.
func (c *Cluster) NextProof(now time.Time) (first time.Time) {
	for _, part := range c.Progress {
		at := c.provedAt(part)
		if at.After(now) && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	return first
}

// crashHold stops a rollout until the member that crashed is changed again, or has another pod.
func (c *Cluster) crashHold(next Step) health.Cause {
	for _, part := range c.Progress {
		if bearsOn(part, next) && part.Crash != "" {
			return health.ReasonRolloutStopped.Becausef(
				"the rollout has stopped, since %s crashed after its change: %s", part.Name, part.Crash)
		}
	}
	return health.Cause{}
}

// provingHold makes a step wait for the members that were changed before it.
func (c *Cluster) provingHold(next Step, now time.Time) health.Cause {
	for _, part := range c.Progress {
		if bearsOn(part, next) && !c.hasProved(part, now) {
			return health.ReasonProvingMember.Becausef("waiting for %s to run well for %s before %s",
				part.Name, c.Spec.Rollout.ProvingDuration(), next.Message)
		}
	}
	return health.Cause{}
}

// bearsOn reports whether a step depends on how a member has fared. What a person has asked for
// does not, nor what makes a cluster smaller. A member says nothing of a pod that it has yet to get.
func bearsOn(part v1.RolloutMember, s Step) bool {
	awaitsSamePod := s.Act == ReplacePod && slices.Contains(part.Due, v1.ChangePod)
	return wasChanged(part) && !s.Asked && !s.scalesDown() && !awaitsSamePod
}

// Foretells reports whether a stored progress has all that is due for the member of a step.
// Without that, an operator that died after the step would not know that the member was changed.
func (p Progress) Foretells(s Step, present Progress) bool {
	return s.Member == nil || s.Asked || isSubset(present.of(s.Member.Name).Due, p.of(s.Member.Name).Due)
}

// of gives an empty part for a member that has none.
func (p Progress) of(name string) v1.RolloutMember {
	for _, part := range p {
		if part.Name == name {
			return part
		}
	}
	return v1.RolloutMember{Name: name}
}

func isDue(part v1.RolloutMember) bool { return len(part.Due) > 0 }

func wasChanged(part v1.RolloutMember) bool { return part.ChangedPod != "" }

func byName(a, b v1.RolloutMember) int { return strings.Compare(a.Name, b.Name) }

func isSubset(some, all []v1.Change) bool {
	return !slices.ContainsFunc(some, func(change v1.Change) bool { return !slices.Contains(all, change) })
}

// stamp gives a time as a resource keeps it.
func stamp(at time.Time) *metav1.Time {
	if at.IsZero() {
		return nil
	}
	return &metav1.Time{Time: at.Truncate(time.Second)}
}
