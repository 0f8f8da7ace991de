//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// snapshot is what a tool such as Velero keeps of a namespace.
type snapshot struct {
	namespace, leader string
	// objects have no UID, owner or status. The resources among them are restored last.
	objects, resources []unstructured.Unstructured
	// volumes has a directory for each claim.
	volumes string
}

func volumeDir(name string) string {
	node, _, _ := strings.Cut(name, "-")
	return filepath.Join(os.Getenv("KUBE_RIG_STATE"), "volumes", node, name)
}

func (s shop) export(kinds ...string) []unstructured.Unstructured {
	s.t.Helper()
	var list unstructured.UnstructuredList
	if err := json.Unmarshal([]byte(s.kubectl(slices.Concat([]string{"get", "-ojson"}, kinds)...)), &list); err != nil {
		s.t.Fatal(err)
	}
	for _, object := range list.Items {
		for _, field := range []string{
			"status",
			"spec.clusterIPs",
			"metadata.uid",
			"metadata.resourceVersion",
			"metadata.ownerReferences",
			"metadata.namespace",
		} {
			unstructured.RemoveNestedField(object.Object, strings.Split(field, ".")...)
		}
		address, _, _ := unstructured.NestedString(object.Object, "spec", "clusterIP")
		if address != corev1.ClusterIPNone {
			unstructured.RemoveNestedField(object.Object, "spec", "clusterIP")
		}
	}
	return list.Items
}

// snapshot copies a cluster that runs, and that nobody writes to.
func (s shop) snapshot() snapshot {
	s.t.Helper()
	taken := snapshot{namespace: s.namespace, leader: s.awaitRunning().Leader, volumes: s.t.TempDir()}
	taken.objects = slices.Concat(s.export("secrets"), s.export("-l", "app.kubernetes.io/instance=shop",
		"configmaps,serviceaccounts,roles,rolebindings,services,endpointslices,statefulsets"))
	taken.resources = s.export("postgresqlbackups,postgresqls")
	for claim := range strings.FieldsSeq(s.get("pvc", "{.items[*].metadata.name}")) {
		s.copyClaim(claim, taken)
	}
	return taken
}

// copyClaim replaces what a snapshot has of a claim.
func (s shop) copyClaim(claim string, into snapshot) {
	s.t.Helper()
	target := filepath.Join(into.volumes, claim)
	wait.For(s.t, "a copy during which no file went", func() error {
		_ = os.RemoveAll(target)
		_, err := try("", "cp", "-aT", volumeDir(s.get("pvc/"+claim, "{.spec.volumeName}")), target)
		return err
	})
}

func (s shop) create(objects []unstructured.Unstructured, oldNamespace string) {
	s.t.Helper()
	for _, object := range objects {
		manifest, _ := object.MarshalJSON()
		if object.GetKind() == "RoleBinding" {
			manifest = []byte(strings.ReplaceAll(string(manifest), oldNamespace, s.namespace))
		}
		must(s.t, string(manifest), "kubectl", "--namespace="+s.namespace, "create", "-f-")
	}
}

// restoreClaims binds new claims to volumes of their own, with what a snapshot has of them.
func (s shop) restoreClaims(from snapshot, claims ...string) {
	s.t.Helper()
	for _, claim := range claims {
		s.restoreVolume(claim, filepath.Join(from.volumes, claim))
		s.createClaim(claim)
	}
}

// restoredVolume gives the name of the volume for a claim, and its node.
func (s shop) restoredVolume(claim string) (volume, node string) {
	ordinal, _ := strconv.Atoi(claim[len(claim)-1:])
	node = fmt.Sprint("node", ordinal+1)
	return fmt.Sprintf("%s-%s-%s", node, s.namespace, claim), node
}

func (s shop) restoreVolume(claim, content string) {
	s.t.Helper()
	volume, node := s.restoredVolume(claim)
	must(s.t, "", "cp", "-aT", content, volumeDir(volume))
	s.t.Cleanup(func() {
		s.kubectl("delete", "pv", volume, "--wait=false", "--ignore-not-found")
		_ = os.RemoveAll(volumeDir(volume))
	})
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
		storageClassName: copied, capacity: {storage: 1Gi}, accessModes: [ReadWriteOnce],
			local: {path: /var/lib/volumes/%[1]s},
		nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [
				{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}}}`,
		volume, node))
}

func (s shop) createClaim(claim string) {
	s.t.Helper()
	volume, _ := s.restoredVolume(claim)
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s,
		labels: {app.kubernetes.io/instance: shop, app.kubernetes.io/managed-by: howdah}}, spec: {
		storageClassName: copied, volumeName: %s, accessModes: [ReadWriteOnce],
			resources: {requests: {storage: 1Gi}}}}`, claim, volume))
}

// restore makes a snapshot's cluster serve here. Its pods run before the operator learns of it.
func (s shop) restore(from snapshot) {
	s.t.Helper()
	s.restoreClaims(from, "data-shop-0", "data-shop-1")
	s.create(from.objects, from.namespace)
	s.awaitField("pods", "{.items[*].status.phase}", "Running Running")
	s.create(from.resources, from.namespace)
	s.awaitEvent("Copied")
	s.awaitField("postgresqlbackups", "{.items[*].status.phase}", "Skipped Skipped")
	s.awaitRunning()
	s.awaitCondition(v1.ConditionArchiving, "Restorable")
}

// backUp takes a backup under a name, and gives its status.
func (s shop) backUp(name string) v1.PostgresqlBackupStatus {
	s.t.Helper()
	s.apply(
		"{apiVersion: howdah.dev/v1, kind: PostgresqlBackup, metadata: {name: " + name + "}, spec: {cluster: shop}}",
	)
	s.awaitField("postgresqlbackup/"+name, "{.status.phase}", "Completed")
	var backup v1.PostgresqlBackup
	if err := json.Unmarshal([]byte(s.kubectl("get", "postgresqlbackup/"+name, "-ojson")), &backup); err != nil {
		s.t.Fatal(err)
	}
	return backup.Status
}

func TestCopyLeavesOriginalAlone(t *testing.T) {
	original, s3 := newBackedUpShop(t, "  users:", "  instances: 2\n  users:", "age: 30d", "count: 2")
	original.write(addRows)
	archive := original.backUp("before-the-copy").Archive
	taken, rows := original.snapshot(), original.read(allRows)
	const connections = "SELECT pg_postmaster_start_time() || string_agg(pid || ' ' || client_addr, ',') " +
		"FROM pg_stat_replication"
	state := func() string {
		return fmt.Sprint(original.resource().Status.Term,
			original.kubectl("exec", taken.leader, "--", "psql", "-Atc", connections))
	}
	before, load := state(), original.load()

	staging := newNamespace(t)
	staging.restore(taken)
	staging.awaitSQL(staging.secret("app", "read-only-uri"), allRows, rows)
	staging.write("DELETE FROM t")
	load.Verify()
	if after := state(); after != before || original.read(allRows) != rows {
		t.Errorf("the original had %s and has %s, or its rows have changed", before, after)
	}
	staging.deleteResource()

	// A namespace of the same name with another UID is what another Kubernetes cluster has.
	original.deleteNamespace()
	stored := s3.Find(t, archive)
	original.kubectl("create", "namespace", original.namespace)
	twin := original
	twin.restore(taken)
	twin.write(addRows)
	first := twin.backUp("first")
	twin.backUp("second")
	twin.backUp("third")
	twin.awaitField("postgresqlbackup/first", "{.status.phase}", "Expired")
	twin.deleteResource()
	originalsID, _, _ := strings.Cut(archive, "-")
	if left := s3.Find(t, originalsID); first.Archive == archive || len(stored) == 0 || !slices.Equal(left, stored) {
		t.Errorf("the copy writes to %s, and the original's archive went from %v to %v", first.Archive, stored, left)
	}
}
