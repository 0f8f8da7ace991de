package ha

// A cluster becomes a standby cluster in three steps:
//
//  1. The leader writes Demoting into the record. Any later primary opens with a quorum that
//     nobody can meet, and so acknowledges nothing.
//  2. It ends its WAL with a farewell: a restore point, and then a clean shutdown. If it dies
//     before that, an ordinary election finds the member that has every commit, and that one does.
//  3. It writes Standby into the record.
//
// So whoever holds a farewell has every commit that this cluster has acknowledged, or ever will.

// nobody is the quorum of a primary that opens only to say farewell.
var nobody = Quorum{Acks: 1}

// mustDemote reports whether the first step is due. A source of another database is surely a mistake.
func (v *view) mustDemote() bool {
	return !v.record.Demoting && !v.record.Restored && v.allWantStandby(true) && !v.sourceIsForeign()
}

// prepareDemotion does the slow work while the primary serves.
func (l *leaderRole) prepareDemotion() {
	if !l.hasLooked() || l.waitsForSilentVoters() {
		l.keepServing()
		return
	}
	l.explain(ReasonDemoting)
	l.prepareToStop()
	if l.readyToStop() {
		l.beginDemotion()
	}
}

func (l *leaderRole) beginDemotion() {
	l.explain(ReasonDemoting)
	next := *l.record
	next.Demoting = true
	l.tryWrite(next)
}

// sayFarewell waits until the record is on disk, so that a loss of the store cannot hide the demotion.
func (l *leaderRole) sayFarewell() {
	l.explain(ReasonDemoting)
	if !l.running(TaskStop) {
		l.cancelTask()
	}
	if l.allSaved() {
		l.tryRun(Task{Kind: TaskStop, Farewell: true})
	}
}

// holdsOwnFarewell reports whether a fence has found that this leader need not open again.
func (l *leaderRole) holdsOwnFarewell() bool {
	fence, farewell := &l.term.fence, l.pg.Farewell
	endsInFarewell := fence.holds && farewell != Position{} && farewell == fence.wal.End
	return l.record.Demoting && endsInFarewell && farewell != l.record.Handover && !l.record.Restored
}

// completeDemotion leaves the record as that of a standby cluster which has never had a primary.
func (l *leaderRole) completeDemotion() {
	l.explain(ReasonDemoting)
	next := *l.record
	next.Term++
	next.Cause = CauseDemotion
	next.Standby = true
	next.Demoting = false
	next.Lineage = *l.term.fence.wal
	next.Demoted = next.Lineage.End
	next.KeptAfter = Position{}
	next.Handover = Position{}
	next.Unprovable = false
	next.Floor = Position{}
	next.Quorum = quorumOf(next.Mode, next.WantedAcks, nil)
	l.tryWrite(next)
}
