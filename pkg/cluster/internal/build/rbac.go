package build

import (
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// ServiceAccount is that of the pods. Only the agent's container gets its token.
func (c Cluster) ServiceAccount() *corev1.ServiceAccount { return c.serviceAccount(c.Name) }

func (c Cluster) serviceAccount(name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: c.meta(name), AutomountServiceAccountToken: new(false)}
}

func rule(group, resource string, names []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups:     []string{group},
		Resources:     []string{resource},
		ResourceNames: names,
		Verbs:         verbs,
	}
}

// homeRule lets a pod read the UID of its namespace, which tells a copy from its original.
func (c Cluster) homeRule() rbacv1.PolicyRule {
	return rule("", "namespaces", []string{c.Namespace}, "get")
}

// Role names every object that an agent touches.
func (c Cluster) Role() *rbacv1.Role {
	var claims []string
	for ordinal := range int32(v1.MaxInstances) {
		// A member keeps its volume for the WAL for a while after the spec has lost that.
		for _, volume := range []string{layout.DataVolume, layout.WALVolume} {
			claims = append(claims, layout.Claim(volume, c.MemberName(ordinal)))
		}
	}
	// An arbiter runs for as long as it is needed, whatever the spec says.
	claims = append(claims, layout.Claim(layout.ArbiterVolume, c.ArbiterName()))
	holders := []string{layout.Record(c.Name), layout.Members(c.Name), layout.Reports(c.Name)}
	rules := []rbacv1.PolicyRule{
		rule("", "configmaps", holders, "get", "watch", "update", "patch"),
		rule("", "secrets", []string{layout.Desired(c.Name)}, "get", "watch"),
		rule("", "endpoints", []string{c.Name}, "get", "watch", "update"),
		rule("discovery.k8s.io", "endpointslices", []string{c.Name}, "get", "watch", "update"),
		rule("", "persistentvolumeclaims", claims, "get"),
		c.homeRule(),
	}
	if c.Platform.AssignsUsers {
		// OpenShift asks for this of whoever puts a pod's address into endpoints.
		rules = append(rules,
			rule("", "endpoints/restricted", []string{c.Name}, "create"),
			rule("discovery.k8s.io", "endpointslices/restricted", []string{c.Name}, "create"))
	}
	return &rbacv1.Role{ObjectMeta: c.meta(c.Name), Rules: rules}
}

// RoleBinding gives the pods their Role.
func (c Cluster) RoleBinding() *rbacv1.RoleBinding { return c.roleBinding(c.Name) }

func (c Cluster) roleBinding(name string) *rbacv1.RoleBinding {
	return &rbacv1.RoleBinding{
		ObjectMeta: c.meta(name),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name, Namespace: c.Namespace}},
	}
}
