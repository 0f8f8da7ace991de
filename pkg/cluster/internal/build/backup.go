package build

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Backup asks for one on the operator's behalf.
func (c Cluster) Backup(name, storage string) *v1.PostgresqlBackup {
	return &v1.PostgresqlBackup{ObjectMeta: c.meta(name), Spec: v1.PostgresqlBackupSpec{Cluster: c.Name, Storage: storage}}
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

// storageVolumes are mounted where a database's superuser cannot reach them.
func (c Cluster) storageVolumes() (volumes []corev1.Volume, mounts []corev1.VolumeMount) {
	for i, claim := range c.storageClaims() {
		name := fmt.Sprint("howdah-storage-", i)
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}}})
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: path.Join(layout.StorageDir, claim)})
	}
	return volumes, mounts
}

// DrillPod is a member's pod with a volume of its own, in which the archiver takes
// the agent's place. Its PostgreSQL listens on no network.
func (c Cluster) DrillPod() *corev1.Pod {
	scratch := Cluster{c.DeepCopy(), c.Platform}
	scratch.Spec.Storage, scratch.Spec.Pod.Sidecars = v1.Storage{}, nil
	spec, postgres, agent := scratch.pod(), scratch.postgres(), scratch.agent()
	postgres.RestartPolicy, postgres.Ports = new(corev1.ContainerRestartPolicyAlways), nil
	drill := corev1.Container{
		Name: "drill", Image: agent.Image, Command: []string{"/archiver", "drill"}, Resources: agent.Resources,
		VolumeMounts: slices.DeleteFunc(agent.VolumeMounts, func(m corev1.VolumeMount) bool { return m.MountPath == tokenDir }),
	}
	spec.InitContainers[len(spec.InitContainers)-1], spec.Containers = restricted([]corev1.Container{postgres})[0], restricted([]corev1.Container{drill})
	spec.RestartPolicy, spec.TopologySpreadConstraints, spec.Affinity = corev1.RestartPolicyNever, nil, nil
	if affinity := c.Spec.Pod.Affinity; affinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}
	spec.Volumes = append(slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == "howdah-agent" || v.Name == "howdah-token" }),
		corev1.Volume{Name: "howdah-agent", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: layout.Desired(c.Name)}}},
		corev1.Volume{Name: layout.DataVolume, VolumeSource: c.scratchVolume()})
	meta := c.meta(layout.Drill(c.Name))
	meta.Labels, meta.Annotations = merged(meta.Labels, map[string]string{v1.LabelComponent: layout.DrillComponent}), merged(c.Spec.Pod.Annotations, meta.Annotations)
	return &corev1.Pod{ObjectMeta: meta, Spec: spec}
}

func (c Cluster) scratchVolume() corev1.VolumeSource {
	if len(c.ClaimedVolumes()) == 0 {
		return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	}
	return corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{Spec: c.claim(layout.DataVolume).Spec}}}
}
