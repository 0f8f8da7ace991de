package build

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Annotations of a claim, beside VolumesAnnotation. They hold the spec that it was made or last grown for,
// so that only an edit replaces it. A claim may differ from the spec because it has grown, or was restored.
const (
	SizeAnnotation  = "howdah.dev/size"
	ClassAnnotation = "howdah.dev/class"
	// BorrowedAnnotation marks the claims of the second member that a cluster of one has while its storage
	// changes, and those of an online upgrade's spares.
	BorrowedAnnotation = "howdah.dev/borrowed"
)

// NoClaims is the value of VolumesAnnotation for an emptyDir or a hostPath.
const NoClaims = "no claims"

// VolumeList gives the value of VolumesAnnotation.
func VolumeList(volumes []string) string { return cmp.Or(strings.Join(volumes, " and "), NoClaims) }

// ClaimedVolumes names the volumes that are claims.
func (c Cluster) ClaimedVolumes() []string {
	switch storage := c.Spec.Storage; {
	case storage.EmptyDir != nil || storage.HostPath != nil:
		return nil
	case storage.WAL != nil:
		return []string{layout.DataVolume, layout.WALVolume}
	}
	return []string{layout.DataVolume}
}

// Volume gives the settings of a volume, or nil if the spec has none of that name.
func (c Cluster) Volume(name string) *v1.Volume {
	switch {
	case name == layout.WALVolume:
		return c.Spec.Storage.WAL
	case name == layout.DataVolume:
		return &c.Spec.Storage.Volume
	case c.Spec.Arbiter != nil:
		return &c.Spec.Arbiter.Storage
	}
	return nil
}

// WithWAL gives the same cluster with a volume for the WAL, or without if that is nil.
func (c Cluster) WithWAL(volume *v1.Volume) Cluster {
	changed := *c.Postgresql
	changed.Spec.Storage.WAL = volume
	c.Postgresql = &changed
	return c
}

// ClaimAnnotations say what a claim of one of the spec's volumes is made for.
func (c Cluster) ClaimAnnotations(name string) map[string]string {
	volume := c.Volume(name)
	annotations := map[string]string{
		SizeAnnotation:  volume.Size.String(),
		ClassAnnotation: *cmp.Or(volume.ClassName, new("")),
	}
	if name == layout.DataVolume {
		annotations[VolumesAnnotation] = VolumeList(c.ClaimedVolumes())
	}
	return annotations
}

func (c Cluster) claim(name string) corev1.PersistentVolumeClaim {
	volume := c.Volume(name)
	meta := metav1.ObjectMeta{Name: name, Annotations: Shielded(c.ClaimAnnotations(name))}
	return corev1.PersistentVolumeClaim{ObjectMeta: meta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		StorageClassName: volume.ClassName,
		Resources: corev1.VolumeResourceRequirements{
			Requests: corev1.ResourceList{corev1.ResourceStorage: volume.Size},
		},
	}}
}
