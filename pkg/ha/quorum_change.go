package ha

import "slices"

// The change of voters is a pure function, which gives one step at a time:
//
//  1. Loosen the record until it covers both the old quorum and the target.
//  2. Put the target in force in PostgreSQL, and commit a marker.
//  3. Once the target's voters hold the marker, tighten the record to the target,
//     with the marker as its floor.
//
// It keeps these invariants, wherever a change is interrupted or given a new target:
//
//   - The record never promises more than PostgreSQL enforces. Every acknowledged commit
//     is below the floor, or on Acks of the record's voters. That is also true of each
//     record whose write may still land.
//   - The floor never falls.
//   - The record lets a winner rely on time alone only after the supervisor has a deadline.

// quorumChange is all that the next step depends on.
type quorumChange struct {
	record *Record
	spec   *Spec
	target Quorum
	// enforced is what PostgreSQL is known to do, and senders how far its standbys have flushed.
	enforced enforcement
	senders  []Sender

	// settled says that no earlier write can still land, and saved that the record is on disk.
	settled bool
	saved   bool
	// armed says that the supervisor holds a deadline.
	armed bool
}

// enforcement is the quorum that PostgreSQL was last given.
type enforcement struct {
	quorum Quorum
	// proved says that no commit can be acknowledged under any other quorum.
	proved bool
	// marker is beyond all commits under earlier quorums. It is zero for the quorum
	// with which the primary opened.
	marker LSN
}

// quorumStep is what the leader does next about its voters.
type quorumStep int

const (
	// quorumWait does nothing: the change is complete, or waits for something else.
	quorumWait quorumStep = iota
	// quorumLoosen writes the record that loosened gives.
	quorumLoosen
	// quorumEnforce puts the target in force.
	quorumEnforce
	// quorumTighten writes the record that tightened gives.
	quorumTighten
)

func (c *quorumChange) nextStep() quorumStep {
	inForce := c.targetInForce()
	recorded := c.record.Quorum.Equal(c.target)
	if inForce && recorded && c.record.describes(c.spec) {
		return quorumWait
	}

	loose := c.loosened()
	recordTooTight := !loose.Quorum.Equal(c.record.Quorum)
	// A tighter write whose result is unknown may still land, and only a newer version
	// shuts it out. So the record is written even if it seems to be loose enough.
	mayBeTighter := !inForce && !c.settled
	if recordTooTight || mayBeTighter || !loose.sameSettings(c.record) {
		beginsToRelyOnTime := loose.fencedByTime() && !c.record.fencedByTime()
		if beginsToRelyOnTime && !c.armed {
			return quorumWait
		}
		return quorumLoosen
	}

	lacksMarker := !recorded && c.enforced.marker == 0
	if !inForce || lacksMarker {
		return c.stepToEnforce()
	}
	if !recorded && c.markerFlushed() {
		return quorumTighten
	}
	return quorumWait
}

// stepToEnforce lets PostgreSQL change only under a record that is certain. The copy on
// disk counts too, since it is put back if the store loses the record.
func (c *quorumChange) stepToEnforce() quorumStep {
	switch {
	case !c.settled:
		return quorumLoosen
	case c.saved && !c.record.Restored:
		return quorumEnforce
	}
	return quorumWait
}

func (c *quorumChange) targetInForce() bool {
	neitherWaits := c.enforced.quorum.Acks == 0 && c.target.Acks == 0
	return c.enforced.proved && (neitherWaits || c.enforced.quorum.Equal(c.target))
}

// markerFlushed reports whether the target's promise is true of all commits up to the marker.
func (c *quorumChange) markerFlushed() bool {
	holders := 0
	for _, voter := range c.target.Voters {
		holdsMarker := func(s Sender) bool { return s.Member == voter && s.Flushed >= c.enforced.marker }
		if slices.ContainsFunc(c.senders, holdsMarker) {
			holders++
		}
	}
	return holders >= c.target.Acks
}

// loosened gives the record that is true both now and with the target in force.
func (c *quorumChange) loosened() Record {
	next := *c.record
	next.WantedAcks = c.spec.Acks
	next.Members = c.spec.Members
	switch {
	case c.target.Acks == 0:
		// The target promises nothing, which is true at any time.
		next.Quorum = c.target
		next.Mode = c.spec.Mode
	case next.Quorum.Acks > 0:
		next.Quorum = next.Quorum.join(c.target)
		next.Mode = c.spec.Mode
	case !next.fencedByTime():
		// The record promises nothing until it is tightened. One that relies on time
		// also keeps its mode until then.
		next.Mode = c.spec.Mode
	}
	// A shorter lease must wait while a deadline that was set under the longer one may be running.
	deadlineMayRun := c.record.fencedByTime() || c.armed
	if !deadlineMayRun || c.spec.LeaseDuration > next.LeaseDuration {
		next.LeaseDuration = c.spec.LeaseDuration
	}
	return next
}

// tightened gives the record that promises the target. Commits under earlier quorums
// may be on none of its voters, so the floor must rise to cover them.
func (c *quorumChange) tightened() Record {
	next := c.loosened()
	next.Quorum = c.target
	next.Mode = c.spec.Mode
	next.Floor = later(next.Floor, Position{next.Timeline, c.enforced.marker})
	return next
}

// describes reports whether the record has the settings that a spec asks for.
func (r *Record) describes(spec *Spec) bool {
	wanted := Record{Mode: spec.Mode, WantedAcks: spec.Acks, LeaseDuration: spec.LeaseDuration, Members: spec.Members}
	return r.sameSettings(&wanted)
}

func (r *Record) sameSettings(other *Record) bool {
	return r.Mode == other.Mode &&
		r.WantedAcks == other.WantedAcks &&
		r.LeaseDuration == other.LeaseDuration &&
		slices.Equal(r.Members, other.Members)
}
