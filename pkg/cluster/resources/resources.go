// Package resources exports the status of Postgresql resources to Prometheus.
package resources

import (
	"github.com/prometheus/client_golang/prometheus"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// newDesc avoids the label namespace, which discovery sets to the operator's own.
func newDesc(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(name, help, append([]string{"postgresql_namespace", "postgresql"}, labels...), nil)
}

var (
	phaseDesc = newDesc("howdah_cluster_phase",
		"1 for the resource's status.phase, 0 for the other phases.", "phase")
	conditionDesc = newDesc("howdah_cluster_condition",
		"1 or 0 for each condition in the resource's status that is true or false.", "condition", "reason")
	failuresDesc = newDesc("howdah_cluster_user_failures",
		"Declared users and databases that are not in place.")

	phases = []v1.Phase{
		v1.PhasePending, v1.PhaseRunning, v1.PhaseUpdating, v1.PhaseDegraded,
		v1.PhaseUnavailable, v1.PhaseHibernated, v1.PhaseStalled,
	}
)

// Collector calls visit with each resource, of which it needs the name and the status.
type Collector func(visit func(*v1.Postgresql)) error

// Describe is part of prometheus.Collector.
func (Collector) Describe(descs chan<- *prometheus.Desc) {
	descs <- phaseDesc
	descs <- conditionDesc
	descs <- failuresDesc
}

// Collect fails the scrape if the resources cannot be listed.
func (each Collector) Collect(out chan<- prometheus.Metric) {
	if err := each(func(p *v1.Postgresql) { collect(out, p) }); err != nil {
		out <- prometheus.NewInvalidMetric(phaseDesc, err)
	}
}

func collect(out chan<- prometheus.Metric, p *v1.Postgresql) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		labels = append([]string{p.Namespace, p.Name}, labels...)
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	for _, phase := range phases {
		gauge(phaseDesc, oneIf(p.Status.Phase == phase), string(phase))
	}
	for _, condition := range p.Status.Conditions {
		if condition.Status != metav1.ConditionUnknown {
			gauge(conditionDesc, oneIf(condition.Status == metav1.ConditionTrue), condition.Type, condition.Reason)
		}
	}
	gauge(failuresDesc, float64(len(p.Status.UserFailures)))
}

func oneIf(holds bool) float64 {
	if holds {
		return 1
	}
	return 0
}
