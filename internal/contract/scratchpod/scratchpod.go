// Package scratchpod makes the pod in which a drill or a dump restores a copy of a cluster's data.
package scratchpod

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Of gives a member's pod with a volume of its own, in which the archiver takes the agent's
// place. Its PostgreSQL listens on no network. The component names the archiver's container and command.
func Of(members *appsv1.StatefulSet, component string) *corev1.Pod {
	template := members.Spec.Template.DeepCopy()
	spec := template.Spec
	spec.RestartPolicy = corev1.RestartPolicyNever
	spec.TerminationGracePeriodSeconds = nil
	spec.Volumes = slices.DeleteFunc(spec.Volumes, func(v corev1.Volume) bool {
		return v.Name == layout.DataVolume || v.Name == layout.TokenVolume
	})
	spec.Volumes = append(spec.Volumes, corev1.Volume{Name: layout.DataVolume, VolumeSource: volumeFor(members)})

	// PostgreSQL is the sidecar here, where a member has its agent, so that the pod ends with the archiver.
	last := len(spec.InitContainers) - 1
	agent, postgres := spec.InitContainers[last], spec.Containers[0]
	postgres.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	postgres.Ports = nil
	postgres.VolumeMounts = ownMounts(postgres)
	spec.InitContainers[last] = postgres
	spec.Containers = []corev1.Container{{
		Name:            component,
		Image:           agent.Image,
		Command:         []string{layout.Archiver, component},
		Resources:       agent.Resources,
		SecurityContext: agent.SecurityContext,
		VolumeMounts:    ownMounts(agent),
	}}

	// It may go on any node on which a member may, and need not keep away from them.
	spec.TopologySpreadConstraints = nil
	if spec.Affinity != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: spec.Affinity.NodeAffinity}
	}

	// A workload identity may hang on the user's labels. No Service of the members selects it.
	labels := maps.Clone(template.Labels)
	labels[v1.LabelComponent] = component
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: members.Namespace, Labels: labels}, Spec: spec}
}

// ownMounts leaves out the agent's token, and puts data and WAL on the one volume.
func ownMounts(container corev1.Container) (mounts []corev1.VolumeMount) {
	for _, mount := range container.VolumeMounts {
		if mount.Name == layout.DataVolume {
			mount.SubPathExpr = ""
		}
		if mount.Name != layout.TokenVolume && mount.Name != layout.WALVolume {
			mounts = append(mounts, mount)
		}
	}
	return mounts
}

func volumeFor(members *appsv1.StatefulSet) corev1.VolumeSource {
	for _, claim := range members.Spec.VolumeClaimTemplates {
		if claim.Name == layout.DataVolume {
			template := &corev1.PersistentVolumeClaimTemplate{Spec: claim.Spec}
			return corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: template}}
		}
	}
	return corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}
}
