package health

import (
	"cmp"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// PodMember is what the operator knows under the name of one member. Anything may be missing.
type PodMember struct {
	Name    string
	Arbiter bool
	// Wanted is set if the spec asks for this member, and Outdated if its pod differs from the spec.
	Wanted   bool
	Outdated bool
	Pod      *corev1.Pod
	Claims   []*corev1.PersistentVolumeClaim
	// Report is the last that Pod stored. It is out of date if the pod's node is lost.
	Report *report.Member
	// RecordTerm is the term of the store's record, or zero if that is not known.
	RecordTerm ha.Term
}

// ReportOf gives nil for a report that cannot be read, or that an earlier pod of the name wrote.
func ReportOf(pod *corev1.Pod, encoded string) *report.Member {
	var r report.Member
	if err := json.Unmarshal([]byte(encoded), &r); err != nil {
		return nil
	}
	if pod == nil || r.Format != report.Format || r.Pod != string(pod.UID) {
		return nil
	}
	return &r
}

// Newest gives a report of the latest term, the leader's own if there is one. It is nil if
// no member has reported.
func Newest(members []PodMember) *report.Member {
	var newest *report.Member
	for _, m := range members {
		if m.Report != nil && m.Report.KnowsMoreThan(newest) {
			newest = m.Report
		}
	}
	return newest
}

// Leader gives the report of the member that leads the newest term, or nil.
//
// A member on a lost node cannot take its stored report back, so the report alone proves
// nothing. It counts if a ready standby streams from that member. Without such a standby it
// counts only if the leader's own pod is ready and no member takes it for dead.
//
// The standbys may be unable to report too. So it never counts against the record or the kubelet.
func Leader(members []PodMember) *report.Member {
	newest := Newest(members)
	if newest == nil || !newest.Leads() {
		return nil
	}
	isRefuted := func(m PodMember) bool {
		return m.Report == newest && (m.RecordTerm > newest.Term || kubeletSeesNoPrimary(m.Pod))
	}
	if slices.ContainsFunc(members, isRefuted) {
		return nil
	}
	var leaderReady, suspected bool
	for _, m := range members {
		r := m.Report
		switch {
		case r == nil || r.Term != newest.Term:
		case r == newest:
			leaderReady = m.Ready()
		case r.SuspectsLeader:
			suspected = true
		// In a standby cluster, a member may be streaming from the source instead.
		case r.Streaming && !r.Follows && m.Ready():
			return newest
		}
	}
	if leaderReady && !suspected {
		return newest
	}
	return nil
}

// Ready reports whether the member's own containers run and are ready. A failing sidecar
// of the user's makes the pod unready, and must not hide the member.
func (m PodMember) Ready() bool {
	if m.Pod == nil || m.Pod.DeletionTimestamp != nil {
		return false
	}
	if IsReady(m.Pod) {
		return true
	}
	postgresRuns := slices.ContainsFunc(m.Pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == layout.PostgresContainer && s.State.Running != nil
	})
	return postgresRuns && agentReadyInUnreadyPod(m.Pod)
}

// AtWork reports whether the member does all that it should: the leader serves clients, and
// a standby streams and votes. leader is what Leader gave.
func (m PodMember) AtWork(leader *report.Member) bool {
	r := m.Report
	if r == nil || !m.Ready() {
		return false
	}
	if m.is(leader) {
		followsSource := r.Follows && r.Streaming
		return r.Leading.Published && (r.Leading.Commits || followsSource)
	}
	// A standby cluster takes no commits, so it has no voters.
	standby := leader.Standby(m.Name)
	return r.Role == report.Standby && r.Streaming && (standby.AtWork() || standby.Streaming && r.Follows)
}

// impeded reports whether a member that runs has found anything in the way of a failover or a repair.
func (m PodMember) impeded() bool { return m.Report != nil && m.Ready() && m.Report.Impeded() }

func (m PodMember) is(leader *report.Member) bool { return leader != nil && leader.Name == m.Name }

// row sums the member up. term is the newest that any member knows.
func (m PodMember) row(term ha.Term, leader *report.Member) Member {
	standby := leader.Standby(m.Name)
	row := Member{Name: m.Name, Role: Unknown, Arbiter: m.Arbiter, Streaming: standby.Streaming, Voter: standby.Voter}
	row.Exempt = standby.Exempt
	if m.Pod != nil {
		row.Node = m.Pod.Spec.NodeName
	}
	if standby.Streaming && !leader.Follows {
		row.LagBytes = &standby.LagBytes
	}
	var reported Cause
	if m.reportIsCurrent(term, leader) {
		row.Heard = true
		row.Role = m.Report.Role
		row.PendingRestart = m.Report.PendingRestart
		reported = Reason(m.Report.Reason).Because(m.Report.Message)
	} else if m.Report != nil {
		reported = ReasonNotHeard.Because("its last report is out of date")
	}
	row.setCause(cmp.Or(m.podTrouble(), reported))
	return row
}

// reportIsCurrent is false if the leader, or a later term, contradicts what the member last said.
func (m PodMember) reportIsCurrent(term ha.Term, leader *report.Member) bool {
	r := m.Report
	switch {
	case r == nil || r.Term != term:
		return false
	case m.is(leader):
		return true
	case r.Role == report.Primary:
		return false
	}
	return !r.Streaming || leader.Standby(m.Name).Streaming
}

// CannotRun gives what Kubernetes has against a pod that the member has and keeps.
func (m PodMember) CannotRun() Cause {
	if m.Pod == nil || m.Pod.DeletionTimestamp != nil {
		return Cause{}
	}
	return whyPodCannotRun(m.Pod, m.Claims)
}

// podTrouble says why the member's pod does not run, if that is known.
func (m PodMember) podTrouble() Cause {
	if m.Pod == nil {
		return ReasonPodMissing.Because("it has no pod; if that lasts, the StatefulSet's events say why")
	}
	if why := whyPodCannotRun(m.Pod, m.Claims); why.Found() {
		return why
	}
	if m.Report == nil && IsBeingSetUp(m.Pod) {
		return ReasonPodStarting.Because("its pod lacks a volume or its network; if that lasts, its events say why")
	}
	if m.Report == nil {
		return ReasonPodStarting.Because("its agent has not reported yet")
	}
	// A member that gives a reason of its own explains its unready pod better.
	if m.Report.Reason == "" && !m.Ready() {
		return podNotReady
	}
	return Cause{}
}

var podNotReady = ReasonPodNotReady.Because("its pod is not ready")

// whyPodCannotRun gives what Kubernetes itself has against a pod.
func whyPodCannotRun(pod *corev1.Pod, claims []*corev1.PersistentVolumeClaim) Cause {
	if pod.DeletionTimestamp != nil {
		return ReasonPodTerminating.Because("its pod is being deleted")
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return unschedulable(c.Message, claims)
		}
	}
	return cmp.Or(lostNodeOf(pod), containerTrouble(pod), sidecarTrouble(pod))
}

func unschedulable(message string, claims []*corev1.PersistentVolumeClaim) Cause {
	for _, claim := range claims {
		if claim.Status.Phase != corev1.ClaimBound {
			return ReasonUnschedulable.Becausef("claim %s is not bound: %s", claim.Name, message)
		}
	}
	return ReasonUnschedulable.Because(message)
}

// agentReadyInUnreadyPod reports whether the agent of an unready pod is ready all the same.
//
// When a node is lost, Kubernetes marks its pods unready, and leaves their containers' states
// as they were. So if all containers seem ready in an unready pod, none of them is believed.
func agentReadyInUnreadyPod(pod *corev1.Pod) bool {
	if pod == nil || pod.DeletionTimestamp != nil || holds(pod, corev1.ContainersReady) {
		return false
	}
	return slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool {
		return s.Name == layout.AgentContainer && s.Ready
	})
}

func holds(pod *corev1.Pod, kind corev1.PodConditionType) bool {
	return conditionOf(pod, kind).Status == corev1.ConditionTrue
}

// IsReady reports whether Kubernetes takes a pod for ready.
func IsReady(pod *corev1.Pod) bool { return holds(pod, corev1.PodReady) }
