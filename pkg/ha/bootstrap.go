package ha

import "slices"

// founderRole runs initdb once in a cluster's life. The record names who may try,
// and accepts one result. Until then nothing has been served, so another member
// may take over.
type founderRole struct {
	*actor
	// initDone says that this process has made data in this term, which it can offer.
	initDone bool
	// importing says that this data is only the start of an online import.
	importing bool
}

func (f *founderRole) initEnded(outcome Outcome) {
	f.initDone = outcome.Result == ResultDone
	f.importing = outcome.Importing
}

func (f *founderRole) step() {
	if f.leaving() {
		f.shutDown()
		return
	}
	if holders := f.mayHoldData(); len(holders) > 0 {
		f.explain(ReasonDataElsewhere, holders...)
		return
	}
	f.explain(ReasonInitializing)
	switch {
	case !f.leads():
		f.volunteer()
	case f.initDone:
		f.offerData()
	case !f.store.settled:
		// An earlier process may have offered the data that initdb would erase, and
		// that write may still land. One that is answered shuts it out.
		f.tryWrite(*f.record)
	default:
		f.markDirty()
		if f.allSaved() {
			f.tryRun(Task{Kind: TaskInit})
		}
	}
}

// volunteer names this member as the founder, if there is none or it will not finish.
func (f *founderRole) volunteer() {
	if f.spec.NeverLead || f.work.busy {
		return
	}
	next := *f.record
	if next.Term == 0 {
		next = Record{Format: RecordFormat, Cluster: NewID(f.random()), Timeline: 1}
	} else {
		if f.founderIsAtWork() {
			f.term.sawLeaderAlive(f.now)
		}
		goneAt := f.silentAt(f.term.leaderAliveAt, f.spec.LeaseDuration)
		if !f.reached(goneAt) {
			f.wakeAt(goneAt)
			return
		}
	}
	next.Term++
	next.Leader = f.self()
	next.Members = f.spec.Members
	next.Mode = f.spec.Mode
	next.WantedAcks = f.spec.Acks
	next.LeaseDuration = f.spec.LeaseDuration
	next.Quorum = quorumOf(next.Mode, next.WantedAcks, nil)
	// The record will name this volume's id, so the id must outlive this process.
	if f.termSaved() {
		f.tryWrite(next)
	}
}

// founderIsAtWork reports whether the member that the record names may still finish.
func (f *founderRole) founderIsAtWork() bool {
	founder := f.peer(f.record.Leader.Name)
	if !f.hears(founder) || founder.Member != f.record.Leader {
		return false
	}
	// If this member keeps failing too, the cause is most likely common to both.
	return !founder.Strained || f.status.Strained
}

// offerData asks the record to accept this member's data as the cluster's.
func (f *founderRole) offerData() {
	next := *f.record
	next.SystemID = f.pg.SystemID
	next.Importing = f.importing
	next.Standby = f.spec.Standby && f.pg.Shutdown != ShutdownAsPrimary
	f.tryWrite(next)
}

// mayHoldData names the members that have data, or have not been seen without
// since the record was found missing.
func (f *founderRole) mayHoldData() []string {
	var holders []string
	for _, name := range f.spec.MayHoldData {
		p := f.peer(name)
		seenInThisTerm := p != nil && p.Echo.Boot == f.boot && p.Echo.At >= f.term.since
		if name != f.name && !seenInThisTerm {
			holders = append(holders, name)
		}
	}
	for _, p := range f.peers {
		// The store has no record, but this peer is the founder in one that was lost.
		foundsAnother := f.record.Term == 0 && p.Record.Leader == p.Member && p.Record.Cluster != f.record.Cluster
		if foundsAnother || p.Data == DataReady || p.Data == DataRecovering || p.Data == DataFormer {
			holders = append(holders, p.Member.Name)
		}
	}
	slices.Sort(holders)
	return slices.Compact(holders)
}

// recordImportsEnd opens a cluster that has been imported online to its clients.
func (l *leaderRole) recordImportsEnd() {
	if l.record.Importing && l.spec.Imported {
		next := *l.record
		next.Importing = false
		l.tryWrite(next)
	}
}
