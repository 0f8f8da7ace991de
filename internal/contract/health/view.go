package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// View is what the command line could see of a cluster at one time. Anything may be missing.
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
	// Reports holds what the members have stored for the operator, if that could be read.
	Reports map[string]string
	// PodWarnings holds the last warning event of the pods that are being set up.
	PodWarnings map[string]string
	// Published is the term that the write Service carries, if that could be read.
	Published *ha.Term

	// aside is set by withoutAside.
	aside []string
}

// Newest gives the answer of the latest term, the leader's own if there is one.
// It is nil if no agent answered.
func (v *View) Newest() (newest *report.Cluster) {
	for _, name := range slices.Sorted(maps.Keys(v.Agents)) {
		answer := v.Agents[name]
		if newest == nil || answer.Self.KnowsMoreThan(&newest.Self) {
			newest = answer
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
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(v.aside, name) })
	slices.Sort(names)
	return slices.Compact(names)
}

// Peer gives a member as it sees itself, or else as the newest answer has it.
func (v *View) Peer(name string) report.Peer {
	return peerOf(cmp.Or(v.Agents[name], v.Newest()), name)
}

// peerOf gives a member as an answer has it, or the zero value.
func peerOf(answer *report.Cluster, name string) report.Peer {
	if answer == nil {
		return report.Peer{}
	}
	for _, peer := range answer.Members {
		if peer.Name == name {
			return peer
		}
	}
	return report.Peer{}
}

// leader gives the member that serves as the leader of the newest term, if one does.
// At least one agent must have answered.
func (v *View) leader() string {
	newest := v.Newest()
	name := newest.Self.Leader
	own := v.Agents[name]
	if own == nil && v.silentLeaderServes(newest) {
		return name
	}
	if own != nil && own.Self.Term == newest.Self.Term && own.Self.Leads() {
		return name
	}
	return ""
}

// silentLeaderServes goes by the other members, for a leader whose own agent has not answered.
// PostgreSQL goes on serving without its agent, so a standby that streams from it is proof
// enough, unless some member takes it for dead.
func (v *View) silentLeaderServes(newest *report.Cluster) bool {
	leader := peerOf(newest, newest.Self.Leader)
	leadsStandbyCluster := newest.Self.Follows && leader.Role == report.Standby
	serves := leader.Heard && (leader.Role == report.Primary || leadsStandbyCluster)
	for _, answer := range v.Agents {
		witness := &answer.Self
		if witness.Term != newest.Self.Term {
			continue
		}
		if witness.SuspectsLeader && !leader.Heard {
			return false
		}
		if witness.Streaming && !witness.Follows {
			serves = true
		}
	}
	return serves
}

// podTrouble says why a member's pod does not run, so that this is known without the operator.
func (v *View) podTrouble(name string) Cause {
	if v.Pods == nil {
		return Cause{}
	}
	pod := v.Pods[name]
	if pod == nil {
		return ReasonPodMissing.Because("it has no pod")
	}
	if why := whyPodCannotRun(pod, nil); why.Found() {
		return why
	}
	if warning := v.PodWarnings[name]; warning != "" && IsBeingSetUp(pod) {
		return ReasonContainerWaiting.Because("its pod cannot be set up: " + warning)
	}
	if !IsReady(pod) {
		return podNotReady
	}
	return Cause{}
}
