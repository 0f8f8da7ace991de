//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/howdah-pg/howdah/internal/sys/retry"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// growingClass makes a storage class with one volume of a size on each node. Each is a file system
// of its own, which grows when its claim asks for more, as a driver would have it.
func (s shop) growingClass(size string) (name string) {
	name = "growing-" + s.namespace
	s.apply(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: ` + name + `},
		provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer,
		allowVolumeExpansion: true}`)
	s.t.Cleanup(func() { s.kubectl("delete", "storageclass", name) })
	for _, node := range []string{"node1", "node2", "node3"} {
		volume := node + "-" + name
		path := "/var/lib/" + volume
		bytes := new(resource.MustParse(size)).Value()
		rig(s.t, "on", node, "mkdir", path)
		rig(s.t, "on", node, "mount", "-t", "tmpfs", "-o", fmt.Sprint("size=", bytes), "tmpfs", path)
		s.t.Cleanup(func() {
			s.kubectl("delete", "pv", volume, "--wait=false")
			rig(s.t, "on", node, "umount", "--lazy", path)
		})
		s.apply(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolume, metadata: {name: %s}, spec: {
			storageClassName: %s, capacity: {storage: %s}, accessModes: [ReadWriteOnce], local: {path: %s},
			nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [
				{key: kubernetes.io/hostname, operator: In, values: [%s]}]}]}}}}`, volume, name, size, path, node))
	}
	ctx, stop := context.WithCancel(context.Background())
	var driver sync.WaitGroup
	driver.Go(func() { retry.Forever(ctx, retry.Every(time.Second), func() { s.growVolumes(name) }) })
	s.t.Cleanup(func() {
		stop()
		driver.Wait()
	})
	return name
}

// growVolumes leaves a failure to the next round.
func (s shop) growVolumes(class string) {
	const columns = `jsonpath={range .items[?(@.status.phase=="Bound")]}{.metadata.name} {.spec.volumeName} ` +
		`{.spec.resources.requests.storage} {.status.capacity.storage}{"\n"}{end}`
	claims, _ := s.try("get", "pvc", "-o", columns)
	for line := range strings.Lines(claims) {
		fields := strings.Fields(line)
		claim, volume := fields[0], fields[1]
		request := resource.MustParse(fields[2])
		node, ofClass := strings.CutSuffix(volume, "-"+class)
		// This class has no volume above 4Gi.
		if !ofClass || request.Cmp(resource.MustParse(fields[3])) <= 0 || request.Value() > 4<<30 {
			continue
		}
		option := fmt.Sprint("remount,size=", request.Value())
		if _, err := try("", os.Getenv("KUBE_RIG"), "on", node, "mount", "-o", option, "/var/lib/"+volume); err == nil {
			capacity := `{"capacity": {"storage": "` + request.String() + `"}}`
			_, _ = s.try("patch", "pvc", claim, "--subresource=status", "-p", `{"status": `+capacity+`}`)
		}
	}
}

// awaitClaims waits until all is well, and the claims are these, each as NAME=CLASS=REQUEST.
func (s shop) awaitClaims(want ...string) {
	s.t.Helper()
	const columns = `{range .items[*]}{.metadata.name}={.spec.storageClassName}=` +
		`{.spec.resources.requests.storage} {end}`
	// Each member is cloned, which is more than one thing to wait for.
	wait.Within(s.t, 3*wait.Patience, "the claims", func() error {
		p := s.resource()
		claims := strings.Fields(s.get("pvc", columns))
		if !slices.Equal(claims, want) || p.Status.Phase != v1.PhaseRunning {
			return fmt.Errorf("they are %v, and the conditions %v", claims, p.Status.Conditions)
		}
		return nil
	})
	s.awaitRunning()
}

func ofThree(volume, class, size string) (claims []string) {
	for ordinal := range 3 {
		claims = append(claims, fmt.Sprintf("%s-shop-%d=%s=%s", volume, ordinal, class, size))
	}
	return claims
}

// addBallast adds some megabytes that do not compress.
func (s shop) addBallast(megabytes int) {
	s.t.Helper()
	s.write("CREATE TABLE IF NOT EXISTS ballast (noise text); ALTER TABLE ballast ALTER noise SET STORAGE PLAIN")
	s.write(fmt.Sprintf("INSERT INTO ballast SELECT repeat('x', 8000) FROM generate_series(1, %d)", megabytes*128))
}

func TestStorageMovesUnderLoad(t *testing.T) {
	t.Parallel()
	s := newShop(t, quickRollout)
	class, load := s.growingClass("400Mi"), s.load()
	withOneSwitchover := func(spec string, claims []string) {
		t.Helper()
		before := s.awaitRunning().Term
		s.patch(spec)
		s.awaitClaims(claims...)
		load.Verify()
		if terms := s.resource().Status.Term - before; terms != 1 {
			t.Errorf("%s took %d elections", spec, terms)
		}
	}

	// A size that the class refuses, and a class that gives no volume, are taken back.
	s.patch(`{"storage": {"size": "2Gi"}}`)
	s.awaitCondition(v1.ConditionStalled, "Refused")
	empty := "empty-" + s.namespace
	s.patch(`{"storage": {"size": "1Gi", "className": "` + empty + `"}}`)
	s.awaitCondition(v1.ConditionStalled, "ClassMissing")
	s.awaitField("pvc", "{.items[*].spec.storageClassName}", "local local local")
	s.apply("{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: " + empty + "}, provisioner: absent}")
	t.Cleanup(func() { s.kubectl("delete", "storageclass", empty) })
	s.awaitMessage(v1.ConditionReconciling, "unbound")
	s.patch(`{"storage": {"className": "local"}}`)
	s.awaitClaims(ofThree("data", "local", "1Gi")...)

	const sizes = `"size": "400Mi", "growTo": "800Mi", "wal": {"size": "1Gi"}`
	withOneSwitchover(`{"storage": {"className": "`+class+`", `+sizes+`}}`,
		slices.Concat(ofThree("data", class, "400Mi"), ofThree("wal", "local", "1Gi")))

	// The data would not fit into what the spec says.
	for range 9 {
		s.addBallast(45)
		wait.For(t, "room", func() error {
			for _, pod := range []string{"shop-0", "shop-1", "shop-2"} {
				table := strings.Fields(s.kubectl("exec", pod, "--", "df", "-Pm", "/howdah/data"))
				if free, _ := strconv.Atoi(table[len(table)-3]); free < 60 {
					return fmt.Errorf("%s has %d MiB free", pod, free)
				}
			}
			return nil
		})
	}
	s.awaitClaims(slices.Concat(ofThree("data", class, "600Mi"), ofThree("wal", "local", "1Gi"))...)
	load.Verify()

	// A size that the driver never gives is taken back too.
	s.patch(`{"storage": {"size": "5Gi", "growTo": "5Gi"}}`)
	s.awaitCondition(v1.ConditionReconciling, "Resizing")
	s.patch(`{"storage": {"size": "600Mi", "growTo": null}}`)
	s.awaitClaims(slices.Concat(ofThree("data", class, "601Mi"), ofThree("wal", "local", "1Gi"))...)

	// The leader loses its pod while its WAL is on a volume that the spec no longer has.
	s.write("DROP TABLE ballast")
	s.patch(`{"storage": {"className": "local", "wal": null}, "failover": {"paused": true}}`)
	s.awaitField("statefulset/shop", "{.spec.volumeClaimTemplates[*].metadata.name}", "data")
	s.kubectl("delete", "pod", "shop-1")
	s.await("shop-1 to be back on its own volumes", func(status v1.PostgresqlStatus) bool {
		return status.Leader != "" && len(status.Members) == 3 && status.Members[1].Role != "unknown"
	})
	s.patch(`{"failover": {"paused": false}}`)
	s.awaitClaims(ofThree("data", "local", "601Mi")...)
	load.Verify()
	s.awaitSQL(s.secret("app", "uri"), "current_setting('max_wal_size')", "150MB")
}

func TestAClusterOfOneShrinks(t *testing.T) {
	t.Parallel()
	s := newNamespace(t)
	s.apply(strings.Replace(example(t, quickRollout), "instances: 3", "instances: 1", 1))
	s.awaitRunning()
	load := s.load()
	s.addBallast(200)
	s.patch(`{"storage": {"size": "256Mi"}}`)
	s.awaitCondition(v1.ConditionStalled, "DataDoesNotFit")
	s.awaitField("pvc", "{.items[*].spec.resources.requests.storage}", "1Gi")

	s.patch(`{"storage": {"size": "512Mi"}}`)
	s.awaitClaims("data-shop-0=local=512Mi")
	load.Verify()
	if term := s.resource().Status.Term; term != 3 {
		t.Errorf("two switchovers have led to term %d", term)
	}
	s.awaitSQL(s.secret("app", "uri"), "SELECT count(*) FROM ballast", "25600")
	s.awaitSQL(s.secret("app", "uri"), "current_setting('max_wal_size')", "128MB")
}
