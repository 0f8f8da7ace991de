package cluster

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// For an online upgrade the StatefulSet has a spare for each member, with the ordinals that follow
// theirs. The record says which of the two sides is aside, and a pass sees only the other as members.
// When the way back has ended, the first ordinals are cloned from the spares, which then go as in any
// scaling down. So the cluster ends as it began.

// whyNotOnline adds to what a check has found in the data.
func whyNotOnline(spec *v1.PostgresqlSpec) []string {
	switch {
	case spec.Instances == 1:
		return []string{"a cluster of one would be down while its pod gets the new image"}
	case 2*spec.Instances > v1.MaxInstances:
		return []string{fmt.Sprintf("each member needs a spare, and a cluster has at most %d", v1.MaxInstances)}
	}
	return nil
}

// setAside hides the pods and the reports of the side that does not serve.
func (v *view) setAside() {
	named := v.upgrade().Aside
	for i := range v.members {
		m := &v.members[i]
		if !slices.Contains(named, m.name) && (m.report == nil || m.report.Role != report.Aside) {
			continue
		}
		m.aside = &member{name: m.name, pod: m.pod, claims: m.claims, report: m.report}
		m.pod = nil
		m.report = nil
	}
}

// firstServing is the lowest ordinal of the side that serves.
func (v *view) firstServing() int32 {
	if recorded := v.upgrade(); recorded.Stage.HasMoved() {
		return int32(len(recorded.Aside))
	}
	return 0
}

// keepInstances comes before all that goes by spec.instances.
func (p *pass) keepInstances() {
	upgrade := p.Status.Upgrade
	if upgrade == nil || upgrade.Spares == 0 || upgrade.Spares == p.Spec.Instances || !upgrade.Step.HasSpares() {
		return
	}
	p.findings.notices = append(p.findings.notices, report.Notice{
		Reason:  report.ScalingWaits,
		Message: fmt.Sprintf("the cluster keeps %d instances until the online upgrade has ended", upgrade.Spares),
	})
	p.Spec.Instances = upgrade.Spares
}

// withSpares gives a size that has room for both sides. The spares are made only when the
// record has them aside, since they would otherwise join as standbys.
func (p *pass) withSpares(s size) size {
	upgrade := p.findings.upgrade
	mayBeAside := p.view.newest == nil || len(p.view.upgrade().Aside) > 0
	if upgrade == nil || !upgrade.Step.HasSpares() || !mayBeAside {
		return s
	}
	s.members = 2 * upgrade.Spares
	if !p.Spec.Hibernate {
		s.replicas = s.members
	}
	return s
}

// needsLogicalWAL is true from the rollout that prepares the pods to the one that ends the upgrade.
func needsLogicalWAL(upgrade *v1.UpgradeStatus) bool {
	return upgrade != nil && upgrade.Spares > 0 && upgrade.BothImages
}

// mayGoBack reports whether the old version is still kept up to date.
func (p *pass) mayGoBack(to int32) bool {
	last := p.Status.Upgrade
	if last == nil || last.From.Version != to {
		return false
	}
	return p.view.upgrade().Stage.HasMoved() || p.view.newest == nil && last.Step.HasSpares()
}

// onlineStep is for an upgrade whose order has been given.
func (f upgradeFacts) onlineStep() (v1.UpgradeStep, string) {
	upgrade, recorded := f.upgrade, f.recorded
	isOwn := recorded.Order.ID == upgrade.Order
	said := health.UpgradeOf(recorded)
	switch {
	case upgrade.Step == v1.UpgradeCompleted, upgrade.Step == v1.UpgradeTakenBack:
		return upgrade.Step, upgrade.Message
	case !isOwn && f.withdrawn && f.isReported:
		return v1.UpgradeTakenBack, "the upgrade has been withdrawn"
	case !isOwn:
		// No member reports, or the leader has yet to take the order.
		return upgrade.Step, upgrade.Message
	case recorded.Served():
		return f.stepOfRejoining(said)
	case recorded.Stage == ha.UpgradeAbandoned && recorded.Failure == "" && f.withdrawn:
		return v1.UpgradeTakenBack, "the upgrade has been withdrawn"
	case recorded.Stage == ha.UpgradeAbandoned && recorded.Failure == "":
		return v1.UpgradeCopying, said.Message
	case f.spareTrouble != "" && recorded.Stage.HasTwoSides():
		return said.Step, said.Message + "; " + f.spareTrouble
	case said.Step == v1.UpgradeHeld && f.hold:
		return said.Step, said.Message + ", and spec.upgrade.hold keeps the writers where they are"
	case said.Step == v1.UpgradeHeld && f.window.After(f.now):
		return said.Step, said.Message + ", and the move waits for the maintenance window at " + rfc3339(f.window)
	case said.Step == v1.UpgradeReversible && !f.withdrawn:
		return said.Step, fmt.Sprintf("%s; setting spec.version to %d goes back, until %s",
			said.Message, upgrade.From.Version, rfc3339(f.wayBackEnds()))
	}
	return said.Step, said.Message
}

func rfc3339(at time.Time) string { return at.UTC().Format(time.RFC3339) }

// stepOfRejoining keeps the spares until the cluster is whole without them, and may change its leader.
func (f upgradeFacts) stepOfRejoining(said *health.Upgrade) (v1.UpgradeStep, string) {
	switch {
	case said.Step != v1.UpgradeCompleted || f.recorded.Published:
		return v1.UpgradeFinishing, said.Message
	case f.rejoining != "":
		return v1.UpgradeFinishing, said.Message + "; " + f.rejoining + " is yet to rejoin"
	case f.window.After(f.now):
		return v1.UpgradeFinishing, said.Message + "; the spares stay until the window at " + rfc3339(f.window)
	}
	return said.Step, said.Message
}

func (f upgradeFacts) wayBackEnds() time.Time {
	if f.upgrade.Moved == nil {
		return f.now.Add(f.wayBack)
	}
	return f.upgrade.Moved.Add(f.wayBack)
}

func (f upgradeFacts) goal() ha.Goal {
	hasMoved := f.recorded.Stage.HasMoved()
	switch {
	case f.withdrawn || f.upgrade.Step == v1.UpgradeTakenBack:
		return ha.GoalBack
	case hasMoved && !f.now.Before(f.wayBackEnds()):
		return ha.GoalFinish
	case !hasMoved && (f.hold || f.window.After(f.now) || f.specRefused):
		return ha.GoalHold
	}
	return ha.GoalMove
}

// onlineOrder also notes when the writers have moved.
func (p *pass) onlineOrder(f upgradeFacts) ha.OnlineOrder {
	upgrade := f.upgrade
	if f.recorded.Stage.HasMoved() {
		if upgrade.Moved == nil {
			upgrade.Moved = stamp(p.now)
		}
		if ends := f.wayBackEnds(); ends.After(p.now) {
			p.comeBack(ends)
		}
	}
	order := ha.OnlineOrder{UpgradeOrder: orderOf(upgrade), Goal: f.goal()}
	for ordinal := range upgrade.Spares {
		order.Spares = append(order.Spares, p.MemberName(upgrade.Spares+ordinal))
	}
	return order
}

// orderWithoutStatus ends the way back of an upgrade that an earlier resource of this name has begun.
func (v *view) orderWithoutStatus() ha.OnlineOrder {
	if recorded := v.upgrade(); recorded.Stage.HasMoved() {
		return ha.OnlineOrder{UpgradeOrder: recorded.Order, Goal: ha.GoalFinish}
	}
	return ha.OnlineOrder{}
}

// spareTrouble says what Kubernetes has against a pod that is aside.
func (v *view) spareTrouble() string {
	for i := range v.members {
		if m := v.members[i].aside; m != nil {
			if why := m.observed().CannotRun(); why.Found() {
				return m.name + " cannot run: " + why.Message
			}
		}
	}
	return ""
}

// holdsRollouts reports whether the cluster has two sides, or is yet to be whole without the spares.
// A change of leader would start the upgrade again, or end its way back.
func (p *pass) holdsRollouts() bool {
	upgrade := p.findings.upgrade
	return p.view.upgrade().HasSides() || upgrade != nil && upgrade.Spares > 0 && upgrade.Step == v1.UpgradeFinishing
}

func heldForUpgrade(step rollout.Step) rollout.Step {
	if step.Asked || !step.Found() {
		return step
	}
	message := strings.TrimPrefix(step.Message, "waiting for ")
	return rollout.Step{Cause: health.Reason(ha.ReasonUpgrading).Because("after the online upgrade: " + message)}
}
