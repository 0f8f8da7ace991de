package build

import (
	"cmp"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// The names of Howdah's own volumes.
const (
	binVolume   = "howdah-bin"
	runVolume   = "howdah-run"
	shmVolume   = "howdah-shm"
	tmpVolume   = "howdah-tmp"
	agentVolume = "howdah-agent"
)

// podFrame is what the pods of members, poolers and the arbiter have in common.
func (c Cluster) podFrame() corev1.PodSpec {
	given := c.Spec.Pod
	security := &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		// Otherwise each new pod opens the data to the group, and walks all of it.
		FSGroupChangePolicy: new(corev1.FSGroupChangeOnRootMismatch),
	}
	user := given.RunAsUser
	if user == nil && !c.Platform.AssignsUsers {
		user = new(int64(postgresUser))
	}
	security.RunAsUser = user
	security.RunAsGroup = user
	security.FSGroup = user
	return corev1.PodSpec{
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		TerminationGracePeriodSeconds: new(int64(gracePeriod)),
		SecurityContext:               security,
		PriorityClassName:             given.PriorityClassName,
		ImagePullSecrets:              given.ImagePullSecrets,
	}
}

// placed is a pod with no containers yet, which prefers to keep away from those that apart matches.
func (c Cluster) placed(place v1.Placement, selector, apart map[string]string) corev1.PodTemplateSpec {
	pod := c.podFrame()
	pod.NodeSelector = place.NodeSelector
	pod.Tolerations = place.Tolerations
	pod.Affinity = keptApart(place.Affinity, apart, corev1.LabelHostname, corev1.LabelTopologyZone)
	meta := metav1.ObjectMeta{
		Labels:      merged(place.Labels, selector),
		Annotations: merged(scrapeAnnotations(layout.AgentPort), place.Annotations),
	}
	return corev1.PodTemplateSpec{ObjectMeta: meta, Spec: pod}
}

// keptApart has a pod avoid others, unless its user has said how.
func keptApart(given *corev1.Affinity, others map[string]string, topologies ...string) *corev1.Affinity {
	affinity := cmp.Or(given.DeepCopy(), &corev1.Affinity{})
	if affinity.PodAntiAffinity != nil {
		return affinity
	}
	var terms []corev1.WeightedPodAffinityTerm
	for _, key := range topologies {
		term := corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: &metav1.LabelSelector{MatchLabels: others}}
		terms = append(terms, corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: term})
	}
	affinity.PodAntiAffinity = &corev1.PodAntiAffinity{PreferredDuringSchedulingIgnoredDuringExecution: terms}
	return affinity
}

// requireSpread adds spec.pod.spread to what keptApart has given. Kubernetes applies such a term in
// both directions, so members also keep away from the arbiter.
func (c Cluster) requireSpread(affinity *corev1.Affinity) {
	topologies := map[v1.Spread][]string{
		v1.SpreadNodes: {corev1.LabelHostname},
		// A node without a zone meets the term for zones whatever runs on it.
		v1.SpreadZones: {corev1.LabelHostname, corev1.LabelTopologyZone},
	}
	required := &affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	for _, key := range topologies[c.Spec.Pod.Spread] {
		members := &metav1.LabelSelector{MatchLabels: Selector(c.Name)}
		*required = append(*required, corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: members})
	}
}

// restricted takes every privilege from the containers that have no security context of their own.
func restricted(containers []corev1.Container) []corev1.Container {
	for i := range containers {
		if containers[i].SecurityContext == nil {
			containers[i].SecurityContext = &corev1.SecurityContext{
				AllowPrivilegeEscalation: new(false),
				ReadOnlyRootFilesystem:   new(true),
				Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
			}
		}
	}
	return containers
}

func fieldVariable(name, path string) corev1.EnvVar {
	field := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: path}
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: field}}
}

func identity() []corev1.EnvVar {
	return []corev1.EnvVar{
		fieldVariable(layout.EnvNamespace, "metadata.namespace"),
		fieldVariable(layout.EnvPod, "metadata.name"),
	}
}

func tcpPort(name string, port int32) []corev1.ContainerPort {
	return []corev1.ContainerPort{{Name: name, ContainerPort: port, Protocol: corev1.ProtocolTCP}}
}

// install copies the supervisor to where an unmodified image can run it.
func (c Cluster) install() corev1.Container {
	return corev1.Container{
		Name:         "install",
		Image:        c.Platform.AgentImage,
		Command:      []string{"/supervisor", "install", layout.BinDir},
		Resources:    c.agentResources(),
		VolumeMounts: []corev1.VolumeMount{{Name: binVolume, MountPath: layout.BinDir}},
	}
}

// agentContainer is the only one that mounts agentVolumes.
func (c Cluster) agentContainer(command, claims []string, mounts ...corev1.VolumeMount) corev1.Container {
	return corev1.Container{
		Name:    layout.AgentContainer,
		Image:   c.Platform.AgentImage,
		Command: command,
		Env: append(identity(),
			corev1.EnvVar{Name: layout.EnvCluster, Value: c.Name},
			corev1.EnvVar{Name: layout.EnvClaims, Value: strings.Join(claims, ",")},
			fieldVariable(layout.EnvPodUID, "metadata.uid"),
			fieldVariable(layout.EnvPodIP, "status.podIP"),
			fieldVariable(layout.EnvPodIPs, "status.podIPs"),
			fieldVariable(layout.EnvNode, "spec.nodeName")),
		Ports:          tcpPort("metrics", layout.AgentPort),
		ReadinessProbe: probe("/readyz", 2, 3),
		LivenessProbe:  probe("/livez", 10, 6),
		VolumeMounts: append(mounts,
			corev1.VolumeMount{Name: agentVolume, MountPath: layout.AgentDir},
			corev1.VolumeMount{Name: layout.TokenVolume, MountPath: tokenDir, ReadOnly: true}),
	}
}

func probe(path string, period, failures int32) *corev1.Probe {
	get := &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(layout.AgentPort)}
	return &corev1.Probe{
		ProbeHandler:     corev1.ProbeHandler{HTTPGet: get},
		PeriodSeconds:    period,
		TimeoutSeconds:   5,
		FailureThreshold: failures,
	}
}

func requests(cpu, memory string) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse(cpu),
		corev1.ResourceMemory: resource.MustParse(memory),
	}
}

func smallResources(cpu, memory, memoryLimit string) corev1.ResourceRequirements {
	return corev1.ResourceRequirements{
		Requests: requests(cpu, memory),
		Limits:   corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(memoryLimit)},
	}
}

func emptyDir(name string, medium corev1.StorageMedium, limit *resource.Quantity) corev1.Volume {
	source := &corev1.EmptyDirVolumeSource{Medium: medium, SizeLimit: limit}
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: source}}
}

func agentVolumes() []corev1.Volume {
	serverCA := corev1.LocalObjectReference{Name: "kube-root-ca.crt"}
	token := &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{
		{ServiceAccountToken: &corev1.ServiceAccountTokenProjection{Path: "token"}},
		{ConfigMap: &corev1.ConfigMapProjection{LocalObjectReference: serverCA}},
	}}
	return []corev1.Volume{
		emptyDir(agentVolume, corev1.StorageMediumMemory, nil),
		{Name: layout.TokenVolume, VolumeSource: corev1.VolumeSource{Projected: token}},
	}
}
