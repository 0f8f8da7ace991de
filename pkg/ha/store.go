package ha

import "time"

// refresh is how often the record is read when nothing asks for it, in case a
// watch has gone stale.
const refresh = 30 * time.Second

// SwapResult says how a compare-and-swap ended.
type SwapResult int

// The results of a swap.
const (
	SwapApplied SwapResult = iota
	SwapRefused
	// SwapUnknown may have been applied, and may yet be.
	SwapUnknown
)

// storeView is what this process knows of the store.
type storeView struct {
	// holds is the record at the version that a swap would use, if fresh.
	holds edition
	fresh bool
	// behind means that the store has lost a record, and foreign that it holds
	// another cluster's.
	behind, foreign bool
	// settled means that no write of this member's can still land: the last one
	// was answered "applied", which shuts out all before it.
	settled bool

	wanted, busy    bool
	sentAt, retryAt Instant
	// knew is the newest record when the read was sent.
	knew    edition
	writing Record
}

// StoreChanged says that the record may have changed.
func (m *Machine) StoreChanged() { m.store.wanted = true }

// ReadDone ends a Read. The record is nil if that failed, and zero if there is none.
func (m *Machine) ReadDone(now Instant, record *Record) {
	s := &m.store
	s.busy = false
	if record == nil {
		s.wanted, s.retryAt = true, now.Add(m.spec.Heartbeat())
		return
	}
	s.holds, s.fresh, s.behind, s.foreign = record.edition(), true, false, false
	switch same := record.Cluster == m.record.Cluster; {
	case same && !m.record.edition().after(s.holds),
		!m.record.born(),
		!same && record.born() && m.volume.Data == DataEmpty:
		m.learn(now, record)
		m.confirmByStore(s.sentAt)
	case !same && record.born():
		s.foreign = true
	case s.knew == m.record.edition():
		s.behind = true
	default:
		s.wanted = true
	}
}

// SwapDone ends a Swap.
func (m *Machine) SwapDone(now Instant, result SwapResult) {
	s := &m.store
	s.busy = false
	if result != SwapApplied {
		s.fresh, s.wanted, m.term.floorRaised = false, true, false
		if result == SwapUnknown {
			s.retryAt = now.Add(m.spec.Heartbeat())
		}
		return
	}
	s.holds, s.settled, s.behind = s.writing.edition(), true, false
	if !m.record.born() || s.writing.Cluster == m.record.Cluster && s.holds.after(m.record.edition()) {
		m.learn(now, &s.writing)
		m.confirmByStore(s.sentAt)
	}
}

func (m *Machine) read() {
	s := &m.store
	if !s.busy && (s.wanted || m.due(s.sentAt.Add(refresh))) && m.due(s.retryAt) {
		s.wanted, s.busy, s.sentAt, s.knew = false, true, m.now, m.record.edition()
		m.plan.Read = true
	}
}

// current reports whether a write could be sent now, on top of the newest record.
func (m *Machine) current() bool {
	s := &m.store
	return !s.busy && s.fresh && s.holds == m.record.edition()
}

// write replaces the newest record, if it is the one in the store.
func (m *Machine) write(next Record) bool {
	if !m.current() || m.record.Restored && next.Term == m.record.Term {
		return false
	}
	next.Sequence++
	m.swap(next)
	return true
}

func (m *Machine) swap(next Record) {
	s := &m.store
	s.busy, s.settled, s.sentAt, s.writing = true, false, m.now, next
	m.plan.Swap = &s.writing
}
