package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// PostgresqlBackup asks for one backup, and runs once under its name. Deleting it leaves the
// backup in its storage.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=postgresqlbackups,shortName=hpgb
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Cluster,type=string,JSONPath=`.spec.cluster`
// +kubebuilder:printcolumn:name=Storage,type=string,JSONPath=`.status.storage`
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Type,type=string,JSONPath=`.status.type`
// +kubebuilder:printcolumn:name=Percent,type=integer,JSONPath=`.status.percent`
// +kubebuilder:printcolumn:name=Bytes,type=integer,JSONPath=`.status.sizeBytes`
// +kubebuilder:printcolumn:name=From,type=string,JSONPath=`.status.restorable.from`
// +kubebuilder:printcolumn:name=To,type=string,JSONPath=`.status.restorable.to`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name=Message,type=string,JSONPath=`.status.message`,priority=1
type PostgresqlBackup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="cannot be changed; make another PostgresqlBackup"
	Spec PostgresqlBackupSpec `json:"spec"`
	// +optional
	Status PostgresqlBackupStatus `json:"status,omitzero"`
}

// PostgresqlBackupList is a list of backups.
//
// +kubebuilder:object:root=true
type PostgresqlBackupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitzero"`
	Items           []PostgresqlBackup `json:"items"`
}

// PostgresqlBackupSpec says what to back up, and where to.
type PostgresqlBackupSpec struct {
	// Cluster is a Postgresql in the same namespace.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=52
	Cluster string `json:"cluster"`
	// Storage is one of its spec.backup.storages, and defaults to the first.
	// +kubebuilder:validation:MaxLength=30
	Storage string `json:"storage,omitempty"`
	// Type, if left out, is Incremental unless the chain of backups is long. A backup that has
	// nothing to build on is Full in any case.
	Type BackupType `json:"type,omitempty"`
}

// PostgresqlBackupStatus is how a backup is going, or how it went.
type PostgresqlBackupStatus struct {
	// Phase is Pending, Running, Completed, Failed, Expired or Skipped.
	Phase   WorkPhase `json:"phase,omitempty"`
	Message string    `json:"message,omitempty"`
	Percent int32     `json:"percent,omitempty"`
	Member  string    `json:"member,omitempty"`
	Storage string    `json:"storage,omitempty"`
	// Archive and ID name its folders in the storage.
	Archive string `json:"archive,omitempty"`
	ID      string `json:"id,omitempty"`
	// Type is what it has turned out to be, and Parent is the ID of the backup that an Incremental one builds on.
	Type    BackupType   `json:"type,omitempty"`
	Parent  string       `json:"parent,omitempty"`
	Started *metav1.Time `json:"started,omitempty"`
	Ended   *metav1.Time `json:"ended,omitempty"`
	// SizeBytes is that of the data, and StoredBytes what the backup has added to the storage.
	SizeBytes   int64 `json:"sizeBytes,omitempty"`
	StoredBytes int64 `json:"storedBytes,omitempty"`
	// Restorable runs from its end to the next backup's, or to the newest archived commit.
	Restorable *Range `json:"restorable,omitempty"`
}
