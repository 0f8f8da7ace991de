package health

// The reasons in this file never become a finding, so they need no advice.

// The reasons of conditions that hold.
const (
	ReasonServing      Reason = "Serving"
	ReasonFollowing    Reason = "Following"
	ReasonAllStreaming Reason = "AllStreaming"
	ReasonConnected    Reason = "Connected"
	ReasonRestorable   Reason = "Restorable"
	ReasonRestored     Reason = "Restored"
)

// The reasons that only events have.
const (
	ReasonFailover           Reason = "Failover"
	ReasonDemoted            Reason = "Demoted"
	ReasonRestoredFromCopies Reason = "RestoredFromCopies"
	ReasonWayBackEnded       Reason = "WayBackEnded"
	ReasonUpgradeTakenBack   Reason = "UpgradeTakenBack"
	ReasonUpgraded           Reason = "Upgraded"
	ReasonRotated            Reason = "Rotated"
	ReasonSecretReplaced     Reason = "SecretReplaced"
	ReasonCopied             Reason = "Copied"
	ReasonBackupFailed       Reason = "BackupFailed"
	ReasonBackupSkipped      Reason = "BackupSkipped"
	ReasonRestoreFailed      Reason = "RestoreFailed"
	ReasonRequestAccepted    Reason = "RequestAccepted"
	ReasonRequestRefused     Reason = "RequestRefused"
	ReasonPodMonitorRefused  Reason = "PodMonitorRefused"
)
