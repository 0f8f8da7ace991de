package health

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// reported has the members store what they now say.
func reported(s *scene) {
	s.Reports = map[string]string{}
	for _, m := range s.pass.Members {
		if m.Report != nil {
			m.Report.Format = report.Format
			encoded, _ := json.Marshal(m.Report)
			s.Reports[m.Name] = string(encoded)
		}
	}
}

// waiting has a container wait to be started.
func waiting(ordinal int, container, reason, message string) func(*scene) {
	return func(s *scene) {
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}}
		status := corev1.ContainerStatus{Name: container, Image: "mirror/postgres:typo", State: state}
		s.pod(ordinal).Status = corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{status}}
	}
}

// ended gives the postgres container, which otherwise runs, a last end.
func ended(ordinal int, reason string, ago time.Duration) func(*scene) {
	return func(s *scene) {
		status := &s.pod(ordinal).Status
		if len(status.ContainerStatuses) == 0 {
			running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
			status.ContainerStatuses = []corev1.ContainerStatus{{Name: layout.PostgresContainer, State: running}}
		}
		status.ContainerStatuses[0].LastTerminationState.Terminated = &corev1.ContainerStateTerminated{
			Reason: reason, ExitCode: 137, FinishedAt: metav1.NewTime(s.Time.Add(-ago)), Message: "PLANTED",
		}
	}
}

// downFor has a member's PostgreSQL stopped, while its agent gives a reason.
func downFor(ordinal int, reason ha.ReasonCode) func(*scene) {
	return all(says(ordinal, reason), func(s *scene) {
		s.report(ordinal).Role = report.Stopped
		s.report(ordinal).Streaming = false
	})
}

func TestTheFirstFindingIsTheCause(t *testing.T) {
	const postgres = layout.PostgresContainer
	noImage := waiting(1, postgres, "ImagePullBackOff", "Back-off pulling image")
	backOff := waiting(1, postgres, kubeletBackOff, "back-off 10s")
	connecting := downFor(1, ha.ReasonConnecting)
	electing := all(stopped, says(0, ha.ReasonElecting), says(1, ha.ReasonElecting), says(2, ha.ReasonElecting))
	for name, test := range map[string]struct {
		arrange func(*scene)
		// want has the severity, the reason and the members.
		want, words string
	}{
		"an image in a rollout": {all(connecting, noImage), "warning ImageUnavailable shop-1", "mirror/postgres:typo"},
		"an image in a new cluster": {
			all(stopped, says(0, ha.ReasonInitializing), noImage),
			"critical ImageUnavailable shop-1", "mirror/postgres:typo",
		},
		"a Secret of a variable": {
			all(connecting, waiting(1, postgres, "CreateContainerConfigError", `secret "a" not found`)),
			"warning ContainerWaiting shop-1", `secret "a"`,
		},
		"a volume": {
			all(silent(1), func(s *scene) {
				s.pod(1).Status.Conditions = []corev1.PodCondition{
					{Type: corev1.PodReadyToStartContainers, Status: corev1.ConditionFalse},
				}
				s.PodWarnings = map[string]string{"shop-1": `configmap "a" not found`}
			}),
			"warning ContainerWaiting shop-1", `configmap "a"`,
		},
		"a container keeps exiting": {
			all(connecting, backOff, ended(1, "Error", 0)),
			"warning ContainerCrashing shop-1", "code 137",
		},
		"it is killed for memory": {
			all(connecting, backOff, ended(1, runtimeOOMKilled, 0)),
			"warning KilledForMemory shop-1", "spec.resources",
		},
		"it runs again, in an election": {
			all(electing, ended(2, runtimeOOMKilled, time.Minute)),
			"critical KilledForMemory shop-2", "container postgres",
		},
		"a backend was killed, in an election": {
			all(electing, notices(2, report.KilledForMemory, true)),
			"critical KilledForMemory shop-2", "",
		},
		"a kill does not explain absent voters": {
			all((*scene).strand, ended(2, runtimeOOMKilled, time.Minute)),
			"critical WaitingForVoters shop-2", "",
		},
		"lost nodes do": {
			all((*scene).strand, lostNode(0), lostNode(1)),
			"critical NodeLost shop-0 shop-1", "does not answer",
		},
	} {
		s := newScene()
		test.arrange(s)
		first := Judge(s.View).Findings[:1]
		message := first[0].Message
		leaks := strings.Contains(message, "PLANTED")
		if summarize(first) != test.want || !strings.Contains(message, test.words) || leaks {
			t.Errorf("%s: got %+v", name, first)
		}
	}
}

func TestTheOperatorIsNotBlamedForWhatItCannotKnow(t *testing.T) {
	for name, arrange := range map[string]func(*scene){
		"the members could not report their election": all(reported, (*scene).strand),
		"the reports cannot be read":                  (*scene).strand,
		"it has gone by the record": all(reported, func(s *scene) {
			s.Record = &ha.Record{Term: 3}
			s.Resource.Status.Leader = ""
		}),
		"it has refused the volumes of an earlier resource": all((*scene).removePods, reported, func(s *scene) {
			s.Record = &ha.Record{Term: 7}
			s.Resource.Status = v1.PostgresqlStatus{ObservedGeneration: 1}
		}),
	} {
		s := newScene()
		arrange(s)
		if found := summarize(Judge(s.View).Findings); strings.Contains(found, string(ReasonOperatorBehind)) {
			t.Errorf("%s: got %s", name, found)
		}
	}
}

// agentUnready has the leader's pod turn unready some time after its agent has started.
func agentUnready(after time.Duration) func(*scene) {
	return func(s *scene) {
		started := &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(s.Time)}
		agent := corev1.ContainerStatus{Name: layout.AgentContainer, State: corev1.ContainerState{Running: started}}
		unready := corev1.PodCondition{
			Type: corev1.ContainersReady, Status: corev1.ConditionFalse,
			LastTransitionTime: metav1.NewTime(s.Time.Add(after)),
		}
		s.pod(0).Status = corev1.PodStatus{
			InitContainerStatuses: []corev1.ContainerStatus{agent},
			Conditions:            []corev1.PodCondition{unready},
		}
	}
}

func TestALostLeaderIsNotReadyThoughNoMemberCanReport(t *testing.T) {
	for name, test := range map[string]struct {
		arrange func(*scene)
		ready   bool
	}{
		"the record has a later term":   {func(s *scene) { s.pass.Members[0].RecordTerm = 3 }, false},
		"the record has the same":       {func(s *scene) { s.pass.Members[0].RecordTerm = 2 }, true},
		"its container does not run":    {waiting(0, layout.PostgresContainer, kubeletBackOff, ""), false},
		"its agent has turned unready":  {agentUnready(time.Hour), false},
		"its agent has only just begun": {agentUnready(time.Second), true},
	} {
		s := newScene()
		test.arrange(s)
		if got := Assess(s.pass); meta.IsStatusConditionTrue(got.Conditions, v1.ConditionReady) != test.ready {
			t.Errorf("%s: got %+v", name, got.Conditions)
		}
	}
}

func TestBackupsAreRememberedUntilTheStorageIsListedAgain(t *testing.T) {
	s := newScene()
	s.archive(report.Archive{})
	last := metav1.NewTime(s.Time)
	s.Resource.Status.Storages = []v1.StorageStatus{{Name: "s3", Archive: "before-0", LastBackup: &last}}
	if got := Judge(s.View).Backups; len(got) != 1 || got[0].Listed || !got[0].LastBackup.Equal(s.Time) {
		t.Errorf("before the listing: %+v", got)
	}
	s.archive(report.Archive{Survey: &report.Survey{}})
	if got := Judge(s.View).Backups; !got[0].Listed || !got[0].LastBackup.IsZero() {
		t.Errorf("after it has found nothing: %+v", got)
	}
}

func TestAPodThatSpreadKeepsOutIsToldOfSpread(t *testing.T) {
	for spread, wantsSpread := range map[v1.Spread]bool{"": false, v1.SpreadZones: true} {
		s := newScene()
		s.silence(1)
		s.Resource.Spec.Pod.Spread = spread
		s.pod(1).Status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse,
			Message: "3 node(s) didn't match pod anti-affinity rules",
		}}
		first := Judge(s.View).Findings[0]
		if first.Reason != ReasonUnschedulable || strings.Contains(first.Next, "spec.pod.spread") != wantsSpread {
			t.Errorf("with the spread %q: %+v", spread, first)
		}
	}
}

func TestPodsAreNotMissedWhileAnInvalidSpecKeepsThemFromBeingMade(t *testing.T) {
	s := newScene()
	s.removePods()
	s.Resource.Status = v1.PostgresqlStatus{ObservedGeneration: 1}
	s.condition(v1.ConditionStalled, metav1.ConditionTrue, ReasonInvalidSpec)
	s.condition(v1.ConditionReplicasReady, metav1.ConditionFalse, ReasonStatefulSetMissing)
	if got := summarize(Judge(s.View).Findings); !strings.HasPrefix(got, "critical InvalidSpec") ||
		strings.Contains(got, string(ReasonPodMissing)) {
		t.Errorf("got %s", got)
	}
}
