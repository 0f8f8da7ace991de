package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// A StatefulSet's templates of claims cannot be changed. So the operator deletes it, leaving its
// pods, and makes it again. The new one takes the pods over, and only later claims are different.

// wantedSet has a volume for the WAL for as long as a member that needs one is without it. Its pod
// would otherwise be made again without its WAL. While no member may move, the claims stay as they are.
func (p *pass) wantedSet(replicas int32) *appsv1.StatefulSet {
	var neededWAL *v1.Volume
	for _, m := range p.view.members[:replicas] {
		wal := m.claim(layout.WALVolume)
		if m.keepsWALApart() && wal != nil && (m.pod == nil || !mountsWAL(m.pod)) {
			neededWAL = &v1.Volume{Size: *wal.Spec.Resources.Requests.Storage(), ClassName: wal.Spec.StorageClassName}
		}
	}
	standing := p.view.set
	if !p.findings.storage.held.Found() || standing == nil || neededWAL != nil && !hasWALTemplate(standing) {
		return p.withSizes(p.WithWAL(cmp.Or(p.Spec.Storage.WAL, neededWAL)).StatefulSet(replicas))
	}
	var wal *v1.Volume
	if hasWALTemplate(standing) {
		wal = &v1.Volume{}
	}
	set := p.WithWAL(wal).StatefulSet(replicas)
	set.Spec.VolumeClaimTemplates = standing.Spec.VolumeClaimTemplates
	return set
}

func (p *pass) withSizes(set *appsv1.StatefulSet) *appsv1.StatefulSet {
	for _, template := range set.Spec.VolumeClaimTemplates {
		if p.Volume(template.Name) == nil {
			continue
		}
		size := quantity(p.sizeOfNewClaims(template.Name))
		template.Spec.Resources.Requests[corev1.ResourceStorage] = *size
		if p.findings.storage.held.Found() {
			// A claim that is made meanwhile has yet to shrink too.
			template.Annotations[build.SizeAnnotation] = size.String()
		}
	}
	return set
}

// makeSameClaims passes over the annotations that an earlier release did not write.
func makeSameClaims(have, want corev1.PersistentVolumeClaim) bool {
	declared := declaredSize(&have)
	return have.Name == want.Name && requestOf(&have) == requestOf(&want) &&
		equality.Semantic.DeepEqual(have.Spec.StorageClassName, want.Spec.StorageClassName) &&
		(declared == 0 || declared == declaredSize(&want))
}

// hasTemplates reports whether a StatefulSet makes the claims that it should, or is yet to be made.
func hasTemplates(m *managed) bool {
	want, isSet := m.want.(*appsv1.StatefulSet)
	if !isSet || m.ownership != ours {
		return true
	}
	have := m.have.(*appsv1.StatefulSet)
	return slices.EqualFunc(have.Spec.VolumeClaimTemplates, want.Spec.VolumeClaimTemplates, makeSameClaims)
}

// dropSet deletes a StatefulSet without its pods, once nothing is lost with it and its successor would be taken.
func (p *pass) dropSet(ctx context.Context, m *managed) error {
	for _, member := range p.view.all() {
		if slices.ContainsFunc(member.claims, p.lacksAnnotations) {
			return nil
		}
	}
	err := p.client.Create(ctx, m.want.DeepCopyObject().(client.Object), client.DryRunAll)
	// A quota counts the one that is to go.
	overQuota := apierrors.IsForbidden(err) && strings.Contains(err.Error(), "exceeded quota")
	if client.IgnoreAlreadyExists(err) != nil && !overQuota {
		return p.unlessRefused(m.want, err)
	}
	p.note(m.want, v1.ObjectTerminating, "it is made again for other claims, and its pods go on")
	return p.deleteExactly(ctx, m.have, client.PropagationPolicy(metav1.DeletePropagationOrphan))
}

func hasWALTemplate(set *appsv1.StatefulSet) bool {
	isWAL := func(template corev1.PersistentVolumeClaim) bool { return template.Name == layout.WALVolume }
	return slices.ContainsFunc(set.Spec.VolumeClaimTemplates, isWAL)
}

// standInForController makes the pods that are missing while the WAL gets a volume of its own. Kubernetes
// stops at the first pod that lacks a volume of the StatefulSet, and makes none of a higher ordinal.
func (p *pass) standInForController(ctx context.Context, set *appsv1.StatefulSet) error {
	if !hasWALTemplate(set) {
		return nil
	}
	var failures []error
	isStuck := false
	for _, m := range p.view.members[:min(*set.Spec.Replicas, v1.MaxInstances)] {
		switch {
		case m.pod != nil && !mountsWAL(m.pod) && m.keepsWALApart():
			// It was made while the StatefulSet had no such volume, and its agent does not start.
			failures = append(failures, p.deleteExactly(ctx, m.pod))
		case isStuck && m.pod == nil && (m.aside == nil || m.aside.pod == nil):
			failures = append(failures, p.createPod(ctx, set, &m))
		case isStuck && (m.pod.Status.Phase == corev1.PodFailed || m.pod.Status.Phase == corev1.PodSucceeded):
			failures = append(failures, p.deleteExactly(ctx, m.pod))
		}
		isStuck = isStuck || m.pod != nil && !mountsWAL(m.pod)
	}
	return errors.Join(failures...)
}

// createPod does as the controller of StatefulSets would, which then takes the pod over.
func (p *pass) createPod(ctx context.Context, set *appsv1.StatefulSet, m *member) error {
	if slices.ContainsFunc(m.claims, func(c *corev1.PersistentVolumeClaim) bool { return c.DeletionTimestamp != nil }) {
		return nil
	}
	template := set.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name = p.Namespace, m.name
	pod.Labels[appsv1.StatefulSetPodNameLabel] = m.name
	pod.Labels[appsv1.PodIndexLabel] = strconv.Itoa(int(ordinalOf(m.name)))
	pod.Labels[appsv1.ControllerRevisionHashLabelKey] = set.Status.UpdateRevision
	pod.Spec.Hostname, pod.Spec.Subdomain = m.name, set.Spec.ServiceName
	var objects []client.Object
	for _, template := range set.Spec.VolumeClaimTemplates {
		claim := template.DeepCopy()
		claim.Namespace, claim.Name = p.Namespace, layout.Claim(template.Name, m.name)
		claim.Labels = maps.Clone(set.Spec.Selector.MatchLabels)
		source := corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: template.Name, VolumeSource: source})
		if m.claim(template.Name) == nil {
			objects = append(objects, claim)
		}
	}
	for _, object := range append(objects, pod) {
		if err := client.IgnoreAlreadyExists(p.client.Create(ctx, object)); err != nil {
			return p.unlessRefused(object, fmt.Errorf("create %s: %w", object.GetName(), err))
		}
	}
	return nil
}
