package cluster

import (
	"context"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/resources"
)

// addMonitoring adds the work that is done for Prometheus. Like all else, it runs
// only in the operator that leads.
func (r *reconciler) addMonitoring(m manager.Manager, options Options) error {
	if options.MetricsAddress != "" {
		if err := m.Add(manager.RunnableFunc(r.exportStatus)); err != nil {
			return err
		}
	}
	if !options.PodMonitors {
		return nil
	}
	return r.addPodMonitors(m, options.PodMonitorLabels)
}

// exportStatus answers scrapes from the cache.
func (r *reconciler) exportStatus(ctx context.Context) error {
	collector := resources.Collector(func(visit func(*v1.Postgresql)) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		list := newResourceList()
		if err := r.client.List(ctx, list, client.UnsafeDisableDeepCopy); err != nil {
			return fmt.Errorf("list the resources: %w", err)
		}
		for _, item := range list.Items {
			var p v1.Postgresql
			p.Namespace, p.Name = item.GetNamespace(), item.GetName()
			status, _ := item.Object["status"].(map[string]any)
			if runtime.DefaultUnstructuredConverter.FromUnstructured(status, &p.Status) == nil {
				visit(&p)
			}
		}
		return nil
	})
	if err := metrics.Registry.Register(collector); err != nil {
		return fmt.Errorf("export the resources' status: %w", err)
	}
	<-ctx.Done()
	metrics.Registry.Unregister(collector)
	return nil
}
