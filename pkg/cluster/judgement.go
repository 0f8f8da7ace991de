package cluster

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// weight orders the reports of one term by how much they can know.
func weight(r *report.Member) int {
	switch {
	case r.Leading != nil:
		return 2
	case r.Leader != "":
		return 1
	}
	return 0
}

// leader gives the member that says it is the primary of the newest term, unless
// that report is known to be out of date.
func (v *view) leader() *member {
	if v.newest == nil || !v.newest.Leads() {
		return nil
	}
	// A member on a lost node cannot take its report back.
	doubt, trust := 0, 0
	for _, m := range v.all() {
		switch r := m.report; {
		case r == nil || r == v.newest || r.Term != v.newest.Term:
		case r.SuspectsLeader:
			doubt++
		case r.Streaming && !r.Follows && m.ready():
			trust++
		}
	}
	if m := v.named(v.newest.Name); m != nil && (trust > 0 || doubt == 0 && m.ready()) {
		return m
	}
	return nil
}

// asStandby gives the leader's account of another member.
func (v *view) asStandby(m *member) report.Replica {
	if leader := v.leader(); leader != nil {
		for _, standby := range leader.report.Leading.Standbys {
			if standby.Name == m.name {
				return standby
			}
		}
	}
	return report.Replica{}
}

// healthy reports whether a member does all that it should.
func (v *view) healthy(m *member) bool {
	if !m.ready() || m.report == nil {
		return false
	}
	if m == v.leader() {
		return m.report.Leading.Published && (m.report.Leading.Commits || m.report.Follows && m.report.Streaming)
	}
	standby := v.asStandby(m)
	return m.report.Streaming && standby.Streaming && (standby.Voter || m.report.Follows)
}

// ready goes by the agent's container, so that a user's failing sidecar does not
// hide a member. A lost node shows as a pod that is unready though its containers are not.
func (m *member) ready() bool {
	if m.pod == nil || m.pod.DeletionTimestamp != nil {
		return false
	}
	return m.has(corev1.PodReady) || !m.has(corev1.ContainersReady) && running(m.pod.Status.ContainerStatuses, layout.PostgresContainer) &&
		slices.ContainsFunc(m.pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == layout.AgentContainer && s.Ready })
}

func (m *member) has(condition corev1.PodConditionType) bool {
	return slices.ContainsFunc(m.pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == condition && c.Status == corev1.ConditionTrue })
}
