//go:build e2e

package e2e

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/test/support/wait"
)

const helm = "/opt/howdah/helm/bin/helm"

// TestHelmInstall replaces the operator, so it runs alone.
func TestHelmInstall(t *testing.T) {
	s := newNamespace(t)
	release := func(args ...string) {
		t.Helper()
		must(t, "", helm, append(args, "--namespace=howdah-system", "--wait", "--timeout=2m")...)
	}
	t.Cleanup(func() {
		// Each step is tried, whatever became of the last.
		for _, command := range []string{
			helm + " uninstall howdah --namespace=howdah-system --ignore-not-found",
			"kubectl apply -k manifests",
			"kubectl annotate -f manifests/crd meta.helm.sh/release-name- meta.helm.sh/release-namespace-",
			"kubectl label -f manifests/crd app.kubernetes.io/managed-by-",
			"kubectl rollout status --namespace=howdah-system deployment/howdah-operator --timeout=2m",
		} {
			words := strings.Fields(command)
			if _, err := try("", words[0], words[1:]...); err != nil {
				t.Error(err)
			}
		}
	})
	must(t, "", "kubectl", "delete", "-k", "manifests", "-l", "app.kubernetes.io/name=howdah-operator",
		"--cascade=foreground", "--timeout=2m")

	release("install", "howdah", "manifests/chart", "--take-ownership", "--force-conflicts",
		"--set=namespaces={"+s.namespace+"}")
	s.apply(example(t, ""))
	term := s.awaitRunning().Term
	load := s.load()
	runs := s.runs()
	uri := s.secret("postgres", "uri")
	began := time.Now().UTC().Format(time.RFC3339Nano)

	// This also trades the Roles for a ClusterRole.
	release("upgrade", "howdah", "manifests/chart", "--set=image.tag=next")
	s.awaitField("pods", `{.items[*].status.initContainerStatuses[?(@.name=="agent")].restartCount}`, "1 1 1")
	s.awaitRunning()
	load.AwaitCommits()

	release("uninstall", "howdah")
	wait.For(t, "the operator to go", func() error {
		left, err := s.try("get", "pods,serviceaccounts,roles,clusterroles", "--all-namespaces", "-l",
			"app.kubernetes.io/name=howdah-operator", "-oname")
		if left != "" {
			return errors.New(left)
		}
		return err
	})
	wait.Throughout(t, 3*time.Second, "the database to stay", func() error {
		_, err := s.try("get", "postgresql/shop", "statefulset/shop", "service/shop", "secret/shop.app")
		return err
	})
	if s.resource().Status.Term != term || s.runs() != runs {
		t.Error("there was an election, or a PostgreSQL container was restarted")
	}
	s.awaitSQL(uri, "pg_postmaster_start_time() < '"+began+"'", "true")
	load.Verify()
}

// The rig's image has the official one's variables, data volume and locale.
func TestTheImagesOwnSettingsAreNotUsed(t *testing.T) {
	t.Parallel()
	s := newNamespace(t)
	s.apply(`{apiVersion: howdah.dev/v1, kind: Postgresql, metadata: {name: shop}, ` +
		`spec: {instances: 1, databases: [{name: english, locale: en_US.utf8}]}}`)
	s.awaitRunning()
	got := s.kubectl("exec", "shop-0", "--", "sh", "-ec", `echo $PGDATA $LANG $(ls -A /var/lib/postgresql)
		psql -XAt -c 'SHOW data_directory' \
			-c "SELECT datcollate FROM pg_database WHERE datname IN ('english', 'postgres') ORDER BY datname"`)
	if want := "/var/lib/postgresql/18/docker en_US.utf8\n/howdah/data/pgdata\nen_US.utf8\nC.UTF-8"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
