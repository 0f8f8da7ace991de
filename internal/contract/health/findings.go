package health

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Severity says how much a finding matters.
type Severity string

// The severities, which make a cluster Unavailable, Degraded, or neither.
const (
	Critical Severity = "critical"
	Warning  Severity = "warning"
	Notice   Severity = "notice"
)

// Finding is one thing that is not as it should be.
type Finding struct {
	Severity Severity `json:"severity"`
	Reason   string   `json:"reason"`
	Members  []string `json:"members,omitempty"`
	// Message is what was seen, Cause why that happens, and Next what to do.
	Message string `json:"message"`
	Cause   string `json:"cause"`
	Next    string `json:"next"`
}

type findings []Finding

// add folds the same words of several members, or of the operator, into one finding.
func (f *findings) add(severity Severity, reason, message string, members ...string) {
	for i := range *f {
		if old := &(*f)[i]; old.Reason == reason && (old.Message == message || len(members) == 0 && len(old.Members) > 0) {
			old.Members = append(old.Members, members...)
			return
		}
	}
	*f = append(*f, Finding{Severity: severity, Reason: reason, Members: members, Message: message})
}

func severityOf(warning bool) Severity {
	if warning {
		return Warning
	}
	return Notice
}

// examine gives the gravest first.
func (s *Status) examine(v *View) []Finding {
	f := findings{}
	if p := v.Resource; p != nil && p.Spec.Hibernate {
		f.add(Critical, "Hibernated", "spec.hibernate is set")
	} else if p == nil || p.Spec.External == nil {
		s.examineMembers(v, &f)
		s.examineLeader(v, &f)
	}
	if s.Paused {
		f.add(Warning, string(ha.ReasonPaused), "the cluster is paused")
	}
	for _, certificate := range s.Certificates {
		// One whose lifetime was chosen may well be shorter than a week.
		left := certificate.Expires.Sub(v.Time)
		if left < 0 || left < 7*24*time.Hour && (v.Resource == nil || v.Resource.Spec.TLS.Lifetime == "" && v.Resource.Spec.TLS.CALifetime == "") {
			f.add(Warning, "CertificateExpiring", "the certificate "+certificate.Name+" ends at "+certificate.Expires.UTC().Format(time.RFC3339))
		}
	}
	if v.Resource != nil {
		s.examineResource(v, &f)
	}
	f.putObstacleForInitializing()
	order := []Severity{Critical, Warning, Notice}
	slices.SortStableFunc(f, func(a, b Finding) int { return slices.Index(order, a.Severity) - slices.Index(order, b.Severity) })
	for i := range f {
		f[i].Cause, f[i].Next = advise(v, s, f[i])
	}
	return f
}

// putObstacleForInitializing keeps the advice to wait from standing above the reason why a
// new cluster cannot be made.
func (f *findings) putObstacleForInitializing() {
	obstacles := []string{"SourceFailed", string(report.BackupsFound), string(report.StorageUnreadable)}
	at := slices.IndexFunc(*f, func(finding Finding) bool { return slices.Contains(obstacles, finding.Reason) })
	if at < 0 {
		return
	}
	(*f)[at].Severity = Critical
	f.remove(string(ha.ReasonInitializing))
}

func (f *findings) remove(reason string) {
	*f = slices.DeleteFunc(*f, func(finding Finding) bool { return finding.Reason == reason })
}

func (s *Status) examineMembers(v *View, f *findings) {
	// A member that runs knows more than one that does not.
	heardFirst := slices.Clone(s.Members)
	slices.SortStableFunc(heardFirst, func(a, b Member) int { return strings.Compare(fmt.Sprint(b.Heard), fmt.Sprint(a.Heard)) })
	for _, m := range heardFirst {
		severity := Warning
		if s.Leader == "" {
			severity = Critical
		}
		switch {
		case m.Reason == string(ha.ReasonWaitingForStandbys):
			f.add(Critical, m.Reason, m.Message, m.Name)
		case m.Reason != "":
			f.add(severity, m.Reason, m.Message, m.Name)
		case s.Leader != "" && m.Name != s.Leader && m.Role != Unknown && (!m.Streaming || !m.Voter && !s.Follows):
			f.add(Warning, "NotStreaming", "not a streaming voter yet", m.Name)
		}
		if len(m.PendingRestart) > 0 {
			f.add(Notice, "PendingRestart", "a restart is needed for "+strings.Join(m.PendingRestart, ", "), m.Name)
		}
		if why, silent := v.Silent[m.Name]; silent && m.Heard && s.Source == FromAgents {
			f.add(Notice, "NotReachable", why, m.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(v.Agents)) {
		self := v.Agents[name].Self
		if failure := v.Agents[name].StoreFailure; failure != "" && self.Reason != string(ha.ReasonWaitingForStore) {
			f.add(Warning, "StoreUnreachable", "the store does not answer: "+failure, name)
		}
		if self.Rejected != "" {
			f.add(Warning, "SettingsRejected", self.Rejected, name)
		}
		for _, notice := range self.Notices {
			f.add(severityOf(notice.Warning), string(notice.Reason), notice.Message, name)
		}
		if self.Seed.Failure != "" && !self.Born {
			f.add(Critical, "SourceFailed", self.Seed.Failure, name)
		}
	}
}

func (s *Status) examineLeader(v *View, f *findings) {
	if s.Leader == "" {
		if len(*f) == 0 || (*f)[0].Severity != Critical {
			f.add(Critical, "NoLeader", "no member is the primary")
		}
		return
	}
	if v.Published != nil && *v.Published < s.Term {
		f.add(Critical, "NotPublished", "the write Service does not point at "+s.Leader+" yet")
	}
	own := v.Agents[s.Leader]
	if own == nil {
		return
	}
	leading := own.Self.Leading
	if !leading.Commits && !s.Follows {
		f.add(Critical, string(ha.ReasonWaitingForStandbys), ha.Reason{Code: ha.ReasonWaitingForStandbys}.String())
	}
	for _, failure := range leading.UserFailures {
		f.add(Warning, "UsersFailed", fmt.Sprintf("%s %q: %s", failure.Kind, failure.Name, failure.Message))
	}
	for _, archive := range leading.Archives {
		examineArchive(archive, f)
	}
}

func examineArchive(archive report.Archive, f *findings) {
	switch storage := "storage " + archive.Storage; {
	case archive.Filling:
		f.add(Warning, "VolumeFilling", "at least "+Bytes(archive.Pending)+" of WAL waits for "+storage+": "+cmp.Or(archive.Failure, "it does not keep up"))
	case archive.Failure != "":
		f.add(Warning, "StorageFailing", storage+": "+archive.Failure)
	case archive.Survey != nil && archive.Survey.From.IsZero():
		f.add(Warning, "NoBackup", "no backup in "+storage+" leads to the present")
	}
}

// operatorBehind says how the resource's status is known to be out of date.
func (s *Status) operatorBehind(p *v1.Postgresql) string {
	switch {
	case p.Status.ObservedGeneration == 0:
		return "the operator has never seen this resource"
	case ha.Term(p.Status.Term) < s.Term:
		return fmt.Sprintf("the resource's status is of term %d, and the cluster is in term %d", p.Status.Term, s.Term)
	case p.Status.Leader != s.Leader:
		return "the resource's status has " + cmp.Or(p.Status.Leader, "nobody") + " as the leader"
	case p.Status.ObservedGeneration < p.Generation:
		return "the operator has not seen the last change of the spec"
	}
	return ""
}

func (s *Status) examineResource(v *View, f *findings) {
	p := v.Resource
	behind := s.operatorBehind(p)
	if p.Status.ObservedGeneration == 0 && s.Source == FromOperator {
		*f = findings{{Severity: Critical, Reason: "OperatorBehind", Message: behind}}
	} else if behind != "" {
		f.add(Warning, "OperatorBehind", behind)
	}
	for _, c := range p.Status.Conditions {
		// The members give these reasons, and only the operator can give the choices.
		hasChoices := c.Reason == string(ha.ReasonSourceMismatch) || c.Reason == string(ha.ReasonVolumesLost)
		if c.Type == v1.ConditionStalled && hasChoices {
			f.remove(c.Reason)
			*f = slices.Insert(*f, 0, Finding{Severity: Critical, Reason: c.Reason, Message: c.Message})
		}
		severity, holds := Warning, c.Status == metav1.ConditionTrue
		ofMembers := c.Type == v1.ConditionReady || c.Type == v1.ConditionReplicasReady || c.Type == v1.ConditionReconciling
		switch {
		case holds != (c.Type == v1.ConditionStalled || c.Type == v1.ConditionReconciling),
			slices.ContainsFunc(*f, func(old Finding) bool { return old.Reason == c.Reason }),
			ofMembers && behind != "",
			s.Source == FromAgents && ofMembers && seenByAgents(c.Reason):
			continue
		case c.Type == v1.ConditionReady && !slices.Contains([]string{"SyncingUsers", "UsersFailed", "WaitingForSecret"}, c.Reason), c.Type == v1.ConditionStalled && s.Leader == "":
			severity = Critical
		case c.Type == v1.ConditionReconciling, c.Reason == "NotRunYet":
			severity = Notice
		}
		f.add(severity, c.Reason, c.Message)
	}
	for _, notice := range p.Status.Notices {
		// An agent that has answered has told its own, and is not late.
		answered := slices.ContainsFunc(notice.Members, func(name string) bool { return v.Agents[name] != nil })
		if !answered {
			f.add(severityOf(notice.Warning), notice.Reason, notice.Message, notice.Members...)
		}
	}
	// What keeps the operator from making the pods explains their absence.
	if at := slices.IndexFunc(p.Status.Conditions, func(c metav1.Condition) bool { return c.Type == v1.ConditionStalled }); at >= 0 && len(v.Agents) == 0 {
		reason := p.Status.Conditions[at].Reason
		slices.SortStableFunc(*f, func(a, b Finding) int {
			return strings.Compare(fmt.Sprint(b.Reason == reason), fmt.Sprint(a.Reason == reason))
		})
	}
}

// seenByAgents reports whether the operator only repeats, perhaps late, what the
// agents and pods have just said for themselves.
func seenByAgents(reason string) bool {
	return ha.Reason{Code: ha.ReasonCode(reason)}.String() != "" && reason != string(ha.ReasonRestoring) || strings.HasPrefix(reason, "Pod") ||
		slices.Contains([]string{"NoLeader", "NotHeard", "NotStreaming", "Unschedulable", "ContainerWaiting"}, reason)
}
