package standalone

import (
	"context"
	"maps"
	"syscall"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
)

// Profile implements api.Host.
func (m *member) Profile() api.Profile {
	current := m.current.Load()
	shared := m.lastAPIState.Load()
	details := map[string]api.MemberDetails{}
	maps.Copy(details, shared.Members)
	details[current.file.Name] = m.ownDetails()
	return api.Profile{
		Access:          current.file.Access,
		Details:         details,
		CallsVotersSync: current.settings.CallsVotersSync,
		MaxLag:          current.settings.MaxLag,
		Replicator:      current.file.Replication.Name,
		Restores:        current.state.Parameters["restore_command"] != "",
		Switchover:      shared.Switchover,
	}
}

// Reload implements api.Host.
func (m *member) Reload() {
	select {
	case m.hangUps <- syscall.SIGHUP:
	default:
	}
}

// Settings implements api.Host.
func (m *member) Settings() api.Settings {
	return patroni.Config{Store: m.settings, HasSource: m.current.Load().file.Backups.Source != nil}
}

// Schedule implements api.Host.
func (m *member) Schedule(ctx context.Context, next *api.Switchover) (old *api.Switchover, err error) {
	err = m.changeAPIState(ctx, func(state *apiState) {
		old = state.Switchover
		state.Switchover = next
	})
	return old, err
}
