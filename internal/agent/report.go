package agent

import (
	"cmp"
	"fmt"
	"math/bits"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// publish signals and logs a change of the member's report.
func (a *Agent) publish() {
	next, last := a.describeSelf(), a.reported
	if reflect.DeepEqual(next, last) {
		return
	}
	a.reported = next
	wake.Up(a.changed)
	wake.Up(a.jobsDue)
	if record := &a.machine.Status().Record; next.Role == report.Primary {
		a.results.flush = job.Job{Site: a.server.Site(), Archive: job.ArchiveOf(record), Timeline: record.Timeline}
	} else if last.Role == report.Primary {
		// Its next commit is another leader's, or comes after a start.
		a.results.flush.Kind, a.results.flush.Asked = job.Flush, time.Now().UTC()
	}
	if next.Role != last.Role {
		wake.Up(a.usersDue)
		wake.Up(a.registrationDue)
	}
	a.logNotices(last.Notices, next.Notices)
	if next.Rejected != last.Rejected && next.Rejected != "" {
		a.log(logrus.WarnLevel, "PostgreSQL refused the settings", logrus.Fields{logrus.ErrorKey: next.Rejected})
	}
	if next.Role == last.Role && next.Term == last.Term && next.Leader == last.Leader && next.Reason == last.Reason && slices.Equal(voters(next), voters(last)) {
		return
	}
	fields := logrus.Fields{"role": next.Role, "leader": next.Leader}
	if next.Leading != nil {
		fields["voters"], fields["acks"] = voters(next), next.Leading.Acks
	}
	if next.Reason != "" {
		fields["reason"] = next.Reason
	}
	if record := &a.machine.Status().Record; record.Electing() {
		fields["cause"] = record.Cause
	}
	a.log(logrus.InfoLevel, cmp.Or(next.Message, "running as "+string(next.Role)), fields)
}

func voters(member report.Member) (names []string) {
	if member.Leading != nil {
		for _, standby := range member.Leading.Standbys {
			if standby.Voter {
				names = append(names, standby.Name)
			}
		}
	}
	return names
}

func roleOf(status *ha.Status, record *ha.Record) report.Role {
	switch status.Role {
	case ha.RolePrimary:
		// A new primary is reported together with the election that made it.
		if status.Promoting {
			return report.Starting
		} else if status.Member == record.Leader && !status.Resigned {
			return report.Primary
		}
	case ha.RoleStandby:
		return report.Standby
	case ha.RoleStarting, ha.RolePromoting:
		return report.Starting
	}
	return report.Stopped
}

func started(view postgres.View) string {
	if view.StartedAt.IsZero() {
		return ""
	}
	return strconv.FormatInt(view.StartedAt.UnixNano(), 10)
}

func (a *Agent) describeSelf() report.Member {
	status, reason := a.machine.Status(), a.machine.Reason()
	record := &status.Record
	self := report.Member{
		Format: report.Format, Name: a.config.Name, Arbiter: a.Arbiter(), Volume: status.Member.Volume,
		Role: roleOf(status, record), Streaming: status.Streaming, Timeline: status.End.Timeline,
		Term: record.Term, Leader: record.Leader.Name, Paused: record.Paused, SuspectsLeader: status.Suspects,
		Reason: string(reason.Code), Message: reason.String(),
		Revision: a.view.Revision, Started: started(a.view), PendingRestart: a.view.PendingRestart, Rejected: a.view.Rejected,
		Born: record.SystemID != "", Follows: record.Standby, Restores: record.Restores, Backup: a.results.backup, Restore: a.results.restore,
	}
	if !self.Born || self.Follows {
		self.Seed = a.results.seed
	}
	if self.Follows && self.Role == report.Standby {
		// To follow an archive counts as streaming, and an arbiter has nothing to take yet.
		if self.Streaming = self.Streaming || self.Seed.Step != "" || self.Arbiter; !self.Streaming {
			self.Reason, self.Message = string(ha.ReasonConnecting), "not receiving the source's WAL: "+cmp.Or(self.Seed.Failure, "PostgreSQL's log says why")
		}
	} else if self.Seed.Step != "" {
		self.Message = fmt.Sprintf("%s (%d%%)", self.Seed.Step, self.Seed.Percent)
	}
	if failure := cmp.Or(a.lanes.saveFailure, a.lanes.taskFailure, a.lanes.storeFailure); failure != "" && reason.Code != "" && self.Seed.Step == "" {
		self.Message += ": " + failure
	}
	if leader := cmp.Or(record.Leader.Name, record.LastLeader.Name); leader != "" {
		self.Needed = []string{leader}
	}
	for _, voter := range record.Quorum.Voters {
		self.Needed = append(self.Needed, voter.Name)
	}
	if reason.Code == ha.ReasonDataElsewhere || reason.Code == ha.ReasonStoreLost {
		self.Needed = append(self.Needed, reason.Members...)
	}
	if status.Member == record.Leader {
		self.Leading = a.describeLeading(record, self.Role == report.Primary)
	}
	if !self.Arbiter {
		self.Collations = &report.Collations{Checked: a.view.CollationsChecked, Mismatch: a.view.CollationMismatch}
	}
	self.Notices = a.describeNotices(&self)
	return self
}

func (a *Agent) describeLeading(record *ha.Record, primary bool) *report.Leading {
	leading := &report.Leading{Mode: record.Mode, Acks: record.Quorum.Acks, Election: a.election, Archives: a.describeArchives(record)}
	if a.election != nil && a.election.Term != record.Term {
		leading.Election = nil
	}
	if a.synced.term == record.Term {
		leading.UsersRevision, leading.UserFailures = a.synced.revision, a.synced.failures
	}
	acknowledging := 0
	for _, name := range a.members.names {
		if name == a.config.Name {
			continue
		}
		standby := report.Replica{Name: name, Voter: isVoter(record, name), LagBytes: coarse(a.view.Lag[name])}
		for _, sender := range a.view.Senders {
			if sender.Member.Name == name && sender.CaughtUp && a.view.Answered.Sub(sender.Replied) < 3*ha.ReplyInterval {
				standby.Streaming = true
				if record.Quorum.Has(sender.Member) {
					acknowledging++
				}
			}
		}
		if peer, heard := a.machine.Peer(name); record.Standby && heard {
			standby.Streaming = peer.Role == ha.RoleStandby
		}
		leading.Standbys = append(leading.Standbys, standby)
	}
	leading.Commits = primary && acknowledging >= record.Quorum.Acks
	return leading
}

// coarse keeps a busy cluster from changing its report all the time.
func coarse(lag int64) int64 {
	if lag < 16<<20 {
		return 0
	}
	return 1 << (bits.Len64(uint64(lag)) - 1)
}

func (a *Agent) describeCluster() report.Cluster {
	own := a.machine.Status()
	record := &own.Record
	cluster := report.Cluster{
		Self: a.describeSelf(), SystemID: record.SystemID, Mode: record.Mode, Acks: record.Quorum.Acks, Lag: a.view.Lag,
		ServerVersion: a.view.Version, StartedAt: a.view.StartedAt, StoreSeenAt: a.storeAt, ReplayedAt: a.view.ReplayedAt, ReplayPaused: a.view.ReplayPaused,
		StoreFailure: a.lanes.storeFailure,
	}
	for _, name := range a.members.names {
		member := report.Peer{Name: name, Address: a.members.addresses[name], Replayed: a.members.replayed[name], Voter: isVoter(record, name), Role: report.Stopped}
		status, heard := a.machine.Peer(name)
		if name == a.config.Name {
			status, heard, member.Address, member.Replayed = own, true, a.config.Address, a.view.Replayed
		}
		if member.Heard = heard; status != nil {
			member.Role, member.Streaming = roleOf(status, record), status.Streaming && status.Record.Term == record.Term
			member.Timeline, member.Written, member.Arbiter, member.NeverLead = status.End.Timeline, status.End.LSN, status.Arbiter, status.NeverLead
		}
		cluster.Members = append(cluster.Members, member)
	}
	return cluster
}
