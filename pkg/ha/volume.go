package ha

import "strconv"

// Data says how far a data directory can be trusted.
type Data string

// The states of a data directory.
const (
	// DataEmpty has never been filled by this volume's agent.
	DataEmpty Data = "empty"
	// DataDirty is being written by initdb, a clone or a rewind. It never starts.
	DataDirty Data = "dirty"
	// DataRecovering has been cloned or rewound, and has yet to replay the WAL that makes it consistent.
	DataRecovering Data = "recovering"
	// DataReady is the only state in which a member may lead.
	DataReady Data = "ready"
	// DataFormer is on the other side of an upgrade. Only a Status has it.
	DataFormer Data = "former"
)

// Volume is what a member keeps on its disk, outside the data directory.
type Volume struct {
	ID   string `json:"id"`
	Data Data   `json:"data"`
	// RewindTo is where dirty data left the leader's history, until a rewind is about to change it.
	RewindTo LSN `json:"rewindTo,omitempty"`
	// SpoolVotes says that commits may wait for the spool of dirty data.
	SpoolVotes bool `json:"spoolVotes,omitempty"`
	// Restore is the sequence of the last restore in place that it took up.
	Restore uint64 `json:"restore,omitempty"`
	// RestoreAfter is the record's timeline at that moment, when all WAL had been archived.
	RestoreAfter Timeline `json:"restoreAfter,omitempty"`
	// CopyOf is the id of the cluster from whose volume this one was copied, until the member has joined.
	CopyOf string `json:"copyOf,omitempty"`
	// Record is the newest seen. Its term is a promise: the member neither
	// follows nor leads under a lower one.
	Record Record `json:"record,omitzero"`
}

// NewID turns a random number into the id of a volume or of a cluster.
func NewID(random uint64) string { return strconv.FormatUint(random>>14|1<<50, 32) }

// diskState follows the saving of the volume.
type diskState struct {
	saved  Volume
	saving Volume
	busy   bool
	// retryAt is the end of the pause after a failed save.
	retryAt Instant
	// again asks for a save although the Volume is on disk.
	again bool
}

// SaveAgain asks for a Save, because something that the caller stores with it has changed.
func (m *Machine) SaveAgain() { m.disk.again = true }

// SaveDone ends the Save of a Plan.
func (m *Machine) SaveDone(now Instant, ok bool) {
	m.disk.busy = false
	if ok {
		m.disk.saved = m.disk.saving
		return
	}
	m.disk.again = true
	m.disk.retryAt = now.Add(m.spec.Heartbeat())
}

// identitySaved reports whether the volume's id and the state of its data are on disk.
func (v *view) identitySaved() bool {
	saved := &v.disk.saved
	sameRepair := saved.RewindTo == v.volume.RewindTo && saved.SpoolVotes == v.volume.SpoolVotes
	return saved.ID == v.volume.ID && saved.Data == v.volume.Data && sameRepair
}

// termSaved reports whether the current term and identity are on disk. From then on
// no crash can make this member follow the leader of an earlier term.
func (v *view) termSaved() bool {
	return v.identitySaved() && v.disk.saved.Record.Term == v.record.Term
}

// allSaved reports whether all that is known is also on disk.
func (v *view) allSaved() bool {
	saved := &v.disk.saved
	return v.identitySaved() && saved.Restore == v.volume.Restore && saved.Record.version() == v.record.version()
}

// saveVolume starts a Save if one is needed, and none is running.
func (a *actor) saveVolume() {
	needed := a.disk.again || !a.allSaved()
	if !needed || a.disk.busy {
		return
	}
	if !a.reached(a.disk.retryAt) {
		a.wakeAt(a.disk.retryAt)
		return
	}
	a.disk.busy = true
	a.disk.again = false
	a.disk.saving = a.volume
	a.plan.Save = &a.disk.saving
}

// renewIdentity gives up this member's identity, and with it any vote or leadership.
func (a *actor) renewIdentity(data Data) {
	a.volume.ID = NewID(a.random())
	a.setData(data)
}

// setData also ends any repair, and voids the last fence, which was about other data.
func (a *actor) setData(data Data) {
	a.volume.Data = data
	a.volume.SpoolVotes = false
	a.setRewindTo(0)
	a.term.fence.void()
	a.source.dataAt = a.now
	if data == DataReady {
		a.work.copies = 0
	}
}

// markDirty comes before a task that writes the data directory. The task must wait
// until the mark is saved, so that data which a crash leaves half written never starts.
func (a *actor) markDirty() { a.volume.Data = DataDirty }

// holdsClustersData reports whether the data directory has the record's system identifier.
func (v *view) holdsClustersData() bool {
	return v.record.initialized() && v.pg.SystemID == v.record.SystemID
}

// dataIsForeign reports whether the data directory holds something that is not known
// to be this cluster's. Dirty data is this member's own unfinished work.
func (v *view) dataIsForeign() bool {
	return v.volume.Data != DataDirty && !v.pg.Blank && !v.holdsClustersData()
}

// reconcileData makes the volume's state agree with what is in the data directory.
func (a *actor) reconcileData() {
	if a.spec.Arbiter && a.volume.Data == DataEmpty && !a.pg.Blank {
		// An arbiter cannot tell whose WAL it has found on a new volume, and starts over.
		a.markDirty()
	}
	switch data := a.volume.Data; {
	case data == DataDirty:
		// Only a founder is named in the record while it is dirty. If the record has
		// the system identifier of its data, then its initdb has been accepted.
		named := a.leads() || a.record.LastLeader == a.self()
		if named && a.holdsClustersData() {
			a.setData(DataReady)
		}
	case a.pg.Blank:
		if data != DataEmpty {
			// The data has vanished, and the commits that it acknowledged with it.
			a.renewIdentity(DataEmpty)
		}
	case data == DataEmpty && a.holdsClustersData():
		a.setData(DataReady)
	}
}
