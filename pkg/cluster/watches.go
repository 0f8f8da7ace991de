package cluster

import (
	"context"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/howdah-pg/howdah/internal/sys/kube"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/external"
)

// The indexes of the cache.
const (
	// byCluster finds objects by the cluster that they are labelled with, and backups by the one they name.
	byCluster = "cluster"
	// bySource finds the copies of Secrets by the resource that delivers them.
	bySource = "source"
	// byReference finds resources by the objects that they name.
	byReference = "reference"
)

func watchedKinds() []client.Object {
	return []client.Object{
		&appsv1.StatefulSet{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{},
		&corev1.Service{}, &kube.Endpoints{}, &discoveryv1.EndpointSlice{},
		&corev1.Secret{}, &corev1.ConfigMap{},
		&corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{},
		&policyv1.PodDisruptionBudget{}, &networkingv1.NetworkPolicy{}, &appsv1.Deployment{},
	}
}

func addIndexes(ctx context.Context, indexer client.FieldIndexer) error {
	clusterKeys := func(object client.Object) []string { return []string{clusterOf(object)} }
	for _, kind := range append(watchedKinds(), &v1.PostgresqlBackup{}) {
		if err := indexer.IndexField(ctx, kind, byCluster, clusterKeys); err != nil {
			return err
		}
	}
	if err := indexer.IndexField(ctx, &corev1.Secret{}, bySource, sourceKeys); err != nil {
		return err
	}
	return indexer.IndexField(ctx, newResource(), byReference, referenceKeys)
}

func clusterOf(object client.Object) string {
	if backup, isBackup := object.(*v1.PostgresqlBackup); isBackup {
		return backup.Spec.Cluster
	}
	return object.GetLabels()[v1.LabelInstance]
}

func sourceKeys(secret client.Object) []string {
	return strings.Fields(secret.GetAnnotations()[build.SourceAnnotation])
}

func referenceKeys(resource client.Object) (keys []string) {
	p, _ := decode(resource.(*unstructured.Unstructured))
	for _, r := range referencesOf(p) {
		keys = append(keys, r.String())
	}
	return keys
}

// addWatches has a pass follow every change that could alter its outcome.
func (r *reconciler) addWatches(b *builder.Builder) {
	for _, kind := range append(watchedKinds(), &v1.PostgresqlBackup{}) {
		b.Watches(kind, handler.EnqueueRequestsFromMapFunc(r.resourceOf))
	}
	for _, kind := range []string{kindSecret, kindConfigMap} {
		b.WatchesRawSource(source.Kind[client.Object](r.referenced.others, metadataOf(kind), r.referrers(kind)))
	}
	// One cluster's Secret may be another's input.
	b.Watches(&corev1.Secret{}, r.referrers(kindSecret))
	b.WatchesRawSource(source.Func(r.startKeepers))
}

// resourceOf names the resource that an object belongs to.
func (r *reconciler) resourceOf(_ context.Context, object client.Object) []reconcile.Request {
	resource := client.ObjectKey{Namespace: object.GetNamespace(), Name: clusterOf(object)}
	namespace, name, isCopy := strings.Cut(object.GetAnnotations()[build.SourceAnnotation], "/")
	if isCopy && r.watches(namespace) {
		resource = client.ObjectKey{Namespace: namespace, Name: name}
	}
	return []reconcile.Request{{NamespacedName: resource}}
}

// referrers queues the resources that name an object of a kind.
func (r *reconciler) referrers(kind string) handler.EventHandler {
	find := func(ctx context.Context, object client.Object) (requests []reconcile.Request) {
		list := newResourceList()
		naming := client.MatchingFields{byReference: reference{kind, object.GetName()}.String()}
		// The cache fails only while the operator stops.
		_ = r.client.List(ctx, list, client.InNamespace(object.GetNamespace()), naming)
		for i := range list.Items {
			requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&list.Items[i])})
		}
		return requests
	}
	return handler.EnqueueRequestsFromMapFunc(find)
}

type requestQueue = workqueue.TypedRateLimitingInterface[reconcile.Request]

// startKeepers runs before the first pass, and has a pass follow each new outcome of an external server.
func (r *reconciler) startKeepers(ctx context.Context, queue requestQueue) error {
	r.keepers = &external.Keepers{
		Context: ctx,
		Changed: func(resource client.ObjectKey) { queue.Add(reconcile.Request{NamespacedName: resource}) },
	}
	return nil
}
