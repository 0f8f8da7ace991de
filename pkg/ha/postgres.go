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
	// Answered is when the server last answered a query.
	Answered Instant
	// End is the WAL written or received. It may lag, and may lie inside a record.
	End Position
	// Replayed is the end of a record that a standby has replayed. An arbiter
	// gives its End, once it holds a complete record.
	Replayed LSN
	// Stalled is how long a write to the volume or a new connection has hung.
	Stalled time.Duration
	LowDisk bool
	// CollationMismatch is empty unless the server would sort text differently from what
	// its databases have recorded. It is the same on servers that differ in the same way.
	CollationMismatch string
	// Unlogged names the tables that are emptied if this server stops being the primary.
	// No decision rests on it: it is passed on, so that the next leader can report it.
	Unlogged string

	// Upstream is the member that a standby is set to stream from.
	Upstream  Upstream
	Streaming bool

	// Senders are the members that stream from a primary.
	Senders []Sender
	// Clonable is true of a primary that is ready to be copied.
	Clonable bool
	// OldestWAL is the start of the oldest segment that the member keeps, or zero if that is not known.
	OldestWAL LSN
	// Room is how much WAL an arbiter may keep.
	Room LSN
}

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
