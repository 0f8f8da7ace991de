package ha

import "time"

// Role is what a member's PostgreSQL is doing.
type Role string

// The roles.
const (
	// RoleStopped means that the postmaster has exited. Backends may be left.
	RoleStopped Role = "stopped"
	// RoleStarting is a standby that takes no connections yet.
	RoleStarting Role = "starting"
	RoleStandby  Role = "standby"
	// RolePromoting will be a primary without being asked again.
	RolePromoting Role = "promoting"
	RolePrimary   Role = "primary"
)

func (r Role) writes() bool { return r == RolePrimary || r == RolePromoting }

// Shutdown says how a stopped PostgreSQL ended.
type Shutdown int

// The ways to end: by a crash, or cleanly in one of two roles.
const (
	ShutdownCrashed Shutdown = iota
	ShutdownAsPrimary
	ShutdownAsStandby
)

// Postgres is an observation of this member's server.
type Postgres struct {
	// Blank is true only if the data directory is known to be absent or empty.
	Blank bool
	// SystemID is empty if the control file cannot be read.
	SystemID string
	Role     Role
	Shutdown Shutdown
	// NextXID is the first transaction id that had not been given out at the last checkpoint.
	NextXID uint64
	// Answered is when the server last answered a query.
	Answered Instant
	// End is the WAL written or received. It may lag, and may lie inside a record.
	End Position
	// Replay is how far a standby has replayed, or where a stopped server would begin.
	// An arbiter gives its End there, once it holds a complete record.
	Replay Replay
	// Replaying says that a server which takes no connections yet has got through its
	// start. Consistent says that a copy has replayed enough to be promoted.
	Replaying, Consistent bool
	// LastAlive is the last sign of life that an earlier agent has left on the volume, if any.
	LastAlive Instant
	// Stalled is how long a write to the volume or a new connection has hung.
	Stalled time.Duration
	LowDisk bool
	// CollationMismatch is empty unless the server would sort text differently from what
	// its databases have recorded. It is the same on servers that differ in the same way.
	CollationMismatch string
	// Unlogged names the tables that are emptied if this server stops being the primary.
	// No decision rests on it: it is passed on, so that the next leader can report it.
	Unlogged string

	// Upstream is the member that a standby is set to stream from. While the data is dirty,
	// it is the spool's, and so are Streaming, End and OldestWAL.
	Upstream  Upstream
	Streaming bool
	// StandsIn says that the agent takes the WAL, in the place of PostgreSQL's receiver.
	StandsIn bool
	// CrowdedOut is passed on to the leader's agent, which makes room.
	CrowdedOut Crowding

	// Senders are the members that stream from a primary.
	Senders []Sender
	// FlushTimes gives, by name, how long each standby of a primary takes to flush WAL.
	FlushTimes map[string]time.Duration
	// ClientAt is when a client on another host last reached a primary. It is kept up
	// to date only while no standby replies.
	ClientAt Instant
	// Clonable is true of a primary that is ready to be copied.
	Clonable bool
	// Relays is true of a standby to which other members can log in. A source that is not Howdah has no role for that.
	Relays bool
	// Farewell is the end of the WAL, if that is a demoted primary's last word. It is known after a
	// fence, and while a standby cluster waits to be promoted.
	Farewell Position
	// SiteSlots gives the position of each slot that this server keeps for another site. No
	// decision rests on it: it is passed on, so that the other members keep the same.
	SiteSlots map[string]LSN
	// OldestWAL is the start of the oldest segment that the member keeps, or zero if that is not known.
	OldestWAL LSN
	// Room is how much WAL an arbiter may keep, or a spool may take over from the past.
	Room LSN
}

// Crowding names the kind of connection of which the leader had none left for a member.
type Crowding string

// The kinds of connection.
const (
	CrowdedSessions Crowding = "sessions"
	CrowdedSenders  Crowding = "senders"
)

// Upstream is a member to stream from, during one term.
type Upstream struct {
	Term Term   `json:"term"`
	Name string `json:"name"`
}

// Sender is a standby as its primary sees it.
type Sender struct {
	Member Member
	// CaughtUp is false until the standby has first reached the end of the WAL.
	CaughtUp bool
	Flushed  LSN
	Replied  Instant
}
