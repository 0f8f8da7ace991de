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
		return builder.ControllerManagedBy(m).Named("podmonitor").WithOptions(controller.Options{SkipNameValidation: new(true)}).
			For(newResource(), builder.WithPredicates(predicate.GenerationChangedPredicate{})).Owns(newPodMonitor()).
			Complete(podMonitors{r, labels})
	}))
}

// awaitPodMonitors returns once they can be listed. A watch that cannot start
// would end the operator.
func (r *reconciler) awaitPodMonitors(ctx context.Context) bool {
	namespaces := r.namespaces
	if len(namespaces) == 0 {
		namespaces = []string{""}
	}
	for pause, told := time.Second, false; ; pause = min(2*pause, time.Minute) {
		var err error
		for _, namespace := range namespaces {
			list := &unstructured.UnstructuredList{}
			if list.SetGroupVersionKind(build.PodMonitorKind); err == nil {
				err = r.live.List(ctx, list, client.InNamespace(namespace), client.Limit(1))
			}
		}
		if err == nil {
			return true
		} else if !told && !meta.IsNoMatchError(err) && ctx.Err() == nil {
			told = true
			logrus.WithError(err).Warn("Making no PodMonitors until they can be listed")
		}
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
}

func (m podMonitors) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	p := &pass{reconciler: m.reconciler, resource: newResource()}
	if err := m.client.Get(ctx, request.NamespacedName, p.resource); err != nil || p.resource.GetDeletionTimestamp() != nil || isExternal(p.resource) {
		return reconcile.Result{}, client.IgnoreNotFound(err)
	}
	// The pods of a resource that has become invalid still run.
	resource, _ := decode(p.resource)
	p.Cluster = build.Cluster{Postgresql: resource}
	have := newPodMonitor()
	if err := m.live.Get(ctx, request.NamespacedName, have); client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	if s := (&slot{want: p.PodMonitor(m.labels), have: have, standing: p.standingOf(have)}); s.standing != foreign && p.writable(s) {
		if _, err := p.apply(ctx, s); err != nil {
			return reconcile.Result{}, err
		}
	} else if s.standing == foreign {
		// The user's own stands in, for as long as it is there.
		p.comeBack(time.Now().Add(10 * time.Minute))
	}
	if refusal := p.findings.obstacle.Message; refusal != "" {
		p.announce(news{kind: corev1.EventTypeWarning, Cause: health.ReasonPodMonitorRefused.Because(refusal)})
		p.again = time.Now().Add(10 * time.Minute)
	}
	return p.result(), nil
}
