package build

import (
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// PodMonitorKind is that of the Prometheus Operator.
var PodMonitorKind = schema.GroupVersionKind{Group: "monitoring.coreos.com", Version: "v1", Kind: "PodMonitor"}

// scrapeAnnotations lead a Prometheus that goes by annotations to a pod's port.
func scrapeAnnotations(port int) map[string]string {
	return map[string]string{"prometheus.io/scrape": "true", "prometheus.io/port": strconv.Itoa(port)}
}

// PodMonitor covers each pod of the cluster that has a port named metrics. It has
// the labels by which a Prometheus may select it.
func (c Cluster) PodMonitor(labels map[string]string) *unstructured.Unstructured {
	meta := c.meta(c.Name)
	meta.Labels = merged(labels, meta.Labels)
	pods := map[string]any{v1.LabelInstance: c.Name, v1.LabelManagedBy: v1.ManagedBy}
	return untyped(PodMonitorKind, meta, map[string]any{
		"selector":            map[string]any{"matchLabels": pods},
		"podMetricsEndpoints": []any{map[string]any{"port": "metrics"}},
	})
}
