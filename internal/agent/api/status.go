package api

import (
	"encoding/json"
	"net"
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
	primaryRole       = "primary"
	replicaRole       = "replica"
	syncRole          = "sync_standby"
	quorumRole        = "quorum_standby"
	standbyLeaderRole = "standby_leader"

	copying           = "creating replica"
	inArchiveRecovery = "in archive recovery"

	timeLayout = "2006-01-02 15:04:05.000000-07:00"
)

// snapshot is all that one answer is made from.
type snapshot struct {
	report.Cluster
	Profile
	scope     string
	restart   *Restart
	storeDown bool
}

func (h *handlers) snapshot() snapshot {
	s := snapshot{Cluster: h.view(), Profile: h.profile(), scope: h.Scope}
	if h.agent != nil {
		s.restart = ScheduledRestart(h.agent.Runner().Operations())
		s.storeDown = h.agent.StoreDown()
	}
	return s
}

// memberStatus is the body of the health routes.
type memberStatus struct {
	State            string   `json:"state"`
	Role             string   `json:"role"`
	StartTime        string   `json:"postmaster_start_time,omitempty"`
	ServerVersion    int      `json:"server_version,omitempty"`
	Timeline         uint32   `json:"timeline,omitempty"`
	XLog             xlog     `json:"xlog,omitzero"`
	Replication      []sender `json:"replication,omitempty"`
	ReplicationState string   `json:"replication_state,omitempty"`
	SyncStandby      bool     `json:"sync_standby,omitempty"`
	QuorumStandby    bool     `json:"quorum_standby,omitempty"`
	SystemID         string   `json:"database_system_identifier,omitempty"`
	StoreSeen        int64    `json:"dcs_last_seen"`
	Pause            bool     `json:"pause,omitempty"`
	Unlocked         bool     `json:"cluster_unlocked,omitempty"`
	Failsafe         bool     `json:"failsafe_mode_is_active,omitempty"`
	PendingRestart   bool     `json:"pending_restart,omitempty"`
	ScheduledRestart *Restart `json:"scheduled_restart,omitempty"`
	Tags             Object   `json:"tags,omitempty"`
	Patroni          identity `json:"patroni"`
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

type identity struct {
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
	MemberDetails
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

func stateOf(role report.Role) string {
	switch role {
	case report.Primary, report.Standby:
		return "running"
	case report.Starting:
		return "starting"
	}
	return "stopped"
}

// splitAddress gives zero values for an address that is not known.
func splitAddress(address string) (host string, port int) {
	host, text, _ := net.SplitHostPort(address)
	port, _ = strconv.Atoi(text)
	return host, port
}

func (s snapshot) member(name string) report.Peer {
	if at := slices.IndexFunc(s.Members, func(p report.Peer) bool { return p.Name == name }); at >= 0 {
		return s.Members[at]
	}
	return report.Peer{}
}

func (s snapshot) own() report.Peer { return s.member(s.Self.Name) }

func (s snapshot) standbyLeader() bool { return s.Self.Follows && s.Self.Leads() }

// lagOf is the leader's WAL beyond a position.
func (s snapshot) lagOf(position ha.LSN) ha.LSN {
	return max(s.member(s.Self.Leader).Written, position) - position
}

func (s snapshot) standbyRole(member report.Peer) string {
	switch {
	case !member.Voter || s.Acks == 0:
		return replicaRole
	case s.CallsVotersSync:
		return syncRole
	}
	return quorumRole
}

func (s snapshot) describeMember() memberStatus {
	self, own := s.Self, s.own()
	status := memberStatus{
		State:            stateOf(self.Role),
		Role:             replicaRole,
		ServerVersion:    s.ServerVersion,
		Timeline:         uint32(self.Timeline),
		ReplicationState: s.replicationState(),
		SyncStandby:      s.standbyRole(own) == syncRole,
		QuorumStandby:    s.standbyRole(own) == quorumRole,
		SystemID:         s.SystemID,
		StoreSeen:        max(0, s.StoreSeenAt.Unix()),
		Pause:            self.Paused,
		Unlocked:         self.Leader == "",
		Failsafe:         s.storeDown && self.Leader != "",
		PendingRestart:   len(self.PendingRestart) > 0,
		ScheduledRestart: s.restart,
		Tags:             s.Details[self.Name].Tags,
		Patroni:          identity{Version: apiVersion, Scope: s.scope, Name: self.Name},
		Howdah:           self,
	}
	if !s.StartedAt.IsZero() {
		status.StartTime = s.StartedAt.Format(timeLayout)
	}
	switch self.Role {
	case report.Primary:
		status.Role = primaryRole
		status.XLog.Location = own.Written
		status.Replication = s.describeSenders()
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

func (s snapshot) replicationState() string {
	switch {
	case s.Self.Streaming:
		return "streaming"
	case s.Self.Role == report.Standby && s.Self.Leader != "" && s.Restores:
		return inArchiveRecovery
	}
	return ""
}

func (s snapshot) describeSenders() (senders []sender) {
	for _, member := range s.Members {
		if !member.Streaming || !member.Heard {
			continue
		}
		entry := sender{User: s.Replicator, Name: member.Name, State: "streaming", Sync: "async"}
		entry.Address, _ = splitAddress(member.Address.Postgres)
		switch s.standbyRole(member) {
		case syncRole:
			entry.Sync, entry.Priority = "sync", 1
		case quorumRole:
			entry.Sync, entry.Priority = "quorum", 1
		}
		senders = append(senders, entry)
	}
	return senders
}

// describeCluster leaves out silent members, as Patroni does when their keys expire.
func (s snapshot) describeCluster() clusterStatus {
	status := clusterStatus{Scope: s.scope, Pause: s.Self.Paused, Switchover: s.Switchover, Members: []clusterEntry{}}
	for _, member := range s.Members {
		if member.Heard || member.Name == s.Self.Leader {
			status.Members = append(status.Members, s.describePeer(member))
		}
	}
	return status
}

func (s snapshot) describePeer(member report.Peer) clusterEntry {
	entry := clusterEntry{
		Name:          member.Name,
		Role:          s.standbyRole(member),
		State:         stateOf(member.Role),
		APIURL:        s.Access.Scheme() + "://" + member.Address.API + "/patroni",
		Timeline:      uint32(member.Timeline),
		MemberDetails: s.Details[member.Name],
	}
	entry.Host, entry.Port = splitAddress(member.Address.Postgres)
	leads := member.Name == s.Self.Leader
	switch {
	case leads && s.Self.Follows:
		entry.Role = standbyLeaderRole
	case leads:
		entry.Role = "leader"
	case member.Role == report.Standby:
		entry.ReplayLag = inBytes(s.lagOf(member.Replayed))
		entry.ReceiveLag = inBytes(s.lagOf(member.Written))
		entry.ReplayLSN = member.Replayed.String()
		entry.ReceiveLSN = member.Written.String()
	default:
		entry.ReplayLag = unknownLag
		entry.ReceiveLag = unknownLag
	}
	entry.Lag = entry.ReplayLag
	entry.LSN = entry.ReplayLSN
	if member.Streaming {
		entry.State = "streaming"
	}
	return entry
}

// describeHistory gives a row for each timeline that has ended.
func describeHistory(elections []report.Election) [][]any {
	// The reason is the one that PostgreSQL writes into a history file.
	const reason = "no recovery target specified"
	rows := [][]any{}
	for _, e := range elections {
		rows = append(rows, []any{e.Fork.Timeline, e.Fork.LSN, reason, e.Time.Format(time.RFC3339Nano), e.To})
	}
	return rows
}
