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

// reconcileClaims grows the claims, and ties them to the resource if they are to be
// deleted with it. It does not wait for pods, nor they for it.
func (p *pass) reconcileClaims(ctx context.Context, replicas int32) error {
	for _, m := range p.view.all() {
		for _, claim := range m.claims {
			if err := p.reconcileClaim(ctx, claim, p.usesClaim(m, claim, replicas)); err != nil {
				return err
			}
		}
	}
	return nil
}

func volumeOf(claim *corev1.PersistentVolumeClaim) string {
	volume, _, _ := strings.Cut(claim.Name, "-")
	return volume
}

func (p *pass) usesClaim(m *member, claim *corev1.PersistentVolumeClaim, replicas int32) bool {
	if m.arbiter {
		return p.Spec.Arbiter != nil
	}
	isMember := ordinalOf(m.name) < max(replicas, p.Spec.Instances)
	return isMember && slices.Contains(p.ClaimedVolumes(), volumeOf(claim))
}

func (p *pass) reconcileClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, used bool) error {
	next := claim.DeepCopy()
	next.OwnerReferences = p.ownersOfClaim(claim)
	if len(next.OwnerReferences) != len(claim.OwnerReferences) {
		if err := p.patchIfUnchanged(ctx, claim, next); err != nil {
			return err
		}
	}
	if used && p.mustGrow(claim) {
		before := next.DeepCopy()
		next.Spec.Resources.Requests[corev1.ResourceStorage] = p.Volume(volumeOf(claim)).Size
		if err := p.client.Patch(ctx, next, client.MergeFrom(before)); err != nil {
			return p.unlessRefused(claim, err)
		}
	}
	state, message := claimState(next, used)
	p.note(claim, state, message)
	return nil
}

// mustGrow is false until a claim is bound, since only then can it be changed.
func (p *pass) mustGrow(claim *corev1.PersistentVolumeClaim) bool {
	tooSmall := claim.Spec.Resources.Requests.Storage().Cmp(p.Volume(volumeOf(claim)).Size) < 0
	return tooSmall && claim.Status.Phase == corev1.ClaimBound
}

func (p *pass) ownersOfClaim(claim *corev1.PersistentVolumeClaim) []metav1.OwnerReference {
	owners := p.otherOwners(claim)
	if p.Spec.DeletionPolicy != v1.DeletionDelete {
		return owners
	}
	owner := p.Owner()
	// The StatefulSet controller complains of any other controller.
	owner.Controller = nil
	return append(owners, owner)
}

func (p *pass) otherOwners(object client.Object) []metav1.OwnerReference {
	isResource := func(owner metav1.OwnerReference) bool { return owner.UID == p.UID }
	return slices.DeleteFunc(slices.Clone(object.GetOwnerReferences()), isResource)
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
