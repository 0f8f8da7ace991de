package cluster

import (
	"encoding/json"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/rollout"
)

// scene is three healthy members, of which shop-1 leads.
type scene struct {
	resource *v1.Postgresql
	pods     []corev1.Pod
	claims   []corev1.PersistentVolumeClaim
	reports  []report.Member
	inputs   string
	image    string
	// operations are as the last pass has left them.
	operations operations
}

func newScene() *scene {
	s := &scene{resource: &v1.Postgresql{}, inputs: "old", image: "agent:1"}
	s.resource.Name = "shop"
	s.resource.Default()
	s.resource.Status.ObservedGeneration = 1
	for _, name := range s.resource.MemberNames() {
		annotations := map[string]string{build.InputsAnnotation: s.inputs, build.AgentImageAnnotation: s.image}
		s.pods = append(s.pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
			Status:     readyStatus(),
		})
		s.reports = append(s.reports, report.Member{
			Format:    report.Format,
			Name:      name,
			Term:      4,
			Leader:    "shop-1",
			Role:      report.Standby,
			Streaming: true,
			Needed:    []string{"shop-1"},
		})
	}
	s.reports[1].Role, s.reports[1].Streaming = report.Primary, false
	s.reports[1].Leading = &report.Leading{Commits: true, Published: true, Standbys: []report.Replica{
		{Name: "shop-0", Streaming: true, Voter: true},
		{Name: "shop-2", Streaming: true, Voter: true},
	}}
	return s
}

func (s *scene) view() *view {
	reports, v := map[string]string{}, &view{operations: s.operations}
	for _, r := range s.reports {
		data, _ := json.Marshal(r)
		reports[r.Name] = string(data)
	}
	v.fill(s.resource, s.pods, s.claims, reports)
	return v
}

func (s *scene) update(ordinals ...int) {
	s.inputs = "new"
	for _, ordinal := range ordinals {
		s.pods[ordinal].Annotations[build.InputsAnnotation] = s.inputs
	}
}

// friday is noon in UTC.
var friday = time.Date(2026, 12, 25, 12, 0, 0, 0, time.UTC)

func (s *scene) nextStep() rollout.Step {
	v := s.view()
	cluster := build.Cluster{Postgresql: s.resource}
	return nextStep(cluster, v, &findings{inputs: s.inputs}, s.image, sizeFor(s.resource, v), friday)
}

// stepCase expects an act on a member. For a Hold, the subject is the reason.
type stepCase struct {
	arrange func(*scene)
	act     rollout.Act
	subject string
}

func expectSteps(t *testing.T, cases map[string]stepCase) {
	t.Helper()
	for name, test := range cases {
		s := newScene()
		test.arrange(s)
		got := s.nextStep()
		subject := string(got.Reason)
		if got.Member != nil {
			subject = got.Member.Name
		}
		if got.Act != test.act || subject != test.subject {
			t.Errorf("%s: got %d on %q (%s)", name, got.Act, subject, got.Message)
		}
	}
}

func TestNextStep(t *testing.T) {
	nightly := []v1.MaintenanceWindow{{Start: "02:00", Duration: metav1.Duration{Duration: time.Hour}}}
	started := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	expectSteps(t, map[string]stepCase{
		"nothing to do":        {func(*scene) {}, rollout.Hold, ""},
		"a standby goes first": {func(s *scene) { s.update() }, rollout.ReplacePod, "shop-2"},
		"the leader goes last": {func(s *scene) { s.update(0, 2) }, rollout.ReplacePod, "shop-1"},
		"a lagging member holds all": {func(s *scene) {
			s.update(2)
			s.reports[2].Streaming = false
		}, rollout.Hold, "WaitingForMember"},
		"a pause holds all": {func(s *scene) {
			s.update()
			s.resource.Spec.Failover.Paused = true
		}, rollout.Hold, "Paused"},
		"a window holds a restart": {func(s *scene) {
			s.update()
			s.resource.Spec.MaintenanceWindows = nightly
		}, rollout.Hold, "WaitingForWindow"},
		"a restart that was asked for ignores the window": {func(s *scene) {
			s.resource.Spec.MaintenanceWindows = nightly
			s.resource.Annotations = map[string]string{v1.AnnotationRestart: "all/1"}
			for i, started := range []string{"a", "b", "c"} {
				s.reports[i].Started = started
			}
			s.pass(friday)
			s.pass(friday)
			s.reports[2].Started = "d"
		}, rollout.RestartInPlace, "shop-0"},
		"a window does not hold an agent": {func(s *scene) {
			s.image, s.resource.Spec.MaintenanceWindows = "agent:2", nightly
		}, rollout.ReplaceAgent, "shop-2"},
		"an agent that the kubelet has not restarted holds the next": {func(s *scene) {
			s.image = "agent:2"
			s.pods[2].Annotations[build.AgentImageAnnotation] = s.image
			s.pods[2].Annotations[replacedAgentAnnotation] = "old"
			old := corev1.ContainerStatus{Name: layout.AgentContainer, ContainerID: "old"}
			s.pods[2].Status.InitContainerStatuses = []corev1.ContainerStatus{old}
		}, rollout.Hold, "WaitingForMember"},
		"a revert heals a stuck pod at any hour": {func(s *scene) {
			s.update(1, 2)
			s.pods[0].Status, s.resource.Spec.MaintenanceWindows = corev1.PodStatus{Phase: corev1.PodPending}, nightly
		}, rollout.ReplacePod, "shop-0"},
		"a revert heals a pod that runs and does not serve": {func(s *scene) {
			s.update(1, 2)
			s.reports[0].Role, s.reports[0].Streaming = report.Stopped, false
		}, rollout.ReplacePod, "shop-0"},
		"pods with a failing sidecar go one at a time": {func(s *scene) {
			s.update()
			for i := range s.pods {
				s.pods[i].Status = corev1.PodStatus{
					Phase:                 corev1.PodRunning,
					InitContainerStatuses: []corev1.ContainerStatus{{Name: layout.AgentContainer, Ready: true}},
					ContainerStatuses: []corev1.ContainerStatus{
						{Name: layout.PostgresContainer, State: started}, {Name: "sidecar"},
					},
				}
			}
			s.pods[2].DeletionTimestamp = &metav1.Time{}
		}, rollout.Hold, "WaitingForMember"},
		"an async leader moves before its agent is replaced": {func(s *scene) {
			s.pods[1].Annotations[build.AgentImageAnnotation] = "agent:0"
			s.resource.Spec.Durability.Mode = v1.DurabilityAsync
		}, rollout.SwitchOver, "shop-0"},
		"the leader moves before a scale down": {func(s *scene) {
			s.resource.Spec.Instances = 1
		}, rollout.SwitchOver, "shop-0"},
		"refused settings stop restarts": {func(s *scene) {
			s.reports[0].PendingRestart, s.reports[2].Rejected = []string{"shared_buffers"}, "no"
		}, rollout.Hold, "WaitingForMember"},
	})
}
