package health

import (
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
	// Version is PostgreSQL's major version, if an agent has said.
	Version int      `json:"version,omitempty"`
	Upgrade *Upgrade `json:"upgrade,omitempty"`
	// Leader is empty unless it serves.
	Leader string  `json:"leader,omitempty"`
	Term   ha.Term `json:"term"`
	Mode   ha.Mode `json:"mode,omitempty"`
	Acks   int     `json:"acks"`
	Paused bool    `json:"paused"`
	// Follows is set in a standby cluster, and SourceLag too if its leader has said.
	Follows      bool              `json:"follows,omitempty"`
	SourceLag    *report.SourceLag `json:"sourceLag,omitempty"`
	Members      []Member          `json:"members"`
	Failover     Risk              `json:"failover,omitzero"`
	Backups      []Storage         `json:"backups,omitempty"`
	Drill        *v1.DrillStatus   `json:"drill,omitempty"`
	Certificates []Certificate     `json:"certificates,omitempty"`
	Findings     []Finding         `json:"findings"`
	Notes        []string          `json:"notes,omitempty"`
}

// Member is one row of a Status.
type Member struct {
	Name string      `json:"name"`
	Role report.Role `json:"role"`
	Node string      `json:"node,omitempty"`
	Zone string      `json:"zone,omitempty"`
	// Exempt is set on a standby that is no voter on purpose.
	Exempt bool `json:"exempt,omitempty"`
	// Heard is false if its agent is silent, so that it cannot vote.
	Heard     bool        `json:"heard"`
	Streaming bool        `json:"streaming"`
	Voter     bool        `json:"voter"`
	NeverLead bool        `json:"neverLead,omitempty"`
	Arbiter   bool        `json:"arbiter,omitempty"`
	Timeline  ha.Timeline `json:"timeline,omitempty"`
	// Written is the WAL written or received, and LagBytes that yet to be replayed. In a standby
	// cluster that goes by the source's WAL.
	Written        ha.LSN   `json:"written,omitempty"`
	LagBytes       *int64   `json:"lagBytes,omitempty"`
	PendingRestart []string `json:"pendingRestart,omitempty"`
	Reason         Reason   `json:"reason,omitempty"`
	Message        string   `json:"message,omitempty"`
	// StoreFailure is set if its agent says that it cannot reach the store.
	StoreFailure string `json:"storeFailure,omitempty"`

	// notices are shown among the findings.
	notices []report.Notice
}

func (m Member) cause() Cause { return m.Reason.Because(m.Message) }

func (m *Member) setCause(why Cause) { m.Reason, m.Message = why.Reason, why.Message }

// Position is how far its WAL reaches.
func (m Member) Position() ha.Position { return ha.Position{Timeline: m.Timeline, LSN: m.Written} }

// Storage is one place that holds backups.
type Storage struct {
	Name string `json:"name"`
	// Listed is false until the leader has looked at what the storage holds. Absent times then mean nothing.
	Listed     bool      `json:"listed,omitempty"`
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
