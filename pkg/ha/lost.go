package ha

import (
	"cmp"
	"slices"
)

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
	if !slices.ContainsFunc(m.mayHoldCommits(), mayHaveData) {
		m.reason = Reason{Code: ReasonVolumesLost}
	}
}

// mayHoldCommits names every member that could have an acknowledged commit. That includes a
// voter or a leader that has been taken out of the spec, and that the record still relies on.
func (m *Machine) mayHoldCommits() []string {
	r := m.record
	names := slices.Concat(m.spec.Members, r.Members)
	for _, voter := range r.Quorum.Voters {
		names = append(names, voter.Name)
	}
	if leader := cmp.Or(r.Leader.Name, r.LastLeader.Name); leader != "" {
		names = append(names, leader)
	}
	return names
}
