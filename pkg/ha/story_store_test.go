package ha_test

import "github.com/howdah-pg/howdah/pkg/ha"

// storeName is the store's name in "cut" and "heal".
const storeName = "store"

// store is a register with compare-and-swap.
type store struct {
	record  ha.Record
	version uint64
}

func (m *member) reachesStore() bool { return !m.world.cuts[link{trafficOther, m.name, storeName}] }

func (w *world) setRecord(record ha.Record) {
	w.store = store{record: record, version: w.store.version + 1}
	w.notifyWatchers()
}

func (w *world) notifyWatchers() {
	for _, m := range w.members {
		if m.agent != nil && m.reachesStore() {
			m.agent.deliver(m.agent.machine.StoreChanged)
		}
	}
}

// read takes the record at once. It is the answer that a story can hold.
func (a *agent) read() {
	w := a.world
	if !a.reachesStore() {
		a.deliver(func() { a.machine.ReadDone(w.now, nil) })
		return
	}
	found := w.store
	a.unlessHeld(activityRead, func() {
		a.deliver(func() {
			a.version = found.version
			a.machine.ReadDone(w.now, &found.record)
		})
	})
}

func (a *agent) swap(next ha.Record) {
	w, version := a.world, a.version
	switch {
	case !a.reachesStore():
		a.answerSwap(ha.SwapUnknown, version)
	case a.losesWrite:
		a.say("gets no answer to a write (%s)", w.log.change(w.store.record, next))
		a.losesWrite = false
		a.lostWrite = func() {
			if a.apply(next, version) == ha.SwapRefused {
				a.say("has its lost write refused")
			}
		}
		a.answerSwap(ha.SwapUnknown, version)
	default:
		held := a.holds(activityWrite)
		a.unlessHeld(activityWrite, func() {
			result := a.apply(next, version)
			// Members race for most claims, so an ordinary refusal is not worth a line.
			if held && result == ha.SwapRefused {
				a.say("has its held write refused")
			}
			written := w.store.version
			a.unlessHeld(activityReply, func() { a.answerSwap(result, written) })
		})
	}
}

func (m *member) apply(next ha.Record, version uint64) ha.SwapResult {
	w := m.world
	if version != w.store.version {
		return ha.SwapRefused
	}
	m.say("%s", w.log.change(w.store.record, next))
	w.setRecord(next)
	return ha.SwapApplied
}

func (a *agent) answerSwap(result ha.SwapResult, version uint64) {
	a.deliver(func() {
		if result == ha.SwapApplied {
			a.version = version
		}
		a.machine.SwapDone(a.world.now, result)
	})
}
