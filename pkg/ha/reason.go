package ha

import "strings"

// ReasonCode is a stable word for what a member does or waits for.
type ReasonCode string

// The reasons. Reason.String says what each means.
const (
	ReasonInitializing        ReasonCode = "Initializing"
	ReasonDataElsewhere       ReasonCode = "DataElsewhere"
	ReasonForeignData         ReasonCode = "ForeignData"
	ReasonForeignRecord       ReasonCode = "ForeignRecord"
	ReasonSourceMismatch      ReasonCode = "SourceMismatch"
	ReasonVolumesLost         ReasonCode = "VolumesLost"
	ReasonStoreLost           ReasonCode = "StoreLost"
	ReasonWaitingForStore     ReasonCode = "WaitingForStore"
	ReasonElecting            ReasonCode = "Electing"
	ReasonWaitingForVoters    ReasonCode = "WaitingForVoters"
	ReasonWaitingForLease     ReasonCode = "WaitingForLease"
	ReasonNoCandidate         ReasonCode = "NoCandidate"
	ReasonFetching            ReasonCode = "Fetching"
	ReasonPromoting           ReasonCode = "Promoting"
	ReasonSwitchingOver       ReasonCode = "SwitchingOver"
	ReasonWaitingForCandidate ReasonCode = "WaitingForCandidate"
	ReasonCandidateUnready    ReasonCode = "CandidateUnready"
	ReasonUnreachable         ReasonCode = "Unreachable"
	ReasonWaitingForStandbys  ReasonCode = "WaitingForStandbys"
	ReasonStalled             ReasonCode = "Stalled"
	ReasonLowDisk             ReasonCode = "LowDisk"
	ReasonConnecting          ReasonCode = "Connecting"
	ReasonCutOff              ReasonCode = "CutOff"
	ReasonWaitingForLeader    ReasonCode = "WaitingForLeader"
	ReasonCloning             ReasonCode = "Cloning"
	ReasonCatchingUp          ReasonCode = "CatchingUp"
	ReasonRewinding           ReasonCode = "Rewinding"
	ReasonRecovering          ReasonCode = "Recovering"
	ReasonNotOpen             ReasonCode = "NotOpen"
	ReasonRestoring           ReasonCode = "Restoring"
	ReasonArbiterWaiting      ReasonCode = "ArbiterWaiting"
	ReasonArbiterFull         ReasonCode = "ArbiterFull"
	ReasonWaitingForCopies    ReasonCode = "WaitingForCopies"
	ReasonCopiesHaveNoVote    ReasonCode = "CopiesHaveNoVote"
	ReasonCopiesUnusable      ReasonCode = "CopiesUnusable"
	ReasonReplayingArchive    ReasonCode = "ReplayingArchive"
	ReasonDemoting            ReasonCode = "Demoting"
	ReasonWaitingForHandover  ReasonCode = "WaitingForHandover"
	ReasonTakingLastWAL       ReasonCode = "TakingLastWAL"
	ReasonWaitingForSource    ReasonCode = "WaitingForSource"
	ReasonForeignSource       ReasonCode = "ForeignSource"
	ReasonSourceIsOlder       ReasonCode = "SourceIsOlder"
	ReasonDiverged            ReasonCode = "Diverged"
	ReasonLeftBehind          ReasonCode = "LeftBehind"
	ReasonUpgradeWaits        ReasonCode = "UpgradeWaits"
	ReasonUpgrading           ReasonCode = "Upgrading"
	ReasonKeepingOldData      ReasonCode = "KeepingOldData"
	ReasonStandingBy          ReasonCode = "StandingBy"
	ReasonConvertingCopy      ReasonCode = "ConvertingCopy"
	ReasonMovingWriters       ReasonCode = "MovingWriters"
	ReasonArchivingLastWAL    ReasonCode = "ArchivingLastWAL"
	ReasonPaused              ReasonCode = "Paused"
	ReasonStopping            ReasonCode = "Stopping"
)

var sentences = map[ReasonCode]string{
	ReasonInitializing:  "the cluster is being created",
	ReasonDataElsewhere: "there is no record, and initdb does not run while another member may hold data",
	ReasonForeignData: "the data directory is unreadable or not this cluster's, and is left alone; " +
		"move it away to have it cloned",
	ReasonForeignRecord: "the store holds the record of another cluster of this name; " +
		"delete that record, or this member's volume",
	ReasonSourceMismatch: "the volume was kept from an earlier resource, " +
		"and spec.source is not known to have made it",
	ReasonVolumesLost: "the store has the record of a cluster, but every member's volume is empty; " +
		"bring a volume back, or restore a backup",
	ReasonStoreLost:       "the store lost the record, which is rebuilt once every member is heard",
	ReasonWaitingForStore: "waiting for the store to take a write",
	ReasonElecting:        "an election is under way",
	ReasonWaitingForVoters: "acknowledged commits may be only on members that are away; " +
		"bring one back, or force a promotion",
	ReasonWaitingForLease: "waiting for the old leader's lease to end",
	ReasonNoCandidate: "no member that may lead can get every acknowledged commit; " +
		"bring one back, or force a promotion",
	ReasonFetching:            "fetching the last WAL in order to lead",
	ReasonPromoting:           "becoming the primary",
	ReasonSwitchingOver:       "handing over to a standby",
	ReasonWaitingForCandidate: "the switchover waits until its candidate has replayed its WAL",
	ReasonCandidateUnready:    "the switchover cannot go on, because its candidate comes no nearer to being ready",
	ReasonUnreachable:         "no other member can reach the primary's port, though they hear its agent",
	ReasonWaitingForStandbys:  "commits wait, because too few standbys are connected",
	ReasonStalled:             "the volume or the postmaster does not answer",
	ReasonLowDisk:             "the volume is nearly full",
	ReasonConnecting:          "connecting to the leader",
	ReasonCutOff:              "cannot reach the leader, though other voters can",
	ReasonWaitingForLeader:    "waiting for a healthy leader to copy from",
	ReasonCloning:             "cloning the leader",
	ReasonCatchingUp:          "taking WAL from the archive, since the leader no longer has it",
	ReasonRewinding:           "rewinding to the leader's history",
	ReasonRecovering:          "replaying WAL until the data is consistent",
	ReasonNotOpen:             "the standby takes WAL and votes, but takes no connections yet",
	ReasonRestoring:           "restored data is taking the place of the cluster's",
	ReasonArbiterWaiting:      "the arbiter does not vote until it has all the WAL that any data member lacks",
	ReasonArbiterFull: "the arbiter is full of WAL that a data member lacks, and acknowledges no more; " +
		"bring that member back, or grow the volume",
	ReasonWaitingForCopies: "only some members are back on copies of their volumes, " +
		"and those that are away or empty may have had later commits",
	ReasonCopiesHaveNoVote: "some members are on copies of their volumes, which have no vote, " +
		"and the others cannot prove that they have every commit",
	ReasonCopiesUnusable:   "every member is back on a copy of its volumes, and none of those holds whole data",
	ReasonReplayingArchive: "members that are on copies of their volumes replay what the archive has beyond those",
	ReasonDemoting:         "the cluster is becoming a standby cluster",
	ReasonWaitingForHandover: "the promotion waits until the source has been demoted and all its WAL is here; " +
		"demote the source, or force the promotion",
	ReasonTakingLastWAL:    "taking the last WAL that can be had from the source, before the promotion",
	ReasonWaitingForSource: "the data is not replaced until the source answers",
	ReasonForeignSource:    "the source is another database, so this cluster cannot follow it and is left as it is",
	ReasonSourceIsOlder: "the source has left this member's history for an earlier timeline, and may be out of date; " +
		"the data is left as it is",
	ReasonDiverged:         "this member has WAL that the source lacks, and keeps a copy of that before it rejoins",
	ReasonLeftBehind:       "the source no longer has the WAL that this member needs, so it is to be copied anew",
	ReasonUpgradeWaits:     "the upgrade waits until every standby streams, keeps up and can run the new version",
	ReasonUpgrading:        "moving to the new major version",
	ReasonKeepingOldData:   "keeping the old version's data untouched until the new version serves",
	ReasonStandingBy:       "standing by as a spare of an online upgrade",
	ReasonConvertingCopy:   "converting its copy to the new major version",
	ReasonMovingWriters:    "moving the writers to the other major version",
	ReasonArchivingLastWAL: "archiving the last WAL that the old version has served",
	ReasonPaused:           "the cluster is paused, so nothing is done by itself",
	ReasonStopping:         "shutting down",
}

// Reason says what a member does or waits for. It is zero when all is well.
type Reason struct {
	Code ReasonCode
	// Members are those that it waits for or works with.
	Members []string
}

func (r Reason) String() string {
	if len(r.Members) == 0 {
		return sentences[r.Code]
	}
	return sentences[r.Code] + " (" + strings.Join(r.Members, ", ") + ")"
}

// Reason gives the reason as of the last Step.
func (m *Machine) Reason() Reason { return m.reason }
