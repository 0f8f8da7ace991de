package patroni

import (
	"cmp"
	"encoding/json"
	"slices"
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// The release of Patroni whose API is followed. Tools choose their requests by it.
const (
	apiVersion       = "4.1.4"
	apiVersionNumber = 40104
)

const (
	replicaRole       = "replica"
	syncRole          = "sync_standby"
	quorumRole        = "quorum_standby"
	standbyLeaderRole = "standby_leader"

	copying           = "creating replica"
	inArchiveRecovery = "in archive recovery"

	timeLayout = "2006-01-02 15:04:05.000000-07:00"
)

// sight is all that one answer is made from.
type sight struct {
	report.Cluster
	Profile
	scope     string
	restart   *Restart
	storeDown bool
}

// memberStatus is the body of the health routes.
type memberStatus struct {
	State            string    `json:"state"`
	Role             string    `json:"role"`
	StartTime        string    `json:"postmaster_start_time,omitempty"`
	ServerVersion    int       `json:"server_version,omitempty"`
	Timeline         uint32    `json:"timeline,omitempty"`
	XLog             xlog      `json:"xlog,omitzero"`
	Replication      []sender  `json:"replication,omitempty"`
	ReplicationState string    `json:"replication_state,omitempty"`
	SyncStandby      bool      `json:"sync_standby,omitempty"`
	QuorumStandby    bool      `json:"quorum_standby,omitempty"`
	SystemID         string    `json:"database_system_identifier,omitempty"`
	StoreSeen        int64     `json:"dcs_last_seen"`
	Pause            bool      `json:"pause,omitempty"`
	Unlocked         bool      `json:"cluster_unlocked,omitempty"`
	Failsafe         bool      `json:"failsafe_mode_is_active,omitempty"`
	PendingRestart   bool      `json:"pending_restart,omitempty"`
	ScheduledRestart *Restart  `json:"scheduled_restart,omitempty"`
	Tags             Tree      `json:"tags,omitempty"`
	Patroni          whoAnswer `json:"patroni"`
	// Howdah says what Patroni has no words for.
	Howdah report.Member `json:"howdah"`
}

// xlog has a Location on a primary, and a Replay on a standby.
type xlog struct {
	Location ha.LSN `json:"location,omitempty"`
	*Replay
}

// Replay is a standby's progress.
type Replay struct {
	Received  ha.LSN  `json:"received_location"`
	Replayed  ha.LSN  `json:"replayed_location"`
	Timestamp *string `json:"replayed_timestamp"`
	Paused    bool    `json:"paused"`
}

type sender struct {
	User     string `json:"usename"`
	Name     string `json:"application_name"`
	Address  string `json:"client_addr"`
	State    string `json:"state"`
	Sync     string `json:"sync_state"`
	Priority int    `json:"sync_priority"`
}

type whoAnswer struct {
	Version string `json:"version"`
	Scope   string `json:"scope"`
	Name    string `json:"name"`
}

// clusterStatus is the body of /cluster.
type clusterStatus struct {
	Scope      string         `json:"scope"`
	Pause      bool           `json:"pause,omitempty"`
	Switchover *Switchover    `json:"scheduled_switchover,omitempty"`
	Members    []clusterEntry `json:"members"`
}

type clusterEntry struct {
	Name     string `json:"name"`
	Role     string `json:"role"`
	State    string `json:"state"`
	APIURL   string `json:"api_url"`
	Host     string `json:"host"`
	Port     int    `json:"port"`
	Timeline uint32 `json:"timeline,omitempty"`
	Notice
	Lag        json.RawMessage `json:"lag,omitempty"`
	ReceiveLag json.RawMessage `json:"receive_lag,omitempty"`
	ReplayLag  json.RawMessage `json:"replay_lag,omitempty"`
	ReceiveLSN string          `json:"receive_lsn,omitempty"`
	ReplayLSN  string          `json:"replay_lsn,omitempty"`
	LSN        string          `json:"lsn,omitempty"`
}

// A lag in /cluster is a number, or this word.
var unknownLag = json.RawMessage(`"unknown"`)

func inBytes(lag ha.LSN) json.RawMessage { return strconv.AppendUint(nil, uint64(lag), 10) }

var states = map[report.Role]string{report.Primary: "running", report.Standby: "running", report.Starting: "starting"}

func (s sight) member(name string) report.Peer {
	if at := slices.IndexFunc(s.Members, func(p report.Peer) bool { return p.Name == name }); at >= 0 {
		return s.Members[at]
	}
	return report.Peer{}
}

func (s sight) own() report.Peer { return s.member(s.Self.Name) }

func (s sight) standbyLeader() bool { return s.Self.Follows && s.Self.Leads() }

// lag is the leader's WAL that a member has not replayed, or else not received.
func (s sight) lag(member report.Peer, received bool) ha.LSN {
	has := member.Replayed
	if received {
		has = member.Written
	}
	return max(s.member(s.Self.Leader).Written, has) - has
}

func (s sight) standbyRole(member report.Peer) string {
	switch {
	case !member.Voter || s.Acks == 0:
		return replicaRole
	case s.CallsVotersSync:
		return syncRole
	}
	return quorumRole
}

func (s sight) describeMember() memberStatus {
	self, own := s.Self, s.own()
	status := memberStatus{
		State: cmp.Or(states[self.Role], "stopped"), Role: replicaRole, ServerVersion: s.ServerVersion, Timeline: uint32(self.Timeline),
		SyncStandby: s.standbyRole(own) == syncRole, QuorumStandby: s.standbyRole(own) == quorumRole,
		SystemID: s.SystemID, StoreSeen: max(0, s.StoreSeenAt.Unix()),
		Pause: self.Paused, Unlocked: self.Leader == "", PendingRestart: len(self.PendingRestart) > 0, ScheduledRestart: s.restart,
		ReplicationState: s.replicationState(), Failsafe: s.storeDown && self.Leader != "",
		Tags: s.Notices[self.Name].Tags, Patroni: whoAnswer{apiVersion, s.scope, self.Name}, Howdah: self,
	}
	if !s.StartedAt.IsZero() {
		status.StartTime = s.StartedAt.Format(timeLayout)
	}
	switch self.Role {
	case report.Primary:
		status.Role, status.XLog.Location, status.Replication = "primary", own.Written, s.describeSenders()
	case report.Standby:
		status.XLog.Replay = &Replay{Received: own.Written, Replayed: own.Replayed, Paused: s.ReplayPaused}
		if !s.ReplayedAt.IsZero() {
			status.XLog.Timestamp = new(s.ReplayedAt.Format(timeLayout))
		}
	}
	if self.Reason == string(ha.ReasonCloning) {
		status.State = copying
	}
	if s.standbyLeader() {
		status.Role = standbyLeaderRole
	}
	return status
}

func (s sight) replicationState() string {
	switch {
	case s.Self.Streaming:
		return "streaming"
	case s.Self.Role == report.Standby && s.Self.Leader != "" && s.Restores:
		return inArchiveRecovery
	}
	return ""
}

func (s sight) describeSenders() (senders []sender) {
	for _, member := range s.Members {
		if !member.Streaming || !member.Heard {
			continue
		}
		entry := sender{User: s.Replicator, Name: member.Name, State: "streaming", Sync: "async"}
		entry.Address, _ = SplitListen(member.Address.Postgres)
		if role := s.standbyRole(member); role != replicaRole {
			entry.Sync, entry.Priority = map[string]string{syncRole: "sync", quorumRole: "quorum"}[role], 1
		}
		senders = append(senders, entry)
	}
	return senders
}

// describeCluster leaves out silent members, as Patroni does when their keys expire.
func (s sight) describeCluster() clusterStatus {
	status := clusterStatus{Scope: s.scope, Pause: s.Self.Paused, Switchover: s.Switchover, Members: []clusterEntry{}}
	for _, member := range s.Members {
		leads := member.Name == s.Self.Leader
		if !member.Heard && !leads {
			continue
		}
		entry := clusterEntry{
			Name: member.Name, Role: s.standbyRole(member), State: cmp.Or(states[member.Role], "stopped"),
			APIURL: s.Access.scheme() + "://" + member.Address.API + "/patroni", Timeline: uint32(member.Timeline), Notice: s.Notices[member.Name],
		}
		entry.Host, entry.Port = SplitListen(member.Address.Postgres)
		switch {
		case leads && s.Self.Follows:
			entry.Role = standbyLeaderRole
		case leads:
			entry.Role = "leader"
		case member.Role == report.Standby:
			entry.Lag, entry.ReplayLag, entry.ReceiveLag = inBytes(s.lag(member, false)), inBytes(s.lag(member, false)), inBytes(s.lag(member, true))
			entry.LSN, entry.ReplayLSN, entry.ReceiveLSN = member.Replayed.String(), member.Replayed.String(), member.Written.String()
		default:
			entry.Lag, entry.ReplayLag, entry.ReceiveLag = unknownLag, unknownLag, unknownLag
		}
		if member.Streaming {
			entry.State = "streaming"
		}
		status.Members = append(status.Members, entry)
	}
	return status
}

// describeHistory gives a row for each timeline that has ended.
func describeHistory(elections []report.Election) [][]any {
	rows := [][]any{}
	for _, e := range elections {
		// The reason is the one that PostgreSQL writes into a history file.
		rows = append(rows, []any{e.Fork.Timeline, e.Fork.LSN, "no recovery target specified", e.Time.Format(time.RFC3339Nano), e.To})
	}
	return rows
}
