package report

import (
	"slices"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// The reasons that an agent gives for its member in place of the protocol's, which would
// name only their effect.
const (
	// ReasonCannotStart says that PostgreSQL keeps exiting.
	ReasonCannotStart ha.ReasonCode = "CannotStart"
	// ReasonCannotObserve says that PostgreSQL runs, and that the agent gets no answer from it.
	ReasonCannotObserve ha.ReasonCode = "CannotObserve"
	// ReasonReplayPaused and ReasonFarBehind say that a standby's data is old.
	ReasonReplayPaused ha.ReasonCode = "ReplayPaused"
	ReasonFarBehind    ha.ReasonCode = "FarBehind"
)

// The notices about what a failover and a repair depend on.
const (
	// CannotTakeOver says what would fail if the member had to restart or to become the primary.
	CannotTakeOver NoticeReason = "CannotTakeOver"
	// CannotRepair says what would fail if the member had to follow or to copy another.
	CannotRepair NoticeReason = "CannotRepair"
	// StoreRefusesWrites says that the store answers, and would not take an election's write.
	StoreRefusesWrites NoticeReason = "StoreRefusesWrites"
	// MaintenanceFails says that settings, slots or Howdah's roles cannot be kept as they should be.
	MaintenanceFails NoticeReason = "MaintenanceFails"
	// SurveyIncomplete says that a database could not be looked into.
	SurveyIncomplete NoticeReason = "SurveyIncomplete"
	// PutBack names what the agent needs, found changed, and has put back.
	PutBack NoticeReason = "PutBack"
	// TablespaceLost says that a member lacks the files of a tablespace, or has replayed WAL without them.
	TablespaceLost NoticeReason = "TablespaceLost"
	// SharedNode names a node whose loss would stop writes, and SingleNode says that there is no other.
	SharedNode NoticeReason = "SharedNode"
	SingleNode NoticeReason = "SingleNode"
	// SpreadNotMet says that the members are not known to be in zones of their own, as the spec requires.
	SpreadNotMet NoticeReason = "SpreadNotMet"
	// SlowTakeover says that every standby has much to replay before it could lead.
	SlowTakeover NoticeReason = "SlowTakeover"
	// TablespaceUnsupported names the tablespaces of a cluster in pods.
	TablespaceUnsupported NoticeReason = "TablespaceUnsupported"
)

// impediments are the notices that a cluster would not get over the loss of a node at once, or by itself.
var impediments = []NoticeReason{
	CannotTakeOver, CannotRepair, StoreRefusesWrites, MaintenanceFails, SharedNode, SlowTakeover, TablespaceUnsupported,
	TablespaceLost,
}

// Impeded reports whether the member has found anything in the way of a failover or a repair.
func (m *Member) Impeded() bool {
	return slices.ContainsFunc(m.Notices, func(n Notice) bool { return slices.Contains(impediments, n.Reason) })
}

// ServesOldData reports whether the member is a standby to which readers should not be sent.
func (m *Member) ServesOldData() bool {
	reason := ha.ReasonCode(m.Reason)
	return reason == ReasonReplayPaused || reason == ReasonFarBehind
}
