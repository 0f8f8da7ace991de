package standalone

import (
	"context"
	"maps"
	"syscall"

	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// Profile implements patroni.Host.
func (m *member) Profile() patroni.Profile {
	o, noted := m.orders.Load(), m.noted.Load()
	notices := map[string]patroni.Notice{}
	maps.Copy(notices, noted.Members)
	notices[o.file.Name] = m.notice()
	return patroni.Profile{
		Access: o.file.Access, Notices: notices, Switchover: noted.Switchover, Replicator: o.file.Replication.Name,
		CallsVotersSync: o.settings.CallsVotersSync, MaxLag: o.settings.MaxLag, Restores: o.state.Parameters["restore_command"] != "",
	}
}

// Reload implements patroni.Host.
func (m *member) Reload() {
	select {
	case m.hangUps <- syscall.SIGHUP:
	default:
	}
}

// Restart implements patroni.Host.
func (m *member) Restart(ctx context.Context) error {
	return m.callbacks.restarting(func() error { return m.agent.Restart(ctx) })
}

// NoteRestart implements patroni.Host.
func (m *member) NoteRestart(restart *patroni.Restart) {
	m.restart.Store(restart)
	wake.Up(m.notesDue)
}

// Settings implements patroni.Host.
func (m *member) Settings(ctx context.Context) (patroni.Tree, error) { return m.settings.Get(ctx) }

// ChangeSettings implements patroni.Host.
func (m *member) ChangeSettings(ctx context.Context, edit func(patroni.Tree) (patroni.Tree, error)) (patroni.Tree, error) {
	return m.settings.Change(ctx, edit)
}

// Schedule implements patroni.Host.
func (m *member) Schedule(ctx context.Context, next *patroni.Switchover) (old *patroni.Switchover, err error) {
	err = m.changeNotes(ctx, func(n *notes) { old, n.Switchover = n.Switchover, next })
	return old, err
}
