package ha

import "slices"

// explainLostVolumes says so if the record has outlived all data. The members would otherwise
// seem to wait for each other, or for a forced promotion that none of them could carry out.
func (m *Machine) explainLostVolumes() {
	busy := m.reason.Code == ReasonRestoring || m.reason.Code == ReasonStopping
	if busy || m.spec.Arbiter || !m.record.born() || m.volume.Data != DataEmpty || !m.pg.Blank {
		return
	}
	mayHaveData := func(name string) bool {
		p := m.peer(name)
		return name != m.name && (!m.hears(p) || p.Data != DataEmpty && !p.Arbiter)
	}
	if !slices.ContainsFunc(slices.Concat(m.spec.Members, m.record.Members), mayHaveData) {
		m.reason = Reason{Code: ReasonVolumesLost}
	}
}
