package health

import (
	"cmp"
	"fmt"
	"maps"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Upgrade is how far the last major upgrade has come.
type Upgrade struct {
	Step    v1.UpgradeStep `json:"step"`
	Message string         `json:"message"`
}

// UpgradeOf gives the members' account in words, or nil if they have none.
func UpgradeOf(recorded report.Upgrade) *Upgrade {
	from, to := recorded.Order.From, recorded.Order.To
	step := func(step v1.UpgradeStep, remark, format string, args ...any) *Upgrade {
		message := fmt.Sprintf(format, args...)
		if remark != "" {
			message += ": " + remark
		}
		return &Upgrade{step, message}
	}
	var again, ended string
	if recorded.Setback != "" {
		again = " (it has started again, since " + recorded.Setback + ")"
		ended = "; the way back has ended early, since " + recorded.Setback
	}
	switch stage := recorded.Stage; {
	case stage == ha.UpgradeConverting, stage == ha.UpgradeOnTrial:
		return step(v1.UpgradeConverting, "", "writes pause while the data is converted to PostgreSQL %d", to)
	case stage == ha.UpgradePublishing, stage == ha.UpgradeCopying:
		return step(v1.UpgradeCopying, recorded.Doing, "a copy is made for PostgreSQL %d%s", to, again)
	case stage == ha.UpgradeMirroring && !recorded.Ready:
		return step(v1.UpgradeCatchingUp, recorded.Doing, "PostgreSQL %d is being made ready%s", to, again)
	case stage == ha.UpgradeMirroring:
		return step(v1.UpgradeHeld, recorded.Doing, "PostgreSQL %d has the same data and keeps up", to)
	case stage == ha.UpgradeMoving:
		return step(v1.UpgradeMoving, "", "the writers are being moved to PostgreSQL %d", to)
	case stage == ha.UpgradeReversible && !recorded.Ready:
		return step(v1.UpgradeReversible, recorded.Doing, "PostgreSQL %d serves, and %d is being made ready", to, from)
	case stage == ha.UpgradeReversible:
		return step(v1.UpgradeReversible, recorded.Doing, "PostgreSQL %d serves, and %d keeps up", to, from)
	case stage == ha.UpgradeMovingBack:
		return step(v1.UpgradeMovingBack, "", "the writers are being moved back to PostgreSQL %d", from)
	case stage == ha.UpgradeServing:
		return step(v1.UpgradeFinishing, cmp.Or(recorded.Failure, recorded.Doing),
			"PostgreSQL %d serves, while statistics and extensions are brought up to date%s", to, ended)
	case stage == ha.UpgradeDone:
		return step(v1.UpgradeCompleted, recorded.Failure, "upgraded from PostgreSQL %d to %d%s", from, to, ended)
	case stage != ha.UpgradeAbandoned:
		return nil
	case recorded.TakenBack:
		return step(v1.UpgradeTakenBack, "", "the upgrade was taken back, and PostgreSQL %d serves", from)
	case recorded.Failure == "":
		return step(v1.UpgradeWaiting, recorded.Setback,
			"the upgrade to PostgreSQL %d was interrupted, and %d serves", to, from)
	}
	return step(v1.UpgradeFailed, recorded.Failure, "the cluster stays on PostgreSQL %d", from)
}

// withoutAside leaves out the members that an online upgrade has set aside. Its message tells of them.
func (v *View) withoutAside() *View {
	newest := v.Newest()
	if newest == nil || len(newest.Self.Upgrade.Aside) == 0 {
		return v
	}
	serving := *v
	serving.aside = newest.Self.Upgrade.Aside
	serving.Agents = maps.Clone(v.Agents)
	for _, name := range serving.aside {
		// If only they answer, what they know of the others is all there is.
		if name != newest.Self.Name {
			delete(serving.Agents, name)
		}
	}
	return &serving
}

// takeUpgrade believes the members about an upgrade that they have in hand, and otherwise the operator.
func (s *Status) takeUpgrade(v *View) {
	var recorded report.Upgrade
	if len(v.Agents) > 0 {
		newest := v.Newest().Self
		recorded = newest.Upgrade
		s.Version = newest.Version
	}
	s.Upgrade = UpgradeOf(recorded)
	if v.Resource == nil {
		return
	}
	// The operator adds what the step waits for.
	said := v.Resource.Status.Upgrade
	agrees := said != nil && s.Upgrade != nil && said.Step == s.Upgrade.Step && said.Spares > 0
	if !agrees && (recorded.UnderWay() || recorded.Stage == ha.UpgradeServing) {
		return
	}
	s.Upgrade = nil
	if said != nil {
		s.Upgrade = &Upgrade{said.Step, said.Message}
	}
}
