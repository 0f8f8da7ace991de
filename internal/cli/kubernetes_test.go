package cli

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	clientapi "k8s.io/client-go/tools/clientcmd/api"
	"sigs.k8s.io/yaml"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/manifests"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/apiserver"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// Every PLANTED is where a user might put a secret.
const planted = `
apiVersion: howdah.dev/v1
kind: Postgresql
metadata:
  name: shop
  namespace: default
  annotations:
    kubectl.kubernetes.io/last-applied-configuration: '{"value": "PLANTED-applied"}'
    example.com/token: PLANTED-annotation
    howdah.dev/switchover: shop-1/from-git
spec:
  parameters: {work_mem: 8MB, app.key: PLANTED-setting, archive_cleanup_command: "curl -u PLANTED-command"}
  hba: ['host all all all ldap ldapserver=h ldapbindpasswd="PLANTED in a rule" # PLANTED']
  users: [{name: app, parameters: {app.key: PLANTED-user}}]
  restore: {sequence: 4, target: {lsn: 0/1}}
  backup:
    storages: [{name: main, s3: {bucket: backups}}]
    drill: {cron: "0 0 * * *", query: "SELECT 'PLANTED-query'"}
  pod:
    annotations: {token: PLANTED-pod}
    env: [{name: KEY, value: PLANTED-env}]
    volumes: [{name: v, csi: {driver: d, volumeAttributes: {key: PLANTED-volume}}}]
    sidecars:
      - name: side
        image: side
        args: [--key=PLANTED-argument]
        env: [{name: KEY, value: PLANTED-sidecar}]
        livenessProbe: {httpGet: {port: 1, path: "/?k=PLANTED", httpHeaders: [{name: A, value: PLANTED-header}]}}
---
apiVersion: v1
kind: Pod
metadata:
  name: shop-0
  namespace: default
  labels:
    app.kubernetes.io/instance: shop
    app.kubernetes.io/managed-by: howdah
    app.kubernetes.io/component: postgres
spec:
  containers:
    - {name: postgres, image: postgres, command: [sh, -c, PLANTED-script], env: [{name: KEY, value: PLANTED-env}]}
---
apiVersion: v1
kind: Secret
metadata:
  name: shop.app
  namespace: default
  labels: {app.kubernetes.io/instance: shop, app.kubernetes.io/managed-by: howdah}
stringData: {password: PLANTED-password}
---
apiVersion: v1
kind: Event
metadata: {name: echo, namespace: default}
involvedObject: {kind: Postgresql, name: shop, namespace: default}
message: 'invalid value for parameter "app.key": "PLANTED-setting"'
`

var reinit = request{kind: operation.KindReinitialize, member: "shop-1"}

// unattended is a resource on a real API server, with no operator and no agents.
func unattended(t *testing.T) (open func(user string) *Kubernetes) {
	server := apiserver.Start(t)
	definitions := []string{string(manifests.PostgresqlDefinition), string(manifests.PostgresqlBackupDefinition)}
	for _, document := range append(definitions, strings.Split(planted, "\n---\n")...) {
		var object unstructured.Unstructured
		if err := yaml.Unmarshal([]byte(document), &object); err != nil {
			t.Fatal(err)
		}
		wait.For(t, object.GetName(), func() error { return server.Client.Create(t.Context(), &object) })
	}
	config, err := clientcmd.Load(server.KubeConfig)
	if err != nil {
		t.Fatal(err)
	}
	open = func(user string) *Kubernetes {
		overrides := &clientcmd.ConfigOverrides{AuthInfo: clientapi.AuthInfo{Impersonate: user}, Timeout: "2m"}
		k, err := OpenKubernetes(clientcmd.NewDefaultClientConfig(*config, overrides))
		if err != nil {
			t.Fatal(err)
		}
		k.Name, k.Patience = "shop", 50*time.Millisecond
		return k
	}
	wait.For(t, "backups to be served", func() error {
		_, err := listNames(t.Context(), open("").objects(backupResource))
		return err
	})
	return open
}

// deaf passes every request on, and loses the answers to writes.
type deaf struct{ http.RoundTripper }

func (d deaf) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := d.RoundTripper.RoundTrip(request)
	if err != nil || request.Method == http.MethodGet {
		return response, err
	}
	return nil, errors.Join(io.ErrUnexpectedEOF, response.Body.Close())
}

func TestWithoutAnOperator(t *testing.T) {
	open := unattended(t)
	k, ctx := open(""), t.Context()
	var out bytes.Buffer
	terminal := &Terminal{Out: &out, Err: io.Discard, Yes: true}

	t.Run("explain says so", func(t *testing.T) {
		err := Explain(ctx, k, terminal)
		const want = "the operator has never seen this resource"
		if !errors.Is(err, CodeUnavailable) || !strings.Contains(out.String(), want) {
			t.Errorf("got %v and %s", err, &out)
		}
	})

	t.Run("requests are withdrawn", func(t *testing.T) {
		state := func() string {
			p, err := k.resource(ctx)
			if err != nil {
				t.Fatal(err)
			}
			backups, err := listNames(ctx, k.objects(backupResource))
			if err != nil {
				t.Fatal(err)
			}
			data, err := json.Marshal([]any{p.Spec, p.Annotations, backups})
			if err != nil {
				t.Fatal(err)
			}
			return string(data)
		}
		before := state()
		point := v1.Target{Time: "2027-01-31 09:30:00+01"}
		for name, verb := range map[string]func() error{
			"failover": func() error { return Failover(ctx, k, terminal, FailoverOptions{To: "1", Force: true}) },
			"going on alone": func() error {
				_, err := k.lowerToQuorum(ctx)
				return err
			},
			"pause":   func() error { return Pause(ctx, k, terminal, true) },
			"backup":  func() error { return Backup(ctx, k, terminal, "", "") },
			"restore": func() error { return Restore(ctx, k, terminal, "", point) },
			"rotate":  func() error { return Rotate(ctx, k, terminal, "app") },
			"annotation that is in Git": func() error {
				_, err := k.annotate(ctx, v1.AnnotationSwitchover, v1.AnyMember, "")
				return err
			},
		} {
			if err := verb(); !errors.Is(err, CodeRefused) || !strings.Contains(err.Error(), "needs the operator") {
				t.Errorf("%s: got %v", name, err)
			}
			if after := state(); after != before {
				t.Fatalf("%s changed\n%s\nto\n%s", name, before, after)
			}
		}
	})

	t.Run("going on alone sets the mode, and names the way back", func(t *testing.T) {
		client := k.objects(postgresqlResource)
		patch := func(body string, parts ...string) {
			_, err := client.Patch(ctx, k.Name, types.MergePatchType, []byte(body), metav1.PatchOptions{}, parts...)
			if err != nil {
				t.Fatal(err)
			}
		}
		expect := func(want v1.DurabilityMode) {
			if p, err := k.resource(ctx); err != nil || p.Spec.Durability.Mode != want {
				t.Errorf("got %v and %+v, want %q", err, p, want)
			}
		}
		// This stands in for an operator that sees each change at once.
		patch(`{"status": {"observedGeneration": 1000}}`, "status")
		defer patch(`{"status": {"observedGeneration": 0}}`, "status")
		wayBack, err := k.lowerToQuorum(ctx)
		if err != nil {
			t.Fatal(err)
		}
		expect(v1.DurabilityQuorum)
		patch(strings.Split(wayBack, "'")[1])
		expect("")
	})

	t.Run("an invalid spec is named as the cause", func(t *testing.T) {
		setFsync := func(value string) {
			patch := []byte(`{"spec": {"parameters": {"fsync": ` + value + `}}}`)
			client := k.objects(postgresqlResource)
			_, err := client.Patch(ctx, k.Name, types.MergePatchType, patch, metav1.PatchOptions{})
			if err != nil {
				t.Fatal(err)
			}
		}
		setFsync(`"off"`)
		defer setFsync("null")
		for _, err := range []error{k.pause(ctx, true), k.ask(ctx, reinit)} {
			if !errors.Is(err, CodeRefused) || !strings.Contains(err.Error(), "mended first: spec.parameters[fsync]") {
				t.Errorf("got %v", err)
			}
		}
	})

	t.Run("an interrupted request is withdrawn", func(t *testing.T) {
		patient := open("")
		patient.Patience = time.Hour
		interrupted, interrupt := context.WithCancel(ctx)
		defer interrupt()
		ended := make(chan error)
		go func() { ended <- patient.ask(interrupted, reinit) }()
		standing := func() bool {
			p, err := k.resource(ctx)
			return err == nil && p.Annotations[v1.AnnotationReplace] != ""
		}
		wait.For(t, "the request", func() error {
			if !standing() {
				return errors.New("the annotation is not set")
			}
			return nil
		})
		interrupt()
		if err := <-ended; !errors.Is(err, CodeRefused) || standing() {
			t.Errorf("got %v, and standing is %v", err, standing())
		}
	})

	t.Run("a write with no answer is not taken for undone", func(t *testing.T) {
		cut := open("")
		cut.config.Wrap(func(next http.RoundTripper) http.RoundTripper { return deaf{next} })
		if err := cut.makeClients(); err != nil {
			t.Fatal(err)
		}
		for _, err := range []error{cut.ask(ctx, reinit), Backup(ctx, cut, terminal, "", "")} {
			if !errors.Is(err, CodeUnfinished) {
				t.Errorf("got %v", err)
			}
		}
		if p, err := k.resource(ctx); err != nil || p.Annotations[v1.AnnotationReplace] == "" {
			t.Errorf("the request did not land: %v", err)
		}
	})

	t.Run("RBAC refuses a stranger", func(t *testing.T) {
		err := Pause(ctx, open("stranger"), terminal, true)
		if ExitCode(err) != int(CodeRefused) || !strings.Contains(err.Error(), `User "stranger" cannot get`) {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a report has no secret", func(t *testing.T) {
		out.Reset()
		if err := Report(ctx, k, terminal, "-"); err != nil {
			t.Fatal(err)
		}
		unzipped, err := gzip.NewReader(&out)
		if err != nil {
			t.Fatal(err)
		}
		files, archive := map[string]string{}, tar.NewReader(unzipped)
		for header, err := archive.Next(); err == nil; header, err = archive.Next() {
			data, _ := io.ReadAll(archive)
			files[path.Base(header.Name)] = string(data)
			brokenJSON := path.Ext(header.Name) == ".json" && !json.Valid(data)
			if bytes.Contains(data, []byte("PLANTED")) || brokenJSON {
				t.Errorf("%s holds %s", header.Name, data)
			}
		}
		for name, want := range map[string]string{
			"postgresql.json": `"work_mem": "8MB"`,
			"pods.json":       `"name": "KEY"`,
			"events.json":     "invalid value for parameter",
			"missing.txt":     "shop-record",
			"status.json":     "Unavailable",
		} {
			if !strings.Contains(files[name], want) {
				t.Errorf("%s lacks %q: %s", name, want, files[name])
			}
		}
	})
}
