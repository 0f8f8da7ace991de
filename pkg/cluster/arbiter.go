package cluster

import (
	"slices"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// wanted lists the members that the spec asks for, the arbiter last.
func (v *view) wanted(p *v1.Postgresql) (members []*member) {
	first := v.firstServing()
	for ordinal := first; ordinal < min(first+p.Spec.Instances, v1.MaxInstances); ordinal++ {
		members = append(members, &v.members[ordinal])
	}
	if p.Spec.Arbiter != nil {
		members = append(members, &v.arbiter)
	}
	return members
}

// arbiterSpare reports whether every member with data is well.
func (v *view) arbiterSpare(p *v1.Postgresql) bool {
	return !slices.ContainsFunc(v.wanted(p), func(m *member) bool { return !m.arbiter && !v.healthy(m) })
}

// arbiterNeeded reports whether the arbiter may hold a vote, though the spec has none.
func (v *view) arbiterNeeded() bool {
	if v.newest != nil && slices.Contains(v.newest.Needed, v.arbiter.name) {
		return true
	}
	// Without a leader the reports may be old, and its claim may hold the last commits.
	return v.leader() == nil && len(v.arbiter.claims) > 0
}

// memberSpare is false while commits need every standby, because the arbiter cannot acknowledge them.
func (v *view) memberSpare(p *v1.Postgresql) bool {
	return p.Spec.Arbiter == nil || v.healthy(&v.arbiter) || p.Spec.Instances > p.Spec.Durability.Acks+1
}
