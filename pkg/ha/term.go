package ha

import "time"

// termState is forgotten when the term changes.
type termState struct {
	since Instant

	// report is this member's WAL as of its last fence, and detached says that it
	// has taken none since.
	report   *History
	detached bool
	fencedAt Instant

	// In the election of a restore in place.
	archival Archival
	// yielded says that the restoring member lets the others finish this election.
	yielded bool

	// As a candidate.
	decidableAt, chosenAt Instant
	fetchingFrom          string
	bid                   bool
	victory               Victory

	// As the leader.
	initialized, promoted    bool
	floorRaised              bool
	resigned                 Cause
	idleSince                Instant
	servingSince             Instant
	confirmedAt              Instant
	checkpointedAt           Instant
	inForce                  Quorum
	enforced                 bool
	marker                   LSN
	replies                  []Sender
	drainingSince, drainedAt Instant
	drained                  bool

	// As a standby.
	leaderAlive, leaderRefused Instant
	suspects                   bool
	streamedAt                 Instant
	copied                     bool
	reach                      reach

	// As an arbiter.
	reached, trimmed LSN
	trimmedAt        Instant
}

// learn takes a record as the newest.
func (m *Machine) learn(now Instant, next *Record) {
	if next.Term != m.record.Term || next.Cluster != m.record.Cluster {
		var detect time.Duration
		if alive := m.term.leaderAlive; alive != 0 && !next.Orderly() {
			detect = now.Sub(alive)
		}
		m.term = termState{since: now, victory: Victory{Detect: detect}}
	}
	if next.Leader != m.record.Leader {
		m.term.chosenAt, m.term.leaderAlive = now, now
	}
	*m.record = *next
}
