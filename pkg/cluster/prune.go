package cluster

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// prune deletes the optional objects that are no longer wanted, and names any
// other that carries the cluster's labels and could be taken for one of its own.
func (p *pass) prune(ctx context.Context, o *objects) error {
	found, err := p.labelled(ctx,
		&corev1.ServiceList{}, &policyv1.PodDisruptionBudgetList{}, &networkingv1.NetworkPolicyList{},
		&appsv1.StatefulSetList{}, &appsv1.DeploymentList{}, &corev1.SecretList{},
		&corev1.ServiceAccountList{}, &rbacv1.RoleList{}, &rbacv1.RoleBindingList{})
	if err != nil {
		return err
	}
	obsolete, strays := p.sortUnwanted(o, found)
	for _, object := range strays {
		p.note(object, v1.ObjectConflict, "it has this cluster's labels, and is not the one in use")
		p.obstruct(health.ReasonConflict,
			"%s %s has this cluster's labels and is not the one in use; remove it or its labels",
			kindOf(object), object.GetName())
	}
	inBackground := client.PropagationPolicy(metav1.DeletePropagationBackground)
	for _, object := range obsolete {
		if err := p.deleteExactly(ctx, object, inBackground); err != nil {
			return err
		}
	}
	return nil
}

// sortUnwanted gives the objects that the operator made for an earlier spec, and the strays
// that someone else has given the cluster's labels.
func (p *pass) sortUnwanted(o *objects, found []client.Object) (obsolete, strays []client.Object) {
	wanted, userLabels := map[string]bool{}, map[string]bool{}
	for _, m := range o.all {
		wanted[kindOf(m.want)+"/"+m.want.GetName()] = true
		userLabels[m.want.GetLabels()[v1.LabelUser]] = true
	}
	for _, object := range found {
		kind, name := kindOf(object), object.GetName()
		madeByUs := metav1.GetControllerOf(object) != nil && p.ownershipOf(object) != foreign
		switch {
		case wanted[kind+"/"+name]:
		case name == layout.Arbiter(p.Name) && p.view.arbiterNeeded():
		case madeByUs && p.optional(kind, name):
			obsolete = append(obsolete, object)
		case kind == kindSecret && !userLabels[object.GetLabels()[v1.LabelUser]]:
			// A user that is no longer declared keeps its role, and so its Secret.
		case slices.Contains([]string{kindDeployment, "ServiceAccount", "Role", "RoleBinding"}, kind):
			// Nothing selects these by their labels.
		default:
			strays = append(strays, object)
		}
	}
	return obsolete, strays
}

// optional reports whether an object is one that only some specs ask for.
func (p *pass) optional(kind, name string) bool {
	switch name {
	case layout.Pooler(p.Name), layout.ReplicaPooler(p.Name), layout.Arbiter(p.Name), layout.Preview(p.Name):
		return true
	case p.Name:
		return kind == "PodDisruptionBudget" || kind == "NetworkPolicy"
	}
	return kind == kindService && p.view.named(name) != nil
}
