package standalone

import (
	"context"
	"maps"
	"syscall"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// Profile implements api.Host.
func (m *member) Profile() api.Profile {
	o, noted := m.orders.Load(), m.noted.Load()
	notices := map[string]api.MemberDetails{}
	maps.Copy(notices, noted.Members)
	notices[o.file.Name] = m.notice()
	return api.Profile{
		Access: o.file.Access, Details: notices, Switchover: noted.Switchover, Replicator: o.file.Replication.Name,
		CallsVotersSync: o.settings.CallsVotersSync, MaxLag: o.settings.MaxLag, Restores: o.state.Parameters["restore_command"] != "",
	}
}

// Reload implements api.Host.
func (m *member) Reload() {
	select {
	case m.hangUps <- syscall.SIGHUP:
	default:
	}
}

// Restart implements api.Host.
func (m *member) Restart(ctx context.Context) error {
	return m.callbacks.restarting(func() error { return m.agent.Restart(ctx) })
}

// NoteRestart implements api.Host.
func (m *member) NoteRestart(restart *api.Restart) {
	m.restart.Store(restart)
	wake.Up(m.notesDue)
}

// Settings implements api.Host.
func (m *member) Settings() api.Settings { return patroni.Config{Store: m.settings} }

// Schedule implements api.Host.
func (m *member) Schedule(ctx context.Context, next *api.Switchover) (old *api.Switchover, err error) {
	err = m.changeNotes(ctx, func(n *notes) { old, n.Switchover = n.Switchover, next })
	return old, err
}
