package cli

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// fromReports is the source of a status that rests on what the agents have stored.
const fromReports health.Source = "reports"

// listedCluster is what lists can show of a cluster. Its methods do no I/O.
type listedCluster struct {
	// view has no Agents.
	view *health.View
}

func newListedCluster(view *health.View) *listedCluster {
	c := &listedCluster{view: view}
	if c.hasMembers() {
		view.Pods = map[string]*corev1.Pod{}
	}
	return c
}

func (c *listedCluster) hasMembers() bool { return c.view.Resource.Spec.External == nil }

func (c *listedCluster) line() fleetLine {
	line := fleetLine{Status: c.judge()}
	backup := c.view.Resource.Spec.Backup
	if backup == nil {
		return line
	}
	leader := health.Leader(c.view.StoredMembers())
	for _, storage := range backup.Storages {
		line.storages++
		if leader.Archive(storage.Name).Survey != nil {
			line.surveyed++
		}
	}
	return line
}

// judge has two accounts. The resource's status stands still while the operator is down, and the
// reports lack what only the operator or a live agent can see. So the graver of the two counts,
// unless the reports show that the operator is behind.
func (c *listedCluster) judge() *health.Status {
	relayed := health.Judge(c.view)
	if len(relayed.Members) == 0 {
		// The record of a hibernated cluster still names its last leader.
		relayed.Leader = ""
	}
	members := c.view.StoredMembers()
	leader := health.Leader(members)
	view := *c.view
	view.Agents = c.answers(members, leader)
	if len(view.Agents) == 0 {
		return relayed
	}
	reported := health.Judge(&view)
	if gravity(relayed) > gravity(reported) && !hasFinding(reported, health.ReasonOperatorBehind) {
		return relayed
	}
	reported.Source = fromReports
	for i := range reported.Members {
		reported.Members[i].LagBytes = roundedLag(leader, reported.Members[i].Name)
	}
	return reported
}

// orReported is for a cluster none of whose agents has answered. The operator may be down, and
// their stored reports then say more than the resource's status.
func orReported(view *health.View, status *health.Status) *health.Status {
	if len(view.Agents) > 0 || view.Reports == nil {
		return status
	}
	if reported := (&listedCluster{view: view}).judge(); gravity(reported) > gravity(status) {
		return reported
	}
	return status
}

// roundedLag is all that is known without positions, which reports do not have.
func roundedLag(leader *report.Member, name string) *int64 {
	if standby := leader.Standby(name); standby.Streaming && !leader.Follows {
		return &standby.LagBytes
	}
	return nil
}

// answers puts the reports that can be believed in the place of the agents' answers. It gives
// none if the record has moved past them, or if nothing says which mode is in force.
func (c *listedCluster) answers(members []health.PodMember, leader *report.Member) map[string]*report.Cluster {
	newest := health.Newest(members)
	record := c.view.Record
	var shared report.Cluster
	switch {
	case newest == nil || record != nil && record.Term > newest.Term:
		return nil
	case record != nil:
		shared = report.Cluster{Mode: record.Mode, Acks: record.Quorum.Acks}
	case newest.Leading != nil:
		shared = report.Cluster{Mode: newest.Leading.Mode, Acks: newest.Leading.Acks}
	default:
		return nil
	}
	for _, m := range members {
		shared.Members = append(shared.Members, c.peer(m, newest))
	}
	answers := map[string]*report.Cluster{}
	for _, m := range members {
		if believed(m, leader, newest) {
			answer := shared
			answer.Self = *m.Report
			answer.Self.Streaming = m.Report.Streaming && m.Ready()
			answers[m.Name] = &answer
		}
	}
	return answers
}

// believed allows for a member on a lost node, which cannot take its report back. So that of an
// unready pod counts only if it says what is the matter, and a leader's only if it is borne out.
func believed(m health.PodMember, leader, newest *report.Member) bool {
	r := m.Report
	if r == nil || r.Leads() && r != leader {
		return false
	}
	return isHeard(m, newest) || r.Reason != ""
}

// isHeard lets the leader correct the pod's readiness. That lasts for a while on a lost node, and
// ends for a standby with old data, which still votes.
func isHeard(m health.PodMember, newest *report.Member) bool {
	r := m.Report
	if r == nil {
		return false
	}
	if newest.Leading == nil || r.Follows || !r.Streaming {
		return m.Ready()
	}
	return newest.Standby(m.Name).Streaming && (m.Ready() || r.ServesOldData())
}

func (c *listedCluster) peer(m health.PodMember, newest *report.Member) report.Peer {
	r := cmp.Or(m.Report, &report.Member{})
	peer := report.Peer{
		Name:      m.Name,
		Heard:     isHeard(m, newest),
		Role:      r.Role,
		Streaming: r.Streaming,
		Voter:     newest.Standby(m.Name).Voter,
	}
	if record := c.view.Record; record != nil {
		isMember := func(voter ha.Member) bool { return voter.Name == m.Name }
		peer.Voter = slices.ContainsFunc(record.Quorum.Voters, isMember)
	}
	return peer
}
