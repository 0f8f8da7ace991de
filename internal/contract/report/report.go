// Package report defines what an agent tells the operator, its REST API and the
// command line. No decision about leadership rests on it.
package report

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
)

// Format is the version of an encoded Member and of an encoded Election.
const Format = 1

// Role is what a member's PostgreSQL is doing.
type Role string

// The roles. Primary is said only of the leader of the newest known term.
const (
	Primary  Role = "primary"
	Standby  Role = "standby"
	Starting Role = "starting"
	Stopped  Role = "stopped"
	// Aside is every member's on the side of an online upgrade that does not serve.
	Aside Role = "aside"
)

// ReasonAdopting is the reason of a member that is being taken over from Patroni. The
// protocol does not run on such a member yet, so it is not among the reasons of pkg/ha.
const ReasonAdopting ha.ReasonCode = "Adopting"

// Member is one agent's account of itself. It changes only when something
// happens, so it can be written on every change.
type Member struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
	// Pod is the UID of the pod that wrote the report, if there is one.
	Pod string `json:"pod,omitempty"`
	// Arbiter is set on a member that keeps only WAL. Its Role is Standby while it runs.
	Arbiter bool `json:"arbiter,omitempty"`
	// Volume is the volume id; a clone or a rewind changes it.
	Volume    string      `json:"volume"`
	Role      Role        `json:"role"`
	Streaming bool        `json:"streaming,omitempty"`
	Timeline  ha.Timeline `json:"timeline,omitempty"`
	// Term and Leader come from the newest record that the member knows. Leader
	// is empty during an election.
	Term   ha.Term `json:"term"`
	Leader string  `json:"leader,omitempty"`
	Paused bool    `json:"paused,omitempty"`
	// Needed names the members without which the cluster could not go on: the
	// leader or the last one, the voters, and any that must yet be heard.
	Needed []string `json:"needed,omitempty"`
	// SuspectsLeader is set while this member takes the leader for dead.
	SuspectsLeader bool `json:"suspectsLeader,omitempty"`
	// RefusesClients is set while the write Service may still lead to this member, which is no primary.
	RefusesClients bool `json:"refusesClients,omitempty"`
	// Reason is a stable CamelCase word for what the member does or waits for,
	// and Message a sentence. Both are empty when all is well.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`

	// Revision is that of the desired state whose settings have been applied.
	Revision string `json:"revision,omitempty"`
	// Started identifies the running postmaster.
	Started string `json:"started,omitempty"`
	// CrashedAt is when PostgreSQL last failed without having been told to stop, as far as its supervisor knows.
	CrashedAt time.Time `json:"crashedAt,omitzero"`
	// PendingRestart names settings that wait for a restart.
	PendingRestart []string `json:"pendingRestart,omitempty"`
	// Rejected says why PostgreSQL refused the settings or rules. The last good
	// ones stay in force.
	Rejected string `json:"rejected,omitempty"`
	// WithoutRules says that the rules were refused and there are no earlier ones, so no client is admitted.
	WithoutRules bool     `json:"withoutRules,omitempty"`
	Notices      []Notice `json:"notices,omitempty"`
	// Collations is absent from the report of an arbiter, and of an agent too old to compare them.
	Collations *Collations `json:"collations,omitempty"`

	Filling Filling `json:"filling,omitzero"`
	// DataBytes is the size of its data without the WAL, while the operator asks for that.
	DataBytes int64 `json:"dataBytes,omitempty"`

	// Born is set once the cluster has data, and Follows while it is a standby
	// cluster. Restores is the last restore in place that was carried out.
	Born     bool   `json:"born,omitempty"`
	Follows  bool   `json:"follows,omitempty"`
	Restores uint64 `json:"restores,omitempty"`
	// Import is present while an online import lasts.
	Import *Import `json:"import,omitempty"`
	// Backup, Restore and Seed are the member's part in a backup, a restore in
	// place, and getting or following the cluster's source.
	Backup  Work `json:"backup,omitzero"`
	Restore Work `json:"restore,omitzero"`
	Seed    Work `json:"seed,omitzero"`

	// Version is the major version of its data. It is zero unless that is the cluster's for good.
	Version int     `json:"version,omitempty"`
	Upgrade Upgrade `json:"upgrade,omitzero"`
	// UpgradeOrder is the ID of the present order, and UpgradeCheck the leader's own for that.
	UpgradeOrder string        `json:"upgradeOrder,omitempty"`
	UpgradeCheck *UpgradeCheck `json:"upgradeCheck,omitempty"`
	// CanRun is the major version to which the member could follow an upgrade.
	CanRun int `json:"canRun,omitempty"`

	// Leading is set on the leader alone.
	Leading *Leading `json:"leading,omitempty"`
}

// Leads reports whether the member serves as the leader of its term.
func (m *Member) Leads() bool {
	return m.Leading != nil && (m.Role == Primary || m.Follows && m.Role == Standby)
}

// Serves reports whether the member's PostgreSQL takes connections.
func (m *Member) Serves() bool { return m.Role == Primary || m.Role == Standby && !m.Arbiter }

// KnowsMoreThan reports whether this report is the better account of the cluster. A later
// term wins. Within a term the leader knows most, and then a member that knows who leads.
// Any report knows more than nil.
func (m *Member) KnowsMoreThan(other *Member) bool {
	switch {
	case other == nil:
		return true
	case m.Term != other.Term:
		return m.Term > other.Term
	case m.Leading != nil || other.Leading != nil:
		return other.Leading == nil
	}
	return m.Leader != "" && other.Leader == ""
}

// Standby gives a leader's account of another member. It is empty if there is none, or m is nil.
func (m *Member) Standby(name string) Replica {
	if m == nil || m.Leading == nil {
		return Replica{}
	}
	for _, standby := range m.Leading.Standbys {
		if standby.Name == name {
			return standby
		}
	}
	return Replica{}
}

// Archive gives a leader's account of a storage. It is empty if there is none, or m is nil.
func (m *Member) Archive(storage string) Archive {
	if m == nil || m.Leading == nil {
		return Archive{}
	}
	for _, account := range m.Leading.Archives {
		if account.Storage == storage {
			return account
		}
	}
	return Archive{}
}

// Leading is what only the leader knows.
type Leading struct {
	// Commits is true while the primary has the standbys that a commit waits for.
	Commits bool `json:"commits"`
	// Published is true once the write endpoint carries this term. Only pods set it.
	Published bool      `json:"published,omitempty"`
	Mode      ha.Mode   `json:"mode"`
	Acks      int       `json:"acks"`
	Standbys  []Replica `json:"standbys,omitempty"`
	// TakeoverSeconds is the replay and promotion that the readiest standby would need now. It is
	// exact in a Cluster, and otherwise rounded down to 0 or to a power of two.
	TakeoverSeconds float64 `json:"takeoverSeconds,omitempty"`
	// UsersRevision is that of the users and databases that were last synced,
	// and UserFailures are the entries that failed then.
	UsersRevision string          `json:"usersRevision,omitempty"`
	UserFailures  []users.Failure `json:"userFailures,omitempty"`
	Archives      []Archive       `json:"archives,omitempty"`
	// Source is set in a standby cluster.
	Source *SourceLag `json:"source,omitempty"`
	// Election is the one that made this leader, if this agent saw it.
	Election *Election `json:"election,omitempty"`
}

// Replica is a standby as the leader sees it.
type Replica struct {
	Name      string `json:"name"`
	Streaming bool   `json:"streaming"`
	Voter     bool   `json:"voter"`
	// Exempt is set if it is no voter on purpose: it has asked for that, or other voters are further away.
	Exempt bool `json:"exempt,omitempty"`
	// LagBytes is the WAL not yet replayed, rounded down to 0 or to 16 MiB
	// times a power of two.
	LagBytes int64 `json:"lagBytes"`
}

// AtWork reports whether the standby does all that the leader asks of it.
func (r Replica) AtWork() bool { return r.Streaming && (r.Voter || r.Exempt) }

// Election is one entry of a cluster's history.
type Election struct {
	Format int       `json:"format"`
	Term   ha.Term   `json:"term"`
	Time   time.Time `json:"time"`
	Cause  string    `json:"cause"`
	From   string    `json:"from"`
	To     string    `json:"to"`
	// Fork is where Timeline left its parent.
	Fork     ha.Position `json:"fork"`
	Timeline ha.Timeline `json:"timeline"`
	// Epoch rises with each election that overrode the voters.
	Epoch uint64 `json:"epoch,omitempty"`
	// MayHaveLost says what a forced or asynchronous election put at risk, or a lowered synchronous_commit.
	MayHaveLost string `json:"mayHaveLost,omitempty"`
	// RestoredTo says where a cluster goes on from whose members have all come back on copies of their volumes.
	RestoredTo string `json:"restoredTo,omitempty"`
	// Emptied names the unlogged tables that held rows, as the last leader last told them.
	Emptied string `json:"emptied,omitempty"`
	// The phases, as the winner timed them.
	Detect  time.Duration `json:"detect"`
	Fence   time.Duration `json:"fence"`
	Choose  time.Duration `json:"choose"`
	Promote time.Duration `json:"promote"`
}

// Address says where a member listens, each as host:port.
type Address struct {
	API      string `json:"api"`
	Postgres string `json:"postgres"`
}

// Cluster is one agent's live view of the whole, with exact positions.
type Cluster struct {
	Self     Member `json:"self"`
	SystemID string `json:"systemID,omitempty"`
	// Archive is the one to which the cluster writes, if it has storages.
	Archive string `json:"archive,omitempty"`
	// ServerVersion is server_version_num, and StartedAt the postmaster's start.
	ServerVersion int       `json:"serverVersion,omitempty"`
	StartedAt     time.Time `json:"startedAt,omitzero"`
	// Crashed is as Started was of the last postmaster that has ended, unless it shut down cleanly.
	Crashed string `json:"crashed,omitempty"`
	// ReplayedAt is the time of the last commit that a standby has replayed.
	ReplayedAt   time.Time `json:"replayedAt,omitzero"`
	ReplayPaused bool      `json:"replayPaused,omitempty"`
	// Lag is the exact replay lag of each standby, if this member leads.
	Lag         map[string]int64 `json:"lag,omitempty"`
	Acks        int              `json:"acks"`
	StoreSeenAt time.Time        `json:"storeSeenAt,omitzero"`
	Mode        ha.Mode          `json:"mode,omitempty"`
	// Readiest names the standby that could take over soonest, if this member leads and any could.
	Readiest string `json:"readiest,omitempty"`
	// StoreFailure is set while the member cannot reach the store.
	StoreFailure string `json:"storeFailure,omitempty"`
	// Members are sorted by name and include this one.
	Members []Peer `json:"members"`
}

// Peer is a member as last heard.
type Peer struct {
	Name    string  `json:"name"`
	Address Address `json:"address"`
	Arbiter bool    `json:"arbiter,omitempty"`
	// NeverLead is set if it may vote and not win, as an arbiter.
	NeverLead bool     `json:"neverLead,omitempty"`
	Place     ha.Place `json:"place,omitzero"`
	// Heard is false if its agent is silent; the rest is then out of date.
	Heard     bool        `json:"heard"`
	Role      Role        `json:"role"`
	Streaming bool        `json:"streaming"`
	Voter     bool        `json:"voter"`
	Timeline  ha.Timeline `json:"timeline"`
	// Written is the WAL written by a primary or received by a standby.
	Written  ha.LSN `json:"written"`
	Replayed ha.LSN `json:"replayed"`
}
