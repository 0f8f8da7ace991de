// Package rollout decides what to do next to bring a cluster's pods in line with its spec.
//
// The operator gathers the facts into a Cluster, asks Next for one Step, and carries that out.
// The package does no I/O, and its only memory is the Progress in the resource's status. So the
// same facts give the same step, and an operator that restarts goes on where the last one stopped.
package rollout

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Cluster is all that a decision rests on.
type Cluster struct {
	Spec *v1.PostgresqlSpec
	// Members has an entry for every ordinal there could be, and Replicas is how many should run for now.
	Members  []*Member
	Replicas int32
	// Leader is one of Members, or nil.
	Leader *Member
	// Arbiter is there even if the spec has none.
	Arbiter *Member
	// AgentImage is the image that every agent should have.
	AgentImage string
	// Revision is that of the desired state.
	Revision string
	// Restoring is set while the cluster is restored in place.
	Restoring health.Cause
	// Replacing is set while the claims of some member are being deleted.
	Replacing bool
	// Progress is what Advance has made of the other facts.
	Progress Progress
}

// Member is what is known under one name. Its pod and its report may be missing.
type Member struct {
	Name   string
	Pod    Pod
	Report *report.Member
	// Healthy means that it does all that it should.
	Healthy bool
	MayLead bool
	// NewStorage says why it needs other claims, if it does.
	NewStorage string
	// RestartAsked means that a person wants its present postmaster restarted.
	RestartAsked bool
	// Run differs once its pod, its agent's image or its postmaster is another.
	Run       string
	LastCrash health.Crash
	// CannotRun is what Kubernetes has against its pod.
	CannotRun health.Cause
}

// Pod is zero for a member that has none.
type Pod struct {
	UID         types.UID
	Exists      bool
	Pending     bool
	Ready       bool
	Terminating bool
	// Outdated means that it was made from an earlier spec.
	Outdated bool
	// AgentOutdated means that its agent has yet to be given Cluster.AgentImage.
	AgentOutdated bool
	// AgentChanging means that the agent has been given that image, and the kubelet has yet to act.
	AgentChanging bool
	// AgentRuns and PostgresRuns are about the containers, whatever goes on inside them.
	AgentRuns    bool
	PostgresRuns bool
}

// Act is what a rollout does to one member.
type Act int

const (
	// Hold does nothing.
	Hold Act = iota
	// ReplacePod deletes the pod. A leader hands over as it goes.
	ReplacePod
	// ReplaceAgent changes the agent's image, which leaves PostgreSQL running.
	ReplaceAgent
	// RestartInPlace has the agent restart PostgreSQL.
	RestartInPlace
	// SwitchOver moves the leader to the member.
	SwitchOver
	// ReplaceStorage deletes a standby's pod and claims, so that it is cloned onto new ones.
	ReplaceStorage
)

// Step is the next thing to do, or what is waited for. It is zero when all is done.
type Step struct {
	Act Act
	// Member is nil for a Hold.
	Member *Member
	health.Cause
	// Until is when a Hold may end by itself.
	Until time.Time
	// Asked is set if a person wants the step now.
	Asked bool
}

// order lists the members with data in the order in which they are changed: the standbys
// that are to stay, from the highest ordinal down, and then the leader.
func (c *Cluster) order() []*Member {
	var standbys []*Member
	for _, m := range slices.Backward(c.Members[:min(c.Replicas, c.Spec.Instances)]) {
		if m != c.Leader {
			standbys = append(standbys, m)
		}
	}
	order := mismatchedFirst(standbys)
	if c.Leader != nil && c.Replicas > 0 {
		order = append(order, c.Leader)
	}
	return order
}

// leaderIsSurplus reports whether the leader is among the members that a smaller spec removes.
func (c *Cluster) leaderIsSurplus() bool {
	return !c.Spec.Hibernate && slices.Contains(c.Members[c.Spec.Instances:], c.Leader)
}
