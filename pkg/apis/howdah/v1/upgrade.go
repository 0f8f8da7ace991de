package v1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Upgrade says how a higher spec.version is reached.
type Upgrade struct {
	// Method InPlace stops the primary for as long as pg_upgrade takes. Without a method,
	// a higher version is only checked.
	Method UpgradeMethod `json:"method,omitempty"`
}

func (u Upgrade) validate(path *field.Path) field.ErrorList {
	if u.Method == "" {
		return nil
	}
	return oneOf(path.Child("method"), u.Method, UpgradeInPlace)
}

// UpgradeMethod is a way to a later major version.
// +kubebuilder:validation:Enum=InPlace
type UpgradeMethod string

// UpgradeInPlace runs pg_upgrade on the members' own volumes.
const UpgradeInPlace UpgradeMethod = "InPlace"

// Annotations on a Postgresql that ask for the check of a major upgrade.
const (
	// AnnotationCheckUpgrade holds a version, optionally followed by a slash and any text that makes it new.
	// A new value also has an upgrade that has failed tried again.
	AnnotationCheckUpgrade = "howdah.dev/check-upgrade"
	// AnnotationCheckImage holds the image to check, if that is not the default.
	AnnotationCheckImage = "howdah.dev/check-upgrade-image"
)

// Release is a major version of PostgreSQL in an image.
type Release struct {
	Version int32 `json:"version"`
	// Image is empty for the operator's default.
	Image string `json:"image,omitempty"`
}

// UpgradeStatus follows a change of spec.version.
type UpgradeStatus struct {
	From Release `json:"from"`
	To   Release `json:"to"`
	// Step is Checking, CheckFailed, WaitingForMethod, PreparingPods, Waiting, Converting, Finishing,
	// Completed, Failed or Withdrawn.
	Step    UpgradeStep `json:"step"`
	Message string      `json:"message,omitempty"`
	// Order names this upgrade to the members.
	Order string `json:"order"`
	// Request is the value that howdah.dev/check-upgrade had when the order was last seen not to have failed.
	Request string `json:"request,omitempty"`
	// BothImages is true while the members' pods are to have the images of both versions.
	BothImages bool `json:"bothImages,omitempty"`
}

// UpgradeStep is how far an upgrade has come.
type UpgradeStep string

// The steps.
const (
	UpgradeChecking         UpgradeStep = "Checking"
	UpgradeCheckFailed      UpgradeStep = "CheckFailed"
	UpgradeWaitingForMethod UpgradeStep = "WaitingForMethod"
	UpgradePreparingPods    UpgradeStep = "PreparingPods"
	// UpgradeWaiting waits for a maintenance window, or for a cluster that is whole and at rest.
	UpgradeWaiting    UpgradeStep = "Waiting"
	UpgradeConverting UpgradeStep = "Converting"
	// UpgradeFinishing serves on the new version, and gathers statistics and updates extensions.
	UpgradeFinishing UpgradeStep = "Finishing"
	UpgradeCompleted UpgradeStep = "Completed"
	// UpgradeFailed serves on the old version.
	UpgradeFailed UpgradeStep = "Failed"
	// UpgradeWithdrawn lasts while spec.version has been set back and spec.image has not.
	UpgradeWithdrawn UpgradeStep = "Withdrawn"
)

// UpgradeCheck is the result of a rehearsal on a copy of the schema.
type UpgradeCheck struct {
	To Release `json:"to"`
	// Generation and Request are the resource's, and the value of howdah.dev/check-upgrade, when it began.
	Generation int64  `json:"generation"`
	Request    string `json:"request,omitempty"`
	// Ended is absent while it runs, and Message then says what it waits for.
	Ended   *metav1.Time `json:"ended,omitempty"`
	Message string       `json:"message,omitempty"`
	// Obstacles keep the upgrade from beginning.
	// +listType=atomic
	Obstacles []string `json:"obstacles,omitempty"`
	// +listType=atomic
	Warnings []string `json:"warnings,omitempty"`
	// PauseSeconds is how long writes are expected to pause in an upgrade in place.
	PauseSeconds int64 `json:"pauseSeconds,omitempty"`
}
