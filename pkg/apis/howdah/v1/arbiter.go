package v1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Arbiter is a member that keeps only recent WAL. It acknowledges commits and
// votes as a standby does, and never leads.
type Arbiter struct {
	// Storage is its claim. It must hold the WAL that is written while a member is away.
	// +optional
	// +kubebuilder:default={}
	Storage Volume `json:"storage,omitzero"`
	// Resources replace the requests and limits of its container.
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// Pod places it. By default it prefers a node and a zone without a member.
	// +optional
	Pod Placement `json:"pod,omitzero"`
}

// ArbiterName is the name of the arbiter, and of its pod.
func (p *Postgresql) ArbiterName() string { return p.Name + "-arbiter-0" }

func (p *Postgresql) validateArbiter(path *field.Path) field.ErrorList {
	arbiter := p.Spec.Arbiter
	if arbiter == nil {
		return nil
	}
	errs := validateSize(path.Child("storage", "size"), arbiter.Storage.Size)
	errs = append(errs, validatePodMetadata(path.Child("pod"), arbiter.Pod.Labels, arbiter.Pod.Annotations)...)
	if p.Spec.Instances < 2 {
		errs = append(errs, field.Forbidden(path, "needs at least 2 instances, since it cannot take over itself"))
	}
	if len(p.Name) > maxNameLength-len("-arbiter") {
		errs = append(errs, field.Forbidden(path,
			"needs a cluster's name of at most 44 characters, to which its StatefulSet adds 8"))
	}
	return errs
}
