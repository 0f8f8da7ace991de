package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/kube"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// These tests are about what outlives a resource, a pod or a namespace. The API server runs
// no controllers, so they play the StatefulSet, the garbage collector and the agents.

const (
	ownLabels   = "app.kubernetes.io/instance: shop, app.kubernetes.io/managed-by: howdah"
	withStorage = "backup: {storages: [{name: a, volume: {claimName: c}}]}"
)

func (b *bench) desiredState() desired.State {
	b.t.Helper()
	var secret corev1.Secret
	b.must(b.get(layout.Desired("shop"), &secret))
	state, err := desired.Decode(secret.Data[layout.StateKey])
	b.must(err)
	return state
}

func (b *bench) addClaim(member string) *corev1.PersistentVolumeClaim {
	b.t.Helper()
	b.create(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data-%s, labels: {%s}},
		spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}}`, member, ownLabels))
	claim := &corev1.PersistentVolumeClaim{}
	b.must(b.get("data-"+member, claim))
	return claim
}

// runMember makes a ready pod, and has it report.
func (b *bench) runMember(self report.Member) *corev1.Pod {
	b.t.Helper()
	var set appsv1.StatefulSet
	b.must(b.get("shop", &set))
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Namespace, pod.Name = b.namespace, self.Name
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: layout.DataVolume})
	b.must(b.Client.Create(b.t.Context(), pod))
	pod.Status = corev1.PodStatus{
		Phase: corev1.PodRunning, PodIP: "10.0.0.7", Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
	b.must(b.Client.Status().Update(b.t.Context(), pod))

	self.Format, self.Pod, self.Term, self.Born = report.Format, string(pod.UID), 1, true
	value, err := json.Marshal(self)
	b.must(err)
	b.patch(&corev1.ConfigMap{}, layout.Reports("shop"), fmt.Sprintf(`{"data": {%q: %q}}`, self.Name, value))
	return pod
}

// runLeader has shop-0 lead, with the present desired state.
func (b *bench) runLeader() *corev1.Pod {
	b.t.Helper()
	pod := b.runMember(report.Member{
		Name: "shop-0", Role: report.Primary, Leader: "shop-0", Revision: b.desiredState().Revision(),
		Leading: &report.Leading{Commits: true, Published: true},
	})
	b.await("shop", "a leader", func(s *v1.PostgresqlStatus) bool { return s.Leader == "shop-0" && s.Origin.Accepted })
	return pod
}

// deleteResource deletes the resource with all that the garbage collector would.
func (b *bench) deleteResource() {
	b.t.Helper()
	b.stop()
	b.must(b.Client.Delete(b.t.Context(), b.object(resourceOf("shop", ""))))
	for _, object := range b.objects() {
		if len(object.OwnerReferences) > 0 || object.Kind == "Pod" {
			b.must(client.IgnoreNotFound(b.Client.Delete(b.t.Context(), &object)))
		}
	}
}

func (b *bench) applyAgain(spec string) {
	b.t.Helper()
	b.deleteResource()
	b.create(resourceOf("shop", spec))
	b.start()
	b.awaitSeen()
}

func (b *bench) annotate(annotation, value string) v1.RequestStatus {
	b.t.Helper()
	patch := fmt.Appendf(nil, `{"metadata": {"annotations": {%q: %q}}}`, annotation, value)
	b.must(b.Client.Patch(b.t.Context(), b.object(resourceOf("shop", "")), client.RawPatch(types.MergePatchType, patch)))
	var request v1.RequestStatus
	b.await("shop", value+" to be taken up", func(s *v1.PostgresqlStatus) bool {
		at := slices.IndexFunc(s.Requests, func(r v1.RequestStatus) bool { return r.Annotation == annotation && r.Value == value })
		if at >= 0 {
			request = s.Requests[at]
		}
		return at >= 0
	})
	return request
}

func (b *bench) requestBackup(name, labels string) {
	b.t.Helper()
	b.create(fmt.Sprintf("{apiVersion: howdah.dev/v1, kind: PostgresqlBackup, metadata: {name: %s, labels: {%s}}, spec: {cluster: shop}}", name, labels))
}

func (b *bench) awaitBackup(name string, phase v1.WorkPhase) *v1.PostgresqlBackup {
	b.t.Helper()
	backup := &v1.PostgresqlBackup{}
	wait.For(b.t, fmt.Sprintf("the backup %s to be %s", name, phase), func() error {
		if b.must(b.get(name, backup)); backup.Status.Phase != phase {
			return fmt.Errorf("it is %+v", backup.Status)
		}
		return nil
	})
	return backup
}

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
		if b.applyAgain(spec); b.desiredState().Origin.Unproven != unproven {
			b.t.Errorf("with %q the members are told %+v", spec, b.desiredState().Origin)
		}
	}

	b.applyAgain("source: {backup: {volume: {claimName: c}}}")
	b.runMember(report.Member{Name: "shop-1", Role: report.Stopped, Reason: string(ha.ReasonSourceMismatch)})
	b.awaitStalled("shop", "data that began as the backups of shop in the claim c up to 2027-01-31T09:00:00Z")
}

func aClusterOfTheFirstReleaseIsLeftAsItIs(b *bench) {
	b.create(resourceOf("shop", "source: {backup: {volume: {claimName: c}}, standby: true}"))
	b.create("{apiVersion: v1, kind: ConfigMap, metadata: {name: shop-record, labels: {" + ownLabels + "}}}")
	b.create("{apiVersion: v1, kind: Secret, metadata: {name: shop.gone, labels: {" + ownLabels + ", howdah.dev/user: gone}}}")
	b.addClaim("shop-0")
	status := client.RawPatch(types.MergePatchType, []byte(`{"status": {"observedGeneration": 1, "term": 3}}`))
	b.must(b.Client.Status().Patch(b.t.Context(), b.object(resourceOf("shop", "")), status))
	b.start()
	b.awaitSeen()
	if state, image := b.desiredState(), b.postgresImage(); state.Origin.Unproven || image != "postgres:18" {
		b.t.Errorf("it has the origin %+v and the image %s", state.Origin, image)
	}
	b.runLeader()
	b.await("shop", "a warning that it is no standby", func(s *v1.PostgresqlStatus) bool {
		return len(s.Notices) == 1 && s.Notices[0].Warning && strings.Contains(s.Notices[0].Message, "takes writes")
	})
	b.expectShielded(map[string]client.Object{"shop.gone": &corev1.Secret{}, "data-shop-0": &corev1.PersistentVolumeClaim{}})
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
	b.patch(&corev1.ConfigMap{}, "shop-record", fmt.Sprintf(`{"metadata": {"annotations": {%q: "earlier:{version}"}}}`, build.ImageAnnotation))
	if b.applyAgain(""); b.postgresImage() != "earlier:18" {
		b.t.Errorf("volumes of an earlier default have %s", b.postgresImage())
	}
}

func (b *bench) expectShielded(objects map[string]client.Object) {
	b.t.Helper()
	for name, object := range objects {
		wait.For(b.t, name+" to be shielded", func() error {
			b.must(b.get(name, object))
			got := object.GetAnnotations()
			if got["argocd.argoproj.io/sync-options"] != "Prune=false,Delete=false" || got["kustomize.toolkit.fluxcd.io/prune"] != "disabled" {
				return fmt.Errorf("it has %v", got)
			}
			return nil
		})
	}
}

func whatIsKeptIsShielded(b *bench) {
	b.create("{apiVersion: v1, kind: Secret, metadata: {name: shop.own}, stringData: {password: p}}")
	b.create(`{apiVersion: v1, kind: Secret, metadata: {name: shop.git, annotations: {argocd.argoproj.io/sync-options: Replace=true}},
		stringData: {password: p}}`)
	b.create(resourceOf("shop", "users: [{name: app}, {name: own}, {name: git}]"))
	b.start()
	b.awaitSeen()
	b.addClaim("shop-0")
	b.expectShielded(map[string]client.Object{
		"shop-keys": &corev1.Secret{}, "shop.app": &corev1.Secret{}, "shop.own": &corev1.Secret{}, "shop.postgres": &corev1.Secret{},
		"shop-record": &corev1.ConfigMap{}, "shop-members": &corev1.ConfigMap{}, "data-shop-0": &corev1.PersistentVolumeClaim{},
	})
	b.awaitQuiet()
	var fromGit corev1.Secret
	if b.must(b.get("shop.git", &fromGit)); fromGit.Annotations["argocd.argoproj.io/sync-options"] != "Replace=true" {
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
	b.patch(&kube.Endpoints{}, "shop", `{"subsets": [{"addresses": [{"ip": "10.0.0.7", `+target+`}], "ports": [{"port": 5432}]}]}`)
	addresses := func() int {
		slice, endpoints := &discoveryv1.EndpointSlice{}, &kube.Endpoints{}
		b.must(errors.Join(b.get("shop", slice), b.get("shop", endpoints)))
		return len(slice.Endpoints) + len(endpoints.Subsets)
	}
	// A hibernating cluster gets no pause, and its pod is still there.
	b.must(b.setSpec("hibernate: true"))
	b.awaitSeen()
	if b.awaitQuiet(); addresses() != 2 {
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
		return fmt.Sprintf("external: {host: localhost, port: %d, username: %s, password: %[2]s}", port, "{secretKeyRef: {name: admin}}")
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
	if !copied.Home.Differs(original.Home) || strings.Contains(copied.Internal.CA, original.Internal.CA) || copied.Server.CA != original.Server.CA {
		b.t.Error("the copy has its original's home or internal CA, or clients must trust another CA")
	}
}
