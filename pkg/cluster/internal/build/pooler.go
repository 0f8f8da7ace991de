package build

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// longestAffinity is the most that Kubernetes allows, in seconds.
const longestAffinity = 24 * 60 * 60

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
	return c.stateSecret(layout.Pooler(c.Name), encoded)
}

// PoolerObjects are all that poolers need besides their Secret, given the names of their pods.
func (c Cluster) PoolerObjects(pods []string) []client.Object {
	name := layout.Pooler(c.Name)
	objects := []client.Object{c.serviceAccount(name), c.poolerRole(pods), c.roleBinding(name)}
	if policy := c.Spec.NetworkPolicy; policy != nil {
		poolers := c.selectComponents(layout.PoolerComponent)
		objects = append(objects, c.policy(name, poolers,
			admit([]networkingv1.NetworkPolicyPeer{{PodSelector: &poolers}}, layout.AgentPort),
			admit(policy.Clients, layout.PostgresPort),
			admit(policy.Monitoring, layout.AgentPort)))
	}
	for _, pool := range c.Pools() {
		selector := merged(c.component(layout.PoolerComponent), map[string]string{v1.LabelPool: pool.label()})
		objects = append(objects, c.poolerService(pool, selector))
		if !c.Spec.DisruptionBudget.Disabled {
			budget := c.budget(pool.Name, selector, 1)
			budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
			objects = append(objects, budget)
		}
		objects = append(objects, c.deployment(pool, selector))
	}
	return objects
}

func (c Cluster) poolerRole(pods []string) *rbacv1.Role {
	name := layout.Pooler(c.Name)
	rules := []rbacv1.PolicyRule{
		rule("", "configmaps", []string{layout.Record(c.Name), layout.Members(c.Name)}, "get", "watch"),
		rule("", "secrets", []string{name}, "get", "watch"),
		c.homeRule(),
		// Kubernetes chooses the names of the slices, in which the pods find each other.
		rule("discovery.k8s.io", "endpointslices", nil, "watch"),
	}
	// A rule without names would cover every pod in the namespace.
	if len(pods) > 0 {
		rules = append(rules, rule("", "pods", pods, "get"), rule("", "pods/status", pods, "patch"))
	}
	return &rbacv1.Role{ObjectMeta: c.meta(name), Rules: rules}
}

// poolerService keeps a client with one pod. A query is cancelled over a new connection, and
// only the PgBouncer that runs the query knows its key.
func (c Cluster) poolerService(pool Pool, selector map[string]string) *corev1.Service {
	service := c.service(pool.Name, pool.Service, selector)
	service.Spec.SessionAffinity = pool.SessionAffinityOrDefault()
	if service.Spec.SessionAffinity == corev1.ServiceAffinityClientIP {
		service.Spec.SessionAffinityConfig = &corev1.SessionAffinityConfig{
			ClientIP: &corev1.ClientIPConfig{TimeoutSeconds: new(int32(longestAffinity))},
		}
	}
	return service
}

func (p Pool) label() string {
	if p.replicas {
		return "replicas"
	}
	return "primary"
}

func (c Cluster) deployment(pool Pool, selector map[string]string) *appsv1.Deployment {
	replicas := pool.Instances
	if c.Spec.Hibernate {
		replicas = 0
	}
	sidecar := c.poolerSidecar(pool)
	install := c.install()
	install.Resources = sidecar.Resources

	template := c.placed(pool.Pod, selector, selector)
	template.Spec.ServiceAccountName = layout.Pooler(c.Name)
	template.Spec.InitContainers = restricted([]corev1.Container{install, sidecar})
	template.Spec.Containers = restricted([]corev1.Container{c.pgbouncer(pool)})
	template.Spec.Volumes = append(agentVolumes(),
		emptyDir(binVolume, "", nil),
		emptyDir(runVolume, corev1.StorageMediumMemory, nil))
	return &appsv1.Deployment{ObjectMeta: c.meta(pool.Name), Spec: appsv1.DeploymentSpec{
		Replicas:             &replicas,
		Selector:             &metav1.LabelSelector{MatchLabels: selector},
		Template:             template,
		RevisionHistoryLimit: new(int32(1)),
		Strategy: appsv1.DeploymentStrategy{
			Type: appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxUnavailable: new(intstr.FromInt32(0)),
				MaxSurge:       new(intstr.FromInt32(1)),
			},
		},
	}}
}

func (c Cluster) poolerSidecar(pool Pool) corev1.Container {
	command := []string{"/agent", "pooler"}
	if pool.replicas {
		command = append(command, "--replicas")
	}
	sidecar := c.agentContainer(command, nil, corev1.VolumeMount{Name: runVolume, MountPath: layout.RunDir})
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	// The probe holds PgBouncer back until the sidecar has written its configuration.
	sidecar.StartupProbe = probe("/livez", 1, 300)
	sidecar.Resources = smallResources("10m", "32Mi", "128Mi")
	// A quota on limits.cpu admits a pod only if each of its containers has one.
	if limit, limited := pool.Resources.Limits[corev1.ResourceCPU]; limited {
		sidecar.Resources.Limits[corev1.ResourceCPU] = limit
		if limit.Cmp(*sidecar.Resources.Requests.Cpu()) < 0 {
			sidecar.Resources.Requests[corev1.ResourceCPU] = limit
		}
	}
	return sidecar
}

func (c Cluster) pgbouncer(pool Pool) corev1.Container {
	resources := pool.Resources
	if len(resources.Requests) == 0 && len(resources.Limits) == 0 {
		resources.Requests = requests("50m", "32Mi")
	}
	return corev1.Container{
		Name:      "pgbouncer",
		Image:     cmp.Or(c.Spec.Pooler.Image, c.Platform.PoolerImage),
		Command:   []string{layout.BinDir + "/supervisor", "pool", layout.RunDir},
		Env:       append(identity(), corev1.EnvVar{Name: layout.EnvCluster, Value: c.Name}),
		Resources: resources,
		Ports:     tcpPort(portName, layout.PostgresPort),
		VolumeMounts: []corev1.VolumeMount{
			{Name: runVolume, MountPath: layout.RunDir},
			{Name: binVolume, MountPath: layout.BinDir, ReadOnly: true},
		},
	}
}
