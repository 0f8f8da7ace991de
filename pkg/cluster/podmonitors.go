package cluster

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// podMonitors keeps a PodMonitor for each cluster. It is a controller of its own,
// so that it can start late, and so that no database waits on its troubles.
type podMonitors struct {
	*reconciler
	labels map[string]string
}

func newPodMonitor() *unstructured.Unstructured {
	object := &unstructured.Unstructured{}
	object.SetGroupVersionKind(build.PodMonitorKind)
	return object
}

func (r *reconciler) addPodMonitors(m manager.Manager, labels map[string]string) error {
	if err := validation.ValidateLabels(labels, field.NewPath("--pod-monitor-labels")).ToAggregate(); err != nil {
		return err
	}
	return m.Add(manager.RunnableFunc(func(ctx context.Context) error {
		if !r.awaitPodMonitors(ctx) {
			return nil
		}
		return builder.ControllerManagedBy(m).
			Named("podmonitor").
			WithOptions(controller.Options{SkipNameValidation: new(true)}).
			For(newResource(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).
			Owns(newPodMonitor()).
			Complete(podMonitors{r, labels})
	}))
}

// awaitPodMonitors returns once they can be listed, or with false when ctx ends. A watch that
// cannot start would end the operator.
func (r *reconciler) awaitPodMonitors(ctx context.Context) bool {
	warned := false
	err := retry.Do(ctx, retry.Backoff{First: time.Second, Longest: time.Minute}, func() error {
		err := r.listPodMonitors(ctx)
		unexpected := err != nil && !meta.IsNoMatchError(err) && ctx.Err() == nil
		if unexpected && !warned {
			warned = true
			logrus.WithError(err).Warn("Making no PodMonitors until they can be listed")
		}
		return err
	})
	return err == nil
}

func (r *reconciler) listPodMonitors(ctx context.Context) error {
	namespaces := r.namespaces
	if len(namespaces) == 0 {
		namespaces = []string{corev1.NamespaceAll}
	}
	for _, namespace := range namespaces {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(build.PodMonitorKind)
		if err := r.live.List(ctx, list, client.InNamespace(namespace), client.Limit(1)); err != nil {
			return err
		}
	}
	return nil
}

// Reconcile implements reconcile.Reconciler.
func (m podMonitors) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	const longRecheck = 10 * time.Minute
	resource := newResource()
	if err := m.client.Get(ctx, request.NamespacedName, resource); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	if resource.GetDeletionTimestamp() != nil || isExternal(resource) {
		return reconcile.Result{}, nil
	}
	// The pods of a resource that has become invalid still run.
	p, _ := m.newPass(resource)
	have := newPodMonitor()
	if err := m.live.Get(ctx, request.NamespacedName, have); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	monitor := &managed{want: p.PodMonitor(m.labels), have: have, ownership: p.ownershipOf(have)}
	if monitor.ownership == foreign {
		// The user's own serves the purpose, for as long as it is there.
		return reconcile.Result{RequeueAfter: longRecheck}, nil
	}
	if err := p.apply(ctx, monitor); err != nil {
		return reconcile.Result{}, err
	}
	if refusal := p.findings.obstacle; refusal.Found() {
		p.announce(news{corev1.EventTypeWarning, health.ReasonPodMonitorRefused.Because(refusal.Message)})
		return reconcile.Result{RequeueAfter: longRecheck}, nil
	}
	return p.result(), nil
}
