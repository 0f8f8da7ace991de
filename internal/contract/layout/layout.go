// Package layout names the objects, paths and ports on which the operator, the
// agents in its pods and the command line agree.
package layout

import "strings"

// Ports of a pod.
const (
	PostgresPort = 5432
	AgentPort    = 8008
)

// The containers of a member's pod.
const (
	AgentContainer    = "agent"
	PostgresContainer = "postgres"
	// PreviousContainer has the old version's image for as long as a major upgrade needs it.
	PreviousContainer = "postgres-previous"
)

// The values of the label app.kubernetes.io/component.
const (
	PostgresComponent = "postgres"
	ArbiterComponent  = "arbiter"
	PoolerComponent   = "pooler"
	DrillComponent    = "drill"
	DumpComponent     = "dump"
	CheckComponent    = "upgrade-check"
)

// Archiver is that program's path in Howdah's image.
const Archiver = "/archiver"

// TokenVolume holds the token of a pod's service account, which only the agent may have.
const TokenVolume = "howdah-token"

// Mount points in a pod.
const (
	// BinDir holds the supervisor, and RunDir what it shares with the agent.
	BinDir = "/howdah/bin"
	RunDir = "/howdah/run"
	// PreviousRunDir has the socket of PreviousContainer's supervisor.
	PreviousRunDir = RunDir + PreviousSuffix
	PreviousSuffix = "/previous"
	// AgentDir is the agent's alone.
	AgentDir = "/howdah/agent"
	DataDir  = "/howdah/data"
	WALDir   = "/howdah/wal"
	// StorageDir has a folder for each claim that holds backups. It is the agent's alone.
	StorageDir = "/howdah/storage"
)

// Environment variables of the agent's container.
const (
	EnvCluster   = "HOWDAH_CLUSTER"
	EnvNamespace = "POD_NAMESPACE"
	EnvPod       = "POD_NAME"
	EnvPodUID    = "POD_UID"
	EnvPodIP     = "POD_IP"
	EnvNode      = "NODE_NAME"
	// EnvPodIPs has the pod's address of each family, with commas between.
	EnvPodIPs = "POD_IPS"
	// EnvClaims lists the volumes that are claims, with commas between.
	EnvClaims = "HOWDAH_CLAIMS"
	// EnvVersion and EnvPreviousVersion are set only in a pod that has a PreviousContainer.
	EnvVersion         = "HOWDAH_VERSION"
	EnvPreviousVersion = "HOWDAH_PREVIOUS_VERSION"
)

// EnvHugePages tells the supervisor how many bytes of huge pages its container may take.
const EnvHugePages = "HOWDAH_HUGE_PAGES"

// The volumes that may be claims.
const (
	DataVolume = "data"
	WALVolume  = "wal"
	// ArbiterVolume is named so that no claim of a cluster NAME-arbiter is taken for it.
	ArbiterVolume = "arbiter"
)

const (
	// StateKey holds the desired state in its Secret.
	StateKey = "state"
	// TermAnnotation stamps the write endpoints with their leader's term.
	TermAnnotation = "howdah.dev/term"
	// ClusterAnnotation marks an object as made for the cluster that it names.
	ClusterAnnotation = "howdah.dev/cluster"
	// RotationAnnotation holds a compile.Rotation on a user's Secret.
	RotationAnnotation = "howdah.dev/rotation"
)

// Record names the ConfigMap with the record and the history of elections.
func Record(cluster string) string { return cluster + "-record" }

// Members names the ConfigMap with the members' addresses.
func Members(cluster string) string { return cluster + "-members" }

// Reports names the ConfigMap with the members' reports.
func Reports(cluster string) string { return cluster + "-reports" }

// Desired names the Secret with the desired state.
func Desired(cluster string) string { return cluster + "-desired" }

// Keys names the Secret with the CAs, which only the operator reads.
func Keys(cluster string) string { return cluster + "-keys" }

// Issued names cert-manager's Certificate, and the Secret that it fills.
func Issued(cluster string) string { return cluster + "-issued" }

// Replicas names the Service of the standbys.
func Replicas(cluster string) string { return cluster + "-repl" }

// Preview names the Service of the new version's standbys, in an online upgrade.
func Preview(cluster string) string { return cluster + "-preview" }

// PreviewRole is their pods' role.
const PreviewRole = "preview"

// Headless names the Service that gives pods their DNS names.
func Headless(cluster string) string { return cluster + "-pods" }

// Pooler names the Deployment and the Service of the leader's poolers, and what all poolers share.
func Pooler(cluster string) string { return cluster + "-pooler" }

// ReplicaPooler names the Deployment and the Service of the standbys' poolers.
func ReplicaPooler(cluster string) string { return cluster + "-pooler-repl" }

// Arbiter names the arbiter's StatefulSet and its Service.
func Arbiter(cluster string) string { return cluster + "-arbiter" }

// Claim names a member's claim for a volume, as a StatefulSet does.
func Claim(volume, member string) string { return volume + "-" + member }

// Drill names the pod of a restore drill.
func Drill(cluster string) string { return cluster + "-drill" }

// UpgradeCheck names the pod that rehearses a major upgrade.
func UpgradeCheck(cluster string) string { return cluster + "-upgrade-check" }

// ArchiveSlots begins the names of the archiver's replication slots.
const ArchiveSlots = "howdah__archive_"

// ArchiveSlot names the slot that keeps WAL for a storage.
func ArchiveSlot(storage string) string { return ArchiveSlots + strings.ReplaceAll(storage, "-", "_") }
