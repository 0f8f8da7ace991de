package rollout

import (
	"cmp"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// firstChange gives the step that would be next if all were well.
func (c *Cluster) firstChange(order []*Member) Step {
	if c.leaderIsSurplus() {
		return c.moveLeader(order, health.ReasonScalingDown, "since "+c.Leader.Name+" is to be removed")
	}
	return cmp.Or(
		askedRestart(order), c.storageChange(order), c.agentChange(order), podChange(order), restartForSettings(order))
}

// storageChange comes before the other changes, which a new member has had. It moves the leader
// only when every standby has its new claims.
func (c *Cluster) storageChange(order []*Member) Step {
	for _, m := range order {
		switch {
		case m.NewStorage == "":
		case m == c.Leader:
			why := "so that the claims of " + m.Name + " can be replaced"
			return c.moveLeader(order, health.ReasonReplacingStorage, why)
		default:
			return replaceStorage(m)
		}
	}
	return Step{}
}

func replaceStorage(m *Member) Step {
	cause := health.ReasonReplacingStorage.Becausef("replacing the claims of %s, %s", m.Name, m.NewStorage)
	return Step{Act: ReplaceStorage, Member: m, Cause: cause}
}

// moveLeader gives a Hold if no standby can take over.
func (c *Cluster) moveLeader(order []*Member, reason health.Reason, why string) Step {
	for _, m := range slices.Backward(order) {
		if m != c.Leader && m.MayLead && m.Healthy && SortsLike(m.Report, c.Leader.Report) {
			return Step{Act: SwitchOver, Member: m, Cause: reason.Becausef("moving the leader to %s, %s", m.Name, why)}
		}
	}
	return hold(reason.Becausef("waiting for a standby to take over from %s, %s", c.Leader.Name, why))
}

func askedRestart(order []*Member) Step {
	for _, m := range order {
		if m.RestartAsked {
			why := health.ReasonRestarting.Becausef("restarting %s, as was asked", m.Name)
			return Step{Act: RestartInPlace, Member: m, Cause: why, Asked: true}
		}
	}
	return Step{}
}

func (c *Cluster) agentChange(order []*Member) Step {
	// A new pod brings a new agent, but a window or a mismatch of collations may hold the
	// pods back. It is also only a new agent that can tell how its member sorts.
	podsFollowAtOnce := len(c.Spec.MaintenanceWindows) == 0 && !slices.ContainsFunc(order, isMismatched)
	for _, m := range order {
		if !m.Pod.AgentOutdated || m.Pod.Outdated && podsFollowAtOnce {
			continue
		}
		// In async mode a primary does not outlive its agent for long.
		if m == c.Leader && c.Spec.Durability.Mode == v1.DurabilityAsync {
			move := c.moveLeader(order, health.ReasonReplacingAgent, "so that its agent can be replaced")
			if move.Act != Hold {
				return move
			}
		}
		return c.replaceAgent(m)
	}
	return Step{}
}

func podChange(order []*Member) Step {
	for _, m := range order {
		if m.Pod.Outdated {
			return replacePod(m, "whose spec has changed")
		}
	}
	return Step{}
}

// restartForSettings goes by what members report. A standby holds on to a higher limit until
// the primary has lowered its own, and only then reports the restart that it needs.
func restartForSettings(order []*Member) Step {
	for _, m := range order {
		if m.Report != nil && len(m.Report.PendingRestart) > 0 {
			settings := strings.Join(m.Report.PendingRestart, ", ")
			why := health.ReasonRestarting.Becausef("restarting %s for %s", m.Name, settings)
			return Step{Act: RestartInPlace, Member: m, Cause: why}
		}
	}
	return Step{}
}

// arbiterChange is taken once the members with data have nothing left to do, unless it is
// urgent because the arbiter serves nobody.
func (c *Cluster) arbiterChange() (_ Step, urgent bool) {
	m := c.Arbiter
	if m.NewStorage != "" && !c.Spec.Hibernate {
		return replaceStorage(m), false
	}
	if c.Spec.Hibernate || !m.Pod.Outdated || m.Pod.Terminating {
		return Step{}, false
	}
	useless := m.Pod.Pending || c.Leader != nil && !m.Healthy
	return replacePod(m, "whose spec has changed"), useless && !c.Spec.Failover.Paused
}

// repair gives a step that need not wait for the members to be well, because it undoes a
// change that has left one unwell and has been taken back.
func (c *Cluster) repair(order []*Member) (_ Step, found bool) {
	for _, m := range order {
		changed := m.Pod.Outdated || m.Pod.AgentOutdated && m.Pod.Pending
		if changed && c.expendable(m, order) {
			return replacePod(m, "which does not serve"), true
		}
	}
	for _, m := range order {
		// The image that the agent has may be one that cannot be pulled.
		if m.Pod.AgentOutdated && !m.Pod.AgentRuns && m.Pod.PostgresRuns {
			return c.replaceAgent(m), true
		}
	}
	return Step{}, false
}

// expendable reports whether losing a member's pod would make nothing worse.
func (c *Cluster) expendable(m *Member, order []*Member) bool {
	if m.Pod.Terminating || m == c.Leader {
		return false
	}
	if m.Pod.Pending {
		return true
	}
	if c.Leader != nil {
		isAlsoUnwell := func(other *Member) bool { return other != m && !other.Healthy }
		return !m.Healthy && !slices.ContainsFunc(order, isAlsoUnwell)
	}
	// With no leader, a pod goes only if PostgreSQL runs nowhere and the data outlasts the pod.
	dataOutlastsPod := c.Spec.Storage.EmptyDir == nil
	knownToBeStopped := m.Report != nil || !m.Pod.PostgresRuns
	return dataOutlastsPod && knownToBeStopped && !slices.ContainsFunc(order, runsOrIsReplaced)
}

func runsOrIsReplaced(m *Member) bool {
	runs := m.Report != nil && m.Report.Role != report.Stopped
	return runs || !m.Pod.Exists || m.Pod.Terminating
}

func replacePod(m *Member, why string) Step {
	cause := health.ReasonReplacingPod.Becausef("replacing the pod of %s, %s", m.Name, why)
	return Step{Act: ReplacePod, Member: m, Cause: cause}
}

func (c *Cluster) replaceAgent(m *Member) Step {
	cause := health.ReasonReplacingAgent.Becausef("changing the agent of %s to %s", m.Name, c.AgentImage)
	return Step{Act: ReplaceAgent, Member: m, Cause: cause}
}
