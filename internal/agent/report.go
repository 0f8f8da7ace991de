package agent

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func roleOf(status *ha.Status, record *ha.Record) report.Role {
	if record.Aside.Has(status.Member.Name) {
		return report.Aside
	}
	switch status.Role {
	case ha.RolePrimary:
		// A new primary is reported together with the election that made it.
		// One that is being demoted is to get no more clients, and one on trial none yet.
		if status.Promoting || record.Demoting || record.OnTrial() {
			return report.Starting
		}
		if status.Member == record.Leader && !status.Resigned {
			return report.Primary
		}
	case ha.RoleStandby:
		return report.Standby
	case ha.RoleStarting, ha.RolePromoting:
		return report.Starting
	}
	return report.Stopped
}

// streams leaves out a member under repair. It may acknowledge commits, but is no copy of the data yet.
func streams(status *ha.Status) bool {
	return status.Streaming && (status.Data == ha.DataReady || status.Arbiter)
}

// started identifies the running postmaster, if there is one.
func started(view postgres.View) string {
	if view.StartedAt.IsZero() {
		return ""
	}
	return strconv.FormatInt(view.StartedAt.UnixNano(), 10)
}

// describeSelf gives this member's report.
func (a *Agent) describeSelf() report.Member {
	status := a.machine.Status()
	reason := a.machine.Reason()
	record := &status.Record
	self := report.Member{
		Format:         report.Format,
		Name:           a.config.Name,
		Arbiter:        a.Arbiter(),
		Volume:         status.Member.Volume,
		Role:           roleOf(status, record),
		Streaming:      streams(status),
		Timeline:       status.End.Timeline,
		Term:           record.Term,
		Leader:         record.Leader.Name,
		Paused:         record.Paused,
		Needed:         neededMembers(record, reason),
		SuspectsLeader: status.Suspects,
		Reason:         string(reason.Code),
		Message:        reason.String(),
		Revision:       a.view.Revision,
		Started:        started(a.view),
		PendingRestart: a.view.PendingRestart,
		Rejected:       a.view.Rejected,
		WithoutRules:   a.view.WithoutRules,
		Born:           record.SystemID != "",
		Follows:        record.Standby,
		Import:         a.describeImport(record),
		Filling:        a.view.Filling,
		DataBytes:      a.view.DataBytes,
		Restores:       record.Restores,
		Backup:         a.results.backup,
		Restore:        a.results.restore,
	}
	a.describeUpgrade(&self, record)
	describeSource(&self, a.results.seed, a.failures.source)
	if replay := a.copied.replay; replay.Step != "" {
		self.Message += fmt.Sprintf("; %s, %d%%", replay.Step, replay.Percent)
	}
	failure := cmp.Or(a.failures.save, a.failures.task, a.failures.store)
	copies := self.Seed.Step != "" && self.Role != report.Standby
	if failure != "" && reason.Code != "" && !copies {
		self.Message += ": " + failure
	}
	if code, message := faultOf(&a.view, ha.ReasonCode(self.Reason), a.backlog.far); code != "" {
		self.Reason = string(code)
		self.Message = message
	}
	// The last sample says nothing of the present.
	self.Streaming = self.Streaming && a.view.Unobserved == ""
	if status.Member == record.Leader {
		self.Leading = a.describeLeading(record, self.Role == report.Primary)
	}
	if !self.Arbiter {
		self.Collations = &report.Collations{Checked: a.view.CollationsChecked, Mismatch: a.view.CollationMismatch}
	}
	self.Notices = a.describeNotices(&self)
	a.describeCrashes(&self)
	return self
}

// describeSource adds how copying or following the cluster's source is going.
func describeSource(self *report.Member, seed report.Work, lookFailure string) {
	if self.Born && !self.Follows {
		return
	}
	self.Seed = seed
	working := seed.Step != ""
	followsSource := self.Follows && self.Role == report.Standby
	if !followsSource {
		if working {
			self.Message = fmt.Sprintf("%s (%d%%)", seed.Step, seed.Percent)
		}
		return
	}
	// To follow an archive counts as streaming, and an arbiter has nothing to take yet.
	isAstray := slices.Contains(astrayReasons, ha.ReasonCode(self.Reason))
	self.Streaming = self.Streaming || working && !isAstray || self.Arbiter
	failure := cmp.Or(seed.Failure, lookFailure)
	switch {
	case self.Streaming:
	case self.Reason == "":
		self.Reason = string(ha.ReasonConnecting)
		self.Message = "not receiving the source's WAL: " + cmp.Or(failure, "PostgreSQL's log says why")
	case failure != "":
		self.Message += "; the source does not answer: " + failure
	}
}

// astrayReasons are those of a member that cannot take its source's WAL.
var astrayReasons = []ha.ReasonCode{
	ha.ReasonForeignSource, ha.ReasonSourceIsOlder, ha.ReasonDiverged, ha.ReasonLeftBehind,
}

// neededMembers names those without which the cluster could not go on.
func neededMembers(record *ha.Record, reason ha.Reason) []string {
	var needed []string
	if leader := cmp.Or(record.Leader.Name, record.LastLeader.Name); leader != "" {
		needed = append(needed, leader)
	}
	for _, voter := range record.Quorum.Voters {
		needed = append(needed, voter.Name)
	}
	if reason.Code == ha.ReasonDataElsewhere || reason.Code == ha.ReasonStoreLost {
		needed = append(needed, reason.Members...)
	}
	return needed
}

func (a *Agent) describeLeading(record *ha.Record, primary bool) *report.Leading {
	leading := &report.Leading{Mode: record.Mode, Acks: record.Quorum.Acks, Archives: a.describeArchives(record)}
	if a.election != nil && a.election.Term == record.Term {
		leading.Election = a.election
	}
	if record.Standby {
		leading.Source = coarseLag(a.sourceLag(), a.usualLag())
	}
	if a.synced.term == record.Term {
		leading.UsersRevision = a.synced.revision
		leading.UserFailures = a.synced.failures
	}
	acknowledging := 0
	for _, name := range a.members.names {
		if name == a.config.Name {
			continue
		}
		peer, heard := a.machine.Peer(name)
		standby := report.Replica{Name: name, Voter: holdsVote(record, name, peer), LagBytes: coarse(a.view.Lag[name])}
		standby.Exempt = a.machine.Exempt(name)
		for _, sender := range a.view.Senders {
			replies := a.view.Answered.Sub(sender.Replied) < 3*ha.ReplyInterval
			if sender.Member.Name != name || !sender.CaughtUp || !replies {
				continue
			}
			standby.Streaming = true
			if record.Quorum.Has(sender.Member) {
				acknowledging++
			}
		}
		// In a standby cluster a member may follow the source by itself, and the leader is no primary to list it.
		if record.Standby && heard {
			standby.Streaming = peer.Role == ha.RoleStandby
		}
		if peer != nil && peer.Data != ha.DataReady && !peer.Arbiter {
			standby.Streaming = false
		}
		leading.Standbys = append(leading.Standbys, standby)
	}
	leading.Commits = primary && acknowledging >= record.Quorum.Acks && !a.view.CommitsHeld
	if _, takeover := a.machine.Readiest(); primary {
		leading.TakeoverSeconds = coarseSeconds(takeover)
	}
	return leading
}

// holdsVote goes by the volume on which a member was last heard, if it ever was. After a repair, the
// record names the member's former volume for as long as the leader cannot write to the store.
func holdsVote(record *ha.Record, name string, last *ha.Status) bool {
	if last == nil {
		return isVoter(record, name)
	}
	return record.Quorum.Has(last.Member)
}

// coarse rounds a lag down, which keeps a busy cluster from changing its report all the time.
func coarse(lag int64) int64 {
	if lag < 16<<20 {
		return 0
	}
	return 1 << (bits.Len64(uint64(lag)) - 1)
}

// coarseSeconds does the same for a time.
func coarseSeconds(d time.Duration) float64 {
	if d < time.Second {
		return 0
	}
	return math.Exp2(math.Floor(math.Log2(d.Seconds())))
}

// describeCluster gives this member's view of the whole.
func (a *Agent) describeCluster() report.Cluster {
	record := &a.machine.Status().Record
	cluster := report.Cluster{
		Self:          a.describeSelf(),
		SystemID:      record.SystemID,
		Mode:          record.Mode,
		Acks:          record.Quorum.Acks,
		Lag:           a.view.Lag,
		ServerVersion: a.view.Version,
		StartedAt:     a.view.StartedAt,
		Crashed:       a.postmasters.crashed,
		ReplayedAt:    a.view.ReplayedAt,
		ReplayPaused:  a.view.Replay.Paused,
		StoreSeenAt:   a.lastStore.at,
		StoreFailure:  a.failures.store,
	}
	if leading := cluster.Self.Leading; leading != nil && record.Standby {
		leading.Source = a.sourceLag()
	}
	if len(a.state.Backup.Storages) > 0 {
		cluster.Archive = job.ArchiveOf(record)
	}
	if name, takeover := a.machine.Readiest(); name != "" && cluster.Self.Role == report.Primary {
		cluster.Readiest = name
		cluster.Self.Leading.TakeoverSeconds = takeover.Round(time.Millisecond).Seconds()
	}
	for _, name := range a.members.names {
		cluster.Members = append(cluster.Members, a.describePeer(name, record))
	}
	return cluster
}

// describePeer gives a member as last heard, which may be this one.
func (a *Agent) describePeer(name string, record *ha.Record) report.Peer {
	status, heard := a.machine.Peer(name)
	peer := report.Peer{
		Name:     name,
		Address:  a.members.addresses[name],
		Heard:    heard,
		Role:     report.Stopped,
		Replayed: a.members.replayed[name],
	}
	if name == a.config.Name {
		status = a.machine.Status()
		peer.Heard = true
		peer.Address = a.config.Address
		peer.Replayed = a.view.Replayed
	}
	peer.Voter = holdsVote(record, name, status)
	if status == nil {
		return peer
	}
	peer.Role = roleOf(status, record)
	peer.Streaming = streams(status) && status.Record.Term == record.Term
	peer.Timeline = status.End.Timeline
	if status.Data == ha.DataReady || status.Arbiter {
		peer.Written = status.End.LSN
	}
	if status.Data == ha.DataReady && status.CopyEnd.After(status.End) {
		peer.Timeline, peer.Written = status.CopyEnd.Timeline, status.CopyEnd.LSN
	}
	peer.Arbiter = status.Arbiter
	peer.NeverLead = status.NeverLead
	peer.Place = status.Place
	return peer
}
