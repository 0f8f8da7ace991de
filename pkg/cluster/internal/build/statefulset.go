package build

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const (
	// InputsAnnotation digests what a user chose for a pod. A pod is replaced only
	// when that differs, and so never because the operator was upgraded.
	InputsAnnotation = "howdah.dev/inputs"
	// AgentImageAnnotation holds the image that a pod's agent was given. The pod's
	// spec cannot tell: admission may put a mirror's name or a digest there.
	AgentImageAnnotation = "howdah.dev/agent-image"

	// postgresUser is that of the official image.
	postgresUser = 999
	// gracePeriod is for the pods that have no data to write out when they stop.
	gracePeriod = 60
	tokenDir    = "/var/run/secrets/kubernetes.io/serviceaccount"
)

// StatefulSet is that of the members with data.
func (c Cluster) StatefulSet(replicas int32) *appsv1.StatefulSet {
	// The user may override the first two sets, and not the last.
	annotations := merged(
		map[string]string{"kubectl.kubernetes.io/default-container": layout.PostgresContainer},
		scrapeAnnotations(layout.AgentPort),
		c.Spec.Pod.Annotations,
		map[string]string{InputsAnnotation: c.Inputs(), AgentImageAnnotation: c.Platform.AgentImage},
	)
	set := c.set(c.Name, replicas, Selector(c.Name), corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: merged(c.Spec.Pod.Labels, Selector(c.Name)), Annotations: annotations},
		Spec:       c.pod(),
	})
	set.Spec.Template.Spec.TerminationGracePeriodSeconds = new(c.Spec.Pod.GracePeriodSeconds())
	for _, name := range c.ClaimedVolumes() {
		set.Spec.VolumeClaimTemplates = append(set.Spec.VolumeClaimTemplates, c.claim(name))
	}
	return set
}

// set replaces no pod by itself: the operator does, in a safe order.
func (c Cluster) set(
	name string, replicas int32, selector map[string]string, template corev1.PodTemplateSpec,
) *appsv1.StatefulSet {
	return &appsv1.StatefulSet{ObjectMeta: c.meta(name), Spec: appsv1.StatefulSetSpec{
		Replicas:    &replicas,
		ServiceName: layout.Headless(c.Name),
		Selector:    &metav1.LabelSelector{MatchLabels: selector},
		Template:    template,
		// In order, the first pod could wait for a voter that is never started.
		PodManagementPolicy: appsv1.ParallelPodManagement,
		UpdateStrategy:      appsv1.StatefulSetUpdateStrategy{Type: appsv1.OnDeleteStatefulSetStrategyType},
		PersistentVolumeClaimRetentionPolicy: &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
			WhenDeleted: appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
			WhenScaled:  appsv1.RetainPersistentVolumeClaimRetentionPolicyType,
		},
	}}
}

// Inputs is the value of InputsAnnotation.
func (c Cluster) Inputs() string {
	var emptyDirSize resource.Quantity
	if c.Spec.Storage.EmptyDir != nil {
		emptyDirSize = c.Spec.Storage.Size
	}
	inputs := []any{c.Spec.Image, c.Spec.Resources, c.Spec.Pod, emptyDirSize}
	if c.Releases != nil {
		inputs[0] = c.Releases
	}
	if claims := c.storageClaims(); len(claims) > 0 {
		inputs = append(inputs, claims)
	}
	return digest(inputs)
}

func digest(inputs []any) string {
	data, _ := json.Marshal(inputs) // no field can fail
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:8])
}

func (c Cluster) pod() corev1.PodSpec {
	given := c.Spec.Pod
	spec := c.podFrame()
	spec.ServiceAccountName = c.Name
	spec.NodeSelector = given.NodeSelector
	spec.Tolerations = given.Tolerations
	spec.TopologySpreadConstraints = c.spread()
	// Affinity keeps members apart also on nodes without a zone, which the scheduler
	// leaves out when it scores a spread.
	spec.Affinity = keptApart(given.Affinity, Selector(c.Name), corev1.LabelHostname)
	c.requireSpread(spec.Affinity)
	spec.InitContainers = restricted(slices.Concat(
		[]corev1.Container{c.install()}, given.InitContainers, []corev1.Container{c.agent()}))
	spec.Containers = restricted(append(c.postgresContainers(), given.Sidecars...))
	spec.Volumes = append(c.volumes(), given.Volumes...)
	return spec
}

// spread prefers other nodes and zones, unless the user has said how to spread.
func (c Cluster) spread() (constraints []corev1.TopologySpreadConstraint) {
	if given := c.Spec.Pod.TopologySpreadConstraints; len(given) > 0 {
		return given
	}
	for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone} {
		constraints = append(constraints, corev1.TopologySpreadConstraint{
			MaxSkew:           1,
			TopologyKey:       key,
			WhenUnsatisfiable: corev1.ScheduleAnyway,
			LabelSelector:     &metav1.LabelSelector{MatchLabels: Selector(c.Name)},
		})
	}
	return constraints
}

// sharedMounts are those of both the agent and PostgreSQL.
func (c Cluster) sharedMounts() []corev1.VolumeMount {
	data := corev1.VolumeMount{Name: layout.DataVolume, MountPath: layout.DataDir}
	if c.Spec.Storage.HostPath != nil {
		data.SubPathExpr = "$(" + layout.EnvNamespace + ")/$(" + layout.EnvPod + ")"
	}
	mounts := []corev1.VolumeMount{data, {Name: runVolume, MountPath: layout.RunDir}}
	if c.Spec.Storage.WAL != nil {
		mounts = append(mounts, corev1.VolumeMount{Name: layout.WALVolume, MountPath: layout.WALDir})
	}
	return mounts
}

func (c Cluster) agent() corev1.Container {
	_, storages := c.storageVolumes()
	agent := c.agentContainer([]string{"/agent", "pod"}, c.ClaimedVolumes(), append(c.sharedMounts(), storages...)...)
	agent.Env = append(agent.Env, c.releaseVariables()...)
	agent.RestartPolicy, agent.Resources = new(corev1.ContainerRestartPolicyAlways), c.agentResources()
	return agent
}

// agentResources set no limit on the processor, which would slow an election. That
// on memory leaves room for a backup beside the archiving of WAL.
func (c Cluster) agentResources() corev1.ResourceRequirements {
	return *cmp.Or(c.Spec.Pod.AgentResources, new(smallResources("50m", "64Mi", "512Mi")))
}

func (c Cluster) postgres(release v1.Release) corev1.Container {
	ownMounts := []corev1.VolumeMount{
		{Name: binVolume, MountPath: layout.BinDir, ReadOnly: true},
		{Name: binVolume, MountPath: "/etc/passwd", SubPath: "passwd", ReadOnly: true},
		{Name: shmVolume, MountPath: "/dev/shm"},
		{Name: tmpVolume, MountPath: "/tmp"},
	}
	return corev1.Container{
		Name:         layout.PostgresContainer,
		Image:        c.Image(release),
		Command:      []string{layout.BinDir + "/supervisor", "serve", layout.RunDir},
		Env:          c.postgresEnv(),
		Resources:    c.Spec.Resources,
		Ports:        tcpPort(portName, layout.PostgresPort),
		VolumeMounts: slices.Concat(c.sharedMounts(), ownMounts, c.Spec.Pod.VolumeMounts),
	}
}

// postgresEnv lets the user's variables replace Howdah's.
func (c Cluster) postgresEnv() []corev1.EnvVar {
	env := append(identity(),
		corev1.EnvVar{Name: layout.EnvHugePages, Value: fmt.Sprint(c.Spec.HugePagesLimit())},
		// These let psql work in the container as it is. The supervisor drops them.
		corev1.EnvVar{Name: "PGHOST", Value: layout.RunDir},
		corev1.EnvVar{Name: "PGUSER", Value: "postgres"})
	for _, given := range c.Spec.Pod.Env {
		env = slices.DeleteFunc(env, func(own corev1.EnvVar) bool { return own.Name == given.Name })
	}
	return append(env, c.Spec.Pod.Env...)
}

func (c Cluster) volumes() []corev1.Volume {
	// Parallel queries need more than a container's 64 MB. With no bound they would
	// get the pod killed, and with one they only fail.
	shared := resource.NewQuantity(1<<30, resource.BinarySI)
	if limit, ok := c.Spec.Resources.Limits[corev1.ResourceMemory]; ok {
		shared.Set(limit.Value() / 2)
	}
	volumes := append([]corev1.Volume{
		emptyDir(binVolume, "", nil),
		emptyDir(tmpVolume, "", nil),
		emptyDir(shmVolume, corev1.StorageMediumMemory, shared),
		emptyDir(runVolume, corev1.StorageMediumMemory, nil),
	}, agentVolumes()...)
	switch storage := c.Spec.Storage; {
	case storage.EmptyDir != nil:
		volumes = append(volumes, emptyDir(layout.DataVolume, "", &storage.Size))
	case storage.HostPath != nil:
		volumes = append(volumes, corev1.Volume{Name: layout.DataVolume, VolumeSource: corev1.VolumeSource{
			HostPath: &corev1.HostPathVolumeSource{Path: storage.HostPath.Path, Type: new(corev1.HostPathDirectory)},
		}})
	}
	storages, _ := c.storageVolumes()
	return append(volumes, storages...)
}
