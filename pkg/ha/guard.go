package ha

import (
	"maps"
	"slices"
	"time"
)

const (
	// shortestGuardLease leaves an idle standby the time to reply.
	shortestGuardLease = 2 * ReplyInterval
	// GuardTick is the longest that a caller may wait between calls of Guard.Check.
	GuardTick = 250 * time.Millisecond
	// GuardGrace is how long a guard that was itself paused waits for new signs.
	GuardGrace = 3 * ReplyInterval
)

// Confirmation is what the leader's agent tells the guard.
type Confirmation struct {
	// At is a time at which no other member had been elected. It is Never for
	// the only member of a cluster.
	At Instant `json:"at"`
	// Lease is how long the primary may serve after the last such time.
	Lease time.Duration `json:"lease"`
}

// Sighting is one look at the replication connections of a server.
type Sighting struct {
	// Acks is the number of voters that a commit waits for. It is zero on a standby.
	Acks  int
	Signs []Sign
}

// Sign is the last thing that arrived on one connection: a reply of a standby's
// WAL receiver, or a probe by its agent. A member ends both before it casts
// its ballot in an election.
type Sign struct {
	// Voter is empty unless the member is one that commits wait for.
	Voter string
	// Mark is different for each connection, and after each arrival.
	Mark string
}

// Guard decides when a primary may have been deposed for a whole lease, so that
// it must stop answering readers. It runs in the supervisor, and needs no agent.
//
// An election needs the ballots of so many voters that fewer than Acks are left.
// While Acks voters still give signs, then, nobody else has been elected. The
// guard takes the voters from the running PostgreSQL, because the record never
// promises more than that enforces. If commits wait for nobody, there is nothing
// to guard: either an election needs this member's ballot, or the mode is async
// and the deadline of lease.go applies.
type Guard struct {
	confirmation Confirmation
	// backedAt is the last time at which the guard's own looks ruled out an election.
	backedAt Instant
	// waits says that at the last look commits waited for voters.
	waits bool
	// lookedAt is when the last look began.
	lookedAt Instant
	// arrivals gives, for each mark of the last look, a time before its arrival.
	arrivals map[string]Instant

	checkedAt Instant
	// wokeAt is when the guard came back from a pause, and began a grace period.
	wokeAt Instant
}

// NewGuard guards a server that is about to become a primary, or is one.
func NewGuard(now Instant, confirmation Confirmation) *Guard {
	return &Guard{confirmation: confirmation, backedAt: now, lookedAt: now, checkedAt: now}
}

// Confirm replaces the agent's last confirmation.
func (g *Guard) Confirm(confirmation Confirmation) { g.confirmation = confirmation }

// Lease is how long the primary may serve without a sign or a confirmation.
func (g *Guard) Lease() time.Duration { return max(g.confirmation.Lease, shortestGuardLease) }

// LookInterval is how often the caller should look at the server.
func (g *Guard) LookInterval() time.Duration { return min(g.Lease()/20, ReplyInterval) }

// Saw takes the result of a look that began at the given time.
func (g *Guard) Saw(began Instant, sighting Sighting) {
	arrivals := make(map[string]Instant, len(sighting.Signs))
	heard := map[string]Instant{}
	for _, sign := range sighting.Signs {
		at, known := g.arrivals[sign.Mark]
		if !known {
			// All that is certain is that it came after the previous look.
			at = g.lookedAt
		}
		arrivals[sign.Mark] = at
		if sign.Voter != "" {
			heard[sign.Voter] = max(heard[sign.Voter], at)
		}
	}
	g.arrivals = arrivals
	g.lookedAt = began
	g.waits = sighting.Acks > 0

	switch {
	case !g.waits:
		g.backedAt = began
	case len(heard) >= sighting.Acks:
		times := slices.Sorted(maps.Values(heard))
		g.backedAt = max(g.backedAt, times[len(times)-sighting.Acks])
	}
}

// Refused says that the server turned a look away. It is starting or shutting
// down, or has no room, and none of that says anything of its standbys.
func (g *Guard) Refused(began Instant) { g.backedAt = began }

// Check gives the time by which the primary must be gone, as things stand.
func (g *Guard) Check(now Instant) (deadline Instant) {
	safeAt := max(g.backedAt, g.confirmation.At)

	// A machine that was paused as a whole has had no chance to hear its standbys.
	// One that keeps pausing gets no second grace period until it has heard them.
	paused := now.Sub(g.checkedAt) > 4*GuardTick
	if paused && safeAt >= g.wokeAt {
		g.wokeAt = now
	}
	g.checkedAt = now

	if !g.waits || safeAt == Never {
		return Never
	}
	return max(safeAt.Add(g.Lease()), g.wokeAt.Add(min(GuardGrace, g.Lease())))
}
