package build

import (
	"cmp"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// ArbiterSet is the StatefulSet of the arbiter, whose pod is the agent alone.
func (c Cluster) ArbiterSet() *appsv1.StatefulSet {
	arbiter, selector := c.Spec.Arbiter, c.component(layout.ArbiterComponent)
	agent := c.agentContainer([]string{"/agent", "pod"}, []string{layout.ArbiterVolume}, corev1.VolumeMount{Name: layout.ArbiterVolume, MountPath: layout.DataDir})
	agent.Resources = *cmp.Or(arbiter.Resources, new(smallResources("50m", "64Mi", "128Mi")))
	template := c.placed(arbiter.Pod, selector, Selector(c.Name))
	template.Annotations[InputsAnnotation] = c.ArbiterInputs()
	template.Spec.ServiceAccountName, template.Spec.Containers, template.Spec.Volumes = c.Name, restricted([]corev1.Container{agent}), agentVolumes()
	replicas := int32(1)
	if c.Spec.Hibernate {
		replicas = 0
	}
	set := c.set(layout.Arbiter(c.Name), replicas, selector, template)
	set.Spec.VolumeClaimTemplates = []corev1.PersistentVolumeClaim{c.claim(layout.ArbiterVolume)}
	return set
}

// ArbiterInputs is the value of InputsAnnotation on its pod, which is replaced for a new agent too.
func (c Cluster) ArbiterInputs() string {
	if c.Spec.Arbiter == nil {
		return ""
	}
	pod := c.Spec.Pod
	return digest([]any{c.Platform.AgentImage, c.Spec.Arbiter.Resources, c.Spec.Arbiter.Pod,
		v1.Pod{PriorityClassName: pod.PriorityClassName, ImagePullSecrets: pod.ImagePullSecrets, RunAsUser: pod.RunAsUser}})
}

// ArbiterBudget lets the arbiter be evicted only while commits do not depend on it.
func (c Cluster) ArbiterBudget(spare bool) *policyv1.PodDisruptionBudget {
	budget := c.budget(layout.Arbiter(c.Name), c.component(layout.ArbiterComponent), map[bool]int32{true: 1}[spare])
	budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	return budget
}
