package v1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Rollout tunes how a change reaches the members.
type Rollout struct {
	// ProvingTime is how long a member that was changed must run well before the
	// next is taken. It defaults to 20s. A crash stops the rollout even with 0s.
	ProvingTime Period `json:"provingTime,omitempty"`
}

const defaultProvingTime = 20 * time.Second

// ProvingDuration gives ProvingTime, or its default.
func (r Rollout) ProvingDuration() time.Duration { return r.ProvingTime.Or(defaultProvingTime) }

// Change is one thing that a rollout does to a member.
type Change string

// The changes.
const (
	ChangePod      Change = "Pod"
	ChangeAgent    Change = "Agent"
	ChangeSettings Change = "Settings"
	ChangeStorage  Change = "Storage"
)

// RolloutMember is a member's part in a rollout.
type RolloutMember struct {
	Name string `json:"name"`
	// Due lists what it has yet to get: a new Pod, a new Agent, new Storage, or a restart for its Settings.
	// +listType=atomic
	Due []Change `json:"due,omitempty"`
	// Before identifies the pod, agent and postmaster that it had when that became due.
	Before string `json:"before,omitempty"`
	// EarlierCrash is its last crash before the change, which does not count against that.
	EarlierCrash *metav1.Time `json:"earlierCrash,omitempty"`
	// ChangedPod is the pod in which it has had a change, and must prove itself.
	ChangedPod types.UID `json:"changedPod,omitempty"`
	// WellSince is when it began to do all that it should after the change.
	WellSince *metav1.Time `json:"wellSince,omitempty"`
	// Crash describes its first crash after the change, which has stopped the rollout.
	Crash string `json:"crash,omitempty"`
	// CrashParameters is a digest of spec.parameters at that crash. Other parameters get another try.
	CrashParameters string `json:"crashParameters,omitempty"`
}
