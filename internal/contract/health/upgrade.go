package health

import (
	"fmt"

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
	switch recorded.Stage {
	case ha.UpgradeConverting, ha.UpgradeOnTrial:
		return step(v1.UpgradeConverting, "", "writes pause while the data is converted to PostgreSQL %d", to)
	case ha.UpgradeServing:
		return step(v1.UpgradeFinishing, recorded.Failure,
			"PostgreSQL %d serves, while statistics and extensions are brought up to date", to)
	case ha.UpgradeDone:
		return step(v1.UpgradeCompleted, recorded.Failure, "upgraded from PostgreSQL %d to %d", from, to)
	case ha.UpgradeAbandoned:
		if recorded.Failure == "" {
			return step(v1.UpgradeWaiting, "", "the upgrade to PostgreSQL %d was interrupted, and %d serves", to, from)
		}
		return step(v1.UpgradeFailed, recorded.Failure, "the cluster stays on PostgreSQL %d", from)
	}
	return nil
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
	if v.Resource == nil || recorded.UnderWay() || recorded.Stage == ha.UpgradeServing {
		return
	}
	s.Upgrade = nil
	if said := v.Resource.Status.Upgrade; said != nil {
		s.Upgrade = &Upgrade{said.Step, said.Message}
	}
}
