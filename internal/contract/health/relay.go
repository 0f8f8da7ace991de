package health

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// addOperators adds the findings that only the operator can make. They reach the command line
// as the conditions and notices of the resource, and may be late.
func (all *findings) addOperators(f *facts) {
	status := &f.resource.Status
	agentsAnswer := len(f.view.Agents) > 0
	// Until the operator has seen the resource, nothing else can be expected to exist.
	if status.ObservedGeneration == 0 && !agentsAnswer {
		*all = findings{critical(ReasonOperatorBehind.Because(f.view.howOperatorLags()))}
	}
	for _, c := range status.Conditions {
		all.addCondition(f, c)
	}
	for _, n := range status.Notices {
		// An agent that has answered has given its notices itself.
		answered := func(name string) bool { return f.view.Agents[name] != nil }
		if !slices.ContainsFunc(n.Members, answered) {
			all.add(noticeOrWarning(n.Warning, Reason(n.Reason).Because(n.Message), n.Members...))
		}
	}
	// What keeps the operator from making the pods explains their absence.
	stall := meta.FindStatusCondition(status.Conditions, v1.ConditionStalled)
	if stall != nil && !agentsAnswer {
		all.moveToFront(Reason(stall.Reason))
		if all.has(ReasonStatefulSetMissing) {
			all.remove(ReasonPodMissing)
		}
	}
}

func (all *findings) addCondition(f *facts, c metav1.Condition) {
	why := Reason(c.Reason).Because(c.Message)
	// The members give these reasons too, but only the operator's message has the choices.
	hasChoices := why.Reason == ReasonSourceMismatch || why.Reason == ReasonVolumesLost
	if c.Type == v1.ConditionStalled && hasChoices {
		all.remove(why.Reason)
		*all = slices.Insert(*all, 0, critical(why))
		return
	}
	if signalsTrouble(c) && !all.has(why.Reason) && !f.knowsBetterThan(c) {
		all.add(newFinding(f.severityOf(c), why, nil))
	}
}

// signalsTrouble is true of Stalled and Reconciling while they hold, and of the other
// conditions while they do not.
func signalsTrouble(c metav1.Condition) bool {
	isTrue := c.Status == metav1.ConditionTrue
	if c.Type == v1.ConditionStalled || c.Type == v1.ConditionReconciling {
		return isTrue
	}
	return !isTrue
}

// knowsBetterThan reports whether a condition about the members is out of date, or only
// repeats what the agents and pods have just said for themselves.
func (f *facts) knowsBetterThan(c metav1.Condition) bool {
	aboutMembers := []string{v1.ConditionReady, v1.ConditionReplicasReady, v1.ConditionReconciling}
	if !slices.Contains(aboutMembers, c.Type) {
		return false
	}
	if f.statusLags() {
		return true
	}
	return len(f.view.Agents) > 0 && seenWithoutOperator(Reason(c.Reason))
}

// seenWithoutOperator reports whether the agents and pods show a reason by themselves.
func seenWithoutOperator(reason Reason) bool {
	switch reason {
	case ReasonRestoring:
		// The operator gives it for the whole of a restore in place, and the members only for a part.
		return false
	case ReasonNoLeader, ReasonNotHeard, ReasonNotStreaming,
		ReasonPodMissing, ReasonPodTerminating, ReasonPodStarting, ReasonPodNotReady, ReasonPodsNotReady,
		ReasonUnschedulable, ReasonContainerWaiting, ReasonImageUnavailable, ReasonContainerCrashing,
		ReasonSidecarFailing, ReasonKilledForMemory, ReasonNodeLost:
		return true
	}
	_, ofProtocol := adviceOnProtocol[ha.ReasonCode(reason)]
	return ofProtocol
}

// severityOf grades a condition that signals trouble.
func (f *facts) severityOf(c metav1.Condition) Severity {
	reason := Reason(c.Reason)
	// The cluster takes writes, and only some user may be unable to log in.
	aboutUsers := reason == ReasonSyncingUsers || reason == ReasonUsersFailed || reason == ReasonWaitingForSecret
	switch {
	case c.Type == v1.ConditionReady && !aboutUsers:
		return Critical
	case c.Type == v1.ConditionStalled && f.leader == "":
		return Critical
	case c.Type == v1.ConditionReconciling, reason == ReasonNotRunYet:
		return Notice
	}
	return Warning
}
