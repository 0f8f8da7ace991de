package standalone

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// follow applies changes of the shared documents, and of the file on SIGHUP.
func (m *member) follow(ctx context.Context, source patroni.Source) {
	applied, changes := m.orders.Load(), m.etcd.Watch(ctx)
	for hungUp := false; ; {
		err := m.readOrders(ctx)
		if err != nil && hungUp {
			// A new file applies even while the store is down.
			settings, settingsErr := m.settings.kept()
			if authority, authorityErr := m.authority.kept(); settingsErr == nil && authorityErr == nil {
				err = errors.Join(err, m.setOrders(settings, authority))
			}
		}
		next := m.orders.Load()
		if !reflect.DeepEqual(next.state, applied.state) {
			err = errors.Join(err, m.agent.SetDesired(next.state))
		}
		if hungUp || !maps.Equal(next.state.Parameters, applied.state.Parameters) || !slices.Equal(next.state.HBA, applied.state.HBA) {
			m.reloadPostgres(ctx, next.state.Revision())
		}
		applied = next
		wake.Up(m.choresDue)
		if err == nil {
			err = m.keepNotes(ctx)
		}
		if err != nil && ctx.Err() == nil {
			m.log.WithError(err).Warn("Could not refresh the cluster's settings")
		}

		hungUp = false
		select {
		case <-ctx.Done():
			return
		case <-changes:
			// Most changes are an election's, whose requests should go first.
			time.Sleep(200 * time.Millisecond)
		case <-time.After(m.noted.Load().nextLook()):
		case <-m.notesDue:
		case <-m.hangUps:
			hungUp = m.reread(ctx, source)
		}
	}
}

func (m *member) reread(ctx context.Context, source patroni.Source) bool {
	file, err := read(ctx, source)
	if err == nil && !reflect.DeepEqual(fixed(file), fixed(m.file)) {
		err = errors.New("names, addresses and directories change only when the agent starts")
	}
	if err != nil {
		m.log.WithError(err).Error("Keeping the old configuration")
		return false
	}
	if !reflect.DeepEqual(file.Etcd, m.file.Etcd) {
		m.log.Warn("The new way to reach etcd is used once the agent is started again")
	}
	m.file = file
	return true
}

// fixed keeps only what a running agent cannot change.
func fixed(f patroni.File) patroni.File {
	return patroni.File{
		Name: f.Name, APIListen: f.APIListen, PostgresListen: f.PostgresListen, Address: f.Address, KeyPrefix: f.KeyPrefix,
		DataDir: f.DataDir, BinDir: f.BinDir, Superuser: desired.Login{Name: f.Superuser.Name},
	}
}

// reloadPostgres also makes PostgreSQL read what the agent does not write, such
// as a renewed certificate. It then calls on_reload.
func (m *member) reloadPostgres(ctx context.Context, revision string) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	self := m.agent.Cluster().Self
	for ; self.Serves() && self.Revision != revision && ctx.Err() == nil; self = m.agent.Cluster().Self {
		time.Sleep(20 * time.Millisecond)
	}
	if !self.Serves() {
		return
	}
	conn, err := m.agent.Connect(ctx)
	if err == nil {
		defer conn.Close(ctx)
		_, err = conn.Exec(ctx, "SELECT pg_reload_conf()")
	}
	if err != nil {
		m.log.WithError(err).Warn("Could not reload PostgreSQL")
		return
	}
	m.callbacks.call(patroni.OnReload, callbackRole(self))
}
