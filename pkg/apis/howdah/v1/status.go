package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// PostgresqlStatus is what the operator last saw.
type PostgresqlStatus struct {
	// ObservedGeneration is the generation that this status describes, or 0
	// before the operator has seen the resource.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	Phase              Phase `json:"phase,omitempty"`
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// Version is the major version of the data.
	Version int32 `json:"version,omitempty"`
	// Upgrade is present from when spec.version is raised.
	Upgrade *UpgradeStatus `json:"upgrade,omitempty"`
	// UpgradeCheck is the last one, whether for that or for the annotation howdah.dev/check-upgrade.
	UpgradeCheck *UpgradeCheck `json:"upgradeCheck,omitempty"`
	// Leader is the member that takes writes.
	Leader string `json:"leader,omitempty"`
	// Term rises with every election.
	Term int64 `json:"term,omitempty"`
	// Mode is the durability mode that is in force, as the leader reports it. It is
	// empty while there is no leader.
	Mode DurabilityMode `json:"mode,omitempty"`
	// Standbys sums up the other members, with their lag, in one line.
	Standbys string `json:"standbys,omitempty"`
	// Instances is the number of pods.
	Instances int32 `json:"instances,omitempty"`
	// Selector matches the members' pods.
	Selector string `json:"selector,omitempty"`
	// +listType=atomic
	Members []MemberStatus `json:"members,omitempty"`
	// Rollout has the members that are yet to be changed, or that were changed and are watched.
	// +listType=atomic
	Rollout []RolloutMember `json:"rollout,omitempty"`
	// Objects are the StatefulSet, Services, claims and Secrets of the cluster,
	// and any other object that is not as it should be.
	// +listType=atomic
	Objects []ObjectStatus `json:"objects,omitempty"`
	// UserFailures are the declared users and databases that are not in place.
	// +listType=atomic
	UserFailures []UserFailure `json:"userFailures,omitempty"`
	// Notices are what a person should know of a cluster that goes on serving.
	// +listType=atomic
	Notices []Notice      `json:"notices,omitempty"`
	Origin  *OriginStatus `json:"origin,omitempty"`
	// Source is present in a standby cluster.
	Source *SourceStatus `json:"source,omitempty"`
	// Requests are the annotations that have been taken up.
	// +listType=atomic
	Requests []RequestStatus `json:"requests,omitempty"`
	// Storages are those of spec.backup.
	// +listType=atomic
	Storages []StorageStatus `json:"storages,omitempty"`
	Drill    *DrillStatus    `json:"drill,omitempty"`
	Restore  *RestoreStatus  `json:"restore,omitempty"`
}

// Phase sums up the conditions in a word.
type Phase string

// The phases.
const (
	// PhasePending means that the cluster has never had a leader.
	PhasePending Phase = "Pending"
	// PhaseRunning means that everything is as declared.
	PhaseRunning Phase = "Running"
	// PhaseUpdating means that the cluster takes writes while a change is under way.
	PhaseUpdating Phase = "Updating"
	// PhaseDegraded means that the cluster takes writes while a member is missing.
	PhaseDegraded Phase = "Degraded"
	// PhaseUnavailable means that the cluster takes no writes.
	PhaseUnavailable Phase = "Unavailable"
	// PhaseHibernated means that the members have been stopped on request.
	PhaseHibernated Phase = "Hibernated"
	// PhaseStalled means that a person must act before the spec can be met.
	PhaseStalled Phase = "Stalled"
)

// The types of condition.
const (
	// ConditionReady is true when the leader commits, the write Service points
	// at it, and the declared users and databases are in place. For an external
	// server it is true when the operator could connect.
	ConditionReady = "Ready"
	// ConditionReplicasReady is true when the StatefulSet has all its pods and
	// every standby streams.
	ConditionReplicasReady = "ReplicasReady"
	// ConditionArchiving is true when every storage has a backup and the WAL since.
	ConditionArchiving = "Archiving"
	// ConditionDrillPassed is true when the last restore drill succeeded.
	ConditionDrillPassed = "DrillPassed"
	// ConditionReconciling is present while the cluster moves towards its spec.
	ConditionReconciling = "Reconciling"
	// ConditionStalled is present while a person must act.
	ConditionStalled = "Stalled"
)

// MemberStatus describes one member.
type MemberStatus struct {
	Name string `json:"name"`
	// Role is primary, standby, starting, stopped or unknown.
	Role string `json:"role"`
	Node string `json:"node,omitempty"`
	// Streaming is true of a standby that receives the leader's WAL.
	Streaming bool `json:"streaming,omitempty"`
	// Voter is true of a standby that may acknowledge commits.
	Voter bool `json:"voter,omitempty"`
	// Exempt is true of a standby that is no voter because others are on further nodes or zones.
	Exempt bool `json:"exempt,omitempty"`
	// Arbiter is true of the member that keeps only WAL.
	Arbiter bool `json:"arbiter,omitempty"`
	// LagBytes is the WAL that a streaming standby has yet to replay, rounded
	// down to 0 or to 16 MiB times a power of two.
	LagBytes *int64 `json:"lagBytes,omitempty"`
	// PendingRestart names the parameters that wait for a restart.
	// +listType=atomic
	PendingRestart []string `json:"pendingRestart,omitempty"`
	// Outdated is true while the pod differs from the spec.
	Outdated bool `json:"outdated,omitempty"`
	// Reason and Message say what the member is doing or waiting for.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// ObjectStatus describes one Kubernetes object of the cluster.
type ObjectStatus struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// State is Ready, Pending, Resizing, Retained, Terminating, Conflict or Refused.
	State   ObjectState `json:"state"`
	Message string      `json:"message,omitempty"`
}

// ObjectState is the state of an object in a word.
type ObjectState string

// The states of an object.
const (
	ObjectReady    ObjectState = "Ready"
	ObjectPending  ObjectState = "Pending"
	ObjectResizing ObjectState = "Resizing"
	// ObjectRetained is a claim that no member uses.
	ObjectRetained    ObjectState = "Retained"
	ObjectTerminating ObjectState = "Terminating"
	// ObjectConflict is an object that belongs to someone else.
	ObjectConflict ObjectState = "Conflict"
	// ObjectRefused is an object that the API server would not write.
	ObjectRefused ObjectState = "Refused"
)

// UserFailure is a declared entry that could not be brought about.
type UserFailure struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	Message string `json:"message"`
}

// Notice lasts for as long as what it describes.
type Notice struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Warning is true if one of Howdah's promises does not hold meanwhile.
	Warning bool `json:"warning,omitempty"`
	// Members are those that report it. There are none if it is the operator's own.
	// +listType=atomic
	Members []string `json:"members,omitempty"`
}

// SaysTheSame reports whether two notices differ at most in who reports them.
func (n Notice) SaysTheSame(other Notice) bool {
	return n.Reason == other.Reason && n.Message == other.Message
}

// OriginStatus says where a cluster's data came from.
type OriginStatus struct {
	// Source describes the spec.source that made the data. It is empty while that is not known.
	Source string `json:"source,omitempty"`
	// Accepted is true once this resource has served the data.
	Accepted bool `json:"accepted"`
}

// SourceStatus says how far the leader of a standby cluster is behind its source. The figures are rounded
// down, so that a busy cluster does not change its status all the time. Each is absent if it is not known.
type SourceStatus struct {
	// LagBytes is the source's WAL that has not been replayed: 0, or 16 MiB times a power of two.
	LagBytes *int64 `json:"lagBytes,omitempty"`
	// UnreceivedBytes is the part of it that has not arrived, and that a forced promotion would lose.
	UnreceivedBytes *int64 `json:"unreceivedBytes,omitempty"`
	// LagSeconds is how old the data may be. It goes on rising while the source is silent.
	LagSeconds *int64 `json:"lagSeconds,omitempty"`
	// Message says why the source does not answer. The bytes then go by its last answer.
	Message string `json:"message,omitempty"`
}

// RequestStatus ties an annotation to the state that it was made in, so that it
// is acted on once.
type RequestStatus struct {
	Annotation string `json:"annotation"`
	Value      string `json:"value"`
	// Phase is Pending, Running, Completed or Skipped. It is empty until the request has
	// reached the ledger of operations.
	Phase WorkPhase `json:"phase,omitempty"`
	// Step is the one that an operation of several steps has reached.
	Step string `json:"step,omitempty"`
	// Term is the one that a switchover or forced promotion is to end.
	Term int64 `json:"term,omitempty"`
	// Expires is when a forced promotion that has not begun is given up.
	Expires *metav1.Time `json:"expires,omitempty"`
	// Discard holds the UIDs of the pod and claims that a replacement deletes.
	// +listType=atomic
	Discard []types.UID `json:"discard,omitempty"`
	// Restart identifies the postmasters that a restart is to end.
	// +listType=atomic
	Restart []string `json:"restart,omitempty"`
	// Refused says why nothing is done.
	Refused string `json:"refused,omitempty"`
}
