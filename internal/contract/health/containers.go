package health

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// The functions in this file read what the kubelet says of a pod's containers.

// The kubelet's and the runtime's own words.
const (
	kubeletBackOff    = "CrashLoopBackOff"
	runtimeOOMKilled  = "OOMKilled"
	runtimeStartError = "StartError"
)

var kubeletImageFailures = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError",
	"RegistryUnavailable", "SignatureValidationFailed",
}

// essentialContainers are those without which a member does not run. The others are the user's sidecars.
func essentialContainers(pod *corev1.Pod) []corev1.ContainerStatus {
	regular := slices.Clone(pod.Status.ContainerStatuses)
	return slices.Concat(pod.Status.InitContainerStatuses, slices.DeleteFunc(regular, isSidecar))
}

func isSidecar(c corev1.ContainerStatus) bool {
	return c.Name != layout.PostgresContainer && c.Name != layout.AgentContainer
}

// containerTrouble says why one of a pod's essential containers cannot run. The pod may be nil.
func containerTrouble(pod *corev1.Pod) Cause {
	if pod == nil || pod.DeletionTimestamp != nil {
		return Cause{}
	}
	for _, c := range essentialContainers(pod) {
		if why := whyContainerCannotRun(c); why.Found() {
			return why
		}
	}
	return Cause{}
}

// sidecarTrouble says why a sidecar of the user's cannot run. The pod may be nil.
func sidecarTrouble(pod *corev1.Pod) Cause {
	if pod == nil || pod.DeletionTimestamp != nil {
		return Cause{}
	}
	for _, c := range pod.Status.ContainerStatuses {
		if why := whyContainerCannotRun(c); why.Found() && isSidecar(c) {
			return ReasonSidecarFailing.Because(why.Message)
		}
	}
	return Cause{}
}

func whyContainerCannotRun(c corev1.ContainerStatus) Cause {
	waiting, ended := c.State.Waiting, lastEnd(c)
	switch {
	case c.State.Running != nil:
		return Cause{}
	case waiting != nil && slices.Contains(kubeletImageFailures, waiting.Reason):
		return ReasonImageUnavailable.Becausef("container %s cannot get %s: %s",
			c.Name, wantedImage(c), cmp.Or(waiting.Message, waiting.Reason))
	case ended != nil && keepsEnding(c):
		return describeEnd(c.Name, ended)
	// A container that only waits for its turn has no message.
	case waiting != nil && waiting.Message != "":
		return ReasonContainerWaiting.Becausef("container %s: %s: %s", c.Name, waiting.Reason, waiting.Message)
	}
	return Cause{}
}

// wantedImage leaves the name to the kubelet's message if the container has run before. Its
// status then has the image of that run.
func wantedImage(c corev1.ContainerStatus) string {
	if lastEnd(c) != nil {
		return "its image"
	}
	return "the image " + c.Image
}

// keepsEnding reports whether a container waits for its next try. The kubelet shows one as
// terminated for a part of that pause.
func keepsEnding(c corev1.ContainerStatus) bool {
	if waiting := c.State.Waiting; waiting != nil {
		return waiting.Reason == kubeletBackOff
	}
	ended := c.State.Terminated
	return ended != nil && ended.ExitCode != 0 && c.RestartCount > 0
}

// lastEnd is nil for a container that has never ended.
func lastEnd(c corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	return cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
}

// describeEnd quotes only the runtime. What a container has left as its own message may be a secret.
func describeEnd(container string, ended *corev1.ContainerStateTerminated) Cause {
	at := ended.FinishedAt.UTC().Format(time.RFC3339)
	switch ended.Reason {
	case runtimeOOMKilled:
		return ReasonKilledForMemory.Becausef("container %s was killed for memory at %s; its limit is in %s",
			container, at, resourcesField(container))
	case runtimeStartError:
		return ReasonContainerWaiting.Becausef("container %s cannot be started: %s", container, ended.Message)
	}
	return ReasonContainerCrashing.Becausef("container %s exited with code %d at %s", container, ended.ExitCode, at)
}

func resourcesField(container string) string {
	switch container {
	case layout.PostgresContainer:
		return "spec.resources"
	case layout.AgentContainer:
		return "spec.pod.agentResources"
	}
	return "spec.pod"
}

// MemoryKill is a container's last end, if that was a kill for memory.
type MemoryKill struct {
	Notice report.Notice
	// Expires is when it leaves status.
	Expires time.Time
}

// RecentMemoryKills gives those of a pod's containers. The pod may be nil.
func RecentMemoryKills(pod *corev1.Pod, now time.Time) (kills []MemoryKill) {
	if pod == nil {
		return nil
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		ended := lastEnd(c)
		// A runtime may keep that reason for a container which outlived the kill, and was stopped later.
		if ended == nil || ended.Reason != runtimeOOMKilled || ended.ExitCode == 0 {
			continue
		}
		expires := ended.FinishedAt.Add(report.MemoryKillNoticeTime)
		if expires.After(now) {
			message := describeEnd(c.Name, ended).Message
			notice := report.Notice{Reason: report.KilledForMemory, Message: message, Warning: true}
			kills = append(kills, MemoryKill{Notice: notice, Expires: expires})
		}
	}
	return kills
}

// Crash is an end that nobody asked for. At is by the clock of the member's node, in whole seconds.
type Crash struct {
	At      time.Time
	Message string
}

// LastCrash gives the latest of the member's containers and of its PostgreSQL, or the zero value.
// stopped is the id of a container that was ended on purpose, if there is one.
func (m PodMember) LastCrash(stopped string) Crash {
	last := m.lastCrashOfPostgres()
	if m.Pod == nil {
		return last
	}
	for _, c := range slices.Concat(m.Pod.Status.InitContainerStatuses, m.Pod.Status.ContainerStatuses) {
		ended := lastEnd(c)
		if ended == nil || stopped != "" && ended.ContainerID == stopped {
			continue
		}
		// An init container ends by design, and an agent restarts itself to reach etcd in a new way.
		failed := ended.ExitCode != 0 || c.Name == layout.PostgresContainer
		hasSucceeded := c.State.Terminated != nil && c.State.Terminated.ExitCode == 0
		if failed && !hasSucceeded && !ended.FinishedAt.Time.Before(last.At) {
			last = Crash{At: ended.FinishedAt.Time, Message: describeEnd(c.Name, ended).Message}
		}
	}
	return last
}

func (m PodMember) lastCrashOfPostgres() Crash {
	if m.Report == nil || m.Report.CrashedAt.IsZero() {
		return Crash{}
	}
	at := m.Report.CrashedAt.Truncate(time.Second)
	if kill, found := m.Report.Notice(report.KilledForMemory); found {
		return Crash{At: at, Message: kill.Message}
	}
	return Crash{At: at, Message: fmt.Sprint("PostgreSQL failed at ", at.UTC().Format(time.RFC3339))}
}

// probeFailureTime is the least that the agent's readiness probe needs to go from passing to failing.
const probeFailureTime = 4 * time.Second

// kubeletSeesNoPrimary reports whether a pod's containers show that no primary serves in it.
// That word does not depend on the agent's way to the API server.
func kubeletSeesNoPrimary(pod *corev1.Pod) bool {
	if pod == nil {
		return false
	}
	postgresIsDown := slices.ContainsFunc(pod.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == layout.PostgresContainer && c.State.Running == nil
	})
	return postgresIsDown || agentTurnedUnready(pod)
}

// agentTurnedUnready leaves out an agent that is down or has only just started, since
// PostgreSQL goes on serving meanwhile.
func agentTurnedUnready(pod *corev1.Pod) bool {
	unready := conditionOf(pod, corev1.ContainersReady)
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(c corev1.ContainerStatus) bool {
		if c.Name != layout.AgentContainer || c.Ready || c.State.Running == nil {
			return false
		}
		return unready.LastTransitionTime.Sub(c.State.Running.StartedAt.Time) >= probeFailureTime
	})
}

// IsBeingSetUp reports whether a pod has a node, and still lacks its volumes or its network.
func IsBeingSetUp(pod *corev1.Pod) bool {
	return conditionOf(pod, corev1.PodReadyToStartContainers).Status == corev1.ConditionFalse
}

// lostNodeOf finds the mark of a node that has stopped answering Kubernetes. Its pods are made
// unready, while their containers' states stay as they were.
func lostNodeOf(pod *corev1.Pod) Cause {
	const gated = "ReadinessGatesNotReady"
	if IsReady(pod) || !holds(pod, corev1.ContainersReady) {
		return Cause{}
	}
	if conditionOf(pod, corev1.PodReady).Reason == gated {
		return Cause{}
	}
	return ReasonNodeLost.Becausef("its node %s does not answer Kubernetes", pod.Spec.NodeName)
}

// conditionOf gives the zero value if the pod has no such condition.
func conditionOf(pod *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	for _, c := range pod.Status.Conditions {
		if c.Type == kind {
			return c
		}
	}
	return corev1.PodCondition{}
}
