package build

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/scratchpod"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Backup asks for one on the operator's behalf.
func (c Cluster) Backup(name, storage string, wish v1.BackupType) *v1.PostgresqlBackup {
	spec := v1.PostgresqlBackupSpec{Cluster: c.Name, Storage: storage, Type: wish}
	return &v1.PostgresqlBackup{ObjectMeta: c.meta(name), Spec: spec}
}

// storageClaims names the claims that hold backups.
func (c Cluster) storageClaims() (claims []string) {
	for _, storage := range cmp.Or(c.Spec.Backup, &v1.Backup{}).Storages {
		if storage.Volume != nil {
			claims = append(claims, storage.Volume.ClaimName)
		}
	}
	if source := c.Spec.Source; source != nil && source.Backup != nil && source.Backup.Volume != nil {
		claims = append(claims, source.Backup.Volume.ClaimName)
	}
	slices.Sort(claims)
	return slices.Compact(claims)
}

const storageVolumePrefix = "howdah-storage-"

// storageVolumes are mounted where a database's superuser cannot reach them.
func (c Cluster) storageVolumes() (volumes []corev1.Volume, mounts []corev1.VolumeMount) {
	for i, claim := range c.storageClaims() {
		name := fmt.Sprint(storageVolumePrefix, i)
		source := corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: source})
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: path.Join(layout.StorageDir, claim)})
	}
	return volumes, mounts
}

// DrillPod runs the version of the data, whatever an upgrade has added to the members' pods.
func (c Cluster) DrillPod() *corev1.Pod {
	c.Releases = nil
	pod := scratchpod.Of(c.StatefulSet(0), layout.DrillComponent)
	c.completeScratchPod(pod, layout.Drill(c.Name), layout.DrillComponent)
	return pod
}

// completeScratchPod gives a pod the desired state as a file, since it has no token with which to read that.
func (c Cluster) completeScratchPod(pod *corev1.Pod, name, component string) {
	for i, volume := range pod.Spec.Volumes {
		if volume.Name == agentVolume {
			state := &corev1.SecretVolumeSource{SecretName: layout.Desired(c.Name)}
			pod.Spec.Volumes[i].VolumeSource = corev1.VolumeSource{Secret: state}
		}
	}
	meta := c.meta(name)
	meta.Labels = merged(pod.Labels, c.component(component))
	meta.Annotations = merged(c.Spec.Pod.Annotations, meta.Annotations)
	pod.ObjectMeta = meta
}
