package build

import (
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/howdah-pg/howdah/internal/contract/layout"
)

// DisruptionBudget is nil for a single member, where it could only block drains. It
// lets a member go if the others can spare it.
func (c Cluster) DisruptionBudget(spare bool) *policyv1.PodDisruptionBudget {
	spec := c.Spec.DisruptionBudget
	switch {
	case spec.Disabled:
		return nil
	case spec.MaxUnavailable != nil:
		return c.budget(c.Name, Selector(c.Name), *spec.MaxUnavailable)
	case c.Spec.Instances == 1:
		return nil
	}
	return c.budget(c.Name, Selector(c.Name), evictable(spare))
}

// evictable is how many pods of a set may be evicted at once.
func evictable(spare bool) int32 {
	if spare {
		return 1
	}
	return 0
}

func (c Cluster) budget(name string, selector map[string]string, unavailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: c.meta(name), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector:       &metav1.LabelSelector{MatchLabels: selector},
		MaxUnavailable: new(intstr.FromInt32(unavailable)),
	}}
}

// ArbiterBudget lets the arbiter be evicted only while commits do not depend on it.
func (c Cluster) ArbiterBudget(spare bool) *policyv1.PodDisruptionBudget {
	budget := c.budget(layout.Arbiter(c.Name), c.component(layout.ArbiterComponent), evictable(spare))
	budget.Spec.UnhealthyPodEvictionPolicy = new(policyv1.AlwaysAllow)
	return budget
}
