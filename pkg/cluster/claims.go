package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// tendClaims grows the claims, and ties them to the resource if they are to be
// deleted with it. It does not wait for pods, nor they for it.
func (p *pass) tendClaims(ctx context.Context, replicas int32) error {
	for ordinal, m := range p.view.all() {
		for _, claim := range m.claims {
			volume, _, _ := strings.Cut(claim.Name, "-")
			used := int32(ordinal) < max(replicas, p.Spec.Instances) && slices.Contains(p.ClaimedVolumes(), volume) || m.arbiter && p.Spec.Arbiter != nil
			next := claim.DeepCopy()
			next.OwnerReferences = p.otherOwners(next)
			if p.Spec.DeletionPolicy == v1.DeletionDelete {
				owner := p.Owner()
				// The StatefulSet controller complains of any other controller.
				owner.Controller = nil
				next.OwnerReferences = append(next.OwnerReferences, owner)
			}
			changed := len(next.OwnerReferences) != len(claim.OwnerReferences)
			if changed {
				if err := p.patchIfUnchanged(ctx, claim, next); err != nil {
					return err
				}
			}
			if used && claim.Status.Phase == corev1.ClaimBound && claim.Spec.Resources.Requests.Storage().Cmp(p.Volume(volume).Size) < 0 {
				before := next.DeepCopy()
				next.Spec.Resources.Requests[corev1.ResourceStorage] = p.Volume(volume).Size
				if err := p.client.Patch(ctx, next, client.MergeFrom(before)); p.refused(claim, err) {
					continue
				} else if err != nil {
					return err
				}
			}
			state, message := claimState(next, used)
			p.note(claim, state, message)
		}
	}
	return nil
}

func (p *pass) otherOwners(object client.Object) []metav1.OwnerReference {
	return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), func(owner metav1.OwnerReference) bool { return owner.UID == p.UID })
}

func claimState(claim *corev1.PersistentVolumeClaim, used bool) (v1.ObjectState, string) {
	capacity, request := claim.Status.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	switch {
	case claim.DeletionTimestamp != nil:
		return v1.ObjectTerminating, ""
	case !used:
		return v1.ObjectRetained, "no member uses it"
	case claim.Status.Phase != corev1.ClaimBound:
		return v1.ObjectPending, "it is not bound"
	case capacity.Cmp(*request) < 0:
		return v1.ObjectResizing, fmt.Sprintf("it has %s of %s", capacity, request)
	}
	return v1.ObjectReady, "it has " + capacity.String()
}
