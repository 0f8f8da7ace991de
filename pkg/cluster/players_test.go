package cluster

import (
	"encoding/json"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// The API server runs no controllers, so the tests play the StatefulSet, the garbage collector and the agents.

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

// podOf gives the pod that the StatefulSet would make.
func (b *bench) podOf(name string) *corev1.Pod {
	b.t.Helper()
	var set appsv1.StatefulSet
	b.must(b.get("shop", &set))
	pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
	pod.Namespace, pod.Name = b.namespace, name
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: layout.DataVolume})
	return pod
}

func readyStatus() corev1.PodStatus {
	return corev1.PodStatus{
		Phase:      corev1.PodRunning,
		PodIP:      "10.0.0.7",
		Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}},
	}
}

// runMember makes a ready pod, and has it report.
func (b *bench) runMember(self report.Member) *corev1.Pod {
	b.t.Helper()
	pod := b.podOf(self.Name)
	b.must(b.Client.Create(b.t.Context(), pod))
	pod.Status = readyStatus()
	b.must(b.Client.Status().Update(b.t.Context(), pod))

	self.Format = report.Format
	self.Pod = string(pod.UID)
	self.Term = 1
	self.Born = true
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

// runAlone makes a cluster of one member that is well, so that any rollout may begin.
func (b *bench) runAlone(spec string) *corev1.Pod {
	b.t.Helper()
	b.create(resourceOf("shop", "instances: 1, "+spec))
	b.start()
	b.await("shop", "the first pass", func(*v1.PostgresqlStatus) bool { return true })
	b.observeSet()
	return b.runLeader()
}

// observeSet plays the controller of StatefulSets, for which the replacement of a pod waits.
func (b *bench) observeSet() {
	b.t.Helper()
	var set appsv1.StatefulSet
	b.must(b.get("shop", &set))
	set.Status.ObservedGeneration = set.Generation
	b.must(b.Client.Status().Update(b.t.Context(), &set))
}

func (b *bench) expectUntouched(pod *corev1.Pod) {
	b.t.Helper()
	b.awaitQuiet()
	var present corev1.Pod
	b.must(b.get(pod.Name, &present))
	if present.DeletionTimestamp != nil || !equality.Semantic.DeepEqual(present.Spec, pod.Spec) {
		b.t.Errorf("the pod was changed to %+v", present)
	}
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
	b.must(
		b.Client.Patch(b.t.Context(), b.object(resourceOf("shop", "")), client.RawPatch(types.MergePatchType, patch)),
	)
	var request v1.RequestStatus
	b.await("shop", value+" to be taken up", func(s *v1.PostgresqlStatus) bool {
		at := slices.IndexFunc(s.Requests, func(r v1.RequestStatus) bool {
			return r.Annotation == annotation && r.Value == value
		})
		if at >= 0 {
			request = s.Requests[at]
		}
		return at >= 0
	})
	return request
}

func (b *bench) requestBackup(name, labels string) {
	b.t.Helper()
	b.create(fmt.Sprintf(`{apiVersion: howdah.dev/v1, kind: PostgresqlBackup,
		metadata: {name: %s, labels: {%s}}, spec: {cluster: shop}}`, name, labels))
}

func (b *bench) awaitBackup(name string, phase v1.WorkPhase) *v1.PostgresqlBackup {
	b.t.Helper()
	backup := &v1.PostgresqlBackup{}
	wait.For(b.t, fmt.Sprintf("the backup %s to be %s", name, phase), func() error {
		b.must(b.get(name, backup))
		if backup.Status.Phase != phase {
			return fmt.Errorf("it is %+v", backup.Status)
		}
		return nil
	})
	return backup
}
