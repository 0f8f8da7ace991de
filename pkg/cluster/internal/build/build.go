// Package build gives the Kubernetes objects of a cluster. It does no I/O.
package build

import (
	"cmp"
	"maps"
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Platform is what the operator knows of its surroundings.
type Platform struct {
	AgentImage string
	// PostgresImage is the default, in which {version} stands for the major version.
	PostgresImage string
	PoolerImage   string
	// AssignsUsers is true where pods must leave their user id to the platform.
	AssignsUsers bool
}

// Cluster builds the objects of one valid resource.
type Cluster struct {
	*v1.Postgresql
	Platform Platform
}

// Selector matches the pods of a cluster's members with data.
func Selector(cluster string) map[string]string {
	return map[string]string{v1.LabelInstance: cluster, v1.LabelManagedBy: v1.ManagedBy, v1.LabelComponent: layout.PostgresComponent}
}

func (c Cluster) component(name string) map[string]string {
	return merged(Selector(c.Name), map[string]string{v1.LabelComponent: name})
}

func (c Cluster) selectComponents(names ...string) metav1.LabelSelector {
	return metav1.LabelSelector{
		MatchLabels:      map[string]string{v1.LabelInstance: c.Name, v1.LabelManagedBy: v1.ManagedBy},
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1.LabelComponent, Operator: metav1.LabelSelectorOpIn, Values: names}},
	}
}

// Owner refers to the resource. It does not hold the resource's deletion up.
func (c Cluster) Owner() metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: v1.GroupVersion.String(), Kind: v1.Kind, Name: c.Name, UID: c.UID, Controller: new(true)}
}

// meta is for an object that goes with the resource.
func (c Cluster) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name: name, Namespace: c.Namespace, OwnerReferences: []metav1.OwnerReference{c.Owner()},
		Labels:      map[string]string{v1.LabelInstance: c.Name, v1.LabelManagedBy: v1.ManagedBy},
		Annotations: map[string]string{layout.ClusterAnnotation: c.Name},
	}
}

// keptMeta is for an object that lasts as long as the volumes do.
func (c Cluster) keptMeta(name string) metav1.ObjectMeta {
	meta := c.meta(name)
	if c.Spec.DeletionPolicy != v1.DeletionDelete {
		meta.OwnerReferences = nil
	}
	meta.Annotations = Shielded(meta.Annotations)
	return meta
}

// Shielded adds the annotations that keep Argo CD and Flux from deleting an object. Argo CD
// takes anything with the instance label for a part of the Application of that name. One that
// is there already is someone's choice, and stays.
func Shielded(annotations map[string]string) map[string]string {
	return merged(map[string]string{
		"argocd.argoproj.io/sync-options":    "Prune=false,Delete=false",
		"argocd.argoproj.io/compare-options": "IgnoreExtraneous",
		"kustomize.toolkit.fluxcd.io/prune":  "disabled",
	}, annotations)
}

// untyped is for the kinds of other operators, whose Go types are not linked.
func untyped(kind schema.GroupVersionKind, meta metav1.ObjectMeta, spec map[string]any) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
	object.SetGroupVersionKind(kind)
	object.SetNamespace(meta.Namespace)
	object.SetName(meta.Name)
	object.SetLabels(meta.Labels)
	object.SetAnnotations(meta.Annotations)
	object.SetOwnerReferences(meta.OwnerReferences)
	return object
}

// merged lets the later maps win.
func merged(sources ...map[string]string) map[string]string {
	all := map[string]string{}
	for _, source := range sources {
		maps.Copy(all, source)
	}
	return all
}

// Annotations of the record's holder, which say what the volumes were made for.
const (
	VersionAnnotation = "howdah.dev/version"
	StoreAnnotation   = "howdah.dev/store"
	VolumesAnnotation = "howdah.dev/volumes"
	// OriginAnnotation describes the source that made the data.
	OriginAnnotation = "howdah.dev/origin"
	// ImageAnnotation holds the image that the cluster has if its spec names none.
	ImageAnnotation = "howdah.dev/default-image"
)

// Record is the empty holder of the record. Only agents write its data.
func (c Cluster) Record(origin string) *corev1.ConfigMap {
	meta, store := c.keptMeta(layout.Record(c.Name)), "kubernetes"
	if c.Spec.Store.Etcd != nil {
		store = "etcd " + EtcdPrefix(c.Postgresql)
	}
	meta.Annotations[VersionAnnotation], meta.Annotations[StoreAnnotation] = c.version(), store
	meta.Annotations[VolumesAnnotation] = cmp.Or(strings.Join(c.ClaimedVolumes(), " and "), "no claims")
	meta.Annotations[OriginAnnotation], meta.Annotations[ImageAnnotation] = origin, c.Platform.PostgresImage
	return &corev1.ConfigMap{ObjectMeta: meta}
}

// EtcdPrefix is where a cluster's keys are in etcd.
func EtcdPrefix(p *v1.Postgresql) string {
	return path.Join("/", cmp.Or(p.Spec.Store.Etcd.Prefix, "howdah"), p.Namespace, p.Name) + "/"
}

func (c Cluster) version() string { return strconv.Itoa(int(c.Spec.Version)) }

// Members is the empty holder of the members' addresses.
func (c Cluster) Members() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: c.keptMeta(layout.Members(c.Name))}
}

// Reports is the empty holder of the members' reports.
func (c Cluster) Reports() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: c.meta(layout.Reports(c.Name))}
}

// ServiceAccount is that of the pods. Only the agent's container gets its token.
func (c Cluster) ServiceAccount() *corev1.ServiceAccount { return c.serviceAccount(c.Name) }

func (c Cluster) serviceAccount(name string) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: c.meta(name), AutomountServiceAccountToken: new(false)}
}

func rule(group, resource string, names []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{resource}, ResourceNames: names, Verbs: verbs}
}

// homeRule lets a pod read the UID of its namespace, which tells a copy from its original.
func (c Cluster) homeRule() rbacv1.PolicyRule {
	return rule("", "namespaces", []string{c.Namespace}, "get")
}

// Role names every object that an agent touches.
func (c Cluster) Role() *rbacv1.Role {
	var claims []string
	for ordinal := range int32(v1.MaxInstances) {
		for _, volume := range c.ClaimedVolumes() {
			claims = append(claims, layout.Claim(volume, c.MemberName(ordinal)))
		}
	}
	// An arbiter runs for as long as it is needed, whatever the spec says.
	claims = append(claims, layout.Claim(layout.ArbiterVolume, c.ArbiterName()))
	rules := []rbacv1.PolicyRule{
		rule("", "configmaps", []string{layout.Record(c.Name), layout.Members(c.Name), layout.Reports(c.Name)}, "get", "watch", "update", "patch"),
		rule("", "secrets", []string{layout.Desired(c.Name)}, "get", "watch"),
		rule("", "endpoints", []string{c.Name}, "get", "watch", "update"),
		rule("discovery.k8s.io", "endpointslices", []string{c.Name}, "get", "watch", "update"),
		rule("", "persistentvolumeclaims", claims, "get"),
		c.homeRule(),
	}
	if c.Platform.AssignsUsers {
		// OpenShift asks for this of whoever puts a pod's address into endpoints.
		rules = append(rules, rule("", "endpoints/restricted", []string{c.Name}, "create"), rule("discovery.k8s.io", "endpointslices/restricted", []string{c.Name}, "create"))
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

// DisruptionBudget is nil for a single member, where it could only block drains. It
// lets a member go if the others can spare it.
func (c Cluster) DisruptionBudget(spare bool) *policyv1.PodDisruptionBudget {
	budget := c.Spec.DisruptionBudget
	if budget.Disabled || c.Spec.Instances == 1 && budget.MaxUnavailable == nil {
		return nil
	}
	return c.budget(c.Name, Selector(c.Name), *cmp.Or(budget.MaxUnavailable, new(map[bool]int32{true: 1}[spare])))
}

func (c Cluster) budget(name string, selector map[string]string, unavailable int32) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: c.meta(name), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: &metav1.LabelSelector{MatchLabels: selector}, MaxUnavailable: new(intstr.FromInt32(unavailable)),
	}}
}
