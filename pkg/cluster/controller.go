// Package cluster is the operator: it keeps the Kubernetes objects of each
// Postgresql right, and its status true. It is never needed for a failover.
//
// Each change leads to a pass over one resource (reconcile.go), which has four parts:
//
//  1. It reads the members (observe.go) and the objects that the spec needs (gather.go).
//  2. It decides from that alone (converge.go). Package build makes the objects, and
//     package rollout chooses the member to disturb next.
//  3. It writes only what differs (apply.go), and takes that one step (rollout.go).
//  4. It writes status (status.go), and then tells what is new in it as events.
//
// A pass can be stopped between any two writes.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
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
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metrics "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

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
	// lruSize bounds each of the operator's memories of what it has read.
	lruSize = 10000
)

// reconciler is what all passes share.
type reconciler struct {
	// client reads from a cache of the objects that carry Howdah's label, and live
	// from the API server.
	client     client.Client
	live       client.Reader
	referenced *referenceReader
	// homes holds the desired.Home of each resource, by its UID.
	homes *lru.Cache
	// imports holds the runningImport of each resource that has one, by its key.
	imports    *lru.Cache
	keepers    *external.Keepers
	kubernetes *kubernetesVersion
	nodes      *nodeReader
	events     events.EventRecorder
	platform   build.Platform
	namespaces []string
}

func (r *reconciler) watches(namespace string) bool {
	return len(r.namespaces) == 0 || slices.Contains(r.namespaces, namespace)
}

// Run runs the operator until ctx ends.
func Run(ctx context.Context, config *rest.Config, options Options) error {
	config = rest.CopyConfig(config)
	// The API server has its own fairness, and warns of Endpoints at every request.
	config.QPS = -1
	config.WarningHandlerWithContext = rest.NoWarnings{}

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
	m, err := newManager(config, options)
	if err != nil {
		return fmt.Errorf("set the operator up: %w", err)
	}
	if err := register(ctx, m, options, kubernetes); err != nil {
		return fmt.Errorf("set the operator up: %w", err)
	}
	return m.Start(ctx)
}

func newManager(config *rest.Config, options Options) (manager.Manager, error) {
	kinds := runtime.NewScheme()
	if err := scheme.AddToScheme(kinds); err != nil {
		return nil, err
	}
	if err := v1.AddToScheme(kinds); err != nil {
		return nil, err
	}
	m, err := manager.New(config, manager.Options{
		Scheme: kinds,
		Cache: cache.Options{
			DefaultLabelSelector: labels.SelectorFromSet(labels.Set{v1.LabelManagedBy: v1.ManagedBy}),
			ByObject: map[client.Object]cache.ByObject{
				newResource():          {Label: labels.Everything()},
				&v1.PostgresqlBackup{}: {Label: labels.Everything()},
			},
			DefaultTransform:  slim,
			DefaultNamespaces: options.namespaces(),
		},
		Client: client.Options{
			Cache:      &client.CacheOptions{Unstructured: true},
			FieldOwner: v1.ManagedBy,
		},
		Metrics:                       metrics.Options{BindAddress: cmp.Or(options.MetricsAddress, "0")},
		HealthProbeBindAddress:        options.HealthAddress,
		LeaderElection:                options.LeaderElection,
		LeaderElectionID:              "howdah-operator",
		LeaderElectionReleaseOnCancel: true,
	})
	if err != nil {
		return nil, err
	}
	return m, m.AddHealthzCheck("running", healthz.Ping)
}

func register(ctx context.Context, m manager.Manager, options Options, kubernetes *kubernetesVersion) error {
	openShift, err := isOpenShift(m.GetRESTMapper())
	if err != nil {
		return err
	}
	referenced, err := newReferenceReader(m, options.namespaces())
	if err != nil {
		return err
	}
	r := &reconciler{
		client:     m.GetClient(),
		live:       m.GetAPIReader(),
		referenced: referenced,
		homes:      lru.New(lruSize),
		imports:    lru.New(lruSize),
		kubernetes: kubernetes,
		nodes:      newNodeReader(m.GetAPIReader()),
		events:     m.GetEventRecorder("howdah.dev/operator"),
		namespaces: options.Namespaces,
		platform: build.Platform{
			AgentImage:    options.AgentImage,
			PostgresImage: options.PostgresImage,
			PoolerImage:   options.PoolerImage,
			AssignsUsers:  openShift,
		},
	}
	if err := addIndexes(ctx, m.GetFieldIndexer()); err != nil {
		return err
	}
	// The default limiter shares one budget, which broken clusters would use up.
	limiter := workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, slowRecheck)
	b := builder.ControllerManagedBy(m).For(newResource()).WithOptions(controller.Options{
		MaxConcurrentReconciles: workers,
		SkipNameValidation:      new(true),
		RateLimiter:             limiter,
	})
	r.addWatches(b)
	if err := b.Complete(r); err != nil {
		return err
	}
	return r.addMonitoring(m, options)
}

func isOpenShift(kinds meta.RESTMapper) (bool, error) {
	constraints := schema.GroupKind{Group: "security.openshift.io", Kind: "SecurityContextConstraints"}
	_, err := kinds.RESTMapping(constraints, "v1")
	if meta.IsNoMatchError(err) {
		return false, nil
	}
	return err == nil, err
}
