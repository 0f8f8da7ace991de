package cluster

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// rolling is a scene through which passes go, each by an operator that knows only the stored status.
type rolling struct {
	*scene
	t   *testing.T
	now time.Time
}

func newRolling(t *testing.T) *rolling {
	r := &rolling{scene: newScene(), t: t, now: friday}
	for ordinal := range r.pods {
		r.newPod(ordinal)
	}
	return r
}

func (r *rolling) newPod(ordinal int) {
	pod := &r.pods[ordinal]
	pod.UID += types.UID(fmt.Sprint(ordinal))
	pod.Annotations[build.InputsAnnotation] = r.inputs
	pod.Status = readyStatus()
	r.reports[ordinal].Pod = string(pod.UID)
	r.reports[ordinal].CrashedAt = time.Time{}
}

func (r *rolling) restart(ordinal int) {
	r.reports[ordinal].Started += "again"
	r.reports[ordinal].PendingRestart = nil
}

func (r *rolling) changeSettings(ordinals ...int) {
	for _, ordinal := range ordinals {
		r.reports[ordinal].PendingRestart = []string{"shared_buffers"}
	}
}

func (r *rolling) endContainer(ordinal int, name, reason string, code int32) {
	end := &corev1.ContainerStateTerminated{Reason: reason, ExitCode: code, FinishedAt: metav1.NewTime(r.now)}
	r.pods[ordinal].Status.ContainerStatuses = []corev1.ContainerStatus{{
		Name:                 name,
		State:                corev1.ContainerState{Running: &corev1.ContainerStateRunning{}},
		LastTerminationState: corev1.ContainerState{Terminated: end},
	}}
}

// expect makes a pass after some time, whose step must begin with some words.
func (r *rolling) expect(after time.Duration, words string) {
	r.t.Helper()
	r.now = r.now.Add(after)
	v, f := r.view(), &findings{inputs: r.inputs}
	step := nextStep(build.Cluster{Postgresql: r.resource}, v, f, r.image, sizeFor(r.resource, v), r.now)
	if !strings.HasPrefix(step.Message, words) || words == "" && step.Found() {
		r.t.Fatalf("the step is %q, want %q", step.Message, words)
	}
	stored, _ := json.Marshal(f.rollout)
	r.resource.Status.Rollout = nil
	if err := json.Unmarshal(stored, &r.resource.Status.Rollout); err != nil {
		r.t.Fatal(err)
	}
}

const (
	proving = "waiting for shop-2 to run well for 20s"
	stopped = "the rollout has stopped, since shop-2 crashed after its change: "
)

// replacedOne has shop-2 well in a new pod.
func replacedOne(t *testing.T) *rolling {
	r := newRolling(t)
	r.inputs = "new"
	r.expect(0, "replacing the pod of shop-2")
	r.newPod(2)
	r.expect(time.Minute, proving)
	return r
}

func TestEachMemberProvesItselfBeforeTheNextIsTaken(t *testing.T) {
	r := replacedOne(t)
	r.expect(19*time.Second, proving)
	r.reports[2].Streaming = false
	r.expect(0, "waiting for shop-2 before")
	r.reports[2].Streaming = true
	r.expect(time.Second, proving)
	r.expect(20*time.Second, "replacing the pod of shop-0")
	r.newPod(0)
	r.expect(0, "waiting for shop-0 to run well")
	r.expect(20*time.Second, "replacing the pod of shop-1")
	r.newPod(1)
	r.expect(0, "")
	r.expect(20*time.Second, "")
	if left := r.resource.Status.Rollout; len(left) > 0 {
		t.Errorf("status keeps %+v", left)
	}
}

func TestACrashStopsARolloutUntilTheEditIsReverted(t *testing.T) {
	for words, crash := range map[string]func(*rolling){
		"container postgres was killed for memory": func(r *rolling) {
			r.endContainer(2, layout.PostgresContainer, "OOMKilled", 137)
		},
		"container agent exited with code 2": func(r *rolling) { r.endContainer(2, layout.AgentContainer, "Error", 2) },
		"PostgreSQL failed":                  func(r *rolling) { r.reports[2].CrashedAt = r.now },
	} {
		r := replacedOne(t)
		crash(r)
		r.expect(time.Second, stopped+words)
		r.expect(24*time.Hour, stopped+words)
		r.inputs = "old"
		r.expect(0, "replacing the pod of shop-2")
		r.newPod(2)
		r.expect(0, "")
	}
}

func TestALateCrashStillSparesTheLeader(t *testing.T) {
	r := replacedOne(t)
	r.expect(time.Minute, "replacing the pod of shop-0")
	r.newPod(0)
	r.reports[2].CrashedAt = r.now
	r.expect(time.Minute, stopped)
}

func TestAnotherPodGivesAStoppedRolloutAnotherTry(t *testing.T) {
	r := replacedOne(t)
	r.reports[2].CrashedAt = r.now
	r.expect(0, stopped)
	r.newPod(2)
	r.expect(0, proving)
	r.expect(time.Minute, "replacing the pod of shop-0")
}

func TestOtherParametersGiveAStoppedRolloutAnotherTry(t *testing.T) {
	r := replacedOne(t)
	r.reports[2].CrashedAt = r.now
	r.expect(0, stopped)
	r.resource.Spec.Parameters = v1.Parameters{"max_connections": "100"}
	r.reports[2].Revision = "from before the edit"
	r.expect(time.Minute, stopped)
	r.reports[2].Revision = ""
	r.expect(0, proving)
	r.reports[2].CrashedAt = r.now
	r.expect(time.Minute, stopped)
}

func TestARestartForSettingsCountsOnlyLaterCrashes(t *testing.T) {
	r := newRolling(t)
	for ordinal := range r.reports {
		r.reports[ordinal].CrashedAt = r.now.Add(-time.Hour + time.Millisecond)
	}
	r.changeSettings(0, 1, 2)
	r.expect(0, "restarting shop-2")
	r.restart(2)
	r.expect(time.Second, proving)
	r.reports[2].CrashedAt = r.now
	r.expect(time.Minute, stopped)

	r.reports[0].PendingRestart, r.reports[1].PendingRestart = nil, nil
	r.changeSettings(2)
	r.expect(0, "restarting shop-2")
}

func TestANewAgentProvesItselfAndItsOwnRestartIsNoCrash(t *testing.T) {
	r := newRolling(t)
	r.image = "agent:2"
	r.expect(0, "changing the agent of shop-2")
	r.pods[2].Annotations[build.AgentImageAnnotation] = r.image
	r.endContainer(2, layout.AgentContainer, "Completed", 0)
	r.expect(0, proving)
	r.expect(time.Minute, "changing the agent of shop-0")
}

func TestAStoppedRolloutStallsTheResourceAndIsAnEvent(t *testing.T) {
	r := replacedOne(t)
	r.reports[2].CrashedAt = r.now
	v, f := r.view(), &findings{inputs: r.inputs}
	f.step = nextStep(build.Cluster{Postgresql: r.resource}, v, f, r.image, sizeFor(r.resource, v), r.now)
	status := describe(r.resource, v, f)
	events := fmt.Sprint(newsBetween(&v1.PostgresqlStatus{}, &status, v))
	if status.Phase != v1.PhaseStalled || !strings.Contains(events, "Warning {RolloutStopped "+stopped) {
		t.Errorf("the phase is %s, and the events are %s", status.Phase, events)
	}
}

func TestACrashUnderANewAgentDoesNotHoldTheNewPodThatMayMendIt(t *testing.T) {
	r := newRolling(t)
	r.resource.Spec.MaintenanceWindows = []v1.MaintenanceWindow{
		{Start: "02:00", Duration: metav1.Duration{Duration: time.Hour}},
	}
	r.image, r.inputs = "agent:2", "new"
	for _, ordinal := range []int{2, 0, 1} {
		r.expect(time.Minute, fmt.Sprint("changing the agent of shop-", ordinal))
		r.pods[ordinal].Annotations[build.AgentImageAnnotation] = r.image
		r.expect(0, "waiting ")
	}
	r.endContainer(0, layout.PostgresContainer, "OOMKilled", 137)
	r.resource.Spec.MaintenanceWindows = nil
	r.expect(time.Minute, "replacing the pod of shop-2")
}
