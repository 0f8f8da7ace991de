package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/apiserver"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/promtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const podMonitorDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: podmonitors.monitoring.coreos.com},
  spec: {group: monitoring.coreos.com, scope: Namespaced, names: {kind: PodMonitor, plural: podmonitors},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

func TestTheOperatorServesPrometheus(t *testing.T) {
	b := newBench(t, apiserver.Start(t))
	address := fmt.Sprint("127.0.0.1:", porttest.Free(t, "127.0.0.1"))
	ctx, stop := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- Run(ctx, b.Config, Options{
			AgentImage: "agent:1", PostgresImage: "postgres:{version}", MetricsAddress: address,
			PodMonitors: true, PodMonitorLabels: map[string]string{"release": "prometheus"},
		})
	}()
	defer func() {
		stop()
		b.must(<-done)
	}()
	b.create(resourceOf("shop", ""))
	b.awaitSeen()

	// The kind appears after the operator has started.
	b.create(podMonitorDefinition)
	awaitMonitor := func() *unstructured.Unstructured {
		monitor := newPodMonitor()
		wait.For(t, "the PodMonitor", func() error { return b.get("shop", monitor) })
		return monitor
	}
	b.must(b.Client.Delete(ctx, awaitMonitor()))
	monitor := awaitMonitor()
	var set appsv1.StatefulSet
	b.must(b.get("shop", &set))
	selector, _, _ := unstructured.NestedStringMap(monitor.Object, "spec", "selector", "matchLabels")
	if pod := set.Spec.Template; len(selector) == 0 || !labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels)) ||
		pod.Annotations["prometheus.io/port"] != "8008" || monitor.GetLabels()["release"] != "prometheus" || len(monitor.GetOwnerReferences()) != 1 {
		t.Errorf("%v does not lead to pods with %v", monitor, pod.ObjectMeta)
	}

	var metrics string
	awaitLine := func(line string, wanted bool) {
		wait.For(t, line, func() error {
			response, err := http.Get("http://" + address + "/metrics")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			data, err := io.ReadAll(response.Body)
			if metrics = string(data); response.StatusCode != http.StatusOK || strings.Contains(metrics, line) != wanted {
				return errors.Join(err, errors.New(metrics))
			}
			return nil
		})
	}
	shop := `postgresql="shop",postgresql_namespace="` + b.namespace + `"`
	awaitLine(`howdah_cluster_phase{phase="Pending",`+shop+"} 1", true)
	awaitLine(`howdah_cluster_condition{condition="Ready",`+shop+`,reason="PodMissing"} 0`, true)
	whole := metrics
	b.must(b.Client.Delete(ctx, b.object(resourceOf("shop", ""))))
	awaitLine(shop, false)
	promtest.Check(t, whole)
}

func TestANewObjectIsLookedForAgain(t *testing.T) {
	b := newBench(t, apiserver.Start(t))
	b.create(resourceOf("shop", ""))
	b.create(podMonitorDefinition)
	monitors := podMonitors{reconciler: &reconciler{client: client.WithFieldOwner(b.Client, v1.ManagedBy), live: b.Client}}
	request := reconcile.Request{NamespacedName: client.ObjectKey{Namespace: b.namespace, Name: "shop"}}
	var result reconcile.Result
	wait.For(t, "the PodMonitor", func() (err error) {
		result, err = monitors.Reconcile(t.Context(), request)
		return err
	})
	if result.IsZero() {
		t.Error("only a watch would show that it is gone")
	}
	if result, err := monitors.Reconcile(t.Context(), request); err != nil || !result.IsZero() {
		t.Errorf("once it was seen, got %v, %v", result, err)
	}
}
