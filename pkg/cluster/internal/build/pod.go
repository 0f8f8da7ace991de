package build

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/howdah-pg/howdah/internal/contract/layout"
)

// podFrame is what the pods of members, poolers and the arbiter have in common.
func (c Cluster) podFrame() corev1.PodSpec {
	pod := c.Spec.Pod
	security := &corev1.PodSecurityContext{
		RunAsNonRoot: new(true), SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		// Otherwise each new pod opens the data to the group, and walks all of it.
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
	}
	if user := cmp.Or(pod.RunAsUser, new(int64(postgresUser))); pod.RunAsUser != nil || !c.Platform.AssignsUsers {
		security.RunAsUser, security.RunAsGroup, security.FSGroup = user, user, user
	}
	return corev1.PodSpec{
		AutomountServiceAccountToken: new(false), EnableServiceLinks: new(false), TerminationGracePeriodSeconds: new(int64(gracePeriod)),
		SecurityContext: security, PriorityClassName: pod.PriorityClassName, ImagePullSecrets: pod.ImagePullSecrets,
	}
}

// keptApart has a pod avoid others, unless its user has said how.
func keptApart(given *corev1.Affinity, others map[string]string, topologies ...string) *corev1.Affinity {
	affinity := cmp.Or(given.DeepCopy(), &corev1.Affinity{})
	if affinity.PodAntiAffinity != nil {
		return affinity
	}
	var terms []corev1.WeightedPodAffinityTerm
	for _, key := range topologies {
		terms = append(terms, corev1.WeightedPodAffinityTerm{
			Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: others}},
		})
	}
	affinity.PodAntiAffinity = &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}
	return affinity
}

func restricted(containers []corev1.Container) []corev1.Container {
	for i := range containers {
		if containers[i].SecurityContext == nil {
			containers[i].SecurityContext = &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false), ReadOnlyRootFilesystem: new(true),
				Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			}
		}
	}
	return containers
}

func fieldVariable(name, path string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}}}
}

func identity() []corev1.EnvVar {
	return []corev1.EnvVar{fieldVariable(layout.EnvNamespace, "metadata.namespace"), fieldVariable(layout.EnvPod, "metadata.name")}
}

// install copies the supervisor to where an unmodified image can run it.
func (c Cluster) install() corev1.Container {
	return corev1.Container{
		Name: "install", Image: c.Platform.AgentImage, Command: []string{"/supervisor", "install", layout.BinDir},
		Resources: c.agentResources(), VolumeMounts: []corev1.VolumeMount{{Name: "howdah-bin", MountPath: layout.BinDir}},
	}
}

// agentContainer is the only one that mounts agentVolumes.
func (c Cluster) agentContainer(command, claims []string, mounts ...corev1.VolumeMount) corev1.Container {
	return corev1.Container{
		Name: layout.AgentContainer, Image: c.Platform.AgentImage, Command: command,
		Env: append(identity(), corev1.EnvVar{Name: layout.EnvCluster, Value: c.Name}, corev1.EnvVar{Name: layout.EnvClaims, Value: strings.Join(claims, ",")},
			fieldVariable(layout.EnvPodUID, "metadata.uid"), fieldVariable(layout.EnvPodIP, "status.podIP"), fieldVariable(layout.EnvNode, "spec.nodeName")),
		Ports:          []corev1.ContainerPort{{Name: "metrics", ContainerPort: layout.AgentPort, Protocol: corev1.ProtocolTCP}},
		ReadinessProbe: probe("/readyz", 2, 3), LivenessProbe: probe("/livez", 10, 6),
		VolumeMounts: append(mounts, corev1.VolumeMount{Name: "howdah-agent", MountPath: layout.AgentDir}, corev1.VolumeMount{Name: "howdah-token", MountPath: tokenDir, ReadOnly: true}),
	}
}

func probe(path string, period, failures int32) *corev1.Probe {
	return &corev1.Probe{
		ProbeHandler:  corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(layout.AgentPort)}},
		PeriodSeconds: period, TimeoutSeconds: 5, FailureThreshold: failures,
	}
}

func smallResources(cpu, memory, limit string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu), corev1.ResourceMemory: resource.MustParse(memory)},
		Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)},
	}
}

func emptyDir(name string, medium corev1.StorageMedium, limit *resource.Quantity) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium, SizeLimit: limit}}}
}

func agentVolumes() []corev1.Volume {
	return []corev1.Volume{
		emptyDir("howdah-agent", corev1.StorageMediumMemory, nil),
		{Name: "howdah-token", VolumeSource: corev1.VolumeSource{Projected: &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
			{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
			{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: "kube-root-ca.crt"}}},
		}}}},
	}
}
