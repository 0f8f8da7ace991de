package health

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// scene is one cluster, as the command line and as the operator see it. The two share the
// resource, the pods and the members' reports, so one edit changes both.
type scene struct {
	*View
	pass *Pass
}

// newScene gives a well cluster that shop-0 leads, where shop-1 lacks 2 KiB of WAL and shop-2 4 KiB.
func newScene() *scene {
	p := &v1.Postgresql{
		ObjectMeta: metav1.ObjectMeta{Name: "shop", Generation: 1},
		Status:     v1.PostgresqlStatus{ObservedGeneration: 1, Leader: "shop-0", Term: 2},
	}
	p.Default()
	s := &scene{
		View: &View{
			Name:      "shop",
			Namespace: "n",
			Target:    "shop -n n",
			Time:      time.Date(2027, 1, 31, 12, 0, 0, 0, time.UTC),
			Agents:    map[string]*report.Cluster{},
			Pods:      map[string]*corev1.Pod{},
			Resource:  p,
		},
		pass: &Pass{
			Resource:      p,
			StatefulSet:   &appsv1.StatefulSet{Status: appsv1.StatefulSetStatus{ReadyReplicas: 3}},
			Revision:      "settings",
			UsersRevision: "users",
			PodsDeclared:  true,
		},
	}
	leading := &report.Leading{Commits: true, Published: true, UsersRevision: "users"}
	var peers []report.Peer
	for i, name := range p.MemberNames() {
		peer := report.Peer{Name: name, Heard: true, Role: report.Primary, Timeline: 2, Written: ha.LSN(1<<20 - 2048*i)}
		if i > 0 {
			peer.Role = report.Standby
			peer.Streaming = true
			peer.Voter = true
			leading.Standbys = append(leading.Standbys, report.Replica{Name: name, Streaming: true, Voter: true})
		}
		peers = append(peers, peer)
	}
	for _, peer := range peers {
		s.addMember(peer, peers)
	}
	s.report(0).Leading = leading
	return s
}

func (s *scene) addMember(peer report.Peer, peers []report.Peer) {
	self := report.Member{
		Name:      peer.Name,
		Role:      peer.Role,
		Streaming: peer.Streaming,
		Term:      2,
		Leader:    "shop-0",
		Revision:  "settings",
		Born:      true,
	}
	answer := &report.Cluster{Self: self, Mode: ha.ModeQuorum, Acks: 1, Members: slices.Clone(peers)}
	pod := &corev1.Pod{}
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
	s.Agents[peer.Name] = answer
	s.Pods[peer.Name] = pod
	s.pass.Members = append(s.pass.Members, PodMember{Name: peer.Name, Wanted: true, Pod: pod, Report: &answer.Self})
	relayed := v1.MemberStatus{Name: peer.Name, Role: string(peer.Role), Streaming: peer.Streaming, Voter: peer.Voter}
	s.Resource.Status.Members = append(s.Resource.Status.Members, relayed)
}

func nameOf(ordinal int) string { return fmt.Sprint("shop-", ordinal) }

func (s *scene) report(ordinal int) *report.Member { return s.pass.Members[ordinal].Report }

func (s *scene) pod(ordinal int) *corev1.Pod { return s.pass.Members[ordinal].Pod }

func (s *scene) leading() *report.Leading { return s.report(0).Leading }

func (s *scene) everywhere(edit func(*report.Cluster)) {
	for _, answer := range s.Agents {
		edit(answer)
	}
}

// say has a member give a reason.
func (s *scene) say(ordinal int, reason ha.ReasonCode) {
	s.report(ordinal).Reason = string(reason)
	s.report(ordinal).Message = "its words"
}

// silence stops a member's agent from answering anyone.
func (s *scene) silence(ordinal int) {
	delete(s.Agents, nameOf(ordinal))
	s.everywhere(func(c *report.Cluster) { c.Members[ordinal].Heard = false })
}

func (s *scene) removePod(ordinal int) {
	s.silence(ordinal)
	delete(s.Pods, nameOf(ordinal))
	s.pass.Members[ordinal].Pod = nil
	s.pass.Members[ordinal].Report = nil
}

func (s *scene) removePods() {
	for ordinal := range s.pass.Members {
		s.removePod(ordinal)
	}
}

// stopAll leaves the agents running, with no leader and no reason.
func (s *scene) stopAll() {
	s.everywhere(func(c *report.Cluster) {
		c.Self = report.Member{Name: c.Self.Name, Role: report.Stopped, Term: 2}
	})
}

// strand leaves shop-2 alone in an election that it cannot win.
func (s *scene) strand() {
	s.silence(0)
	s.silence(1)
	*s.report(2) = report.Member{Name: "shop-2", Role: report.Standby, Term: 3}
	s.say(2, ha.ReasonWaitingForVoters)
}

// follow makes it a standby cluster.
func (s *scene) follow() {
	s.Resource.Spec.Source = &v1.Source{Standby: true}
	s.everywhere(func(c *report.Cluster) {
		c.Self.Follows = true
		c.Self.Role = report.Standby
		c.Self.Streaming = true
	})
	s.leading().Commits = false
	s.leading().UsersRevision = ""
}

// external makes it a resource for a server that runs elsewhere.
func (s *scene) external(outcome ExternalServer) {
	s.Resource.Spec.External = &v1.Server{}
	s.pass = &Pass{Resource: s.Resource, UsersRevision: "users", External: outcome}
}

// archive gives the cluster the storage s3.
func (s *scene) archive(account report.Archive) {
	account.Storage = "s3"
	s.Resource.Spec.Backup = &v1.Backup{Storages: []v1.BackupStorage{{Name: "s3"}}}
	s.leading().Archives = []report.Archive{account}
}

func (s *scene) obstruct() { s.pass.Obstacle = ReasonWaitingForSecret.Because("no Secret") }

// condition adds to the status that the operator has left.
func (s *scene) condition(kind string, holds metav1.ConditionStatus, reason Reason) {
	status := &s.Resource.Status
	status.Conditions = append(status.Conditions, metav1.Condition{Type: kind, Status: holds, Reason: string(reason)})
}
