package agent

import (
	"cmp"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// slowTakeover is more replay than a failover can be called quick with.
const slowTakeover = 15 * time.Second

// place gives where this member runs. A pod knows its node, and the operator tells it the zone.
func (a *Agent) place() ha.Place {
	return ha.Place{
		Node: cmp.Or(a.config.Node, a.state.Place.Node),
		Zone: cmp.Or(a.state.Zones[a.config.Node], a.state.Place.Zone),
	}
}

// sharedNode leaves the node of a member that is not heard unknown, since it may come back on another.
func (a *Agent) sharedNode(record *ha.Record) (report.Notice, bool) {
	seats := make([]report.Seat, len(a.members.names))
	for i, name := range a.members.names {
		seats[i] = report.Seat{Name: name, Leads: name == record.Leader.Name, MayLead: true}
		status, heard := a.machine.Peer(name)
		if name == a.config.Name {
			status, heard = a.machine.Status(), true
		}
		if heard {
			seats[i].Node = status.Place.Node
			seats[i].MayLead = !status.NeverLead
		}
	}
	mode := record.Mode
	if record.Standby {
		// It takes no commits that could wait.
		mode = ha.ModeAsync
	}
	return report.SharedNodeNotice(seats, mode, record.WantedAcks, a.state.SingleNode)
}

// leaderNotices are about the cluster as a whole, so only its leader gives them.
func (a *Agent) leaderNotices() (notices []report.Notice) {
	if notice, found := a.sharedNode(&a.machine.Status().Record); found {
		notices = append(notices, notice)
	}
	if _, takeover := a.machine.Readiest(); takeover > slowTakeover && !a.trails() {
		message := fmt.Sprintf("a failover would take more than %s, since each standby has WAL to replay", slowTakeover)
		notices = append(notices, report.Notice{Reason: report.SlowTakeover, Message: message, Warning: true})
	}
	return notices
}

// readyToTakeOver reports whether this standby could make the cluster take writes again at once,
// by itself and with nothing lost beyond what the mode allows, if the leader's node were lost now.
func (a *Agent) readyToTakeOver() bool {
	status := a.machine.Status()
	record := &status.Record
	self := &a.reported
	isFit := self.Role == report.Standby && self.Streaming && self.Reason == "" && !self.Impeded()
	isQuick := status.Replay.Takeover(status.End.LSN) <= slowTakeover || a.trails()
	mayElect := !record.Paused && !record.Restored && a.failures.store == ""
	// A leader that commits alone must be waited for.
	hasBallots := len(record.Quorum.Voters) > 0 && (record.Quorum.Acks > 0 || record.Mode == ha.ModeAsync)
	weakness, _ := a.sharedNode(record)
	return isFit && isQuick && mayElect && (hasBallots || record.Standby) && !weakness.Warning
}
