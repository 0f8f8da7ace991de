package cluster

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// reconcileClaims grows the claims, and ties them to the resource if they are to be
// deleted with it. It does not wait for pods, nor they for it.
func (p *pass) reconcileClaims(ctx context.Context, replicas int32) error {
	for _, m := range p.view.all() {
		for _, claim := range m.claims {
			if err := p.reconcileClaim(ctx, m, claim, p.usesClaim(m, claim, replicas)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (p *pass) usesClaim(m *member, claim *corev1.PersistentVolumeClaim, replicas int32) bool {
	if m.arbiter {
		return p.Spec.Arbiter != nil
	}
	isMember := ordinalOf(m.name) < max(replicas, p.Spec.Instances)
	return isMember && (slices.Contains(p.ClaimedVolumes(), volumeOf(claim)) || m.keepsWALApart())
}

func (p *pass) reconcileClaim(ctx context.Context, m *member, claim *corev1.PersistentVolumeClaim, used bool) error {
	if !used && claim.DeletionTimestamp == nil && (p.mayGiveBack(m) || p.isStray(m, claim)) {
		return p.deleteExactly(ctx, claim)
	}
	next := claim.DeepCopy()
	next.OwnerReferences = p.ownersOfClaim(claim)
	next.Annotations = p.annotationsOfClaim(m, claim)
	if len(next.OwnerReferences) != len(claim.OwnerReferences) || !maps.Equal(next.Annotations, claim.Annotations) {
		if err := p.patchIfUnchanged(ctx, claim, next); err != nil {
			return p.unlessRefused(claim, err)
		}
	}
	wanted := requestOf(next)
	// Only a claim that is bound can be changed.
	if used && p.Volume(volumeOf(claim)) != nil && isBound(claim) && claim.DeletionTimestamp == nil {
		var declared int64
		wanted, declared = p.wantedSize(m, next)
		if err := p.resize(ctx, next, wanted, declared); err != nil {
			return p.unlessRefused(claim, err)
		}
	}
	state, message := claimState(next, used, wanted)
	p.note(claim, state, message)
	return nil
}

// resize grows a claim, or takes back a request that its class has not met.
func (p *pass) resize(ctx context.Context, claim *corev1.PersistentVolumeClaim, wanted, declared int64) error {
	before := claim.DeepCopy()
	request := max(wanted, requestOf(claim))
	isTakenBack := declared < declaredSize(claim) && capacityOf(claim) < requestOf(claim)
	if isTakenBack {
		// Kubernetes takes only a request that is above the capacity.
		request = min(request, max(wanted, capacityOf(claim)+1<<20))
	}
	if declared != declaredSize(claim) {
		claim.Annotations[build.SizeAnnotation] = quantity(declared).String()
	}
	if request != requestOf(claim) {
		claim.Spec.Resources.Requests[corev1.ResourceStorage] = *quantity(request)
	}
	if equality.Semantic.DeepEqual(before, claim) {
		return nil
	}
	err := p.patchIfUnchanged(ctx, before, claim)
	if isTakenBack && isRefusal(err) {
		// Before 1.32 it takes no lower request at all. The claim is then left asking.
		claim.Spec = before.Spec
		return p.patchIfUnchanged(ctx, before, claim)
	}
	return err
}

// mayGiveBack reports whether a member was only borrowed, and those that stay have all the data again.
func (p *pass) mayGiveBack(m *member) bool {
	v := &p.view
	staying := v.wanted(p.Postgresql)
	isUnwell := func(m *member) bool { return !m.arbiter && !v.healthy(m) }
	isBack := slices.Contains(staying, v.leader()) && !slices.ContainsFunc(staying, isUnwell)
	return m.isBorrowed() && m.pod == nil && isBack && !v.upgrade().HasSides()
}

func (m *member) isBorrowed() bool {
	return slices.ContainsFunc(m.claims, func(claim *corev1.PersistentVolumeClaim) bool {
		return claim.Annotations[build.BorrowedAnnotation] != ""
	})
}

// isStray reports whether a claim for the WAL was made for a member that is seen to do without. Kubernetes
// makes one for every pod while the StatefulSet has that volume.
func (p *pass) isStray(m *member, claim *corev1.PersistentVolumeClaim) bool {
	wouldStayAway := p.Spec.Storage.WAL == nil && p.view.set != nil && !hasWALTemplate(p.view.set)
	doesWithout := !m.keepsWALApart() && p.view.healthy(m) && !mountsWAL(m.pod)
	return volumeOf(claim) == layout.WALVolume && wouldStayAway && doesWithout
}

func (p *pass) lacksAnnotations(claim *corev1.PersistentVolumeClaim) bool {
	_, has := claim.Annotations[build.ClassAnnotation]
	return !has && claim.DeletionTimestamp == nil && p.Volume(volumeOf(claim)) != nil
}

// annotationsOfClaim has one of an earlier release, or one that was made by hand, say what it is for.
func (p *pass) annotationsOfClaim(m *member, claim *corev1.PersistentVolumeClaim) map[string]string {
	annotations := map[string]string{}
	if p.lacksAnnotations(claim) {
		annotations = p.assumedAnnotations(m, volumeOf(claim))
	}
	maps.Copy(annotations, claim.Annotations)
	switch ordinal := ordinalOf(m.name); {
	case p.findings.storage.borrows && ordinal == 1,
		(m.isBorrowed() || m.aside != nil) && ordinal >= p.Spec.Instances:
		annotations[build.BorrowedAnnotation] = "true"
	case ordinal < p.Spec.Instances:
		delete(annotations, build.BorrowedAnnotation)
	}
	return annotations
}

// assumedAnnotations go by the StatefulSet where there is one, since the spec may just have been edited.
func (p *pass) assumedAnnotations(m *member, volume string) map[string]string {
	annotations := p.ClaimAnnotations(volume)
	var volumes []string
	for _, claim := range m.claims {
		volumes = append(volumes, volumeOf(claim))
	}
	if set := p.view.set; set != nil && !m.arbiter {
		volumes = nil
		for _, template := range set.Spec.VolumeClaimTemplates {
			volumes = append(volumes, template.Name)
			if template.Name == volume {
				size := max(cmp.Or(declaredSize(&template), requestOf(&template)), p.Volume(volume).Size.Value())
				annotations[build.SizeAnnotation] = quantity(min(size, requestOf(m.claim(volume)))).String()
				annotations[build.ClassAnnotation] = *cmp.Or(template.Spec.StorageClassName, new(""))
			}
		}
	}
	if volume == layout.DataVolume {
		annotations[build.VolumesAnnotation] = build.VolumeList(volumes)
	}
	return annotations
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

func claimState(claim *corev1.PersistentVolumeClaim, used bool, wanted int64) (v1.ObjectState, string) {
	capacity, request := claim.Status.Capacity.Storage(), claim.Spec.Resources.Requests.Storage()
	switch {
	case claim.DeletionTimestamp != nil:
		return v1.ObjectTerminating, ""
	case !used:
		return v1.ObjectRetained, "no member uses it"
	case !isBound(claim):
		return v1.ObjectPending, "it is not bound"
	case capacity.Value() < wanted:
		return v1.ObjectResizing, fmt.Sprintf("it has %s of %s", capacity, request)
	case capacity.Cmp(*request) < 0:
		return v1.ObjectReady, fmt.Sprintf("it has %s, and still asks for %s", capacity, request)
	}
	return v1.ObjectReady, "it has " + capacity.String()
}
