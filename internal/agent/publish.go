package agent

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// publish signals and logs a change of the member's report.
func (a *Agent) publish() {
	last := a.reported
	next := a.describeSelf()
	if reflect.DeepEqual(next, last) {
		return
	}
	a.reported = next
	wake.Up(a.changed)
	wake.Up(a.jobsDue)
	wake.Up(a.tidyDue)
	a.prepareLastWAL(last.Role, next.Role)
	if next.Role != last.Role {
		wake.Up(a.usersDue)
		wake.Up(a.registrationDue)
	}

	a.logNotices(last.Notices, next.Notices)
	if next.Rejected != last.Rejected && next.Rejected != "" {
		a.log(logrus.WarnLevel, "PostgreSQL refused the settings", logrus.Fields{logrus.ErrorKey: next.Rejected})
	}
	if !sameState(last, next) {
		a.logState(next)
	}
}

// sameState reports whether two reports agree in all that logState shows.
func sameState(last, next report.Member) bool {
	return next.Role == last.Role &&
		next.Term == last.Term &&
		next.Leader == last.Leader &&
		next.Reason == last.Reason &&
		slices.Equal(voters(next), voters(last))
}

func (a *Agent) logState(self report.Member) {
	fields := logrus.Fields{"role": self.Role, "leader": self.Leader}
	if self.Leading != nil {
		fields["voters"] = voters(self)
		fields["acks"] = self.Leading.Acks
	}
	if self.Reason != "" {
		fields["reason"] = self.Reason
	}
	if record := &a.machine.Status().Record; record.Electing() {
		fields["cause"] = record.Cause
	}
	a.log(logrus.InfoLevel, cmp.Or(self.Message, "running as "+string(self.Role)), fields)
}

// voters names those that a leader's report has.
func voters(member report.Member) []string {
	if member.Leading == nil {
		return nil
	}
	var names []string
	for _, standby := range member.Leading.Standbys {
		if standby.Voter {
			names = append(names, standby.Name)
		}
	}
	return names
}
