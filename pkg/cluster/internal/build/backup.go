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

// storageVolumes are mounted where a database's superuser cannot reach them.
func (c Cluster) storageVolumes() (volumes []corev1.Volume, mounts []corev1.VolumeMount) {
	for i, claim := range c.storageClaims() {
		name := fmt.Sprint("howdah-storage-", i)
		source := corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim},
		}
		volumes = append(volumes, corev1.Volume{Name: name, VolumeSource: source})
		mounts = append(mounts, corev1.VolumeMount{Name: name, MountPath: path.Join(layout.StorageDir, claim)})
	}
	return volumes, mounts
}

// DrillPod is a member's pod with a volume of its own, in which the archiver takes
// the agent's place. Its PostgreSQL listens on no network.
func (c Cluster) DrillPod() *corev1.Pod {
	scratch := Cluster{c.DeepCopy(), c.Platform}
	scratch.Spec.Storage = v1.Storage{}
	scratch.Spec.Pod.Sidecars = nil
	spec := scratch.pod()
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.Volumes = c.drillVolumes(spec.Volumes)

	// PostgreSQL is the sidecar here, where a member has its agent, so that the pod ends with the drill.
	postgres := spec.Containers[0]
	postgres.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	postgres.Ports = nil
	spec.InitContainers[len(spec.InitContainers)-1] = postgres
	spec.Containers = restricted([]corev1.Container{scratch.drill()})

	// It may go on any node on which a member may, and need not keep away from them.
	spec.TopologySpreadConstraints = nil
	spec.Affinity = nil
	if affinity := c.Spec.Pod.Affinity; affinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: affinity.NodeAffinity}
	}

	meta := c.meta(layout.Drill(c.Name))
	meta.Labels = c.component(layout.DrillComponent)
	meta.Annotations = merged(c.Spec.Pod.Annotations, meta.Annotations)
	return &corev1.Pod{ObjectMeta: meta, Spec: spec}
}

// drill has what the agent has, but for its token.
func (c Cluster) drill() corev1.Container {
	agent := c.agent()
	isToken := func(m corev1.VolumeMount) bool { return m.MountPath == tokenDir }
	return corev1.Container{
		Name:         "drill",
		Image:        agent.Image,
		Command:      []string{"/archiver", "drill"},
		Resources:    agent.Resources,
		VolumeMounts: slices.DeleteFunc(agent.VolumeMounts, isToken),
	}
}

// drillVolumes mount the desired state as a file, since the drill has no token with which to read it.
func (c Cluster) drillVolumes(ofMember []corev1.Volume) []corev1.Volume {
	isAgents := func(v corev1.Volume) bool { return v.Name == agentVolume || v.Name == tokenVolume }
	state := corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: layout.Desired(c.Name)}}
	return append(slices.DeleteFunc(ofMember, isAgents),
		corev1.Volume{Name: agentVolume, VolumeSource: state},
		corev1.Volume{Name: layout.DataVolume, VolumeSource: c.scratchVolume()})
}

func (c Cluster) scratchVolume() corev1.VolumeSource {
	if len(c.ClaimedVolumes()) == 0 {
		return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
	}
	claim := &corev1.PersistentVolumeClaimTemplate{Spec: c.claim(layout.DataVolume).Spec}
	return corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: claim}}
}
