package ha

import "time"

// Plan is what the caller must do after a Step. Read, Swap, Save, Task, Lease and
// Confirm each run in the background and end with a call of the matching Done method.
// Its pointers are valid until that call.
type Plan struct {
	// Read the record, or Swap it at the version that was last read or written.
	Read bool
	Swap *Record
	Save *Volume
	Task *Task
	// Lease, if not zero, is the new time at which the primary must be killed.
	Lease Instant
	// Confirm is for the primary's Guard, which it starts if there is none.
	Confirm *Confirmation
	// Cancel asks the running task to end early.
	Cancel bool
	// Kill is set while a primary runs that must not. It waits for nothing else.
	Kill bool
	// Drain is set while poolers should hold their clients. Drained answers it.
	Drain bool
	// Probe is the probing that is to go on until further notice.
	Probe Probe
	// Hasten is set while a standby's queries must give way to its replay, because it is to lead.
	Hasten bool
	// Announce is set when peers should get a Message now.
	Announce bool
	// Victory is set once, when this member has been promoted.
	Victory *Victory
	// Left is set once a member that was told to Leave has nothing more to do.
	Left bool
	// Wake is the latest time for the next Step.
	Wake Instant
}

// Probe names a member whose PostgreSQL is probed, if any is.
type Probe struct {
	Member string
	// Round changes when the probing must begin again, on a new connection.
	Round Instant
}

// Victory describes an election, as its winner saw it.
type Victory struct {
	// Unproven is set if the winner may lack acknowledged commits.
	Unproven bool
	// OverSource is set if the winner takes the place of a standby cluster's source.
	OverSource bool
	// Detect runs from when a primary last served to the claim, Fence to
	// having enough ballots, Choose to the new record, and Promote to writes.
	Detect, Fence, Choose, Promote time.Duration
}
