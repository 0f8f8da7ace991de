package agent

import (
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// describeNotices gathers what each part of the agent has to tell.
func (a *Agent) describeNotices(self *report.Member) []report.Notice {
	notices := slices.Concat(
		a.view.Notices, a.firstData.all(), a.guardNotices(), a.rehearsalNotices(), a.queriesNotices(),
		a.sourceNotices(self), a.copyNotices(), a.upgradeNotices())
	if self.Leads() {
		notices = slices.Concat(notices, a.leaderNotices(), a.state.Orders.Notices)
	}
	if self.Leading != nil && a.synced.term == self.Term {
		notices = append(notices, a.synced.notices...)
	}
	if cause := a.usersPasses.Cause(time.Now()); cause != "" && self.Role == report.Primary {
		message := "users and databases are not synced: " + cause
		notices = append(notices, report.Notice{Reason: report.UsersNotSynced, Message: message, Warning: true})
	}
	return notices
}

// logNotices logs each notice once, when it begins.
func (a *Agent) logNotices(last, next []report.Notice) {
	for _, notice := range next {
		if slices.Contains(last, notice) {
			continue
		}
		level := logrus.InfoLevel
		if notice.Warning {
			level = logrus.WarnLevel
		}
		a.log(level, notice.Message, logrus.Fields{"reason": notice.Reason})
	}
}
