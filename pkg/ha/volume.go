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
	// DataRecovering has been cloned or rewound, and is not consistent yet.
	DataRecovering Data = "recovering"
	// DataReady is the only state in which a member votes.
	DataReady Data = "ready"
)

// Volume is what a member keeps on its disk, outside the data directory.
type Volume struct {
	ID   string `json:"id"`
	Data Data   `json:"data"`
	// Restore is the sequence of the last restore in place that it took up.
	Restore uint64 `json:"restore,omitempty"`
	// RestoreAfter is the record's timeline at that moment, when all WAL had been archived.
	RestoreAfter Timeline `json:"restoreAfter,omitempty"`
	// Record is the newest seen. Its term is a promise: the member neither
	// follows nor leads under a lower one.
	Record Record `json:"record,omitzero"`
}

// disk tracks the saving of the volume.
type disk struct {
	saved, saving Volume
	busy          bool
	retryAt       Instant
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
	} else {
		m.disk.retryAt, m.disk.again = now.Add(m.spec.Heartbeat()), true
	}
}

// durable reports whether all that is known is also on disk.
func (m *Machine) durable() bool {
	saved := &m.disk.saved
	return saved.ID == m.volume.ID && saved.Data == m.volume.Data && saved.Restore == m.volume.Restore && saved.Record.edition() == m.record.edition()
}

// promised reports whether the current term and identity are on disk.
func (m *Machine) promised() bool {
	saved := &m.disk.saved
	return saved.ID == m.volume.ID && saved.Data == m.volume.Data && saved.Record.Term == m.record.Term
}

func (m *Machine) save() {
	wanted := m.disk.again || !m.durable()
	if wanted && !m.disk.busy && m.due(m.disk.retryAt) {
		m.disk.busy, m.disk.saving, m.disk.again = true, m.volume, false
		m.plan.Save = &m.disk.saving
	}
}

// renew gives up this member's identity, and with it any vote or leadership.
func (m *Machine) renew(data Data) {
	m.volume.ID = m.newID()
	m.setData(data)
}

// setData also voids the last fence and measurement, which were about other data.
func (m *Machine) setData(data Data) {
	m.volume.Data, m.term.report, m.term.detached = data, nil, false
	m.term.reach = reach{}
}

func (m *Machine) newID() string { return NewID(m.random()) }

// checkData reconciles the volume with the data directory, and reports whether
// the directory may be used.
func (m *Machine) checkData() bool {
	switch data := m.volume.Data; {
	case data == DataDirty:
		// Only a founder is named in the record while it is dirty, and its data has been accepted.
		if r := m.record; r.born() && m.pg.SystemID == r.SystemID && (r.Leader == m.self() || r.LastLeader == m.self()) {
			m.setData(DataReady)
		}
	case m.pg.Blank:
		if data != DataEmpty {
			m.renew(DataEmpty)
		}
		return true
	case !m.record.born() || m.pg.SystemID != m.record.SystemID:
		return false
	case data == DataEmpty:
		m.setData(DataReady)
	}
	return true
}

// NewID turns a random number into the id of a volume or of a cluster.
func NewID(random uint64) string { return strconv.FormatUint(random>>14|1<<50, 32) }
