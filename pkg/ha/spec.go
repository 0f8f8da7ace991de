package ha

import "time"

// Term numbers an election and the leadership that follows it.
type Term uint64

// Mode says what a commit waits for.
type Mode string

// The durability modes.
const (
	// ModeQuorum waits for standbys while there are any, and otherwise records
	// that there are no voters and goes on alone.
	ModeQuorum Mode = "quorum"
	// ModeStrict always waits for standbys.
	ModeStrict Mode = "strict"
	// ModeAsync waits for nobody, and fences an old leader by time.
	ModeAsync Mode = "async"
)

// Spec is what the user wants. The leader moves the record towards it; whether
// an election is safe is judged by the record alone.
type Spec struct {
	Mode Mode
	// Acks is the number of standbys that a commit should wait for.
	Acks int
	// FailureTimeout is how long a leader may be silent.
	FailureTimeout time.Duration
	// LeaseDuration is how long a leader goes on without confirming its term.
	LeaseDuration time.Duration
	Paused        bool
	// DrainTimeout is how long a leader that stops on purpose waits for its poolers.
	DrainTimeout time.Duration
	// Members names every member that should exist, this one included.
	Members []string
	// MayHoldData names members that must be seen empty before initdb runs.
	MayHoldData []string
	// Priority orders this member among safe candidates, highest first.
	Priority int
	// NeverLead lets this member vote but not win.
	NeverLead bool
	// NeverVote keeps commits from waiting for this member.
	NeverVote bool
	// Place is this member's. A leader has commits wait for other nodes and zones.
	Place Place
	// Arbiter says that this member keeps only recent WAL. It implies NeverLead.
	Arbiter bool
	// Standby has the cluster follow its source. Setting it demotes the cluster, and clearing it promotes it.
	Standby bool
	// FromArchive says that the source is an archive, and Delayed that its stream is replayed after a delay.
	FromArchive, Delayed bool
	// Unarchived says that a storage has yet to get the last WAL from before a demotion.
	Unarchived bool
	// Archives says that the leader's WAL can also be had from an archive.
	Archives bool
	// Withheld says that this member's data is not what the user asked for.
	Withheld bool
	// Restore is the sequence of the restore in place that this member is to do.
	Restore uint64
	// CanRun is the major version to which this member could follow an upgrade.
	CanRun int
	// Upgrade is set once this member has made ready to carry the order out.
	Upgrade UpgradeOrder
	Online  OnlineOrder
	// Imported says that this member has seen an online import to its end.
	Imported bool
	// Mirror is what the work for that has come to, which goes on beside the machine.
	Mirror Mirror
}

// Heartbeat is how often members speak, and look at their PostgreSQL.
func (s *Spec) Heartbeat() time.Duration { return min(s.FailureTimeout/8, time.Second) }

// ReplyInterval is how often an idle standby must reply to its primary.
const ReplyInterval = time.Second
