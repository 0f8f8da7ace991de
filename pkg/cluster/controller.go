// Package cluster is the operator: it keeps the Kubernetes objects of each
// Postgresql right, and its status true. It is never needed for a failover.
//
// Every pass reads all that exists (observe.go), decides from that alone, and
// writes only what differs (apply.go). It can be stopped between any two writes.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/events"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/lru"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/howdah-pg/howdah/internal/sys/kube"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/external"
)

// Options configure the operator.
type Options struct {
	// AgentImage holds the agent and the supervisor.
	AgentImage string
	// PostgresImage is for resources that name none, and {version} in it stands for the major
	// version. If it is empty, a new cluster gets DefaultPostgresImage and keeps that.
	PostgresImage string
	// PoolerImage is the default image of PgBouncer.
	PoolerImage string
	// Namespaces are those to watch. With none, all are.
	Namespaces []string
	// LeaderElection lets several operators run. It works only in a pod.
	LeaderElection bool
	// HealthAddress serves /healthz, unless it is empty.
	HealthAddress string
	// MetricsAddress serves /metrics, unless it is empty.
	MetricsAddress string
	// PodMonitors keeps one for each cluster, with PodMonitorLabels, where that kind exists.
	PodMonitors      bool
	PodMonitorLabels map[string]string
}

func (o Options) namespaces() map[string]cache.Config {
	if len(o.Namespaces) == 0 {
		return nil
	}
	all := map[string]cache.Config{}
	for _, namespace := range o.Namespaces {
		all[namespace] = cache.Config{}
	}
	return all
}

const (
	workers = 8
	// byCluster indexes the cache by the cluster that an object is labelled with.
	byCluster = "cluster"
)

type reconciler struct {
	// client reads from a cache of the objects that carry Howdah's label, and live
	// from the API server.
	client client.Client
	live   client.Reader
	// others has the versions of all other Secrets and ConfigMaps, and read the data
	// of those that a spec names.
	others     client.Reader
	read       *lru.Cache
	homes      *lru.Cache
	keepers    *external.Keepers
	kubernetes *kubernetesVersion
	events     events.EventRecorder
	platform   build.Platform
	namespaces []string
}

func (r *reconciler) watches(namespace string) bool {
	return len(r.namespaces) == 0 || slices.Contains(r.namespaces, namespace)
}

func watchedKinds() []client.Object {
	return []client.Object{
		&appsv1.StatefulSet{}, &corev1.Pod{}, &corev1.PersistentVolumeClaim{}, &corev1.Service{}, &kube.Endpoints{}, &discoveryv1.EndpointSlice{},
		&corev1.Secret{}, &corev1.ConfigMap{}, &corev1.ServiceAccount{}, &rbacv1.Role{}, &rbacv1.RoleBinding{},
		&policyv1.PodDisruptionBudget{}, &networkingv1.NetworkPolicy{}, &appsv1.Deployment{},
	}
}

// newResource is untyped, so that one resource that cannot be decoded does not
// spoil the list of all.
func newResource() *unstructured.Unstructured {
	resource := &unstructured.Unstructured{}
	resource.SetGroupVersionKind(v1.GroupVersion.WithKind(v1.Kind))
	return resource
}

// Run runs the operator until ctx ends.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	config = rest.CopyConfig(config)
	// The API server has its own fairness, and warns of Endpoints at every request.
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	kubernetes := &kubernetesVersion{server: server.RESTClient()}
	if err := kubernetes.requireSidecars(ctx); err != nil {
		return err
	}
	if err := installDefinitions(ctx, config); err != nil {
		return err
	}
	caching := cache.Options{
		DefaultLabelSelector: labels.SelectorFromSet(labels.Set{v1.LabelManagedBy: v1.ManagedBy}),
		ByObject:             map[client.Object]cache.ByObject{newResource(): {Label: labels.Everything()}, &v1.PostgresqlBackup{}: {Label: labels.Everything()}},
		DefaultTransform:     slim,
		DefaultNamespaces:    options.namespaces(),
	}
	kinds := runtime.NewScheme()
	if err := errors.Join(scheme.AddToScheme(kinds), v1.AddToScheme(kinds)); err != nil {
		return err
	}
	m, err := manager.New(config, manager.Options{
		Scheme: kinds, Cache: caching, Client: client.Options{Cache: &client.CacheOptions{Unstructured: true}, FieldOwner: v1.ManagedBy},
		Metrics: metrics.Options{BindAddress: cmp.Or(options.MetricsAddress, "0")}, HealthProbeBindAddress: options.HealthAddress,
		LeaderElection: options.LeaderElection, LeaderElectionID: "howdah-operator", LeaderElectionReleaseOnCancel: true,
	})
	if err == nil {
		err = m.AddHealthzCheck("running", healthz.Ping)
	}
	if err == nil {
		err = register(ctx, m, options, kubernetes)
	}
	if err != nil {
		return fmt.Errorf("set the operator up: %w", err)
	}
	return m.Start(ctx)
}

func register(ctx context.Context, m manager.Manager, options Options, kubernetes *kubernetesVersion) error {
	_, err := m.GetRESTMapper().RESTMapping(schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}, "v1")
	if err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	r := &reconciler{
		client: m.GetClient(), live: m.GetAPIReader(), events: m.GetEventRecorder("howdah.dev/operator"), namespaces: options.Namespaces,
		homes: lru.New(10000), kubernetes: kubernetes,
		platform: build.Platform{AgentImage: options.AgentImage, PostgresImage: options.PostgresImage, PoolerImage: options.PoolerImage, AssignsUsers: err == nil},
	}
	b := builder.ControllerManagedBy(m).For(newResource()).WithOptions(controller.Options{
		MaxConcurrentReconciles: workers, SkipNameValidation: new(true),
		// The default shares one budget, which broken clusters would use up.
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, 30*time.Second),
	})
	clusterOf := func(object client.Object) []string { return []string{object.GetLabels()[v1.LabelInstance]} }
	for _, kind := range watchedKinds() {
		if err := m.GetFieldIndexer().IndexField(ctx, kind, byCluster, clusterOf); err != nil {
			return err
		}
		b = b.Watches(kind, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
			if namespace, name, copied := strings.Cut(object.GetAnnotations()[build.SourceAnnotation], "/"); copied && r.watches(namespace) {
				return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: namespace, Name: name}}}
			}
			return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: object.GetNamespace(), Name: clusterOf(object)[0]}}}
		}))
	}
	backedUp := func(object client.Object) []string { return []string{object.(*v1.PostgresqlBackup).Spec.Cluster} }
	if err := m.GetFieldIndexer().IndexField(ctx, &v1.PostgresqlBackup{}, byCluster, backedUp); err != nil {
		return err
	}
	b.Watches(&v1.PostgresqlBackup{}, handler.EnqueueRequestsFromMapFunc(func(_ context.Context, object client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: types.NamespacedName{Namespace: object.GetNamespace(), Name: backedUp(object)[0]}}}
	}))
	b.WatchesRawSource(source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
		r.keepers = &external.Keepers{Context: ctx, Changed: func(resource types.NamespacedName) { queue.Add(reconcile.Request{NamespacedName: resource}) }}
		return nil
	}))
	err = m.GetFieldIndexer().IndexField(ctx, &corev1.Secret{}, bySource, func(object client.Object) []string {
		return strings.Fields(object.GetAnnotations()[build.SourceAnnotation])
	})
	if err = errors.Join(err, r.watchReferences(ctx, m, b, options.namespaces())); err != nil {
		return err
	}
	return errors.Join(b.Complete(r), r.addMonitoring(m, options))
}
