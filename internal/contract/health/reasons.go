package health

import (
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Reason is a stable CamelCase word for one thing that can be the matter with a cluster.
// Scripts and alerts match on it, so its text never changes.
//
// Each reason is spelled once: in pkg/ha if the protocol gives it, in package report if an
// agent gives it in some other way, and here otherwise. Each of those in this file has an
// entry in the advice.
type Reason string

// Cause is a reason with a sentence about the case at hand. The zero value says that
// nothing is the matter.
type Cause struct {
	Reason  Reason
	Message string
}

// Because joins a reason with its sentence.
func (r Reason) Because(message string) Cause { return Cause{Reason: r, Message: message} }

// Becausef is Because with a format.
func (r Reason) Becausef(format string, args ...any) Cause {
	return r.Because(fmt.Sprintf(format, args...))
}

// Found reports whether there is a cause.
func (c Cause) Found() bool { return c.Reason != "" }

// The reasons that a member is not well. They appear in its row of a status, and in the conditions.
const (
	ReasonNotHeard          Reason = "NotHeard"
	ReasonNotReachable      Reason = "NotReachable"
	ReasonNotStreaming      Reason = "NotStreaming"
	ReasonOldTerm           Reason = "OldTerm"
	ReasonPendingRestart    Reason = "PendingRestart"
	ReasonStoreUnreachable  Reason = "StoreUnreachable"
	ReasonPodMissing        Reason = "PodMissing"
	ReasonPodTerminating    Reason = "PodTerminating"
	ReasonPodStarting       Reason = "PodStarting"
	ReasonPodNotReady       Reason = "PodNotReady"
	ReasonUnschedulable     Reason = "Unschedulable"
	ReasonContainerWaiting  Reason = "ContainerWaiting"
	ReasonImageUnavailable  Reason = "ImageUnavailable"
	ReasonContainerCrashing Reason = "ContainerCrashing"
	ReasonSidecarFailing    Reason = "SidecarFailing"
	ReasonNodeLost          Reason = "NodeLost"
	ReasonNotReporting      Reason = "NotReporting"
)

// The reasons that a cluster does not serve its clients, or is not whole.
const (
	ReasonHibernated          Reason = "Hibernated"
	ReasonNoLeader            Reason = "NoLeader"
	ReasonNotPublished        Reason = "NotPublished"
	ReasonCopyingSource       Reason = "CopyingSource"
	ReasonSourceFailed        Reason = "SourceFailed"
	ReasonSyncingUsers        Reason = "SyncingUsers"
	ReasonUsersFailed         Reason = "UsersFailed"
	ReasonConnectionFailed    Reason = "ConnectionFailed"
	ReasonStatefulSetMissing  Reason = "StatefulSetMissing"
	ReasonPodsNotReady        Reason = "PodsNotReady"
	ReasonCertificateExpiring Reason = "CertificateExpiring"
	ReasonOperatorBehind      Reason = "OperatorBehind"
)

// The reasons that the operator cannot meet the spec until a person acts.
const (
	ReasonInvalidSpec         Reason = "InvalidSpec"
	ReasonInvalidSecret       Reason = "InvalidSecret"
	ReasonWaitingForSecret    Reason = "WaitingForSecret"
	ReasonWaitingForNamespace Reason = "WaitingForNamespace"
	ReasonCertManagerMissing  Reason = "CertManagerMissing"
	ReasonSettingsRejected    Reason = "SettingsRejected"
	ReasonServerShared        Reason = "ServerShared"
	ReasonConflict            Reason = "Conflict"
	ReasonRefused             Reason = "Refused"
	ReasonKubeletTooOld       Reason = "KubeletTooOld"
	ReasonRolloutStopped      Reason = "RolloutStopped"
)

// The reasons of a change that is under way. A rollout gives one with each of its steps.
const (
	ReasonScalingDown        Reason = "ScalingDown"
	ReasonReplacingPod       Reason = "ReplacingPod"
	ReasonReplacingStorage   Reason = "ReplacingStorage"
	ReasonImporting          Reason = "Importing"
	ReasonWaitingForCutOver  Reason = "WaitingForCutOver"
	ReasonImportFailed       Reason = "ImportFailed"
	ReasonUpgradeCheckFailed Reason = "UpgradeCheckFailed"
	ReasonUpgradeNeedsMethod Reason = "UpgradeNeedsMethod"
	ReasonUpgradeFailed      Reason = "UpgradeFailed"
	ReasonVersionTooOld      Reason = "VersionTooOld"
	ReasonClassMissing       Reason = "ClassMissing"
	ReasonDataDoesNotFit     Reason = "DataDoesNotFit"
	ReasonReplacingAgent     Reason = "ReplacingAgent"
	ReasonRestarting         Reason = "Restarting"
	ReasonWaitingForMember   Reason = "WaitingForMember"
	ReasonProvingMember      Reason = "ProvingMember"
	ReasonWaitingForWindow   Reason = "WaitingForWindow"
	ReasonWaitingForPoolers  Reason = "WaitingForPoolers"
	ReasonApplyingSettings   Reason = "ApplyingSettings"
	ReasonIntroducingCA      Reason = "IntroducingCA"
	ReasonResizing           Reason = "Resizing"
	ReasonTerminating        Reason = "Terminating"
)

// The reasons that backups cannot be relied on.
const (
	ReasonStorageFailing Reason = "StorageFailing"
	ReasonVolumeFilling  Reason = "VolumeFilling"
	ReasonNoBackup       Reason = "NoBackup"
	ReasonNoPrimary      Reason = "NoPrimary"
	ReasonDrillFailed    Reason = "DrillFailed"
	ReasonNotRunYet      Reason = "NotRunYet"
)

// The reasons of the protocol that a check or a rollout also gives or looks for.
const (
	ReasonInitializing       = Reason(ha.ReasonInitializing)
	ReasonForeignData        = Reason(ha.ReasonForeignData)
	ReasonForeignRecord      = Reason(ha.ReasonForeignRecord)
	ReasonSourceMismatch     = Reason(ha.ReasonSourceMismatch)
	ReasonVolumesLost        = Reason(ha.ReasonVolumesLost)
	ReasonWaitingForStore    = Reason(ha.ReasonWaitingForStore)
	ReasonWaitingForStandbys = Reason(ha.ReasonWaitingForStandbys)
	ReasonPromoting          = Reason(ha.ReasonPromoting)
	ReasonRecovering         = Reason(ha.ReasonRecovering)
	ReasonRestoring          = Reason(ha.ReasonRestoring)
	ReasonPaused             = Reason(ha.ReasonPaused)
	ReasonElecting           = Reason(ha.ReasonElecting)
	ReasonConnecting         = Reason(ha.ReasonConnecting)
	ReasonNotOpen            = Reason(ha.ReasonNotOpen)
	ReasonCloning            = Reason(ha.ReasonCloning)
	ReasonWaitingForLeader   = Reason(ha.ReasonWaitingForLeader)
	ReasonWaitingForVoters   = Reason(ha.ReasonWaitingForVoters)
	ReasonNoCandidate        = Reason(ha.ReasonNoCandidate)
	ReasonStoreLost          = Reason(ha.ReasonStoreLost)
	ReasonDataElsewhere      = Reason(ha.ReasonDataElsewhere)
)

// The reasons of notices that a check or a rollout also gives or looks for.
const (
	ReasonCollationMismatch   = Reason(report.CollationMismatch)
	ReasonUnloggedTables      = Reason(report.UnloggedTables)
	ReasonBackupsFound        = Reason(report.BackupsFound)
	ReasonStorageUnreadable   = Reason(report.StorageUnreadable)
	ReasonKilledForMemory     = Reason(report.KilledForMemory)
	ReasonMemoryOvercommitted = Reason(report.MemoryOvercommitted)
)
