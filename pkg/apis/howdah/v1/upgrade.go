package v1

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Upgrade says how a higher spec.version is reached.
type Upgrade struct {
	// Method Online moves the writers to a second set of members, and InPlace stops the primary for as long
	// as pg_upgrade takes. Without a method the upgrade is online if the check allows that, and otherwise waits.
	Method UpgradeMethod `json:"method,omitempty"`
	// Hold keeps the writers on the old version in an online upgrade, while the Service NAME-preview
	// serves reads on the new one.
	Hold bool `json:"hold,omitempty"`
	// WayBack is how long the old version is kept up to date after the writers have moved, so that setting
	// spec.version back moves them back. The default is 1h.
	WayBack Period `json:"wayBack,omitempty"`
}

// WayBackOrDefault is for a valid Upgrade.
func (u Upgrade) WayBackOrDefault() time.Duration { return u.WayBack.Or(time.Hour) }

func (u Upgrade) validate(path *field.Path) field.ErrorList {
	errs := u.WayBack.validate(path.Child("wayBack"), "0s")
	if u.Method == "" {
		return errs
	}
	const onlyOnline = "an upgrade with the method InPlace can be neither held nor taken back"
	if u.Method == UpgradeInPlace && u.Hold {
		errs = append(errs, field.Forbidden(path.Child("hold"), onlyOnline))
	}
	if u.Method == UpgradeInPlace && u.WayBack != "" {
		errs = append(errs, field.Forbidden(path.Child("wayBack"), onlyOnline))
	}
	return append(errs, oneOf(path.Child("method"), u.Method, UpgradeOnline, UpgradeInPlace)...)
}

// UpgradeMethod is a way to a later major version.
// +kubebuilder:validation:Enum=Online;InPlace
type UpgradeMethod string

// The methods.
const (
	UpgradeOnline  UpgradeMethod = "Online"
	UpgradeInPlace UpgradeMethod = "InPlace"
)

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
	// Step is Checking, CheckFailed, WaitingForMethod, PreparingPods, Waiting, Converting, Copying,
	// CatchingUp, Held, Moving, Reversible, MovingBack, Finishing, Completed, Failed, TakenBack or Withdrawn.
	Step    UpgradeStep `json:"step"`
	Message string      `json:"message,omitempty"`
	// Order names this upgrade to the members.
	Order string `json:"order"`
	// Request is the value that howdah.dev/check-upgrade had when the order was last seen not to have failed.
	Request string `json:"request,omitempty"`
	// BothImages is true while the members' pods are to have the images of both versions.
	BothImages bool `json:"bothImages,omitempty"`
	// Spares is the number of members that an online upgrade adds, and zero in any other.
	Spares int32 `json:"spares,omitempty"`
	// Moved is when its writers were first seen on the new version.
	Moved *metav1.Time `json:"moved,omitempty"`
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

// The steps that an online upgrade has in the place of UpgradeConverting.
const (
	UpgradeCopying    UpgradeStep = "Copying"
	UpgradeCatchingUp UpgradeStep = "CatchingUp"
	// UpgradeHeld is ready for the move.
	UpgradeHeld   UpgradeStep = "Held"
	UpgradeMoving UpgradeStep = "Moving"
	// UpgradeReversible serves on the new version, and keeps the old one up to date.
	UpgradeReversible UpgradeStep = "Reversible"
	UpgradeMovingBack UpgradeStep = "MovingBack"
	// UpgradeTakenBack serves on the old version, and lasts while the upgrade's objects are removed.
	UpgradeTakenBack UpgradeStep = "TakenBack"
)

// HasSpares reports whether the cluster has a second set of members in this step.
func (s UpgradeStep) HasSpares() bool {
	return slices.Contains([]UpgradeStep{
		UpgradeCopying, UpgradeCatchingUp, UpgradeHeld, UpgradeMoving, UpgradeReversible, UpgradeMovingBack,
	}, s)
}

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
	// NotOnline says why the upgrade cannot be an online one.
	// +listType=atomic
	NotOnline []string `json:"notOnline,omitempty"`
	// PauseSeconds is how long writes are expected to pause in an upgrade in place.
	PauseSeconds int64 `json:"pauseSeconds,omitempty"`
}
