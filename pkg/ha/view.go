package ha

import "time"

// view is what a member knows, whatever its role. It has no Plan, so its methods
// can only answer questions.
type view struct {
	name string
	// spec is what takeSide has made of wanted.
	spec, wanted Spec
	// boot is random, and tells this process from earlier ones of the same member.
	boot uint64

	now Instant
	// woke is when this process started or came back from a pause. Silence
	// before then says nothing about others.
	woke Instant

	volume Volume
	// rewindTo is the volume's RewindTo. It stays until a rewind has touched the data.
	rewindTo LSN
	// record points into volume. It is the newest known from the store, a peer or the disk.
	record *Record
	pg     Postgres
	// peers are those of the known ones that takeSide has left.
	peers, known []*peer
	term         termState
	source       sourceState
	// status is this member's own, as of the end of the last Step.
	status Status

	// servedAt is when a primary was last known to serve, in whatever term.
	servedAt Instant
	// flushTime is how long this member takes to flush WAL, as its leader has last seen it.
	flushTime time.Duration

	// written is about this member's own primary, and is zero while it has none.
	written writtenWAL

	// detachedBefore is as given to SubscriptionsDetached.
	detachedBefore Position

	request Request
	// leavingSince is when Leave was called, and restartingSince when Restart was.
	leavingSince    Instant
	restartingSince Instant

	// These follow the parts of a Plan that run in the background.
	disk  diskState
	store storeState
	work  workState
	lease leaseState
}

func (v *view) self() Member { return Member{v.name, v.volume.ID} }

// leads reports whether the record names this member, with its present volume.
func (v *view) leads() bool { return v.record.Leader == v.self() }

// alone reports whether this is the only member of its cluster.
func (v *view) alone() bool {
	return len(v.spec.Members) <= 1 && len(v.record.Quorum.Voters) == 0
}

// dispensable reports whether commits can go through without this member.
func (v *view) dispensable() bool {
	quorum := v.record.Quorum
	return !quorum.Has(v.self()) || len(quorum.Voters) > quorum.Acks
}

// leaderAsUpstream is what a standby must be set to stream from in this term.
func (v *view) leaderAsUpstream() Upstream {
	return Upstream{Term: v.record.Term, Name: v.record.Leader.Name}
}
