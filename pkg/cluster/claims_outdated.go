package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// The functions in this file compare a member's claims with the spec. They do no I/O.

func volumeOf(claim *corev1.PersistentVolumeClaim) string {
	volume, _, _ := strings.Cut(claim.Name, "-")
	return volume
}

// claim gives nil if the member has none for a volume.
func (m *member) claim(volume string) *corev1.PersistentVolumeClaim {
	for _, claim := range m.claims {
		if volumeOf(claim) == volume {
			return claim
		}
	}
	return nil
}

func isBound(claim *corev1.PersistentVolumeClaim) bool {
	return claim.Status.Phase == corev1.ClaimBound
}

func requestOf(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Spec.Resources.Requests.Storage().Value()
}

func capacityOf(claim *corev1.PersistentVolumeClaim) int64 {
	return claim.Status.Capacity.Storage().Value()
}

// realSize is what a bound claim has been given of what it asks for. A volume that existed
// before it may be far larger, and shared with others.
func realSize(claim *corev1.PersistentVolumeClaim) int64 {
	return min(requestOf(claim), capacityOf(claim))
}

// declaredSize is the spec's size that a claim was made or last grown for, or 0 if it does not say.
func declaredSize(claim *corev1.PersistentVolumeClaim) int64 {
	size, _ := resource.ParseQuantity(claim.Annotations[build.SizeAnnotation])
	return size.Value()
}

func quantity(bytes int64) *resource.Quantity { return resource.NewQuantity(bytes, resource.BinarySI) }

// keepsWALApart reports whether the member's data has its WAL on a second claim. It may have one that it does not use.
func (m *member) keepsWALApart() bool {
	data := m.claim(layout.DataVolume)
	if data == nil || data.DeletionTimestamp != nil {
		return false
	}
	if volumes, isKnown := data.Annotations[build.VolumesAnnotation]; isKnown {
		return strings.Contains(volumes, layout.WALVolume)
	}
	return m.claim(layout.WALVolume) != nil
}

func isWALClaim(v corev1.Volume) bool {
	return v.Name == layout.WALVolume && v.PersistentVolumeClaim != nil
}

func mountsWAL(pod *corev1.Pod) bool { return slices.ContainsFunc(pod.Spec.Volumes, isWALClaim) }

// mustShrink reports whether the spec's size has been lowered, to less than a claim has.
func mustShrink(c build.Cluster, claim *corev1.PersistentVolumeClaim) bool {
	volume := c.Volume(volumeOf(claim))
	if volume == nil {
		return false
	}
	size := requestOf(claim)
	if isBound(claim) {
		size = realSize(claim)
	}
	return volume.Size.Value() < min(declaredSize(claim), size)
}

// whyClaimIsOutdated is empty unless only a new claim can meet the spec.
func whyClaimIsOutdated(c build.Cluster, claim *corev1.PersistentVolumeClaim) string {
	volume := c.Volume(volumeOf(claim))
	declaredClass, isKnown := claim.Annotations[build.ClassAnnotation]
	if volume == nil || !isKnown {
		return ""
	}
	// Without a name, any class will do that has given a volume.
	class, ownClass := *cmp.Or(volume.ClassName, new("")), *cmp.Or(claim.Spec.StorageClassName, new(""))
	switch {
	case class == declaredClass || class == ownClass:
	case class != "":
		return "to have the class " + class
	case !isBound(claim):
		return "to have the default class"
	}
	if mustShrink(c, claim) {
		return fmt.Sprintf("to be of %s", &volume.Size)
	}
	return ""
}

// whyStorageIsOutdated is empty unless the member must be replaced, with all its claims.
func whyStorageIsOutdated(c build.Cluster, m *member) string {
	data := m.claim(layout.DataVolume)
	isKnown := data != nil && data.DeletionTimestamp == nil && data.Annotations[build.VolumesAnnotation] != ""
	wantsWALApart := c.Spec.Storage.WAL != nil
	switch {
	case isKnown && wantsWALApart && !m.keepsWALApart():
		return "to have a volume for the WAL"
	case isKnown && !wantsWALApart && m.keepsWALApart():
		return "to have the WAL beside the data"
	}
	for _, claim := range m.claims {
		if why := whyClaimIsOutdated(c, claim); why != "" && claim.DeletionTimestamp == nil {
			return why
		}
	}
	return ""
}

// uselessClaims gives those that have never had a volume, and that no longer ask for what the spec does.
// Whatever the state of the cluster, nothing goes with them.
func uselessClaims(c build.Cluster, m *member) (useless []*corev1.PersistentVolumeClaim) {
	for _, claim := range m.claims {
		awaitsOwnVolume := claim.Spec.VolumeName != "" || claim.Spec.DataSource != nil
		neverHadVolume := claim.Status.Phase == corev1.ClaimPending && !awaitsOwnVolume
		if neverHadVolume && claim.DeletionTimestamp == nil && whyClaimIsOutdated(c, claim) != "" {
			useless = append(useless, claim)
		}
	}
	return useless
}
