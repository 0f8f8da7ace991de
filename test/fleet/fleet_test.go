//go:build bench

// Package fleet measures the operator's program against an API server without kubelets.
package fleet

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/test/support/apiserver"
	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/wait"
)

type fleet struct {
	t *testing.T
	*apiserver.Server
	operator *exec.Cmd
}

func TestFleet(t *testing.T) {
	var columns [][]string
	for _, size := range []int{100, 1000} {
		t.Run(strconv.Itoa(size), func(t *testing.T) {
			columns = append(columns, measure(&fleet{t: t, Server: apiserver.Start(t)}, size))
		})
	}
	if t.Failed() || len(columns) < 2 {
		return
	}
	fmt.Println("| Resources | 100 | 1,000 |\n|---|---|---|")
	for i, name := range []string{
		"Until all have their objects",
		"One edit: median (worst)",
		"One edit beside 50 broken clusters",
		"Operator's peak memory",
		"Peak after a restart, beside 5,000 Secrets of 50 KiB",
		"Writes after a restart",
	} {
		fmt.Printf("| %s | %s | %s |\n", name, columns[0][i], columns[1][i])
	}
}

func measure(f *fleet, size int) (column []string) {
	f.start()
	wait.For(f.t, "the CRD", func() error {
		return f.Client.Create(f.t.Context(), resource("probe", ""), client.DryRunAll)
	})
	began := time.Now()
	f.createAll(size, func(i int) client.Object {
		return resource(fmt.Sprint("c", i), "users: [{name: app}], databases: [{name: app, owner: app}]")
	})
	// The StatefulSet is written last.
	for i := range size {
		wait.For(f.t, "a StatefulSet", func() error { return f.get(fmt.Sprint("c", i), &appsv1.StatefulSet{}) })
	}
	column = append(column, fmt.Sprintf("%.0f s", time.Since(began).Seconds()))
	f.awaitQuiet()
	column = append(column, f.edit(0))

	broken := []string{
		"parameters: {port: 1}",
		"pod: {sidecars: [{name: BAD, image: x}]}",
		"store: {etcd: {endpoints: ['http://e:1'], credentialsSecret: missing}}",
	}
	f.createAll(50, func(i int) client.Object { return resource(fmt.Sprint("broken", i), broken[i%len(broken)]) })
	f.awaitQuiet()
	column = append(column, f.edit(10), f.peak())

	f.createAll(5000, func(i int) client.Object {
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: fmt.Sprint("other", i)},
			Data:       map[string][]byte{"blob": make([]byte, 50<<10)},
		}
	})
	f.stop()
	before := f.writes()
	f.start()
	time.Sleep(20 * time.Second)
	f.awaitQuiet()
	return append(column, f.peak(), strconv.Itoa(f.writes()-before))
}

func resource(name, spec string) client.Object {
	object := &unstructured.Unstructured{}
	_ = yaml.Unmarshal(fmt.Appendf(nil,
		"{apiVersion: howdah.dev/v1, kind: Postgresql, metadata: {name: %s, namespace: default}, spec: {%s}}", name,
		spec),
		object)
	return object
}

func (f *fleet) must(err error) {
	f.t.Helper()
	if err != nil {
		f.t.Fatal(err)
	}
}

func (f *fleet) get(name string, into client.Object) error {
	return f.Client.Get(f.t.Context(), client.ObjectKey{Namespace: "default", Name: name}, into)
}

func (f *fleet) start() {
	path := filepath.Join(f.t.TempDir(), "kubeconfig")
	f.must(os.WriteFile(path, f.KubeConfig, 0o600))
	f.operator = exec.CommandContext(f.t.Context(), "../../bin/operator", "--log-level=error")
	f.operator.Env, f.operator.Stderr = []string{"KUBECONFIG=" + path}, os.Stderr
	f.must(f.operator.Start())
}

func (f *fleet) stop() {
	_ = f.operator.Process.Kill()
	_ = f.operator.Wait()
}

func (f *fleet) createAll(count int, object func(int) client.Object) {
	var group errgroup.Group
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return f.Client.Create(context.Background(), object(i)) })
	}
	f.must(group.Wait())
}

func (f *fleet) edit(first int) string {
	var samples figures.Samples
	for i := first; i < first+9; i++ {
		name, began := fmt.Sprint("c", i), time.Now()
		f.must(f.Client.Patch(
			f.t.Context(),
			resource(name, ""),
			client.RawPatch(types.MergePatchType, []byte(`{"spec": {"instances": 4}}`)),
		))
		wait.For(f.t, "the edit", func() error {
			var set appsv1.StatefulSet
			f.must(f.get(name, &set))
			if *set.Spec.Replicas != 4 {
				return os.ErrNotExist
			}
			return nil
		})
		samples.Add(time.Since(began))
	}
	return samples.Summary()
}

func (f *fleet) peak() string {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", f.operator.Process.Pid))
	f.must(err)
	kibibytes, _ := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s+(\d+)`).FindSubmatch(status)[1]))
	return fmt.Sprintf("%d MiB", kibibytes>>10)
}

// writes counts those that the API server took, less its own leases.
func (f *fleet) writes() (total int) {
	metrics, err := discovery.NewDiscoveryClientForConfigOrDie(
		f.Config,
	).RESTClient().Get().AbsPath("/metrics").DoRaw(f.t.Context())
	f.must(err)
	for _, match := range regexp.MustCompile(`(?m)^apiserver_request_total\{code="2.*verb="(?:APPLY|PATCH|POST|PUT|`+
		`DELETE)".*\} (\d+)$`).FindAllStringSubmatch(string(metrics), -1) {
		if count, _ := strconv.Atoi(match[1]); !strings.Contains(match[0], `resource="leases"`) {
			total += count
		}
	}
	return total
}

func (f *fleet) awaitQuiet() {
	wait.For(f.t, "the writes to stop", func() error {
		before := f.writes()
		time.Sleep(2 * time.Second)
		if f.writes() != before {
			return os.ErrExist
		}
		return nil
	})
}
