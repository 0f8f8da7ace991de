package standalone

import (
	"context"
	"errors"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

// electionGrace is how long a change in the store is left alone. Most changes are an
// election's, whose requests should go first.
const electionGrace = 200 * time.Millisecond

// reloadLimit is how long the agent has to write new settings, and PostgreSQL to be told of them.
const reloadLimit = 3 * time.Second

// follow applies changes of the shared documents, and of the file on SIGHUP.
func (m *member) follow(ctx context.Context, source patroni.Source) {
	changes := m.etcd.Watch(ctx)
	fileChanged := false
	for {
		if err := m.refresh(ctx, fileChanged); err != nil && ctx.Err() == nil {
			m.log.WithError(err).Warn("Could not refresh the cluster's settings")
		}
		fileChanged = false
		select {
		case <-ctx.Done():
			return
		case <-changes:
			time.Sleep(electionGrace)
		case <-time.After(m.lastAPIState.Load().nextLook()):
		case <-m.detailsDue:
		case <-m.hangUps:
			fileChanged = m.reread(ctx, source)
		}
	}
}

func (m *member) refresh(ctx context.Context, fileChanged bool) error {
	applied := m.current.Load().state
	loadErr := m.loadConfiguration(ctx)
	var copiesErr error
	if loadErr != nil && fileChanged {
		// A new file applies even while the store is down.
		if settings, authority, ok := m.keptCopies(); ok {
			copiesErr = m.configure(settings, authority)
		}
	}
	if loadErr != nil {
		m.renewMonitoring()
	}
	applyErr := m.apply(ctx, applied, fileChanged)
	if err := errors.Join(loadErr, copiesErr, applyErr); err != nil {
		return err
	}
	if err := m.refreshAPIState(ctx); err != nil {
		return err
	}
	return m.tendSwitchover(ctx)
}

// apply passes the current configuration on, where it differs from the state that was last applied.
func (m *member) apply(ctx context.Context, applied desired.State, fileChanged bool) (err error) {
	next := m.current.Load().state
	err = m.keeper.configure(next, m.file.Backups.Plan)
	settingsChanged := !maps.Equal(next.Parameters, applied.Parameters) || !slices.Equal(next.HBA, applied.HBA)
	if fileChanged || settingsChanged {
		m.reloadPostgres(ctx, next.Revision())
	}
	wake.Up(m.maintenanceDue)
	return err
}

// reread reports whether it has taken the file as it now is.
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
		Name:           f.Name,
		APIListen:      f.APIListen,
		PostgresListen: f.PostgresListen,
		Address:        f.Address,
		KeyPrefix:      f.KeyPrefix,
		DataDir:        f.DataDir,
		BinDir:         f.BinDir,
		Superuser:      desired.Login{Name: f.Superuser.Name},
	}
}

// reloadPostgres also makes PostgreSQL read what the agent does not write, such
// as a renewed certificate. It then calls on_reload.
func (m *member) reloadPostgres(ctx context.Context, revision string) {
	ctx, cancel := context.WithTimeout(ctx, reloadLimit)
	defer cancel()
	var self report.Member
	// If the agent does not get to the settings in time, the reload below fails and says so.
	_ = retry.Until(ctx, retry.Every(20*time.Millisecond), func() bool {
		self = m.agent.Cluster().Self
		return !self.Serves() || self.Revision == revision
	})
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
