package health

import (
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// noticesOf gives a member's own word, or else what the operator last had of it.
func (v *View) noticesOf(name string) (notices []report.Notice) {
	if own := v.Agents[name]; own != nil {
		return own.Self.Notices
	}
	var relayed []v1.Notice
	if v.Resource != nil {
		relayed = v.Resource.Status.Notices
	}
	for _, n := range relayed {
		if slices.Contains(n.Members, name) {
			reason := report.NoticeReason(n.Reason)
			notices = append(notices, report.Notice{Reason: reason, Message: n.Message, Warning: n.Warning})
		}
	}
	return notices
}

// Notice gives the message of the member's notice of a kind, or nothing.
func (m Member) Notice(reason report.NoticeReason) string {
	if at := slices.IndexFunc(m.notices, func(n report.Notice) bool { return n.Reason == reason }); at >= 0 {
		return m.notices[at].Message
	}
	return ""
}

// SortsDifferently reports whether its collations are not those that the databases have recorded.
func (m Member) SortsDifferently() bool { return m.Notice(report.CollationMismatch) != "" }

// weakenings says which settings in force let a commit be acknowledged before it is safe.
func (s *Status) weakenings() string {
	if s.Leader == "" || s.Follows {
		return ""
	}
	var causes []string
	leader := s.Member(s.Leader)
	if leader.Notice(report.SynchronousCommitLowered) != "" {
		causes = append(causes, "synchronous_commit is lowered on "+s.Leader)
	}
	if leader.Notice(report.SessionDefaultsLowered) != "" {
		causes = append(causes, "some roles or databases lower synchronous_commit")
	}
	for _, m := range s.Members {
		if (m.Voter || m.Name == s.Leader) && m.Notice(report.WritesNotDurable) != "" {
			causes = append(causes, "writes are not durable on "+m.Name)
		}
	}
	return strings.Join(causes, ", and ")
}
