package cluster

import (
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/kube"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// These tests are about what outlives a resource, a pod or a namespace.

const (
	ownLabels   = "app.kubernetes.io/instance: shop, app.kubernetes.io/managed-by: howdah"
	withStorage = "backup: {storages: [{name: a, volume: {claimName: c}}]}"
)

func aSourceMustHaveMadeKeptVolumes(b *bench) {
	const atNine = "source: {backup: {volume: {claimName: c}, target: {time: '2027-01-31T09:00:00Z'}}}"
	b.create(resourceOf("shop", atNine))
	b.start()
	b.awaitSeen()
	b.runLeader()
	b.awaitQuiet()
	for spec, unproven := range map[string]bool{
		"":     false,
		atNine: false,
		"source: {backup: {volume: {claimName: c}, target: {time: '2027-01-31 10:00:00+01'}}}": false,
		"source: {backup: {volume: {claimName: c}, target: {time: '2027-01-31T08:00:00Z'}}}":   true,
		"source: {backup: {volume: {claimName: c}}}":                                           true,
		"source: {backup: {volume: {claimName: c}}, standby: true}":                            true,
	} {
		b.applyAgain(spec)
		if b.desiredState().Origin.Unproven != unproven {
			b.t.Errorf("with %q the members are told %+v", spec, b.desiredState().Origin)
		}
	}

	b.applyAgain("source: {backup: {volume: {claimName: c}}}")
	b.runMember(report.Member{Name: "shop-1", Role: report.Stopped, Reason: string(ha.ReasonSourceMismatch)})
	b.awaitStalled("shop", "data that began as the backups of shop in the claim c up to 2027-01-31T09:00:00Z")
}

func aClusterOfTheFirstReleaseIsLeftAsItIs(b *bench) {
	b.create(resourceOf("shop", "source: {backup: {volume: {claimName: c}}, standby: true}"))
	b.create(labelledObject("v1", "ConfigMap", "shop-record", ownLabels))
	b.create(labelledObject("v1", "Secret", "shop.gone", ownLabels+", howdah.dev/user: gone"))
	b.addClaim("shop-0")
	status := client.RawPatch(types.MergePatchType, []byte(`{"status": {"observedGeneration": 1, "term": 3}}`))
	b.must(b.Client.Status().Patch(b.t.Context(), b.object(resourceOf("shop", "")), status))
	b.start()
	b.awaitSeen()
	if state, image := b.desiredState(), b.postgresImage(); state.Origin.Unproven || image != "postgres:18" {
		b.t.Errorf("it has the origin %+v and the image %s", state.Origin, image)
	}
	b.runLeader()
	if source := b.desiredState().Source; !source.Standby || source.Storage == nil {
		b.t.Errorf("it takes writes, and is told to follow %+v", source)
	}
	b.expectShielded(
		map[string]client.Object{"shop.gone": &corev1.Secret{}, "data-shop-0": &corev1.PersistentVolumeClaim{}},
	)
}

func (b *bench) postgresImage() string {
	b.t.Helper()
	var set appsv1.StatefulSet
	b.must(b.get("shop", &set))
	return set.Spec.Template.Spec.Containers[0].Image
}

func aClusterKeepsItsImage(b *bench) {
	b.create(resourceOf("shop", ""))
	b.start()
	b.awaitSeen()
	if image := b.postgresImage(); image != "docker.io/library/postgres:18-trixie" {
		b.t.Errorf("a new cluster has %s", image)
	}
	b.stop()
	b.patch(&corev1.ConfigMap{}, "shop-record",
		fmt.Sprintf(`{"metadata": {"annotations": {%q: "earlier:{version}"}}}`, build.ImageAnnotation))
	b.applyAgain("")
	if b.postgresImage() != "earlier:18" {
		b.t.Errorf("volumes of an earlier default have %s", b.postgresImage())
	}
}

func (b *bench) expectShielded(objects map[string]client.Object) {
	b.t.Helper()
	for name, object := range objects {
		wait.For(b.t, name+" to be shielded", func() error {
			b.must(b.get(name, object))
			got := object.GetAnnotations()
			fromArgo := got["argocd.argoproj.io/sync-options"] == "Prune=false,Delete=false"
			fromFlux := got["kustomize.toolkit.fluxcd.io/prune"] == "disabled"
			if !fromArgo || !fromFlux {
				return fmt.Errorf("it has %v", got)
			}
			return nil
		})
	}
}

func whatIsKeptIsShielded(b *bench) {
	b.create("{apiVersion: v1, kind: Secret, metadata: {name: shop.own}, stringData: {password: p}}")
	b.create(`{apiVersion: v1, kind: Secret, metadata: {name: shop.git,
		annotations: {argocd.argoproj.io/sync-options: Replace=true}},
		stringData: {password: p}}`)
	b.create(resourceOf("shop", "users: [{name: app}, {name: own}, {name: git}]"))
	b.start()
	b.awaitSeen()
	b.addClaim("shop-0")
	b.expectShielded(map[string]client.Object{
		"shop-keys":     &corev1.Secret{},
		"shop.app":      &corev1.Secret{},
		"shop.own":      &corev1.Secret{},
		"shop.postgres": &corev1.Secret{},
		"shop-record":   &corev1.ConfigMap{},
		"shop-members":  &corev1.ConfigMap{},
		"data-shop-0":   &corev1.PersistentVolumeClaim{},
	})
	b.awaitQuiet()
	var fromGit corev1.Secret
	b.must(b.get("shop.git", &fromGit))
	if fromGit.Annotations["argocd.argoproj.io/sync-options"] != "Replace=true" {
		b.t.Errorf("a Secret from Git has %v", fromGit.Annotations)
	}
}

func anAddressGoesWithItsPod(b *bench) {
	b.create(resourceOf("shop", ""))
	b.start()
	b.awaitSeen()
	pod := b.runLeader()
	target := fmt.Sprintf(`"targetRef": {"kind": "Pod", "name": %q, "uid": %q}`, pod.Name, pod.UID)
	b.patch(&discoveryv1.EndpointSlice{}, "shop", `{"endpoints": [{"addresses": ["10.0.0.7"], `+target+`}]}`)
	b.patch(&kube.Endpoints{}, "shop",
		`{"subsets": [{"addresses": [{"ip": "10.0.0.7", `+target+`}], "ports": [{"port": 5432}]}]}`)
	addresses := func() int {
		slice, endpoints := &discoveryv1.EndpointSlice{}, &kube.Endpoints{}
		b.must(b.get("shop", slice))
		b.must(b.get("shop", endpoints))
		return len(slice.Endpoints) + len(endpoints.Subsets)
	}
	// A hibernating cluster gets no pause, and its pod is still there.
	b.must(b.setSpec("hibernate: true"))
	b.awaitSeen()
	b.awaitQuiet()
	if addresses() != 2 {
		b.t.Fatal("the address of a pod that runs was taken out")
	}
	b.must(b.setSpec(""))
	b.must(b.Client.Delete(b.t.Context(), pod))
	wait.For(b.t, "the address to go", func() error {
		if left := addresses(); left > 0 {
			return fmt.Errorf("%d objects have it", left)
		}
		return nil
	})
}

// copyKeys gives another namespace with a copy of this one's keys.
func (b *bench) copyKeys() *bench {
	b.t.Helper()
	var keys corev1.Secret
	b.must(b.get("shop-keys", &keys))
	staging := newBench(b.t, b.Server)
	keys.ObjectMeta = metav1.ObjectMeta{Namespace: staging.namespace, Name: keys.Name, Labels: keys.Labels}
	b.must(b.Client.Create(b.t.Context(), &keys))
	return staging
}

func aCopyLeavesItsOriginalsServerAlone(b *bench) {
	const login = "{apiVersion: v1, kind: Secret, metadata: {name: admin}, stringData: {username: u, password: p}}"
	external := func(port int) string {
		return fmt.Sprintf("external: {host: localhost, port: %d, username: %s, password: %[2]s}", port,
			"{secretKeyRef: {name: admin}}")
	}
	triesToConnect := func(s *v1.PostgresqlStatus) bool {
		ready := meta.FindStatusCondition(s.Conditions, v1.ConditionReady)
		return ready != nil && ready.Reason == "ConnectionFailed"
	}
	first, second := porttest.Free(b.t, "127.0.0.1"), porttest.Free(b.t, "127.0.0.1")
	b.create(login)
	b.create(resourceOf("shop", external(first)))
	b.start()
	b.await("shop", "the original to connect", triesToConnect)
	staging := b.copyKeys()
	staging.create(login)
	staging.create(resourceOf("shop", external(first)))
	staging.start()
	staging.awaitStalled("shop", "its original's server")
	b.must(staging.setSpec(external(second)))
	staging.await("shop", "the copy to connect elsewhere", triesToConnect)
}

func aCopyGetsItsOwnInternalCA(b *bench) {
	b.create(resourceOf("shop", ""))
	b.start()
	b.awaitSeen()
	staging := b.copyKeys()
	staging.create(resourceOf("shop", ""))
	staging.start()
	staging.awaitSeen()
	original, copied := b.desiredState(), staging.desiredState()
	if !copied.Home.Differs(original.Home) || strings.Contains(copied.Internal.CA, original.Internal.CA) {
		b.t.Error("the copy has its original's home or internal CA")
	}
	if copied.Server.CA != original.Server.CA {
		b.t.Error("clients must trust another CA")
	}
}
