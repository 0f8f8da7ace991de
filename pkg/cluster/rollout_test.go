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
)

// scene is three healthy members, of which shop-1 leads.
type scene struct {
	resource *v1.Postgresql
	pods     []corev1.Pod
	reports  []report.Member
	inputs   string
	image    string
}

func newScene() *scene {
	s := &scene{resource: &v1.Postgresql{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}, inputs: "old", image: "agent:1"}
	s.resource.Default()
	s.resource.Status.ObservedGeneration = 1
	for _, name := range s.resource.MemberNames() {
		s.pods = append(s.pods, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: map[string]string{build.InputsAnnotation: s.inputs, build.AgentImageAnnotation: s.image}},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
		})
		s.reports = append(s.reports, report.Member{Format: report.Format, Name: name, Term: 4, Leader: "shop-1", Role: report.Standby, Streaming: true, Needed: []string{"shop-1"}})
	}
	s.reports[1].Role, s.reports[1].Streaming = report.Primary, false
	s.reports[1].Leading = &report.Leading{Commits: true, Published: true, Standbys: []report.Replica{{Name: "shop-0", Streaming: true, Voter: true}, {Name: "shop-2", Streaming: true, Voter: true}}}
	return s
}

func (s *scene) view() *view {
	reports, v := map[string]string{}, &view{}
	for _, r := range s.reports {
		data, _ := json.Marshal(r)
		reports[r.Name] = string(data)
	}
	v.fill(s.resource, s.pods, nil, reports)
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

func TestNextStep(t *testing.T) {
	nightly := []v1.MaintenanceWindow{{Start: "02:00", Duration: metav1.Duration{Duration: time.Hour}}}
	for name, test := range map[string]struct {
		arrange func(*scene)
		act     act
		subject string
	}{
		"nothing to do":              {func(*scene) {}, hold, ""},
		"a standby goes first":       {func(s *scene) { s.update() }, replacePod, "shop-2"},
		"the leader goes last":       {func(s *scene) { s.update(0, 2) }, replacePod, "shop-1"},
		"a lagging member holds all": {func(s *scene) { s.update(2); s.reports[2].Streaming = false }, hold, "WaitingForMember"},
		"a pause holds all":          {func(s *scene) { s.update(); s.resource.Spec.Failover.Paused = true }, hold, "Paused"},
		"a window holds a restart":   {func(s *scene) { s.update(); s.resource.Spec.MaintenanceWindows = nightly }, hold, "WaitingForWindow"},
		"a restart that was asked for ignores the window": {func(s *scene) {
			s.resource.Spec.MaintenanceWindows, s.resource.Annotations = nightly, map[string]string{v1.AnnotationRestart: "all/1"}
			s.reports[0].Started, s.reports[1].Started, s.reports[2].Started = "a", "b", "c"
			s.resource.Status.Requests = takeRequests(s.resource, s.view())
			s.reports[2].Started = "d"
		}, restartInPlace, "shop-0"},
		"a window does not hold an agent": {func(s *scene) {
			s.image, s.resource.Spec.MaintenanceWindows = "agent:2", nightly
		}, replaceAgent, "shop-2"},
		"a revert heals a stuck pod at any hour": {func(s *scene) {
			s.update(1, 2)
			s.pods[0].Status, s.resource.Spec.MaintenanceWindows = corev1.PodStatus{Phase: corev1.PodPending}, nightly
		}, replacePod, "shop-0"},
		"a revert heals a pod that runs and does not serve": {func(s *scene) {
			s.update(1, 2)
			s.reports[0].Role, s.reports[0].Streaming = report.Stopped, false
		}, replacePod, "shop-0"},
		"pods with a failing sidecar go one at a time": {func(s *scene) {
			s.update()
			for i := range s.pods {
				s.pods[i].Status = corev1.PodStatus{
					Phase: corev1.PodRunning, InitContainerStatuses: []corev1.ContainerStatus{{Name: layout.AgentContainer, Ready: true}},
					ContainerStatuses: []corev1.ContainerStatus{{Name: layout.PostgresContainer, State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}, {Name: "sidecar"}},
				}
			}
			s.pods[2].DeletionTimestamp = &metav1.Time{}
		}, hold, "WaitingForMember"},
		"an async leader moves before its agent is replaced": {func(s *scene) {
			s.pods[1].Annotations[build.AgentImageAnnotation], s.resource.Spec.Durability.Mode = "agent:0", v1.DurabilityAsync
		}, switchOver, "shop-0"},
		"the leader moves before a scale down": {func(s *scene) { s.resource.Spec.Instances = 1 }, switchOver, "shop-0"},
		"refused settings stop restarts": {func(s *scene) {
			s.reports[0].PendingRestart, s.reports[2].Rejected = []string{"shared_buffers"}, "no"
		}, hold, "WaitingForMember"},
	} {
		s := newScene()
		test.arrange(s)
		v := s.view()
		got := nextStep(s.resource, v, &findings{inputs: s.inputs}, s.image, sizeFor(s.resource, v), friday)
		subject := string(got.Reason)
		if got.member != nil {
			subject = got.member.name
		}
		if got.act != test.act || subject != test.subject {
			t.Errorf("%s: got %d on %q (%s)", name, got.act, subject, got.Message)
		}
	}
}

func TestWindowsKnowDaysZonesAndMidnight(t *testing.T) {
	for want, window := range map[string]v1.MaintenanceWindow{
		"2026-12-25T12:00:00Z": {Days: []v1.Weekday{"Thu"}, Start: "23:00", Duration: metav1.Duration{Duration: 14 * time.Hour}},
		"2026-12-28T01:30:00Z": {Days: []v1.Weekday{"Mon"}, Start: "2:30", Duration: metav1.Duration{Duration: time.Hour}, TimeZone: "Europe/Berlin"},
		"2027-01-01T11:00:00Z": {Days: []v1.Weekday{"Fri"}, Start: "11:00", Duration: metav1.Duration{Duration: time.Hour}},
	} {
		if got := nextWindow([]v1.MaintenanceWindow{window}, friday).UTC().Format(time.RFC3339); got != want {
			t.Errorf("%+v opens at %s, want %s", window, got, want)
		}
	}
}
