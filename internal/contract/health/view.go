// Package health judges what has been seen of a cluster. It does no I/O.
package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// View is what could be seen of a cluster at one time. Anything may be missing.
type View struct {
	Name, Namespace string
	// Target is what a person types after a verb to name this cluster.
	Target string
	// NoLogs is set if the members' logs can be read only on their hosts.
	NoLogs bool
	Time   time.Time
	// Agents holds the answers by member, and Silent why the others gave none.
	Agents map[string]*report.Cluster
	Silent map[string]string
	// Certificates holds when each kind expires.
	Certificates map[string]time.Time
	// Notes say what could not be seen.
	Notes []string

	// The rest exists only on Kubernetes. Pods is nil if they could not be listed.
	Resource *v1.Postgresql
	Pods     map[string]*corev1.Pod
	Record   *ha.Record
	// Published is the term that the write Service carries, if that could be read.
	Published *ha.Term
}

// Newest gives the answer of the latest term, the leader's own if there is one.
// It is nil if no agent answered.
func (v *View) Newest() (newest *report.Cluster) {
	weight := func(c *report.Cluster) int {
		switch {
		case c.Self.Leading != nil:
			return 2
		case c.Self.Leader != "":
			return 1
		}
		return 0
	}
	for _, name := range slices.Sorted(maps.Keys(v.Agents)) {
		if c := v.Agents[name]; newest == nil || cmp.Or(cmp.Compare(c.Self.Term, newest.Self.Term), weight(c)-weight(newest)) > 0 {
			newest = c
		}
	}
	return newest
}

// Names lists every member that anything speaks of.
func (v *View) Names() []string {
	names := slices.AppendSeq(slices.Collect(maps.Keys(v.Agents)), maps.Keys(v.Pods))
	if newest := v.Newest(); newest != nil {
		for _, peer := range newest.Members {
			names = append(names, peer.Name)
		}
	}
	if p := v.Resource; p != nil && p.Spec.External == nil {
		if !p.Spec.Hibernate {
			names = append(names, p.MemberNames()...)
		}
		if !p.Spec.Hibernate && p.Spec.Arbiter != nil {
			names = append(names, p.ArbiterName())
		}
		if v.Pods == nil {
			for _, m := range p.Status.Members {
				names = append(names, m.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Peer gives a member as it sees itself, or else as the newest answer has it.
func (v *View) Peer(name string) report.Peer {
	return peerOf(cmp.Or(v.Agents[name], v.Newest()), name)
}

func peerOf(cluster *report.Cluster, name string) report.Peer {
	if cluster != nil {
		if at := slices.IndexFunc(cluster.Members, func(p report.Peer) bool { return p.Name == name }); at >= 0 {
			return cluster.Members[at]
		}
	}
	return report.Peer{}
}

// leader gives the member that serves as such. One whose agent is silent counts
// while a standby streams from it and none takes it for dead.
func (v *View) leader() string {
	newest := v.Newest()
	name, term := newest.Self.Leader, newest.Self.Term
	if own := v.Agents[name]; own != nil {
		if own.Self.Term == term && own.Self.Leads() {
			return name
		}
		return ""
	}
	peer := peerOf(newest, name)
	alive := peer.Heard && (peer.Role == report.Primary || newest.Self.Follows && peer.Role == report.Standby)
	for _, c := range v.Agents {
		if c.Self.Term == term && c.Self.SuspectsLeader && !peer.Heard {
			return ""
		}
		alive = alive || c.Self.Term == term && c.Self.Streaming && !c.Self.Follows
	}
	if !alive {
		return ""
	}
	return name
}

// podTrouble gives the operator's reason for a pod that does not run, so that it
// is known without the operator.
func (v *View) podTrouble(name string) (reason, message string) {
	pod := v.Pods[name]
	switch {
	case v.Pods == nil:
		return "", ""
	case pod == nil:
		return "PodMissing", "it has no pod"
	case pod.DeletionTimestamp != nil:
		return "PodTerminating", "its pod is being deleted"
	}
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if w := status.State.Waiting; w != nil && w.Message != "" {
			return "ContainerWaiting", "container " + status.Name + ": " + w.Reason + ": " + w.Message
		}
	}
	reason, message = "PodNotReady", "its pod is not ready"
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodScheduled && condition.Status == corev1.ConditionFalse {
			return "Unschedulable", condition.Message
		} else if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			reason, message = "", ""
		}
	}
	return reason, message
}

// agentReady is false on a lost node, where the pod is unready though its
// containers seem not to be.
func agentReady(pod *corev1.Pod) bool {
	return pod != nil && pod.DeletionTimestamp == nil &&
		!slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.ContainersReady && c.Status == corev1.ConditionTrue
		}) &&
		slices.ContainsFunc(pod.Status.InitContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == layout.AgentContainer && s.Ready })
}
