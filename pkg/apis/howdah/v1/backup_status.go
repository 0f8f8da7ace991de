package v1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// StorageStatus describes one storage of spec.backup.
type StorageStatus struct {
	Name string `json:"name"`
	// Archive is the folder that the cluster writes to.
	Archive string `json:"archive,omitempty"`
	// Restorable is absent while no backup leads to the present.
	Restorable *Range       `json:"restorable,omitempty"`
	LastBackup *metav1.Time `json:"lastBackup,omitempty"`
	// Scheduled is the time up to which the schedules have been acted on.
	Scheduled *metav1.Time `json:"scheduled,omitempty"`
	Message   string       `json:"message,omitempty"`
}

// Range is a span in which any time can be restored.
type Range struct {
	From metav1.Time `json:"from"`
	// To moves with commits, once a minute. While WAL is archived, the true end
	// is less than a minute ago.
	To metav1.Time `json:"to"`
}

// DrillStatus describes the restore drills.
type DrillStatus struct {
	LastStarted *metav1.Time `json:"lastStarted,omitempty"`
	// LastEnded is when the last one did, and Failure says why it failed, if it did.
	LastEnded *metav1.Time `json:"lastEnded,omitempty"`
	Failure   string       `json:"failure,omitempty"`
	// LastSuccess, Duration and Backup are those of the last that succeeded.
	LastSuccess *metav1.Time     `json:"lastSuccess,omitempty"`
	Duration    *metav1.Duration `json:"duration,omitempty"`
	Backup      string           `json:"backup,omitempty"`
}

// RestoreStatus describes the last restore in place that was asked for.
type RestoreStatus struct {
	Sequence int64       `json:"sequence"`
	Phase    WorkPhase   `json:"phase"`
	Asked    metav1.Time `json:"asked"`
	// Member is the one that restores, and then leads.
	Member string `json:"member,omitempty"`
	// PreviousArchive has the history that the restore leaves, up to its last commit.
	// To undo the restore, name it as the target.archive of another.
	PreviousArchive string `json:"previousArchive,omitempty"`
	Message         string `json:"message,omitempty"`
}

// WorkPhase is that of a backup or a restore.
type WorkPhase string

// The phases of a backup or a restore.
const (
	WorkPending   WorkPhase = "Pending"
	WorkRunning   WorkPhase = "Running"
	WorkCompleted WorkPhase = "Completed"
	WorkFailed    WorkPhase = "Failed"
	// WorkSkipped is a restore that was withdrawn, or is not to run.
	WorkSkipped WorkPhase = "Skipped"
	// WorkExpired is a backup that retention has removed.
	WorkExpired WorkPhase = "Expired"
)
