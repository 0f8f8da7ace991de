package standalone

import (
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
)

// ProgramsVersion gives the major version of PostgreSQL's programs.
func ProgramsVersion(binDir string) (major int, err error) {
	output, err := exec.Command(filepath.Join(binDir, "postgres"), "--version").Output()
	if err == nil {
		_, err = fmt.Sscanf(string(output), "postgres (PostgreSQL) %d", &major)
	}
	return major, err
}

// fitPrograms adds what depends on the PostgreSQL that is installed on this host.
func (m *member) fitPrograms(state *desired.State) error {
	data := wal.DataVersion(m.file.DataDir)
	state.Upgrade.From = data
	if state.Online.ID != "" {
		state.Online.From = data
	}
	if state.Upgrade.ID == "" || data == state.Upgrade.To && !state.Upgrade.OnlyCheck {
		state.Upgrade = desired.Upgrade{}
	}
	needsVersion := state.SourceToFollow() != nil || len(state.Backup.Storages) > 0 || len(state.Copies.Methods) > 0
	if !needsVersion && m.file.UpgradeBinDir == "" {
		return m.dropUnknown(m.file.BinDir, state.Parameters)
	}

	usual, err := ProgramsVersion(m.file.BinDir)
	if err != nil {
		return fmt.Errorf("postgresql.bin_dir: %w", err)
	}
	active := desired.Programs{Version: usual, BinDir: m.file.BinDir}
	if m.file.UpgradeBinDir != "" {
		m.addUpgradePrograms(state, active)
	}
	if ofData, found := state.ProgramsOf(data); found {
		active = ofData
	}
	state.Version = active.Version
	return m.dropUnknown(active.BinDir, state.Parameters)
}

// addUpgradePrograms only reports a fault, which must keep neither the member from starting nor its settings from it.
func (m *member) addUpgradePrograms(state *desired.State, usual desired.Programs) {
	switch later, err := ProgramsVersion(m.file.UpgradeBinDir); {
	case err != nil:
		state.ProgramsFault = "postgresql.upgrade_bin_dir: " + err.Error()
	case later < usual.Version:
		state.ProgramsFault = fmt.Sprintf("postgresql.upgrade_bin_dir: has PostgreSQL %d, and bin_dir the later %d",
			later, usual.Version)
	default:
		state.Programs = []desired.Programs{usual, {Version: later, BinDir: m.file.UpgradeBinDir}}
	}
}
