package desired

import "github.com/howdah-pg/howdah/pkg/ha"

// Programs are those of one major version.
type Programs struct {
	Version int `json:"version"`
	// BinDir holds them on a host. In a pod they are those of the container whose supervisor
	// listens in RunDir. Either is empty for the member's usual one.
	BinDir string `json:"binDir,omitempty"`
	RunDir string `json:"runDir,omitempty"`
}

// Upgrade orders a major upgrade in place, or only its check.
type Upgrade struct {
	ha.UpgradeOrder
	OnlyCheck bool `json:"onlyCheck,omitempty"`
	// Rehearsed says that a pod of its own has done that, so that the leader need not.
	Rehearsed bool `json:"rehearsed,omitempty"`
}

// ProgramsOf gives those of a version, if the reader has more than one.
func (s State) ProgramsOf(version int) (Programs, bool) {
	for _, programs := range s.Programs {
		if programs.Version == version {
			return programs, true
		}
	}
	return Programs{}, false
}
