// Package ha is the election protocol: observations in, actions out. It does no
// I/O and reads no clock, so the agent and the simulator drive the same code.
// docs/protocol.md explains the protocol, and the reason for each of its rules.
//
// A caller makes a [Machine], tells it what happened, calls [Machine.Step] and
// carries out the [Plan]. Members exchange no requests. Each keeps telling the
// others its [Status], and every Step decides afresh from what is known, so a lost
// message or a restart needs no handling of its own.
//
// # An election
//
// A primary that waits for standbys cannot acknowledge a commit once enough of
// them have hung up on it. An election therefore needs no lease:
//
//  1. Suspect (suspect.go). Enough voters agree that the leader is gone, and
//     know that their own links work (witness.go).
//  2. Claim (claim.go). One of them raises the term in the store, which freezes
//     the set of voters.
//  3. Fence (elect.go). Each member saves the term, stops taking WAL, and only
//     then says where its WAL ends. That statement is its ballot.
//  4. Choose. The ballots show how much WAL a winner must hold (tally.go). The
//     members that can get that much are put in order, and the first is the
//     chosen candidate (election.candidates in candidates.go). It writes itself
//     into the record (candidateRole.stand in elect.go).
//  5. Promote (lead.go). The others follow it (follow.go), or repair
//     themselves (repair.go). Each acknowledges commits meanwhile, through its agent
//     if PostgreSQL cannot (standin.go, spool.go).
//
// A switchover (handover.go), the handover of a primary that nobody reaches
// (unreachable.go), a restore in place (restore.go), a start from copies of all
// volumes (copies.go) and the promotion of a standby
// cluster (promotion.go) are elections too. An arbiter votes with WAL
// alone (arbiter.go). A cluster that is demoted (demotion.go) follows its source
// (source.go), after a rewind if need be (rejoin.go). A major upgrade replaces the
// cluster's data within a term (upgrade.go, upgrade_former.go).
//
// # Between elections
//
// The leader changes the voters so that the record never promises more than
// PostgreSQL enforces (voters.go, quorum_change.go). In async mode time is the
// fence (lease.go). In the other modes a deposed primary is stopped for its readers'
// sake: by its agent, or else by a [Guard] in its supervisor (guard.go, confirm.go).
//
// # How the code is arranged
//
// Start at Machine.decide in machine.go. It works out the member's duty (duty.go),
// and lets the role that has this duty take one step. There are three layers:
//
//   - A view (view.go) is what the member knows. Its methods only answer questions.
//   - An actor (actor.go) is a view with a Plan. Its methods start tasks, write to
//     the store and set timers.
//   - A role, such as leaderRole or candidateRole, is an actor with some state of its
//     own. It assigns to no field but its own, and a new term resets it.
//
// An unexported method that returns a value changes nothing, unless its name begins with "try".
// A question that depends on time gives the Instant at which its answer turns, and
// the caller passes that to wakeAt. Zero means already, and [Never] means never.
// layers_test.go holds the code to this arrangement.
package ha
