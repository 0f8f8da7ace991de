package ha

import (
	"cmp"
	"slices"
	"time"
)

// RecordFormat is the version of an encoded Record.
const RecordFormat = 1

// Member is a name together with the volume behind it. A volume that is
// emptied, cloned or rewound gets a new id, and so inherits no vote.
type Member struct {
	Name   string `json:"name"`
	Volume string `json:"volume"`
}

func (m Member) compare(other Member) int {
	return cmp.Or(cmp.Compare(m.Name, other.Name), cmp.Compare(m.Volume, other.Volume))
}

// Cause says why a term was claimed.
type Cause string

// The causes of an election.
const (
	CauseLeaderLost     Cause = "LeaderLost"
	CausePrimaryExited  Cause = "PrimaryExited"
	CausePrimaryHung    Cause = "PrimaryHung"
	CauseLeaderIsolated Cause = "LeaderIsolated"
	// CausePrimaryUnreachable is given by a leader whose agent is heard, and whose PostgreSQL is not.
	CausePrimaryUnreachable Cause = "PrimaryUnreachable"
	CauseSwitchover         Cause = "Switchover"
	CauseForced             Cause = "Forced"
	CauseStoreLost          Cause = "StoreLost"
	CauseRestore            Cause = "Restore"
	// CausePromotion makes the first primary of data that came from elsewhere.
	CausePromotion Cause = "Promotion"
	// CauseCopies is given by the winner of an election among members that are all on copies of their volumes.
	CauseCopies Cause = "RestoredFromCopies"
	// CauseDemotion begins the first term of a standby cluster that has had a primary. It needs no election.
	CauseDemotion Cause = "Demotion"
	// CauseUpgrade begins the first term of a new major version, which needs no election either.
	// CauseUpgradeFailed opens the election that goes back to the old one.
	CauseUpgrade       Cause = "Upgrade"
	CauseUpgradeFailed Cause = "UpgradeFailed"
	// CauseUpgradeTakenBack begins the old version's first term after an online upgrade, with no election.
	CauseUpgradeTakenBack Cause = "UpgradeTakenBack"
)

// Record is the one document on which a cluster agrees. Its slices are shared
// between copies and never changed.
type Record struct {
	Format int `json:"format"`
	// Cluster is random, and tells clusters of one name apart.
	Cluster string `json:"cluster"`
	// SystemID is PostgreSQL's. Until it is set, no member has served a client.
	SystemID string `json:"systemID,omitempty"`
	// Former is that of the data which the last upgrade has superseded, or the way back from it.
	Former  string  `json:"former,omitempty"`
	Upgrade Upgrade `json:"upgrade,omitzero"`
	Aside   Aside   `json:"aside,omitzero"`
	// Sequence rises with every write.
	Sequence uint64 `json:"sequence"`
	// Epoch rises with every election that overrode the floor or the voters, and with every upgrade.
	Epoch uint64 `json:"epoch,omitempty"`
	// Restores is the sequence of the last restore in place.
	Restores uint64 `json:"restores,omitempty"`
	// Detached equals Cluster once a copy under another name has disabled the subscriptions that came with it.
	Detached string `json:"detached,omitempty"`
	// Importing is set from the birth of a cluster that is imported online, until it has all its source's data.
	// Its primary takes no clients meanwhile.
	Importing bool `json:"importing,omitempty"`
	// Standby is set while the cluster follows a source, and has no primary.
	Standby bool `json:"standby,omitempty"`
	// Demoting is set from the moment at which no new primary may take a commit, until Standby is.
	Demoting bool `json:"demoting,omitempty"`
	// Demoted is where the WAL ended at the last demotion.
	Demoted Position `json:"demoted,omitzero"`
	// KeptAfter is where the source has left that WAL, once a member has kept all the rest of it.
	KeptAfter Position `json:"keptAfter,omitzero"`
	// Unprovable says that the source is no Howdah, and will say no farewell. Waived says that
	// a person has ordered the promotion without one.
	Unprovable bool `json:"unprovable,omitempty"`
	Waived     bool `json:"waived,omitempty"`
	// Promoting marks the election that promotes a standby cluster. Handover is the
	// source's farewell that allowed it, or zero if there was none.
	Promoting bool     `json:"promoting,omitempty"`
	Handover  Position `json:"handover,omitzero"`

	Term Term `json:"term"`
	// Leader is zero during an election. LastLeader is the one before it.
	Leader     Member `json:"leader,omitzero"`
	LastLeader Member `json:"lastLeader,omitzero"`
	Cause      Cause  `json:"cause,omitempty"`
	// Candidate is the member that a person or the last leader prefers.
	Candidate string `json:"candidate,omitempty"`

	// Timeline is the leader's, and the highest ever reserved.
	Timeline Timeline `json:"timeline"`
	// Lineage is the WAL that the leader held when it won. In a standby cluster it is what the last
	// primary wrote, until the source is found to lack some of that.
	Lineage History `json:"lineage,omitzero"`
	// Floor is beyond every acknowledged commit that Quorum does not account for.
	Floor  Position `json:"floor,omitzero"`
	Quorum Quorum   `json:"quorum"`
	Mode   Mode     `json:"mode"`
	// WantedAcks is what Quorum.Acks should be when there are enough voters.
	WantedAcks    int           `json:"wantedAcks"`
	LeaseDuration time.Duration `json:"leaseDuration"`
	Paused        bool          `json:"paused,omitempty"`
	// Members are those whose ballots are needed to rebuild a lost record.
	Members []string `json:"members,omitempty"`
	// Restored marks a member's copy, put back into a store that had lost it.
	// It may be out of date, so it is good only for an election that hears all.
	Restored bool `json:"restored,omitempty"`
	// HearAll marks that election, and any that supersedes it.
	HearAll bool `json:"hearAll,omitempty"`
}

// Electing reports whether an election is open.
func (r *Record) Electing() bool { return r.Term != 0 && r.Leader == Member{} }

// initialized reports whether a founder's data has been accepted as the cluster's.
func (r *Record) initialized() bool { return r.SystemID != "" }

// hasHadPrimary reports whether there may ever have been a primary. None opens before
// the record has a floor.
func (r *Record) hasHadPrimary() bool { return r.Floor != Position{} }

// fencedByTime reports whether a winner could rely on time alone to fence the leader.
func (r *Record) fencedByTime() bool { return r.Mode == ModeAsync && len(r.Quorum.Voters) > 0 }

// Orderly reports whether the open election began with a healthy leader.
func (r *Record) Orderly() bool {
	return r.movesLeader() || r.Cause == CauseStoreLost || r.Cause == CauseRestore
}

// movesLeader reports whether the last leader has opened the election so that another would lead.
func (r *Record) movesLeader() bool {
	return r.Cause == CauseSwitchover || r.Cause == CausePrimaryUnreachable
}

// continues reports whether the leader's history goes on from p, so that a member
// whose WAL ends there can stream from it.
func (r *Record) continues(p Position) bool { return p.Timeline == r.Timeline || r.Lineage.Contains(p) }

// history gives the leader's, however far that may go.
func (r *Record) history() History {
	forks := r.Lineage.Forks
	if !r.Lineage.empty() && r.Lineage.End.Timeline != r.Timeline {
		forks = append(slices.Clone(forks), r.Lineage.End)
	}
	return History{Forks: forks, End: Position{r.Timeline, ^LSN(0)}}
}

// reservedEnd gives the end of the part of a member's WAL that lies on timelines which this
// record has reserved. A person who promotes a standby by hand takes it onto a later one,
// and its WAL would otherwise seem to be beyond commits that it lacks.
func (r *Record) reservedEnd(held *History) Position {
	// Data from elsewhere has timelines of its own, and a record that was put back may not know the latest.
	knowsAllTimelines := r.hasHadPrimary() && !r.HearAll
	if !knowsAllTimelines || held.End.Timeline <= r.Timeline {
		return held.End
	}
	for _, fork := range slices.Backward(held.Forks) {
		if fork.Timeline <= r.Timeline {
			return fork
		}
	}
	return Position{}
}

// recordVersion places a record among the others of its cluster.
type recordVersion struct {
	cluster  string
	term     Term
	sequence uint64
	restored bool
}

func (r *Record) version() recordVersion {
	return recordVersion{cluster: r.Cluster, term: r.Term, sequence: r.Sequence, restored: r.Restored}
}

// after goes by the term first, because sequences repeat once a store has gone back in time.
// A copy that was put back follows its original, so that every member learns of the loss.
func (v recordVersion) after(other recordVersion) bool {
	if v.term != other.term {
		return v.term > other.term
	}
	if v.sequence != other.sequence {
		return v.sequence > other.sequence
	}
	return v.restored && !other.restored
}

// Quorum says that every commit acknowledged beyond the floor is on the disks of
// Acks of the Voters. With Acks at zero it promises nothing.
type Quorum struct {
	// Voters are sorted, and never include the leader.
	Voters []Member `json:"voters,omitempty"`
	Acks   int      `json:"acks"`
}

// quorumOf gives the quorum that a mode asks of the given voters.
func quorumOf(mode Mode, wantedAcks int, voters []Member) Quorum {
	switch mode {
	case ModeAsync:
		return Quorum{Voters: voters}
	case ModeStrict:
		return Quorum{Voters: voters, Acks: wantedAcks}
	default:
		return Quorum{Voters: voters, Acks: min(wantedAcks, len(voters))}
	}
}

// Has reports whether a member is a voter.
func (q Quorum) Has(member Member) bool { return slices.Contains(q.Voters, member) }

// Equal reports whether two quorums are the same.
func (q Quorum) Equal(other Quorum) bool {
	return q.Acks == other.Acks && slices.Equal(q.Voters, other.Voters)
}

// overlap is the number of voters that is sure to include one of any Acks.
func (q Quorum) overlap() int { return max(1, len(q.Voters)-q.Acks+1) }

// join gives the tightest quorum that both satisfy. Both must wait for standbys.
func (q Quorum) join(other Quorum) Quorum {
	voters := slices.Concat(q.Voters, other.Voters)
	slices.SortFunc(voters, Member.compare)
	return Quorum{Voters: slices.Compact(voters), Acks: min(q.Acks, other.Acks)}
}
