package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/promtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const podMonitorDefinition = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition,
  metadata: {name: podmonitors.monitoring.coreos.com},
  spec: {group: monitoring.coreos.com, scope: Namespaced, names: {kind: PodMonitor, plural: podmonitors},
    versions: [{name: v1, served: true, storage: true,
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`

// definePodMonitors installs their CRD until the test ends. Such tests must not run side by side.
func (b *bench) definePodMonitors() {
	definition := b.object(podMonitorDefinition)
	b.must(b.Client.Create(b.t.Context(), definition))
	b.t.Cleanup(func() {
		b.must(b.Client.Delete(context.Background(), definition))
		wait.For(b.t, "the CRD to go", func() error {
			err := b.Client.Get(context.Background(), client.ObjectKeyFromObject(definition), definition)
			if !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("it is there"), err)
			}
			return nil
		})
	})
}

func TestTheOperatorServesPrometheus(t *testing.T) {
	b := newBench(t, sharedServer(t))
	address := fmt.Sprint("127.0.0.1:", porttest.Free(t, "127.0.0.1"))
	b.startWith(Options{
		AgentImage:       "agent:1",
		PostgresImage:    "postgres:{version}",
		MetricsAddress:   address,
		PodMonitors:      true,
		PodMonitorLabels: map[string]string{"release": "prometheus"},
	})
	defer b.stop()
	b.create(resourceOf("shop", ""))
	b.awaitSeen()

	// The kind appears after the operator has started.
	b.definePodMonitors()
	awaitMonitor := func() *unstructured.Unstructured {
		monitor := newPodMonitor()
		wait.For(t, "the PodMonitor", func() error { return b.get("shop", monitor) })
		return monitor
	}
	b.must(b.Client.Delete(t.Context(), awaitMonitor()))
	monitor, pod := awaitMonitor(), b.podOf("shop-0")
	selector, _, _ := unstructured.NestedStringMap(monitor.Object, "spec", "selector", "matchLabels")
	selects := len(selector) > 0 && labels.SelectorFromSet(selector).Matches(labels.Set(pod.Labels))
	if !selects || pod.Annotations["prometheus.io/port"] != "8008" {
		t.Errorf("%v does not lead to pods with %v", monitor, pod.ObjectMeta)
	}
	if monitor.GetLabels()["release"] != "prometheus" || len(monitor.GetOwnerReferences()) != 1 {
		t.Errorf("%v lacks its label or its owner", monitor)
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
			metrics = string(data)
			if response.StatusCode != http.StatusOK || strings.Contains(metrics, line) != wanted {
				return errors.Join(err, errors.New(metrics))
			}
			return nil
		})
	}
	shop := `postgresql="shop",postgresql_namespace="` + b.namespace + `"`
	awaitLine(`howdah_cluster_phase{phase="Pending",`+shop+"} 1", true)
	awaitLine(`howdah_cluster_condition{condition="Ready",`+shop+`,reason="PodMissing"} 0`, true)
	whole := metrics
	b.must(b.Client.Delete(t.Context(), b.object(resourceOf("shop", ""))))
	awaitLine(shop, false)
	promtest.Check(t, whole)
}

func TestANewObjectIsLookedForAgain(t *testing.T) {
	b := newBench(t, sharedServer(t))
	b.create(resourceOf("shop", ""))
	b.definePodMonitors()
	monitors := podMonitors{
		reconciler: &reconciler{client: client.WithFieldOwner(b.Client, v1.ManagedBy), live: b.Client},
	}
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
