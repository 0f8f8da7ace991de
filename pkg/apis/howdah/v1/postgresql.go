package v1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Postgresql is a highly available PostgreSQL cluster.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=postgresqls,shortName=hpg,categories=all
// +kubebuilder:subresource:status
// +kubebuilder:subresource:scale:specpath=.spec.instances,statuspath=.status.instances,selectorpath=.status.selector
// +kubebuilder:printcolumn:name=Ready,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name=Replicas-Ready,type=string,JSONPath=`.status.conditions[?(@.type=="ReplicasReady")].status`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Leader,type=string,JSONPath=`.status.leader`
// +kubebuilder:printcolumn:name=Standbys,type=string,JSONPath=`.status.standbys`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Version,type=integer,JSONPath=`.status.version`,priority=1
// +kubebuilder:printcolumn:name=Mode,type=string,JSONPath=`.status.mode`,priority=1
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:validation:XValidation:rule="self.metadata.name.matches('^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$')",message="metadata.name must be at most 52 lower-case letters, digits and dashes, start with a letter and not end with a dash"
type Postgresql struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +optional
	// +kubebuilder:default={}
	Spec PostgresqlSpec `json:"spec,omitzero"`
	// +optional
	// +kubebuilder:default={observedGeneration: 0}
	Status PostgresqlStatus `json:"status,omitzero"`
}

// PostgresqlList is a list of clusters.
//
// +kubebuilder:object:root=true
type PostgresqlList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []Postgresql `json:"items"`
}

// NewestVersion is the latest major version of PostgreSQL that Howdah runs.
const NewestVersion = 18

// PostgresqlSpec declares a cluster. Every field has a default.
//
// +kubebuilder:validation:XValidation:rule="!has(self.durability) || self.durability.acks < self.instances || (has(self.durability.mode) && self.durability.mode == 'async') || (self.durability.acks == 1 && (!has(self.durability.mode) || self.durability.mode == 'quorum'))",fieldPath=".durability.acks",message="must be less than spec.instances, since only standbys acknowledge"
// +kubebuilder:validation:XValidation:rule="!has(self.members) || self.members.filter(m, m.ordinal < self.instances && has(m.neverLead) && m.neverLead).size() < self.instances",fieldPath=".members",message="at least one member must be allowed to lead"
// +kubebuilder:validation:XValidation:rule="!has(self.storage) || !has(self.storage.hostPath) || (has(self.unsafe) && has(self.unsafe.hostPath) && self.unsafe.hostPath)",fieldPath=".storage.hostPath",message="needs spec.unsafe.hostPath, since the data stays behind when a pod moves"
// +kubebuilder:validation:XValidation:rule="!has(self.storage) || !has(self.storage.emptyDir) || (has(self.unsafe) && has(self.unsafe.emptyDir) && self.unsafe.emptyDir)",fieldPath=".storage.emptyDir",message="needs spec.unsafe.emptyDir, since the data is deleted with the pods"
// +kubebuilder:validation:XValidation:rule="!has(self.storage) || !has(self.storage.emptyDir) || !has(self.hibernate) || !self.hibernate",fieldPath=".hibernate",message="would delete the data, which is in an emptyDir"
// +kubebuilder:validation:XValidation:rule="(has(self.store) && has(self.store.etcd)) == (has(oldSelf.store) && has(oldSelf.store.etcd))",fieldPath=".store",message="cannot be changed, since members on different stores could elect two leaders"
// +kubebuilder:validation:XValidation:rule="has(self.external) == has(oldSelf.external)",fieldPath=".external",message="cannot be added or removed, since the data would not move"
type PostgresqlSpec struct {
	// Version is PostgreSQL's major version. Raising it upgrades the cluster, as spec.upgrade says.
	// +kubebuilder:default=18
	// +kubebuilder:validation:Minimum=15
	// +kubebuilder:validation:Maximum=18
	Version int32 `json:"version,omitempty"`
	// Image is a PostgreSQL image of that version. The operator has a default.
	// +kubebuilder:validation:Pattern=`^\S*$`
	Image string `json:"image,omitempty"`
	// +optional
	Upgrade Upgrade `json:"upgrade,omitzero"`
	// Instances is the number of members, the leader included.
	// +kubebuilder:default=3
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=9
	Instances int32 `json:"instances,omitempty"`
	// Hibernate stops every member and keeps the volumes.
	Hibernate bool `json:"hibernate,omitempty"`
	// +optional
	// +kubebuilder:default={}
	Storage Storage `json:"storage,omitzero"`

	// Parameters are settings of postgresql.conf: strings, numbers or booleans.
	// +kubebuilder:validation:MaxProperties=1000
	Parameters Parameters `json:"parameters,omitempty"`
	// HBA holds lines of pg_hba.conf. They are the whole list for clients, and must
	// admit or reject each of spec.users. Without any, every user with a password is
	// admitted. All of them ask for TLS, unless
	// spec.unsafe.plainConnections is set.
	// +kubebuilder:validation:MaxItems=1000
	// +kubebuilder:validation:items:MaxLength=4096
	// +listType=atomic
	HBA []string `json:"hba,omitempty"`
	// Users are the roles to keep in place.
	// +kubebuilder:validation:MaxItems=2000
	// +listType=map
	// +listMapKey=name
	Users []User `json:"users,omitempty"`
	// +optional
	Superuser Superuser `json:"superuser,omitzero"`
	// Databases are the databases to keep in place.
	// +kubebuilder:validation:MaxItems=500
	// +listType=map
	// +listMapKey=name
	Databases []Database `json:"databases,omitempty"`
	// +optional
	TLS TLS `json:"tls,omitzero"`
	// External, if present, is a server to manage in place of pods.
	External *Server `json:"external,omitempty"`

	Backup *Backup `json:"backup,omitempty"`
	// Source, if present, fills a new cluster in place of initdb.
	Source *Source `json:"source,omitempty"`
	// Restore asks for a restore in place.
	Restore *Restore `json:"restore,omitempty"`

	// +optional
	// +kubebuilder:default={}
	Durability Durability `json:"durability,omitzero"`
	// +optional
	// +kubebuilder:default={}
	Failover Failover `json:"failover,omitzero"`
	// Members holds what differs between members.
	// +kubebuilder:validation:MaxItems=9
	// +listType=map
	// +listMapKey=ordinal
	Members []Member `json:"members,omitempty"`
	// Arbiter, if present, adds a member that keeps only recent WAL.
	Arbiter *Arbiter `json:"arbiter,omitempty"`
	// +optional
	Store Store `json:"store,omitzero"`
	// Pooler, if present, runs PgBouncer, which hides switchovers from clients.
	Pooler *Pooler `json:"pooler,omitempty"`
	// PatroniMetrics adds the patroni_* metrics to each member's, for dashboards
	// and alerts that were written for Patroni.
	PatroniMetrics bool `json:"patroniMetrics,omitempty"`
	// Monitoring, if present, adds metrics of your own.
	Monitoring *Monitoring `json:"monitoring,omitempty"`

	// Resources are those of the postgres container. PostgreSQL's memory
	// settings default from the memory limit.
	// +optional
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// +optional
	Pod Pod `json:"pod,omitzero"`
	// +optional
	Services Services `json:"services,omitzero"`
	// NetworkPolicy, if present, shuts out all but the members and those it names.
	NetworkPolicy *NetworkPolicy `json:"networkPolicy,omitempty"`
	// +optional
	DisruptionBudget DisruptionBudget `json:"disruptionBudget,omitzero"`
	// MaintenanceWindows are the times at which a healthy member may be
	// restarted for a change. With none, that is any time.
	// +kubebuilder:validation:MaxItems=50
	// +listType=atomic
	MaintenanceWindows []MaintenanceWindow `json:"maintenanceWindows,omitempty"`
	// +optional
	Rollout Rollout `json:"rollout,omitzero"`

	// DeletionPolicy says whether volumes and credentials outlive the resource.
	// +kubebuilder:default=Retain
	DeletionPolicy DeletionPolicy `json:"deletionPolicy,omitempty"`
	// +optional
	Unsafe Unsafe `json:"unsafe,omitzero"`
}

// Storage says where each member keeps its data: in a claim, unless emptyDir or
// hostPath is given.
//
// +kubebuilder:validation:XValidation:rule="[has(self.emptyDir), has(self.hostPath), has(self.className) || has(self.wal)].filter(x, x).size() <= 1",message="must be only one of a claim (className, wal), emptyDir and hostPath"
// +kubebuilder:validation:XValidation:rule="has(self.emptyDir) == has(oldSelf.emptyDir) && has(self.hostPath) == has(oldSelf.hostPath)",message="emptyDir and hostPath cannot be added or removed, since the data would not move"
type Storage struct {
	Volume `json:",inline"`
	// WAL is a second claim, for the write-ahead log. Adding or removing it replaces the members one at a time.
	WAL *Volume `json:"wal,omitempty"`
	// EmptyDir keeps data only as long as the pod. It needs spec.unsafe.emptyDir.
	EmptyDir *EmptyDir `json:"emptyDir,omitempty"`
	// HostPath keeps data on the node. It needs spec.unsafe.hostPath.
	HostPath *HostPath `json:"hostPath,omitempty"`
}

// Volume is the size and class of a claim.
type Volume struct {
	// Size can be raised if the storage class allows it. Lowering it replaces the members one at a time.
	// +optional
	// +kubebuilder:default="10Gi"
	// +kubebuilder:validation:XValidation:rule="!quantity(string(self)).isLessThan(quantity('256Mi'))",message="must be at least 256Mi; give a unit, as in 10Gi"
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XIntOrString
	Size resource.Quantity `json:"size,omitzero"`
	// GrowTo is the size up to which the claims grow by themselves, by half each time that one is 80% full.
	// The spec's size stays as it is. An arbiter's claim does not grow so.
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XIntOrString
	GrowTo *resource.Quantity `json:"growTo,omitempty"`
	// ClassName is the storage class. Changing it replaces the members one at a time.
	// +kubebuilder:validation:MaxLength=253
	ClassName *string `json:"className,omitempty"`
}

// EmptyDir has no settings; the storage's size is its limit.
type EmptyDir struct{}

// HostPath is a directory on every node.
type HostPath struct {
	// Path must exist and be writable by the pod's user. Each member works in
	// NAMESPACE/MEMBER below it.
	// +kubebuilder:validation:Pattern=`^/.+`
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed, since the data would not move"
	Path string `json:"path"`
}

// DurabilityMode says what a commit waits for.
// +kubebuilder:validation:Enum=quorum;strict;async
type DurabilityMode string

// The durability modes.
const (
	DurabilityQuorum DurabilityMode = "quorum"
	DurabilityStrict DurabilityMode = "strict"
	DurabilityAsync  DurabilityMode = "async"
)

// Durability says how many copies a commit has before it is acknowledged.
type Durability struct {
	// Mode is quorum (wait for standbys while there are any), strict (always
	// wait) or async (never wait, so that a failover can lose commits). Without
	// one, three or more members are strict, and fewer are quorum. An arbiter counts.
	Mode DurabilityMode `json:"mode,omitempty"`
	// Acks is the number of standbys that a commit waits for.
	// +kubebuilder:default=1
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=8
	Acks int32 `json:"acks,omitempty"`
}

// Failover tunes elections.
//
// +kubebuilder:validation:XValidation:rule="!has(self.leaseDuration) || duration(self.leaseDuration) >= duration(self.failureTimeout) + duration(self.failureTimeout)",fieldPath=".leaseDuration",message="must be at least twice failureTimeout"
type Failover struct {
	// FailureTimeout is how long a leader may be silent before it is replaced.
	// +optional
	// +kubebuilder:default="2s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) >= duration('500ms') && duration(self) <= duration('10m')",message="must be between 500ms and 10m"
	FailureTimeout metav1.Duration `json:"failureTimeout,omitzero"`
	// LeaseDuration is how long a leader goes on when it reaches neither its
	// peers nor the store.
	// +optional
	// +kubebuilder:default="10s"
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=32
	// +kubebuilder:validation:XValidation:rule="duration(self) <= duration('1h')",message="must be at most 1h"
	LeaseDuration metav1.Duration `json:"leaseDuration,omitzero"`
	// Paused turns automatic failover and rollouts off.
	Paused bool `json:"paused,omitempty"`
}

// Member sets one member apart from the others.
type Member struct {
	// Ordinal is the number at the end of the member's name.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=8
	Ordinal int32 `json:"ordinal"`
	// Priority orders the members that can lead safely, highest first.
	Priority int32 `json:"priority,omitempty"`
	// NeverLead lets the member acknowledge and vote, but not lead.
	NeverLead bool `json:"neverLead,omitempty"`
}

// Store says where members agree on a leader: in the Kubernetes API, unless etcd
// is given.
type Store struct {
	Etcd *Etcd `json:"etcd,omitempty"`
}

// Etcd says how to reach an etcd cluster.
//
// +kubebuilder:validation:XValidation:rule="has(self.prefix) == has(oldSelf.prefix) && (!has(self.prefix) || self.prefix == oldSelf.prefix)",fieldPath=".prefix",message="cannot be changed, since members on different stores could elect two leaders"
type Etcd struct {
	// Endpoints are client URLs, such as https://etcd-0.etcd:2379.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=20
	// +kubebuilder:validation:items:Pattern=`^https?://[^\s/@]+/?$`
	// +listType=atomic
	Endpoints []string `json:"endpoints"`
	// Prefix defaults to /howdah. The cluster's keys are under PREFIX/NAMESPACE/NAME/.
	// +kubebuilder:validation:MaxLength=256
	Prefix string `json:"prefix,omitempty"`
	// CredentialsSecret names a Secret with the keys username and password.
	CredentialsSecret string `json:"credentialsSecret,omitempty"`
	// TLSSecret names a Secret with ca.crt, or tls.crt and tls.key, or all three.
	TLSSecret string `json:"tlsSecret,omitempty"`
}

// DeletionPolicy says what happens to data when its resource is deleted.
// +kubebuilder:validation:Enum=Retain;Delete
type DeletionPolicy string

// The deletion policies.
const (
	DeletionRetain DeletionPolicy = "Retain"
	DeletionDelete DeletionPolicy = "Delete"
)

// Unsafe opts in to settings that endanger data or secrecy.
type Unsafe struct {
	// HostPath allows spec.storage.hostPath, and hostPath among spec.pod.volumes.
	HostPath bool `json:"hostPath,omitempty"`
	// EmptyDir allows spec.storage.emptyDir.
	EmptyDir bool `json:"emptyDir,omitempty"`
	// NonDurableParameters allows parameters that can lose or damage committed
	// data, such as fsync=off.
	NonDurableParameters bool `json:"nonDurableParameters,omitempty"`
	// DropUnarchivedWAL gives up WAL that a storage has not taken once it fills a
	// quarter of the volume. That keeps the cluster up, and cuts the restorable range.
	DropUnarchivedWAL bool `json:"dropUnarchivedWAL,omitempty"`
	// PlainConnections admits clients without TLS.
	PlainConnections bool `json:"plainConnections,omitempty"`
	// TrustAuthentication allows the method trust in spec.hba.
	TrustAuthentication bool `json:"trustAuthentication,omitempty"`
}
