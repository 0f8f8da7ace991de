// Package ha is the election protocol: observations in, actions out. It does no
// I/O and reads no clock, so the agent and the simulator drive the same code.
//
// A primary that waits for standbys cannot acknowledge a commit once enough of
// them have hung up on it. An election therefore needs no lease:
//
//  1. Suspect (suspect.go). Enough voters agree that the leader is gone.
//  2. Claim (claim.go). One of them raises the term in the store, which freezes
//     the set of voters.
//  3. Fence (elect.go). Each member saves the term, stops taking WAL, and only
//     then reports how much it has.
//  4. Choose (tally.go). Once the reports must include every acknowledged
//     commit, a member that holds them all writes itself into the record.
//  5. Promote (lead.go). The others follow it (follow.go), or repair
//     themselves (repair.go).
//
// The leader changes the voters so that the record is never more optimistic
// than PostgreSQL (voters.go). In async mode time is the fence (lease.go).
// In the others, a deposed primary is stopped for its readers' sake: by its agent,
// or else by a [Guard] in its supervisor (guard.go, vouch.go).
// A switchover (handover.go), a restore in place (restore.go) and the promotion
// of a standby cluster (mirror.go) are elections too. An arbiter votes with WAL
// alone (arbiter.go).
//
// Members exchange no requests. Each keeps telling the others its Status, and
// every Step decides afresh from what is known, so a lost message or a restart
// needs no handling of its own.
//
// A caller makes a [Machine], tells it what happened, calls [Machine.Step] and
// carries out the [Plan]. Machine.decide is where reading the code begins.
package ha
