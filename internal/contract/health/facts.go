package health

import (
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
)

// facts are what the checks read. They are gathered once, from a View or from a Pass.
type facts struct {
	// resource is nil outside Kubernetes.
	resource *v1.Postgresql
	members  []memberFacts
	// needsLeader is false where no member is meant to run.
	needsLeader bool
	// leader is empty unless it serves. Its own report is nil if its agent is silent.
	leader       string
	leaderReport *report.Member
	term         ha.Term
	// follows is set in a standby cluster.
	follows bool
	paused  bool
	// unpublished is set if the write Service is known not to point at the leader.
	unpublished  bool
	userFailures []users.Failure
	// archives has the leader's account of each storage.
	archives []report.Archive

	// One of these is set, for the checks that only the operator or the command line can run.
	pass *Pass
	view *View
}

// memberFacts are the facts about one member.
type memberFacts struct {
	Member
	// report is the member's own word, or nil.
	report *report.Member
}

// reports lists the members' own words.
func (f *facts) reports() []*report.Member {
	var reports []*report.Member
	for _, m := range f.members {
		if m.report != nil {
			reports = append(reports, m.report)
		}
	}
	return reports
}

// heardFirst lists the members that run before those that do not, since they know more.
func (f *facts) heardFirst() []memberFacts {
	var heard, silent []memberFacts
	for _, m := range f.members {
		if m.Heard {
			heard = append(heard, m)
		} else {
			silent = append(silent, m)
		}
	}
	return append(heard, silent...)
}

// factsOfView gathers the facts for the command line, once the rows of its status are known.
func factsOfView(v *View, s *Status) *facts {
	f := &facts{
		resource: v.Resource,
		leader:   s.Leader,
		term:     s.Term,
		follows:  s.Follows,
		paused:   s.Paused,
		view:     v,
	}
	if p := v.Resource; p != nil && (p.Spec.Hibernate || p.Spec.External != nil) {
		return f
	}
	f.needsLeader = true
	for _, m := range s.Members {
		member := memberFacts{Member: m}
		if answer := v.Agents[m.Name]; answer != nil {
			member.report = &answer.Self
		}
		f.members = append(f.members, member)
	}
	if s.Leader == "" {
		return f
	}
	f.unpublished = v.Published != nil && *v.Published < s.Term
	if answer := v.Agents[s.Leader]; answer != nil {
		f.leaderReport = &answer.Self
		f.userFailures = answer.Self.Leading.UserFailures
		f.archives = answer.Self.Leading.Archives
	}
	return f
}

// factsOfPass gathers the facts for the operator.
func factsOfPass(p *Pass) *facts {
	spec := &p.Resource.Spec
	f := &facts{
		resource:     p.Resource,
		needsLeader:  spec.External == nil,
		leaderReport: Leader(p.Members),
		userFailures: p.External.Failures,
		pass:         p,
	}
	if newest := Newest(p.Members); newest != nil {
		f.term = newest.Term
		f.follows = newest.Follows
		f.paused = newest.Paused
	}
	if leader := f.leaderReport; leader != nil {
		f.leader = leader.Name
		f.unpublished = !leader.Leading.Published
		f.userFailures = leader.Leading.UserFailures
	}
	for _, m := range p.Members {
		shouldRun := m.Wanted && !spec.Hibernate
		if m.Pod != nil || shouldRun {
			f.members = append(f.members, memberFacts{Member: m.row(f.term, f.leaderReport), report: m.Report})
		}
	}
	if spec.Backup != nil {
		for _, storage := range spec.Backup.Storages {
			account := f.leaderReport.Archive(storage.Name)
			account.Storage = storage.Name
			f.archives = append(f.archives, account)
		}
	}
	return f
}
