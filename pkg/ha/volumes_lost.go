package ha

import (
	"cmp"
	"slices"
)

// explainLostVolumes says so if the record has outlived all data. The members would otherwise
// seem to wait for each other, or for a forced promotion that none of them could carry out.
func (a *actor) explainLostVolumes() {
	busy := a.reason.Code == ReasonRestoring || a.reason.Code == ReasonStopping
	if !busy && a.allVolumesLost() {
		a.replaceReason(Reason{Code: ReasonVolumesLost})
	}
}

// allVolumesLost reports whether this data member and every other one are seen to be empty.
func (v *view) allVolumesLost() bool {
	empty := v.volume.Data == DataEmpty && v.pg.Blank
	if !empty || v.spec.Arbiter || !v.record.initialized() {
		return false
	}
	mayHaveData := func(name string) bool {
		if name == v.name {
			return false
		}
		p := v.peer(name)
		return !v.hears(p) || p.Data != DataEmpty && !p.Arbiter
	}
	return !slices.ContainsFunc(v.mayHoldCommits(), mayHaveData)
}

// mayHoldCommits names every member that could have an acknowledged commit. That includes a
// voter or a leader that has been taken out of the spec, and that the record still relies on.
func (v *view) mayHoldCommits() []string {
	r := v.record
	names := slices.Concat(v.spec.Members, r.Members)
	for _, voter := range r.Quorum.Voters {
		names = append(names, voter.Name)
	}
	if leader := cmp.Or(r.Leader.Name, r.LastLeader.Name); leader != "" {
		names = append(names, leader)
	}
	return names
}
