// Package install tries the files under manifests on a real API server.
package install

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/howdah-pg/howdah/manifests"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster"
	"github.com/howdah-pg/howdah/test/support/apiserver"
	"github.com/howdah-pg/howdah/test/support/needs"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const helm = "/opt/howdah/helm/bin/helm"

var kubectl = filepath.Join(cmp.Or(os.Getenv("KUBE_RIG_BIN"), "/opt/kube-rig/bin"), "kubectl")

// admin runs commands in the repository's root, against an empty API server.
type admin struct {
	*apiserver.Server
	t    *testing.T
	home string
}

func newAdmin(t *testing.T) admin {
	a := admin{apiserver.Start(t), t, t.TempDir()}
	a.check(os.WriteFile(filepath.Join(a.home, "config"), a.KubeConfig, 0o600))
	return a
}

func (a admin) check(err error) {
	a.t.Helper()
	if err != nil {
		a.t.Fatal(err)
	}
}

func (a admin) try(program string, args ...string) (string, error) {
	var complaints strings.Builder
	command := exec.Command(program, args...)
	command.Dir, command.Stderr = "../..", &complaints
	command.Env = []string{"HOME=" + a.home, "KUBECONFIG=" + filepath.Join(a.home, "config")}
	out, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", program, strings.Join(args, " "), err, &complaints)
	}
	return string(out), err
}

func (a admin) run(program string, args ...string) string {
	a.t.Helper()
	out, err := a.try(program, args...)
	a.check(err)
	return out
}

func (a admin) awaitDefinitions() {
	wait.For(a.t, "the resources to be served", func() error {
		_, err := a.try(kubectl, "get", "postgresqls,postgresqlbackups")
		return err
	})
}

func TestEveryExampleIsValid(t *testing.T) {
	a := newAdmin(t)
	// This also fails if a CRD outgrows the annotation in which kubectl keeps a copy.
	a.run(kubectl, "apply", "-f", "manifests/install.yaml")
	a.awaitDefinitions()
	validated := 0
	a.check(fs.WalkDir(os.DirFS("../.."), "manifests/examples", func(path string, _ fs.DirEntry, err error) error {
		// The others are not for Kubernetes.
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		// The answer has the server's defaults, and many examples have the same name.
		out, err := a.try(kubectl, "create", "--dry-run=server", "--validate=strict", "-ojson", "-f", path)
		for objects := json.NewDecoder(strings.NewReader(out)); err == nil && objects.More(); {
			var object json.RawMessage
			var head struct{ Kind string }
			err = cmp.Or(objects.Decode(&object), json.Unmarshal(object, &head))
			if err == nil && head.Kind == v1.Kind {
				err = validate(object)
				validated++
			}
		}
		if err != nil {
			t.Errorf("%s: %v", path, err)
		}
		return nil
	}))
	if validated == 0 {
		t.Error("no example was found")
	}
}

func validate(resource []byte) error {
	p, err := v1.Decode(resource)
	if err != nil {
		return err
	}
	return p.Validate().ToAggregate()
}

func TestChart(t *testing.T) {
	needs.Program(t, helm, "helm")
	a := newAdmin(t)
	release := []string{
		"upgrade",
		"--install",
		"howdah",
		"--namespace=operators",
		"--create-namespace",
		"--set=namespaces={default}",
	}
	for value, complaint := range map[string]string{
		"image.tag=7":   "tag",
		"namespace=a":   "namespace",
		"namespaces=a":  "namespaces",
		"logLevel=loud": "logLevel",
	} {
		_, err := a.try(helm, "template", "manifests/chart", "--set", value)
		if err == nil || !strings.Contains(strings.SplitN(err.Error(), ": ", 2)[1], complaint) {
			t.Errorf("%s gave: %v", value, err)
		}
	}

	// An earlier release had other CRDs.
	earlier := filepath.Join(a.home, "chart")
	a.check(os.CopyFS(earlier, os.DirFS("../../manifests/chart")))
	a.check(os.WriteFile(earlier+"/definitions/howdah.dev_postgresqls.yaml",
		bytes.ReplaceAll(manifests.PostgresqlDefinition, []byte("hibernate"), []byte("doze")), 0o600))
	a.run(helm, append(release, earlier)...)
	a.run(
		helm,
		append(release, "manifests/chart",
			"--set=replicas=2,podLabels.team=data,nodeSelector.pool=a,tolerations[0].operator=Exists,"+
				"priorityClassName=high,image.pullSecrets={login}")...)
	if got := a.run(kubectl, "get", "crd/postgresqls.howdah.dev", "-ojsonpath={..hibernate.type}"); got != "boolean" {
		t.Errorf("the CRD was not upgraded: %q", got)
	}
	if got := a.run(kubectl, "get", "-n", "operators", "deployment/howdah-operator",
		"-ojsonpath={.spec.replicas} {..labels.team} {..nodeSelector.pool} {..tolerations[0].operator} "+
			"{..priorityClassName} {..imagePullSecrets[0].name}"); got != "2 data a Exists high login" {
		t.Errorf("the values gave %q", got)
	}
	if got := a.run(kubectl, "get", "clusterroles,clusterrolebindings", "-oname"); strings.Contains(got, "howdah") {
		t.Error("the operator has rights in the whole cluster")
	}

	a.awaitDefinitions()
	a.run(kubectl, "apply", "-f", "manifests/examples/shop.yaml")
	stop := a.operate("system:serviceaccount:operators:howdah-operator")
	wait.For(t, "the operator to work with Roles alone", func() error {
		_, err := a.try(kubectl, "get", "statefulset/shop", "secret/shop.app")
		return err
	})
	stop()

	a.run(helm, "uninstall", "howdah", "--namespace=operators")
	got := a.run(kubectl, "get", "crds", "-ojsonpath={.items[*].spec.names.plural}{..deletionTimestamp}")
	if got != "postgresqlbackups postgresqls" {
		t.Errorf("the CRDs are %q", got)
	}
	a.run(helm, append(release, "manifests/chart")...)
	a.run(kubectl, "get", "postgresql/shop")
}

// operate runs the operator as a user, for the default namespace.
func (a admin) operate(user string) (stop func()) {
	config := rest.CopyConfig(a.Config)
	config.Impersonate.UserName = user
	ctx, cancel := context.WithCancel(a.t.Context())
	done := make(chan error, 1)
	go func() {
		done <- cluster.Run(ctx, config, cluster.Options{
			AgentImage:    "agent:1",
			PostgresImage: "postgres:{version}",
			Namespaces:    []string{"default"},
		})
	}()
	return func() {
		cancel()
		a.check(<-done)
	}
}
