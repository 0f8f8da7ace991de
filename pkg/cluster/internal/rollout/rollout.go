package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// Next disturbs one member at a time, standbys first, and only while all are well.
func Next(c *Cluster, now time.Time) Step {
	order := c.order()
	arbiterStep, urgent := c.arbiterChange()
	if urgent {
		return arbiterStep
	}
	next := cmp.Or(c.firstChange(order), arbiterStep)
	if next.Act == Hold {
		return next
	}
	if c.movesLeader(next) {
		next.Message += UnloggedLoss(c.Leader.Report)
	}

	if c.Spec.Failover.Paused {
		return hold(health.ReasonPaused.Because("the cluster is paused, so this waits: " + next.Message))
	}
	if c.Restoring.Found() {
		return hold(c.Restoring)
	}
	// A restart of a standby that is already unwell makes nothing worse.
	if next.Asked && c.Leader != nil && next.Member != c.Leader && !next.Member.Healthy {
		return next
	}
	if why := c.crashHold(next); why.Found() {
		return hold(why)
	}
	if repair, found := c.repair(order); found {
		return repair
	}
	if awaited := c.awaited(order, next); awaited != "" {
		return hold(health.ReasonWaitingForMember.Becausef("waiting for %s before %s%s",
			awaited, next.Message, whatCannotRun(order)))
	}
	if next.Act == ReplaceStorage && (c.Leader == nil || c.Replacing) {
		return hold(next.Cause)
	}
	if (next.Act == ReplacePod || next.Act == ReplaceStorage) && next.Member != c.Arbiter {
		if why := collationHold(next.Member, order); why.Found() {
			return hold(why)
		}
	}
	if why := c.provingHold(next, now); why.Found() {
		return hold(why)
	}
	if opens := NextWindow(c.Spec.MaintenanceWindows, now); opens.After(now) && next.needsWindow() {
		at := opens.UTC().Format(time.RFC3339)
		why := health.ReasonWaitingForWindow.Becausef("waiting until %s before %s", at, next.Message)
		return Step{Cause: why, Until: opens}
	}
	return next
}

func hold(why health.Cause) Step { return Step{Cause: why} }

func (s Step) scalesDown() bool { return s.Reason == health.ReasonScalingDown }

func (s Step) needsWindow() bool { return !s.Asked && s.Act != ReplaceAgent && !s.scalesDown() }

// movesLeader reports whether a step has another member take over. A restart in place does not.
func (c *Cluster) movesLeader(s Step) bool {
	if c.Leader == nil {
		return false
	}
	streams := func(standby report.Replica) bool { return standby.Streaming }
	hasSuccessor := slices.ContainsFunc(c.Leader.Report.Leading.Standbys, streams)
	handsOver := s.Act == ReplacePod && s.Member == c.Leader && hasSuccessor
	return s.Act == SwitchOver || handsOver
}

// UnloggedLoss is what to add to a message that announces a change of leader.
func UnloggedLoss(leader *report.Member) string {
	if notice, found := leader.Notice(report.UnloggedTables); found {
		return "; " + notice.Message
	}
	return ""
}

// awaited names the member that must be well before a step is taken, if there is one.
func (c *Cluster) awaited(order []*Member, next Step) string {
	forSettings := next.Act == RestartInPlace && !next.Asked
	for _, m := range order {
		// Moving the leader off a member that is to go needs only the leader and its successor.
		mustBeHealthy := !next.scalesDown() || m == c.Leader
		if mustBeHealthy && !m.Healthy || m.Pod.isSettling() {
			return m.Name
		}
		if forSettings && !m.hasSettings(c.Revision) {
			return m.Name + " to take the settings"
		}
	}
	if c.Spec.Arbiter != nil && !c.Arbiter.Healthy && !next.scalesDown() {
		return c.Arbiter.Name
	}
	return ""
}

// whatCannotRun is what to add to the message of a wait that will not end by itself.
func whatCannotRun(order []*Member) string {
	for _, m := range order {
		if m.CannotRun.Found() {
			return "; " + m.Name + ": " + m.CannotRun.Message
		}
	}
	return ""
}

// isSettling reports whether a pod has yet to get over a change. An outdated one is not
// required to be ready, since the change may be what mends its sidecar.
func (p Pod) isSettling() bool {
	return p.Exists && !p.Outdated && !p.Ready || p.AgentChanging
}

func (m *Member) hasSettings(revision string) bool {
	return m.Report.Revision == revision && m.Report.Rejected == ""
}
