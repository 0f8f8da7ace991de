//go:build e2e

// Package e2e uses Howdah as a person would, with kubectl, on real kubelets.
// Run it with make e2e.
package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func try(input, program string, args ...string) (string, error) {
	command := exec.Command(program, args...)
	var complaints strings.Builder
	command.Stdin, command.Stderr = strings.NewReader(input), &complaints
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, &complaints)
	}
	return strings.TrimSpace(string(out)), err
}

func must(t testing.TB, input, program string, args ...string) string {
	t.Helper()
	out, err := try(input, program, args...)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

func rig(t testing.TB, args ...string) { t.Helper(); must(t, "", os.Getenv("KUBE_RIG"), args...) }

func operator(t testing.TB, args ...string) {
	t.Helper()
	must(t, "", "kubectl", append([]string{"--namespace=howdah-system"}, args...)...)
}

// shop is a cluster of that name, in a namespace of its own that enforces the
// restricted level of Pod Security.
type shop struct {
	t         testing.TB
	namespace string
}

// recycling is held while the rig's released volumes are made new.
var recycling sync.Mutex

func newNamespace(t testing.TB) shop {
	const namespace = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"generateName": "e2e-",
		"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`
	created := must(t, namespace, "kubectl", "create", "-f-", "-oname")
	s := shop{t, strings.TrimPrefix(created, "namespace/")}
	t.Cleanup(func() {
		if t.Failed() {
			s.dump()
		}
		s.deleteNamespace()
		recycling.Lock()
		defer recycling.Unlock()
		rig(t, "volumes")
	})
	return s
}

// deleteNamespace fails if a pod or a finalizer holds the deletion up. Kubernetes looks at a
// namespace whose pods were slow to end only minutes later, unless it changes. So this changes it.
func (s shop) deleteNamespace() {
	s.kubectl("delete", "namespace", s.namespace, "--wait=false", "--ignore-not-found")
	wait.For(s.t, "the namespace to go", func() error {
		nudge := fmt.Sprint("nudged=", time.Now().Unix())
		_, _ = s.try("annotate", "--overwrite", "namespace", s.namespace, nudge)
		if _, err := s.try("wait", "--for=delete", "namespace/"+s.namespace, "--timeout=10s"); err != nil {
			pods, _ := s.try("get", "pods")
			return fmt.Errorf("%w, with these pods:\n%s", err, pods)
		}
		return nil
	})
}

// quickRollout is a line of spec for the tests that roll a change out.
const quickRollout = "  rollout: {provingTime: 1s}\n"

// example gives the example resource with more lines of spec.
func example(t testing.TB, more string) string { return readExample(t, "shop.yaml") + more }

func newShop(t testing.TB, more string) shop {
	s := newNamespace(t)
	s.apply(example(t, more))
	s.awaitRunning()
	return s
}

func (s shop) try(args ...string) (string, error) {
	return try("", "kubectl", append([]string{"--namespace=" + s.namespace}, args...)...)
}

func (s shop) kubectl(args ...string) string {
	s.t.Helper()
	return must(s.t, "", "kubectl", append([]string{"--namespace=" + s.namespace}, args...)...)
}

func (s shop) apply(manifest string) {
	s.t.Helper()
	must(s.t, manifest, "kubectl", "--namespace="+s.namespace, "apply", "-f-")
}

func (s shop) patch(spec string) {
	s.t.Helper()
	s.kubectl("patch", "postgresql/shop", "--type=merge", "-p", `{"spec": `+spec+`}`)
}

func (s shop) get(object, path string) string {
	s.t.Helper()
	return s.kubectl("get", object, "-o", "jsonpath="+path)
}

func (s shop) awaitField(object, path, want string) {
	s.t.Helper()
	wait.For(s.t, object+" "+path, func() error {
		if got, err := s.try("get", object, "-o", "jsonpath="+path); err != nil || got != want {
			return fmt.Errorf("got %q, want %q: %w", got, want, err)
		}
		return nil
	})
}

func (s shop) resource() (p v1.Postgresql) {
	s.t.Helper()
	if err := json.Unmarshal([]byte(s.kubectl("get", "postgresql/shop", "-ojson")), &p); err != nil {
		s.t.Fatal(err)
	}
	return p
}

func (s shop) await(what string, check func(v1.PostgresqlStatus) bool) (status v1.PostgresqlStatus) {
	s.t.Helper()
	wait.For(s.t, what, func() error {
		p := s.resource()
		status = p.Status
		if status.ObservedGeneration != p.Generation || !check(status) {
			return fmt.Errorf("the status is %+v", status)
		}
		return nil
	})
	return status
}

func (s shop) awaitRunning() v1.PostgresqlStatus {
	s.t.Helper()
	return s.await("the phase Running", func(status v1.PostgresqlStatus) bool {
		return status.Phase == v1.PhaseRunning
	})
}

func (s shop) awaitCondition(kind, reason string) {
	s.t.Helper()
	s.await(kind+" "+reason, func(status v1.PostgresqlStatus) bool {
		condition := meta.FindStatusCondition(status.Conditions, kind)
		return condition != nil && condition.Reason == reason
	})
}

func (s shop) awaitLeader(name string) {
	s.t.Helper()
	s.await(name+" to lead", func(status v1.PostgresqlStatus) bool {
		return status.Leader == name && status.Phase == v1.PhaseRunning
	})
}

// moveLeader asks again after a refusal, since on a starved machine a standby may be connecting anew.
func (s shop) moveLeader(to string) {
	s.t.Helper()
	value := to
	ask := func() { s.kubectl("annotate", "--overwrite", "postgresql/shop", v1.AnnotationSwitchover+"="+value) }
	ask()
	s.await(to+" to take over", func(status v1.PostgresqlStatus) bool {
		for _, request := range status.Requests {
			if request.Value == value && request.Refused != "" && status.Leader != to {
				value = fmt.Sprint(to, "/", time.Now().UnixMilli())
				ask()
			}
		}
		return status.Leader == to
	})
	s.awaitLeader(to)
}

func (s shop) awaitEvent(reason string) {
	s.t.Helper()
	wait.For(s.t, "the event "+reason, func() error {
		if s.kubectl("get", "events", "--field-selector=reason="+reason, "-oname") == "" {
			return os.ErrNotExist
		}
		return nil
	})
}

func (s shop) secret(user, key string) string {
	s.t.Helper()
	return s.kubectl("get", "secrets", "-l", "app.kubernetes.io/instance=shop,howdah.dev/user="+user,
		"-o", `go-template={{range .items}}{{index .data "`+key+`" | base64decode}}{{end}}`)
}

// load writes through the Service, as the user app.
func (s shop) load() lab.Load { return lab.StartLoad(s.t, s.secret("app", "uri")) }

// awaitSQL waits until a query gives a value.
func (s shop) awaitSQL(uri, sql, want string) {
	s.t.Helper()
	wait.For(s.t, sql, func() error {
		conn, err := pgx.Connect(s.t.Context(), uri)
		if err != nil {
			return err
		}
		defer conn.Close(s.t.Context())
		var got string
		if err := conn.QueryRow(s.t.Context(), "SELECT ("+sql+")::text").Scan(&got); err != nil || got != want {
			return fmt.Errorf("got %q, want %q: %w", got, want, err)
		}
		return nil
	})
}

func (s shop) nodeOf(pod string) string { return s.get("pod/"+pod, "{.spec.nodeName}") }

// killNode cuts a node's power until the returned function is called, or the test ends.
func killNode(t testing.TB, node string) (restore func()) {
	rig(t, "kill-node", node)
	restore = sync.OnceFunc(func() { rig(t, "start-node", node) })
	t.Cleanup(restore)
	return restore
}

func (s shop) dump() {
	for _, args := range [][]string{
		{"get", "pods,pvc,endpointslices", "-owide"},
		{"get", "events"},
		{"get", "configmaps/shop-reports", "-ojsonpath={.data}"},
		{
			"logs",
			"-l",
			"app.kubernetes.io/instance=shop",
			"--all-containers",
			"--prefix",
			"--tail=40",
			"--ignore-errors",
			"--request-timeout=10s",
		},
		{"logs", "--namespace=howdah-system", "deployment/howdah-operator", "--tail=25", "--request-timeout=10s"},
	} {
		out, err := s.try(args...)
		s.t.Log(out, err)
	}
}
