package ha

import "time"

// TaskKind names something that is done to PostgreSQL.
type TaskKind string

// The tasks.
const (
	// TaskInit empties the data directory, and runs initdb or copies the cluster's
	// source. A copy is left as a standby that has stopped cleanly.
	TaskInit TaskKind = "init"
	// TaskRestore replaces the data directory with the one that a restore has staged.
	TaskRestore TaskKind = "restore"
	// TaskClone replaces the data directory with a copy of From's. It ends once the spool has
	// all the WAL that the copy needs, and leaves the spool streaming. An arbiter drops its
	// WAL instead, and will take From's from the segment that holds Start.
	TaskClone TaskKind = "clone"
	// TaskRecover brings the data to a clean stop, as a rewind needs it. It starts the spool
	// too, and can be repeated wherever it is cut short.
	TaskRecover TaskKind = "recover"
	// TaskRewind takes the data directory back to where it left From's history, and ends
	// as TaskClone does. If From is the Source there is no spool, here and in TaskRecover.
	TaskRewind TaskKind = "rewind"
	// TaskKeep copies all the WAL that the source's Lineage lacks to a place of its own, and then
	// stops PostgreSQL. It gives the History on disk, and leaves the data as it is.
	TaskKeep TaskKind = "keep"
	// TaskFollow makes PostgreSQL a standby of From, or of nobody, starting it if
	// need be. With StandIn it must follow a fence.
	TaskFollow TaskKind = "follow"
	// TaskCatchUp follows a fence. It makes PostgreSQL a standby of nobody, and gives it the WAL
	// that the archive has of From's history. From has dropped the WAL before Start.
	TaskCatchUp TaskKind = "catch-up"
	// TaskReplay follows a fence. It gives PostgreSQL, as a standby of nobody, all the WAL that the archive
	// has beyond a copy of the member's volume. It may leave PostgreSQL stopped.
	TaskReplay TaskKind = "replay"
	// TaskFence ends once every process of a primary or the WAL receiver of a standby is gone
	// and cannot come back, and the agent takes no WAL either. It then reads the History on
	// disk. A fresh copy first gets the WAL of its spool.
	TaskFence TaskKind = "fence"
	// TaskPromote turns a fenced standby into a primary on Timeline, with Quorum
	// in force from the first commit.
	TaskPromote TaskKind = "promote"
	// TaskResume starts a cleanly stopped primary, with Quorum in force.
	TaskResume TaskKind = "resume"
	// TaskEnforce ends once no commit can be acknowledged under any quorum but
	// Quorum, and then gives a Marker that is beyond all earlier commits.
	TaskEnforce TaskKind = "enforce"
	// TaskCheckpoint shortens the shutdown that follows it, of a primary or a standby.
	TaskCheckpoint TaskKind = "checkpoint"
	// TaskUpgrade makes data of Version beside that of a primary which has stopped cleanly, and gives
	// its SystemID and History. Whatever the result, the old data can be started until TaskSwapIn.
	TaskUpgrade TaskKind = "upgrade"
	// TaskLink stops a standby once it has replayed Lineage, and makes the same data beside
	// its own that From's TaskUpgrade has made.
	TaskLink TaskKind = "link"
	// TaskSwapIn puts what one of those two has made in the place of the data.
	TaskSwapIn TaskKind = "swap-in"
	// TaskConvert makes a standby's data that of a primary of Version, which has stopped cleanly. It gives
	// that data's SystemID and History, and as the Marker the end of the WAL that the standby had.
	TaskConvert TaskKind = "convert"
	// TaskClose has a primary turn logins away until it is stopped, and ends once its clients are gone.
	TaskClose TaskKind = "close"
	// TaskTrim lets an arbiter drop the segments before the one that holds Start.
	TaskTrim TaskKind = "trim"
	// TaskStop shuts PostgreSQL down cleanly.
	TaskStop TaskKind = "stop"
)

// WhileItProgresses is a Grace that has no limit.
const WhileItProgresses = time.Duration(Never)

// Task is one piece of work. Only one runs at a time.
type Task struct {
	Kind TaskKind
	Term Term
	// Self is the identity under which a standby acknowledges.
	Self Member
	// From is the member to stream or copy from, and Lineage its history.
	From    string
	Lineage History
	// Timeline is the one to promote to, or the one that From is on.
	Timeline Timeline
	Quorum   Quorum
	// Deadline is when a new primary must be killed, unless a Lease extends it.
	Deadline Instant
	// Confirmation starts the Guard of a new primary.
	Confirmation Confirmation
	// Grace is how long a fence lets a primary try to shut down cleanly, once its
	// commits are all on disk.
	Grace time.Duration
	// OfSpool says that a fence is about the spool, since the data is dirty.
	OfSpool bool
	// StandIn has the agent take the WAL, in the place of PostgreSQL's receiver.
	StandIn bool
	// FromFenced says that From is no leader, but a fenced member from which WAL is fetched.
	FromFenced bool
	// Follows says that the member is in a standby cluster.
	Follows bool
	// Aside makes a primary that takes no clients.
	Aside bool
	// OwnCommits says that the WAL to keep was written by this cluster.
	OwnCommits bool
	// Farewell has a primary that stops leave its farewell, and a fence look for that.
	Farewell bool
	// CopyOf is the cluster whose archive is to be replayed.
	CopyOf string
	// Start is the first WAL that an arbiter or a spool needs.
	Start LSN
	// Version is the major version of the data that a task makes, if that is known, and SystemID its identifier.
	Version  int
	SystemID string
}

// Result says how a task ended.
type Result int

// The results.
const (
	ResultDone Result = iota
	ResultFailed
	// ResultUntouched is a failure that left the data directory as it was.
	ResultUntouched
	// ResultDamaged is a fence that could not find the last checkpoint in the WAL, or a replay that
	// has left the data ahead of the WAL.
	ResultDamaged
)

// Outcome is the end of a task.
type Outcome struct {
	Result  Result
	History History
	Marker  LSN
	// Importing says that TaskInit has begun an online import.
	Importing bool
	// Epoch is the latest of which TaskReplay has found an archive.
	Epoch uint64
	// SystemID is that of the data that TaskUpgrade has made, and Failure why a task has failed.
	SystemID, Failure string
}
