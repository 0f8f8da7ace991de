package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// act is what a rollout does to one member.
type act int

const (
	hold act = iota
	// replacePod deletes the pod. A leader hands over as it goes.
	replacePod
	replaceAgent
	restartInPlace
	// switchOver moves the leader to the member.
	switchOver
)

// step is the next thing to do, or what is waited for. It is zero when all is done.
type step struct {
	act    act
	member *member
	health.Cause
	// until is when a hold may end by itself.
	until time.Time
	// asked is set if a person wants it now.
	asked bool
}

// nextStep disturbs one member at a time, standbys first, and only while all are
// well. It keeps no state: the same view gives the same step.
func nextStep(p *v1.Postgresql, v *view, f *findings, image string, s size, now time.Time) step {
	leader := v.leader()
	var order []*member
	for ordinal := s.replicas - 1; ordinal >= 0; ordinal-- {
		if m := &v.members[ordinal]; m != leader && ordinal < p.Spec.Instances {
			order = append(order, m)
		}
	}
	order = mismatchedFirst(order)
	if leader != nil && s.replicas > 0 {
		order = append(order, leader)
	}
	last, urgent := arbiterStep(p, v, f)
	if urgent {
		return last
	}
	next := cmp.Or(firstChange(p, v, f, image, order), last)
	if next.act == hold {
		return next
	}
	if next.movesLeader(leader) {
		next.Message += unloggedLoss(leader)
	}
	if p.Spec.Failover.Paused {
		return step{Cause: health.ReasonPaused.Because("the cluster is paused, so this waits: " + next.Message)}
	}
	if why := restoring(f.restore); why.Reason != "" {
		return step{Cause: why}
	}
	if next.asked && next.member != leader && leader != nil && !v.healthy(next.member) {
		return next
	}
	// A member that serves nobody can go at once: its change may have been taken back.
	for _, m := range order {
		changed := m.outdated(f.inputs) || m.pod != nil && agentImage(m.pod) != image && m.pod.Status.Phase == corev1.PodPending
		if changed && expendable(p, v, m, order) {
			return podStep(m, "which does not serve")
		}
	}
	// So can an agent whose image cannot be pulled.
	for _, m := range order {
		if m.pod != nil && agentImage(m.pod) != image && !running(m.pod.Status.InitContainerStatuses, layout.AgentContainer) && running(m.pod.Status.ContainerStatuses, layout.PostgresContainer) {
			return agentStep(m, image)
		}
	}
	if who := awaited(p, v, f, image, order, next); who != "" {
		return step{Cause: health.ReasonWaitingForMember.Because("waiting for " + who + " before " + next.Message)}
	}
	if next.act == replacePod && !next.member.arbiter {
		if why := collationHold(next.member, order, f.inputs); why.Reason != "" {
			return step{Cause: why}
		}
	}
	if opens := nextWindow(p.Spec.MaintenanceWindows, now); opens.After(now) && !next.asked && next.act != replaceAgent && next.Reason != health.ReasonScalingDown {
		return step{until: opens, Cause: health.ReasonWaitingForWindow.Because(fmt.Sprintf("waiting until %s before %s", opens.UTC().Format(time.RFC3339), next.Message))}
	}
	return next
}

// movesLeader reports whether the step has another member take over. A restart in place does not.
func (s step) movesLeader(leader *member) bool {
	if leader == nil {
		return false
	}
	hasSuccessor := slices.ContainsFunc(leader.report.Leading.Standbys, func(r report.Replica) bool { return r.Streaming })
	return s.act == switchOver || s.act == replacePod && s.member == leader && hasSuccessor
}

// unloggedLoss is what to add to the message of a step that moves the leader.
func unloggedLoss(leader *member) string {
	if notice, found := leader.report.Notice(report.UnloggedTables); found {
		return "; " + notice.Message
	}
	return ""
}

// awaited names the member that must be well before a step is taken, if there is one.
func awaited(p *v1.Postgresql, v *view, f *findings, image string, order []*member, next step) string {
	shrinking := next.Reason == health.ReasonScalingDown
	for _, m := range order {
		switch {
		case !v.healthy(m) && (!shrinking || m == v.leader()), m.pod != nil && !m.outdated(f.inputs) && !m.has(corev1.PodReady),
			m.pod != nil && agentImage(m.pod) == image && !runsAgent(m.pod):
			return m.name
		case next.act == restartInPlace && !next.asked && (m.report.Revision != f.revision || m.report.Rejected != ""):
			return m.name + " to take the settings"
		}
	}
	if p.Spec.Arbiter != nil && !v.healthy(&v.arbiter) && !shrinking {
		return v.arbiter.name
	}
	return ""
}

// firstChange gives the step that would be next if all were well.
func firstChange(p *v1.Postgresql, v *view, f *findings, image string, order []*member) step {
	leader := v.leader()
	moveLeader := func(reason health.Reason, why string) step {
		for _, m := range slices.Backward(order) {
			if m != leader && mayLead(p, m) && v.healthy(m) && m.sortsLike(leader) {
				return step{act: switchOver, member: m, Cause: reason.Because("moving the leader to " + m.name + ", " + why)}
			}
		}
		return step{Cause: reason.Because("waiting for a standby to take over from " + leader.name + ", " + why)}
	}
	if leader != nil && ordinalOf(leader.name) >= p.Spec.Instances && !p.Spec.Hibernate {
		return moveLeader(health.ReasonScalingDown, "since "+leader.name+" is to be removed")
	}
	for _, m := range order {
		if restartAsked(p, m) {
			return step{act: restartInPlace, member: m, asked: true, Cause: health.ReasonRestarting.Because("restarting " + m.name + ", as was asked")}
		}
	}
	// A new pod brings a new agent, but a mismatch may hold the pods back. It is also
	// only a new agent that can tell how its member sorts.
	anyMismatch := slices.ContainsFunc(order, func(m *member) bool { return m.mismatch() != "" })
	podsFollowAtOnce := len(p.Spec.MaintenanceWindows) == 0 && !anyMismatch
	for _, m := range order {
		if m.pod == nil || agentImage(m.pod) == image || m.outdated(f.inputs) && podsFollowAtOnce {
			continue
		}
		// In async mode a primary does not outlive its agent for long.
		if m == leader && p.Spec.Durability.Mode == v1.DurabilityAsync {
			if move := moveLeader(health.ReasonReplacingAgent, "so that its agent can be replaced"); move.act != hold {
				return move
			}
		}
		return agentStep(m, image)
	}
	for _, m := range order {
		if m.outdated(f.inputs) {
			return podStep(m, "whose spec has changed")
		}
	}
	for _, m := range order {
		// A standby holds on to a higher limit until the primary has lowered its own.
		if m.report != nil && len(m.report.PendingRestart) > 0 {
			return step{act: restartInPlace, member: m, Cause: health.ReasonRestarting.Because("restarting " + m.name + " for " + strings.Join(m.report.PendingRestart, ", "))}
		}
	}
	return step{}
}

func podStep(m *member, why string) step {
	return step{act: replacePod, member: m, Cause: health.ReasonReplacingPod.Because("replacing the pod of " + m.name + ", " + why)}
}

func agentStep(m *member, image string) step {
	return step{act: replaceAgent, member: m, Cause: health.ReasonReplacingAgent.Because("changing the agent of " + m.name + " to " + image)}
}

func running(statuses []corev1.ContainerStatus, name string) bool {
	return slices.ContainsFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == name && s.State.Running != nil })
}

// expendable reports whether losing a pod would make nothing worse.
func expendable(p *v1.Postgresql, v *view, m *member, all []*member) bool {
	switch {
	case m.pod.DeletionTimestamp != nil || m == v.leader():
		return false
	case m.pod.Status.Phase == corev1.PodPending:
		return true
	case v.leader() != nil:
		return !v.healthy(m) && !slices.ContainsFunc(all, func(other *member) bool { return other != m && !v.healthy(other) })
	}
	// With no leader, only where nothing runs at all, and the data outlasts the pod.
	return p.Spec.Storage.EmptyDir == nil && !slices.ContainsFunc(all, func(other *member) bool {
		return other.pod == nil || other.pod.DeletionTimestamp != nil || other.report != nil && other.report.Role != report.Stopped
	}) && (m.report != nil || !running(m.pod.Status.ContainerStatuses, layout.PostgresContainer))
}

// nextWindow gives now if a window is open, and otherwise when the next opens.
func nextWindow(windows []v1.MaintenanceWindow, now time.Time) time.Time {
	var next time.Time
	for _, window := range windows {
		zone, _ := time.LoadLocation(window.TimeZone)
		clock, _ := time.Parse("15:04", window.Start)
		today := now.In(zone)
		for offset := -7; offset <= 7; offset++ {
			opens := time.Date(today.Year(), today.Month(), today.Day()+offset, clock.Hour(), clock.Minute(), 0, 0, zone)
			switch {
			case len(window.Days) > 0 && !slices.Contains(window.Days, v1.Weekday(opens.Format("Mon"))):
			case opens.After(now):
				if next.IsZero() || opens.Before(next) {
					next = opens
				}
			case opens.Add(window.Duration.Duration).After(now):
				return now
			}
		}
	}
	return cmp.Or(next, now)
}
