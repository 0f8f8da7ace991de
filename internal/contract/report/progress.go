package report

import (
	"slices"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// handoverWork are a leader's reasons while it prepares a switchover, and still serves.
var handoverWork = []ha.ReasonCode{ha.ReasonWaitingForCandidate, ha.ReasonSwitchingOver}

// dataWork are the other reasons that last longer with more data. The agent ends such work
// if it stands still, so whoever waits for it needs no time limit of its own.
var dataWork = []ha.ReasonCode{
	ha.ReasonStopping, ha.ReasonRecovering, ha.ReasonFetching, ha.ReasonPromoting,
	ha.ReasonRewinding, ha.ReasonCloning, ha.ReasonCatchingUp,
	ha.ReasonReplayingArchive, ha.ReasonDemoting, ha.ReasonTakingLastWAL, ha.ReasonUpgrading,
}

// PreparesHandover reports whether a reason is that of a leader which is about to switch over.
func PreparesHandover(reason string) bool {
	return slices.Contains(handoverWork, ha.ReasonCode(reason))
}

// AtWork reports whether a member with this role and reason does work that grows with the data.
func AtWork(role Role, reason string) bool {
	return role == Starting || PreparesHandover(reason) || slices.Contains(dataWork, ha.ReasonCode(reason))
}
