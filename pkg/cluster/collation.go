package cluster

import (
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/health"
)

// mismatch is empty unless the member is known to sort text differently from what the
// databases have recorded. It is the same on members that differ in the same way.
func (m *member) mismatch() string {
	if m == nil || m.report == nil || m.report.Collations == nil {
		return ""
	}
	return m.report.Collations.Mismatch
}

// sortsLike reports whether the member can take over from another with no new harm to indexes.
func (m *member) sortsLike(other *member) bool {
	return m.mismatch() == "" || m.mismatch() == other.mismatch()
}

// uncheckedCollations is false of an old agent, which will never report them.
func (m *member) uncheckedCollations() bool {
	return m.report != nil && m.report.Collations != nil && !m.report.Collations.Checked
}

// mismatchedFirst puts the standbys first whose pods a rollout can make no worse, and may mend.
func mismatchedFirst(standbys []*member) []*member {
	var mismatched, sound []*member
	for _, m := range standbys {
		if m.mismatch() != "" {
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
func collationHold(next *member, order []*member, inputs string) health.Cause {
	for _, m := range order {
		if m == next || m.outdated(inputs) {
			continue
		}
		if m.uncheckedCollations() {
			return health.ReasonWaitingForMember.Because("waiting for " + m.name + " to compare its collations before " + next.name + " is replaced")
		}
		if !m.sortsLike(next) {
			message := "the pod of " + next.name + " is not replaced, since " + m.name + " would sort text differently with its new one"
			return health.ReasonCollationMismatch.Because(message)
		}
	}
	return health.Cause{}
}
