// Package build gives the Kubernetes objects of a cluster. It does no I/O.
package build

import (
	"cmp"
	"maps"
	"path"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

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
	// Releases is nil unless the members' pods are to have two.
	Releases *Releases
}

// Selector matches the pods of a cluster's members with data.
func Selector(cluster string) map[string]string {
	return merged(clusterLabels(cluster), map[string]string{v1.LabelComponent: layout.PostgresComponent})
}

// clusterLabels are on every object of a cluster.
func clusterLabels(cluster string) map[string]string {
	return map[string]string{v1.LabelInstance: cluster, v1.LabelManagedBy: v1.ManagedBy}
}

func (c Cluster) component(name string) map[string]string {
	return merged(clusterLabels(c.Name), map[string]string{v1.LabelComponent: name})
}

func (c Cluster) selectComponents(names ...string) metav1.LabelSelector {
	return metav1.LabelSelector{
		MatchLabels: clusterLabels(c.Name),
		MatchExpressions: []metav1.LabelSelectorRequirement{
			{Key: v1.LabelComponent, Operator: metav1.LabelSelectorOpIn, Values: names},
		},
	}
}

// Owner refers to the resource. It does not hold the resource's deletion up.
func (c Cluster) Owner() metav1.OwnerReference {
	return metav1.OwnerReference{
		APIVersion: v1.GroupVersion.String(),
		Kind:       v1.Kind,
		Name:       c.Name,
		UID:        c.UID,
		Controller: new(true),
	}
}

// meta is for an object that goes with the resource.
func (c Cluster) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:            name,
		Namespace:       c.Namespace,
		OwnerReferences: []metav1.OwnerReference{c.Owner()},
		Labels:          clusterLabels(c.Name),
		Annotations:     map[string]string{layout.ClusterAnnotation: c.Name},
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
	// GivenImageAnnotation holds the spec's image for that version, which an edit for an upgrade replaces.
	GivenImageAnnotation = "howdah.dev/image"
	// ImageAnnotation holds the image that the cluster has if its spec names none.
	ImageAnnotation = "howdah.dev/default-image"
)

// Record is the empty holder of the record. Only agents write its data.
func (c Cluster) Record(origin string) *corev1.ConfigMap {
	store := "kubernetes"
	if c.Spec.Store.Etcd != nil {
		store = "etcd " + EtcdPrefix(c.Postgresql)
	}
	meta := c.keptMeta(layout.Record(c.Name))
	meta.Annotations[VersionAnnotation] = c.version()
	meta.Annotations[GivenImageAnnotation] = c.Spec.Image
	meta.Annotations[StoreAnnotation] = store
	meta.Annotations[VolumesAnnotation] = VolumeList(c.ClaimedVolumes())
	meta.Annotations[OriginAnnotation] = origin
	meta.Annotations[ImageAnnotation] = c.Platform.PostgresImage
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
