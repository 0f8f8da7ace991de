package agent

import (
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// ownCauses are the protocol's reasons that say more than a fault of PostgreSQL would.
var ownCauses = []ha.ReasonCode{
	ha.ReasonStopping, ha.ReasonLowDisk, ha.ReasonForeignData, ha.ReasonCloning, ha.ReasonRewinding,
	ha.ReasonCatchingUp, ha.ReasonDiverged,
}

// faultOf gives what to report in place of the protocol's reason, or nothing.
func faultOf(view *postgres.View, reason ha.ReasonCode, farBehind bool) (code ha.ReasonCode, message string) {
	switch {
	case slices.Contains(ownCauses, reason):
	case view.StartFailure != "":
		return report.ReasonCannotStart, "PostgreSQL cannot start, or keeps exiting: " + view.StartFailure
	case view.Unobserved != "":
		return report.ReasonCannotObserve, "PostgreSQL runs, and the agent cannot query it: " + view.Unobserved
	case view.Role != ha.RoleStandby || reason != "":
	case len(view.Outgrown) > 0:
		return report.ReasonReplayPaused,
			"replay is paused until a restart, because the primary has a higher " + report.List(view.Outgrown)
	case view.Replay.Paused:
		return report.ReasonReplayPaused, "replay is paused, so its readers see no new data"
	case farBehind:
		return report.ReasonFarBehind, "replay is more than a minute behind, so its readers see old data"
	}
	return "", ""
}

// restartIfOutgrown mends a standby that has paused itself. A pause of the cluster holds that back.
func (a *Agent) restartIfOutgrown(now ha.Instant) {
	if len(a.view.Outgrown) > 0 && a.view.Role == ha.RoleStandby && !a.machine.Status().Record.Paused {
		a.machine.Restart(now)
	}
}
