package v1

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/period"
)

// Backup archives WAL all the time, and takes backups.
type Backup struct {
	// Storages each get all WAL, and a backup whenever none leads to the present.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=3
	// +listType=map
	// +listMapKey=name
	Storages []BackupStorage `json:"storages"`
	// +kubebuilder:validation:MaxItems=20
	// +listType=atomic
	Schedules []BackupSchedule `json:"schedules,omitempty"`
	// +optional
	Retention Retention `json:"retention,omitzero"`
	// Drill, if present, proves now and then that the latest point can be restored.
	Drill *Drill `json:"drill,omitempty"`
	// ReplayOntoCopies has a cluster whose volumes were restored from copies replay the archive to its
	// end, and is true by default. With false the cluster goes back to the moment of the copies.
	ReplayOntoCopies *bool `json:"replayOntoCopies,omitempty"`
}

// StorageName gives a storage's name, which defaults to the first one's.
func (b *Backup) StorageName(name string) string {
	if name == "" && b != nil {
		return b.Storages[0].Name
	}
	return name
}

// HasStorage reports whether there is a storage of that name.
func (b *Backup) HasStorage(name string) bool {
	return b != nil && slices.ContainsFunc(b.Storages, func(s BackupStorage) bool { return s.Name == name })
}

// BackupStorage is a named location.
type BackupStorage struct {
	// +kubebuilder:validation:Pattern=`^[a-z]([-a-z0-9]{0,28}[a-z0-9])?$`
	Name     string `json:"name"`
	Location `json:",inline"`
}

// Location is a bucket or a volume. A cluster's files are under PREFIX/NAMESPACE/NAME.
//
// +kubebuilder:validation:XValidation:rule="[has(self.s3), has(self.azure), has(self.gcs), has(self.volume)].filter(x, x).size() == 1",message="must have one of s3, azure, gcs and volume"
type Location struct {
	S3     *S3           `json:"s3,omitempty"`
	Azure  *Azure        `json:"azure,omitempty"`
	GCS    *GCS          `json:"gcs,omitempty"`
	Volume *BackupVolume `json:"volume,omitempty"`
	// +kubebuilder:validation:MaxLength=512
	Prefix string `json:"prefix,omitempty"`
	// EncryptionSecret holds age identities, by default under the key key.txt. The
	// first encrypts, and any decrypts.
	EncryptionSecret *KeyReference `json:"encryptionSecret,omitempty"`
	// Workers is how many files are compressed and moved at once. By default it is twice
	// the cores, and at most 6. Each takes up to 32 MiB of the agent's container.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=64
	Workers int32 `json:"workers,omitempty"`
}

// S3 is a bucket of Amazon's, or of a service that works like it.
type S3 struct {
	// +kubebuilder:validation:MinLength=3
	// +kubebuilder:validation:MaxLength=63
	Bucket string `json:"bucket"`
	// Endpoint is a URL with no path. It defaults to https://s3.amazonaws.com.
	// +kubebuilder:validation:Pattern=`^https?://[^\s/@]+/?$`
	Endpoint string `json:"endpoint,omitempty"`
	// Region is asked of the service if it is left out.
	// +kubebuilder:validation:MaxLength=64
	Region string `json:"region,omitempty"`
	// PathStyle puts the bucket in the path and not in the host name.
	PathStyle bool `json:"pathStyle,omitempty"`
	// CredentialsSecret names a Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
	// and perhaps AWS_SESSION_TOKEN. Without it the pod's own identity is used.
	CredentialsSecret string `json:"credentialsSecret,omitempty"`
	// CA holds the certificates that verify the endpoint, in place of the public ones.
	CA *ValueSource `json:"ca,omitempty"`
	// ServerSideEncryption is asked for with each file, as some buckets' policies demand.
	// Without it the bucket's own default applies.
	// +kubebuilder:validation:Enum=AES256;"aws:kms"
	ServerSideEncryption string `json:"serverSideEncryption,omitempty"`
	// KMSKeyID names the key for aws:kms, in place of the account's default.
	// +kubebuilder:validation:MaxLength=2048
	KMSKeyID string `json:"kmsKeyID,omitempty"`
}

// Azure is a container of Azure Blob Storage.
type Azure struct {
	// +kubebuilder:validation:Pattern=`^[a-z0-9]{3,24}$`
	Account string `json:"account"`
	// +kubebuilder:validation:Pattern=`^[a-z0-9][-a-z0-9]{1,61}[a-z0-9]$`
	Container string `json:"container"`
	// Endpoint is the account's URL. It defaults to https://ACCOUNT.blob.core.windows.net.
	// +kubebuilder:validation:Pattern=`^https?://[^\s@?#]+$`
	Endpoint string `json:"endpoint,omitempty"`
	// CredentialsSecret names a Secret with AZURE_STORAGE_KEY or AZURE_STORAGE_SAS_TOKEN.
	// Without it the pod's workload identity is used, or else the node's managed identity.
	CredentialsSecret string `json:"credentialsSecret,omitempty"`
}

// GCS is a bucket of Google Cloud Storage.
type GCS struct {
	// +kubebuilder:validation:MinLength=3
	// +kubebuilder:validation:MaxLength=222
	Bucket string `json:"bucket"`
	// Endpoint is a URL with no path. It defaults to Google's own.
	// +kubebuilder:validation:Pattern=`^https?://[^\s/@]+/?$`
	Endpoint string `json:"endpoint,omitempty"`
	// CredentialsSecret names a Secret with a service account's key in key.json. Without it
	// the pod's workload identity is used.
	CredentialsSecret string `json:"credentialsSecret,omitempty"`
}

// BackupVolume is a claim that every member can mount at once.
type BackupVolume struct {
	// +kubebuilder:validation:MinLength=1
	ClaimName string `json:"claimName"`
}

// BackupSchedule says when to take backups.
type BackupSchedule struct {
	Cron Cron `json:"cron"`
	// Storage defaults to every one.
	Storage string `json:"storage,omitempty"`
	// Type is as in a PostgresqlBackup. Of schedules that are due together, a Full one counts.
	Type BackupType `json:"type,omitempty"`
}

// BackupType says whether a backup stores everything, or only the blocks that have changed since the last.
// +kubebuilder:validation:Enum=Full;Incremental
type BackupType string

// The types of backup.
const (
	FullBackup        BackupType = "Full"
	IncrementalBackup BackupType = "Incremental"
)

// Cron has five fields or is a word such as @daily. It is in UTC, unless it begins
// with something like CRON_TZ=Europe/Paris.
// +kubebuilder:validation:MaxLength=256
type Cron string

// Next gives a valid schedule's first time after another.
func (c Cron) Next(after time.Time) time.Time { return period.Cron(c).Next(after) }

// Retention keeps a backup if either field asks for it, and all if neither is set.
// The newest, and the last that a drill restored, are always kept. So is, for a day,
// the one that is needed to undo a restore in place.
type Retention struct {
	// Count is the number of backups to keep in each storage, full or incremental. What
	// they build on stays too.
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	Count int32 `json:"count,omitempty"`
	// Age is how far back a restore must be possible, as in 30d.
	Age Period `json:"age,omitempty"`
}

// Drill restores into a scratch pod, and checks the result.
type Drill struct {
	// Cron says when. The first drill follows the first backup.
	Cron Cron `json:"cron"`
	// Storage defaults to the first.
	Storage string `json:"storage,omitempty"`
	// Query must give true. It runs as the superuser, on the copy.
	// +kubebuilder:validation:MaxLength=10000
	Query string `json:"query,omitempty"`
	// Database is the query's. It defaults to the first of spec.databases, or postgres.
	// +kubebuilder:validation:MaxLength=63
	Database string `json:"database,omitempty"`
}

// Target is a point in a cluster's history: by default, the latest.
//
// +kubebuilder:validation:XValidation:rule="[has(self.time), has(self.lsn), has(self.restorePoint)].filter(x, x).size() <= 1",message="must have only one of time, lsn and restorePoint"
type Target struct {
	// Time keeps the commits up to then. It needs a time zone, as in
	// 2027-01-31T09:30:00Z or as PostgreSQL prints it.
	// +kubebuilder:validation:MaxLength=64
	Time string `json:"time,omitempty"`
	// LSN keeps the WAL before it.
	// +kubebuilder:validation:Pattern=`^[0-9A-Fa-f]{1,8}/[0-9A-Fa-f]{1,8}$`
	LSN string `json:"lsn,omitempty"`
	// RestorePoint is a name given to pg_create_restore_point. Of several, the last counts.
	// +kubebuilder:validation:MaxLength=63
	RestorePoint string `json:"restorePoint,omitempty"`
	// Archive names one where the storage has several. By default the newest that
	// reaches the target is used.
	// +kubebuilder:validation:Pattern=`^[0-9a-z]{1,20}-[0-9]{1,20}$`
	Archive string `json:"archive,omitempty"`
}

// ParsedTime gives the zero time if there is none, or if it cannot be read.
func (t Target) ParsedTime() time.Time { return period.ParseTime(t.Time) }

// Restore takes the running cluster back to a target.
type Restore struct {
	// Sequence starts a restore when it is raised, and only then. So the request
	// can stay in Git, be reverted, or be there when the resource is created.
	// +kubebuilder:validation:Minimum=1
	Sequence int64 `json:"sequence"`
	// Storage is one of spec.backup's, and defaults to the first.
	Storage string `json:"storage,omitempty"`
	// +optional
	Target Target `json:"target,omitzero"`
}

// Source is where a new cluster's data comes from. It can be added or changed until
// there is data, and after that has no effect unless the cluster is a standby. A new
// resource that finds kept volumes does not start if its source did not make them.
//
// +kubebuilder:validation:XValidation:rule="[has(self.backup), has(self.cluster), has(self.server), has(self.empty) && self.empty].filter(x, x).size() == 1",message="must have one of backup, cluster and server, or empty: true"
type Source struct {
	// Empty asks for an empty cluster, even if its storages hold backups under its name.
	// With no source at all, a new cluster waits when it finds such backups.
	Empty  bool          `json:"empty,omitempty"`
	Backup *BackupSource `json:"backup,omitempty"`
	// Cluster is a running Postgresql in this namespace.
	// +kubebuilder:validation:MaxLength=52
	Cluster string `json:"cluster,omitempty"`
	// Server is any PostgreSQL. Its login needs REPLICATION, or for an import the
	// right to read all that is to be copied.
	Server *Server `json:"server,omitempty"`
	// Import, if present, copies by dump and restore, and so works from an older version.
	Import *Import `json:"import,omitempty"`
	// Standby keeps following the source, read-only. Setting it on a cluster that takes writes demotes
	// that. Clearing it promotes the cluster, once the source has been demoted and all its WAL is here.
	Standby bool `json:"standby,omitempty"`
	// Delay is how long a standby cluster waits before it replays a commit, up to 24d. It has all the WAL
	// meanwhile, and a promotion replays that first.
	Delay Period `json:"delay,omitempty"`
}

// BackupSource names another cluster's backups, which need not exist any more.
type BackupSource struct {
	Location `json:",inline"`
	// Cluster and Namespace are those that made the backups. They default to this resource's.
	// +kubebuilder:validation:MaxLength=52
	Cluster string `json:"cluster,omitempty"`
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace,omitempty"`
	// +optional
	Target Target `json:"target,omitzero"`
}

// Import says what to copy beside the roles.
type Import struct {
	// Databases default to all.
	// +kubebuilder:validation:MaxItems=500
	// +listType=set
	Databases []string `json:"databases,omitempty"`
	// Online lets the source take writes meanwhile. The cluster follows it by logical replication, and takes
	// no writers until CutOver.
	Online bool `json:"online,omitempty"`
	// CutOver ends an online import: the source's databases are closed to clients, and this cluster opens.
	CutOver bool `json:"cutOver,omitempty"`
}
