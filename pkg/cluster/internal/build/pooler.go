package build

import (
	"cmp"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Pool is one Deployment of poolers.
type Pool struct {
	v1.Pool
	Name     string
	replicas bool
}

// Pools lists those that the spec asks for.
func (c Cluster) Pools() (pools []Pool) {
	if pooler := c.Spec.Pooler; pooler != nil {
		pools = append(pools, Pool{pooler.WithDefaults(), layout.Pooler(c.Name), false})
		if pooler.Replicas != nil {
			pools = append(pools, Pool{pooler.Replicas.WithDefaults(), layout.ReplicaPooler(c.Name), true})
		}
	}
	return pools
}

// PoolerSecret is the one that the poolers' sidecars follow.
func (c Cluster) PoolerSecret(encoded []byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: c.meta(layout.Pooler(c.Name)), Data: map[string][]byte{layout.StateKey: encoded}}
}

// PoolerObjects are all that poolers need besides their Secret.
func (c Cluster) PoolerObjects() []client.Object {
	name := layout.Pooler(c.Name)
	objects := []client.Object{c.serviceAccount(name), &rbacv1.Role{ObjectMeta: c.meta(name), Rules: []rbacv1.PolicyRule{
		rule("", "configmaps", []string{layout.Record(c.Name), layout.Members(c.Name)}, "get", "watch"),
		rule("", "secrets", []string{name}, "get", "watch"),
		c.homeRule(),
	}}, c.roleBinding(name)}
	if policy := c.Spec.NetworkPolicy; policy != nil {
		objects = append(objects, c.policy(name, c.selectComponents(layout.PoolerComponent), admit(policy.Clients, layout.PostgresPort), admit(policy.Monitoring, layout.AgentPort)))
	}
	for _, pool := range c.Pools() {
		selector := merged(c.component(layout.PoolerComponent), map[string]string{v1.LabelPool: map[bool]string{false: "primary", true: "replicas"}[pool.replicas]})
		objects = append(objects, c.service(pool.Name, pool.Service, selector))
		if !c.Spec.DisruptionBudget.Disabled {
			budget := c.budget(pool.Name, selector, 1)
			budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
			objects = append(objects, budget)
		}
		objects = append(objects, c.deployment(pool, selector))
	}
	return objects
}

func (c Cluster) deployment(pool Pool, selector map[string]string) *appsv1.Deployment {
	if c.Spec.Hibernate {
		pool.Instances = 0
	}
	shared, programs := corev1.VolumeMount{Name: "howdah-run", MountPath: layout.RunDir}, corev1.VolumeMount{Name: "howdah-bin", MountPath: layout.BinDir, ReadOnly: true}
	sidecar := c.agentContainer([]string{"/agent", "pooler"}, nil, shared)
	if pool.replicas {
		sidecar.Command = append(sidecar.Command, "--replicas")
	}
	// PgBouncer needs its configuration to start.
	sidecar.RestartPolicy, sidecar.StartupProbe = new(corev1.ContainerRestartPolicyAlways), probe("/livez", 1, 300)
	sidecar.Resources = smallResources("10m", "32Mi", "128Mi")
	install := c.install()
	install.Resources = sidecar.Resources
	if len(pool.Resources.Requests)+len(pool.Resources.Limits) == 0 {
		pool.Resources.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("50m"), corev1.ResourceMemory: resource.MustParse("32Mi")}
	}

	template := c.placed(pool.Pod, selector, selector)
	template.Spec.ServiceAccountName, template.Spec.InitContainers = layout.Pooler(c.Name), restricted([]corev1.Container{install, sidecar})
	template.Spec.Containers = restricted([]corev1.Container{{
		Name: "pgbouncer", Image: cmp.Or(c.Spec.Pooler.Image, c.Platform.PoolerImage), Command: []string{layout.BinDir + "/supervisor", "pool", layout.RunDir},
		Env: append(identity(), corev1.EnvVar{Name: layout.EnvCluster, Value: c.Name}), Resources: pool.Resources, VolumeMounts: []corev1.VolumeMount{shared, programs},
		Ports: []corev1.ContainerPort{{Name: portName, ContainerPort: layout.PostgresPort, Protocol: corev1.ProtocolTCP}},
	}})
	template.Spec.Volumes = slices.Concat(agentVolumes(), []corev1.Volume{emptyDir("howdah-bin", "", nil), emptyDir("howdah-run", corev1.StorageMediumMemory, nil)})
	return &appsv1.Deployment{ObjectMeta: c.meta(pool.Name), Spec: appsv1.DeploymentSpec{
		Replicas: &pool.Instances, Selector: &metav1.LabelSelector{MatchLabels: selector}, Template: template, RevisionHistoryLimit: new(int32(1)),
		Strategy: appsv1.DeploymentStrategy{Type: appsv1.RollingUpdateDeploymentStrategyType, RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxUnavailable: new(intstr.FromInt32(0)), MaxSurge: new(intstr.FromInt32(1)),
		}},
	}}
}

// placed is a pod with no containers yet, which prefers to keep away from those that apart matches.
func (c Cluster) placed(place v1.Placement, selector, apart map[string]string) corev1.PodTemplateSpec {
	pod := c.podFrame()
	pod.NodeSelector, pod.Tolerations, pod.Affinity = place.NodeSelector, place.Tolerations, keptApart(place.Affinity, apart, corev1.LabelHostname, corev1.LabelTopologyZone)
	return corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: merged(place.Labels, selector), Annotations: merged(scrapeAnnotations(layout.AgentPort), place.Annotations)}, Spec: pod}
}
