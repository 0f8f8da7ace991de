package health

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Format is the version of an encoded Status.
const Format = 1

// State sums a cluster up in a word.
type State string

// The states.
const (
	Healthy State = "Healthy"
	// Degraded serves, and something needs attention.
	Degraded State = "Degraded"
	// Unavailable takes no writes.
	Unavailable State = "Unavailable"
)

// Source says whose word a Status rests on.
type Source string

// The sources.
const (
	FromAgents   Source = "agents"
	FromOperator Source = "operator"
)

// Unknown is the role of a member that nobody hears.
const Unknown report.Role = "unknown"

// Status is the judgement of a View.
type Status struct {
	Format    int    `json:"format"`
	Name      string `json:"name"`
	Namespace string `json:"namespace,omitempty"`
	State     State  `json:"state"`
	Source    Source `json:"source"`
	// Leader is empty unless it serves.
	Leader string  `json:"leader,omitempty"`
	Term   ha.Term `json:"term"`
	Mode   ha.Mode `json:"mode,omitempty"`
	Acks   int     `json:"acks"`
	Paused bool    `json:"paused"`
	// Follows is set in a standby cluster.
	Follows      bool            `json:"follows,omitempty"`
	Members      []Member        `json:"members"`
	Failover     Risk            `json:"failover,omitzero"`
	Backups      []Storage       `json:"backups,omitempty"`
	Drill        *v1.DrillStatus `json:"drill,omitempty"`
	Certificates []Certificate   `json:"certificates,omitempty"`
	Findings     []Finding       `json:"findings"`
	Notes        []string        `json:"notes,omitempty"`
}

// Member is one row of a Status.
type Member struct {
	Name string      `json:"name"`
	Role report.Role `json:"role"`
	Node string      `json:"node,omitempty"`
	// Heard is false if its agent is silent, so that it cannot vote.
	Heard     bool        `json:"heard"`
	Streaming bool        `json:"streaming"`
	Voter     bool        `json:"voter"`
	NeverLead bool        `json:"neverLead,omitempty"`
	Arbiter   bool        `json:"arbiter,omitempty"`
	Timeline  ha.Timeline `json:"timeline,omitempty"`
	// Written is the WAL written or received, and LagBytes that yet to be replayed.
	Written        ha.LSN   `json:"written,omitempty"`
	LagBytes       *int64   `json:"lagBytes,omitempty"`
	PendingRestart []string `json:"pendingRestart,omitempty"`
	Reason         string   `json:"reason,omitempty"`
	Message        string   `json:"message,omitempty"`
	// StoreFailure is set if its agent says that it cannot reach the store.
	StoreFailure string `json:"storeFailure,omitempty"`

	// notices are shown among the findings.
	notices []report.Notice
}

// Position is how far its WAL reaches.
func (m Member) Position() ha.Position { return ha.Position{Timeline: m.Timeline, LSN: m.Written} }

// Storage is one place that holds backups.
type Storage struct {
	Name       string    `json:"name"`
	From       time.Time `json:"restorableFrom,omitzero"`
	To         time.Time `json:"restorableTo,omitzero"`
	LastBackup time.Time `json:"lastBackup,omitzero"`
	Failure    string    `json:"failure,omitempty"`
}

// Certificate is one that is in use.
type Certificate struct {
	Name    string    `json:"name"`
	Expires time.Time `json:"expires"`
}

// Member gives the zero value if there is none of that name.
func (s *Status) Member(name string) Member {
	if at := slices.IndexFunc(s.Members, func(m Member) bool { return m.Name == name }); at >= 0 {
		return s.Members[at]
	}
	return Member{}
}

// Judge trusts the agents over the operator, whose status stands still while it is down.
func Judge(v *View) *Status {
	s := &Status{Format: Format, Name: v.Name, Namespace: v.Namespace, Members: []Member{}, Notes: v.Notes}
	if len(v.Agents) > 0 {
		s.takeAgents(v)
	} else {
		s.takeOperator(v)
	}
	if p := v.Resource; p != nil {
		s.takeResource(v, p)
	}
	for _, name := range slices.Sorted(maps.Keys(v.Certificates)) {
		s.Certificates = append(s.Certificates, Certificate{name, v.Certificates[name]})
	}
	for i := range s.Members {
		s.Members[i].notices = v.noticesOf(s.Members[i].Name)
	}
	s.Failover = s.awaitingStore(s.risk())
	s.Findings, s.State = s.examine(v), Healthy
	if len(s.Findings) > 0 {
		s.State = map[Severity]State{Critical: Unavailable, Warning: Degraded, Notice: Healthy}[s.Findings[0].Severity]
	}
	return s
}

func (s *Status) takeAgents(v *View) {
	newest := v.Newest()
	s.Source, s.Leader, s.Term, s.Mode, s.Acks = FromAgents, v.leader(), newest.Self.Term, newest.Mode, newest.Acks
	s.Paused, s.Follows = newest.Self.Paused, newest.Self.Follows
	for _, name := range v.Names() {
		s.Members = append(s.Members, s.liveMember(v, newest, name))
	}
	for _, archive := range cmp.Or(newest.Self.Leading, &report.Leading{}).Archives {
		storage := Storage{Name: archive.Storage, Failure: archive.Failure}
		if survey := archive.Survey; survey != nil {
			if storage.From, storage.LastBackup = survey.From, survey.Newest; !survey.From.IsZero() {
				storage.To = slices.MaxFunc([]time.Time{survey.Newest, archive.Changed, archive.Reached}, time.Time.Compare)
			}
		}
		s.Backups = append(s.Backups, storage)
	}
}

func (s *Status) liveMember(v *View, newest *report.Cluster, name string) Member {
	peer, own := v.Peer(name), v.Agents[name]
	m := Member{Name: name, Role: Unknown, Heard: peer.Heard, Arbiter: peer.Arbiter, NeverLead: peer.NeverLead, Voter: peerOf(newest, name).Voter}
	if peer.Heard {
		m.Role, m.Streaming = peer.Role, peer.Streaming
	}
	m.Timeline, m.Written = peer.Timeline, peer.Written
	if own != nil {
		m.StoreFailure = own.StoreFailure
	}
	switch reason, message := v.podTrouble(name); {
	case own != nil && own.Self.Term < s.Term && own.Self.Role == report.Primary:
		m.Role, m.Reason, m.Message = Unknown, "OldTerm", "it still takes itself for the primary of an earlier term"
	case own != nil:
		m.Streaming, m.PendingRestart, m.Reason, m.Message = own.Self.Streaming, own.Self.PendingRestart, own.Self.Reason, own.Self.Message
	case peer.Heard:
	case reason != "":
		m.Reason, m.Message = reason, message
	default:
		m.Reason, m.Message = "NotHeard", "its agent is silent"
	}
	if leading := newest.Self.Leading; leading != nil && s.Leader != "" && !s.Follows {
		// The leader knows who streams from it, with or without an agent.
		m.Streaming = slices.ContainsFunc(leading.Standbys, func(r report.Replica) bool { return r.Name == name && r.Streaming })
	}
	if lag, known := newest.Lag[name]; known && m.Streaming {
		m.LagBytes = &lag
	} else if leader := v.Peer(s.Leader); m.Role == report.Standby && name != s.Leader && leader.Heard && leader.Timeline == m.Timeline {
		m.LagBytes = new(max(0, int64(leader.Written)-int64(peer.Replayed)))
	}
	return m
}

// takeOperator corrects the resource's status by the record and the pods, which
// stay true without the operator.
func (s *Status) takeOperator(v *View) {
	spec, status := &v.Resource.Spec, &v.Resource.Status
	s.Source, s.Leader, s.Term = FromOperator, status.Leader, ha.Term(status.Term)
	if spec.External != nil {
		return
	}
	s.Mode, s.Paused, s.Follows = ha.Mode(spec.Durability.Mode), spec.Failover.Paused, spec.Source != nil && spec.Source.Standby
	record := cmp.Or(v.Record, &ha.Record{})
	outdated := record.Term > s.Term
	if outdated {
		s.Leader, s.Term = record.Leader.Name, record.Term
	}
	voters := 0
	for _, name := range v.Names() {
		m := Member{Name: name, Role: Unknown}
		if at := slices.IndexFunc(status.Members, func(m v1.MemberStatus) bool { return m.Name == name }); at >= 0 && !outdated {
			said := status.Members[at]
			m = Member{
				Name: name, Role: report.Role(said.Role), Node: said.Node, Streaming: said.Streaming, Voter: said.Voter,
				LagBytes: said.LagBytes, PendingRestart: said.PendingRestart, Reason: said.Reason, Message: said.Message,
			}
		} else if name == s.Leader {
			m.Role = report.Primary
		}
		if record.Term != 0 {
			m.Voter = slices.ContainsFunc(record.Quorum.Voters, func(voter ha.Member) bool { return voter.Name == name })
		}
		// A sidecar of the user's can make a pod unready whose member is well.
		if reason, message := v.podTrouble(name); reason != "" && m.Reason == "" && !agentReady(v.Pods[name]) {
			m = Member{Name: name, Role: Unknown, Voter: m.Voter, Reason: reason, Message: message}
		}
		if m.Heard = m.Role != Unknown; !m.Heard && name == s.Leader {
			s.Leader = ""
		}
		if m.Voter {
			voters++
		}
		s.Members = append(s.Members, m)
	}
	switch {
	case record.Term != 0:
		s.Mode, s.Acks, s.Paused = record.Mode, record.Quorum.Acks, record.Paused
	case s.Mode == ha.ModeQuorum:
		s.Acks = min(int(spec.Durability.Acks), voters)
	case s.Mode == ha.ModeStrict:
		s.Acks = int(spec.Durability.Acks)
	}
}

func (s *Status) takeResource(v *View, p *v1.Postgresql) {
	for i := range s.Members {
		m := &s.Members[i]
		m.NeverLead = m.NeverLead || slices.ContainsFunc(p.Spec.Members, func(wish v1.Member) bool { return wish.NeverLead && p.MemberName(wish.Ordinal) == m.Name })
		m.Arbiter = m.Name == p.ArbiterName()
		if pod := v.Pods[m.Name]; pod != nil {
			m.Node = pod.Spec.NodeName
		}
	}
	if s.Drill = p.Status.Drill; len(s.Backups) > 0 {
		return
	}
	for _, said := range p.Status.Storages {
		storage := Storage{Name: said.Name, Failure: said.Message}
		if said.Restorable != nil {
			storage.From, storage.To = said.Restorable.From.Time, said.Restorable.To.Time
		}
		if said.LastBackup != nil {
			storage.LastBackup = said.LastBackup.Time
		}
		s.Backups = append(s.Backups, storage)
	}
}
