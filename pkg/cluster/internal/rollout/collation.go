package rollout

import (
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// mismatch is empty unless a member is known to sort text differently from what the
// databases have recorded. It is the same on members that differ in the same way.
func mismatch(r *report.Member) string {
	if r == nil || r.Collations == nil {
		return ""
	}
	return r.Collations.Mismatch
}

func isMismatched(m *Member) bool { return mismatch(m.Report) != "" }

// SortsLike reports whether a member can take over from another with no new harm to indexes.
// Either report may be nil.
func SortsLike(member, other *report.Member) bool {
	return mismatch(member) == "" || mismatch(member) == mismatch(other)
}

// hasUncheckedCollations is false of an old agent, which will never report them.
func (m *Member) hasUncheckedCollations() bool {
	return m.Report != nil && m.Report.Collations != nil && !m.Report.Collations.Checked
}

// mismatchedFirst puts the standbys first whose pods a rollout can make no worse, and may mend.
func mismatchedFirst(standbys []*Member) []*Member {
	var mismatched, sound []*Member
	for _, m := range standbys {
		if isMismatched(m) {
			mismatched = append(mismatched, m)
		} else {
			sound = append(sound, m)
		}
	}
	return slices.Concat(mismatched, sound)
}

// collationHold says why a member's pod must not be replaced: the new pods sort text
// differently from the record, and this one does not yet sort as they do. So nothing is
// held where all members differ alike, or where the new pods are the ones that are right.
func collationHold(next *Member, order []*Member) health.Cause {
	for _, m := range order {
		if m == next || m.Pod.Outdated {
			continue
		}
		if m.hasUncheckedCollations() {
			return health.ReasonWaitingForMember.Becausef(
				"waiting for %s to compare its collations before %s is replaced", m.Name, next.Name)
		}
		if !SortsLike(m.Report, next.Report) {
			return health.ReasonCollationMismatch.Becausef(
				"the pod of %s is not replaced, since %s would sort text differently with its new one",
				next.Name, m.Name)
		}
	}
	return health.Cause{}
}
