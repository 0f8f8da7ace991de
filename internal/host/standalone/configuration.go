package standalone

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/pkg/users"
)

// authorityLife is long because nothing replaces the peers' CA. Whoever can read
// the store has its key anyway.
const authorityLife = 100 * 365 * 24 * time.Hour

// configuration is the member's file, the cluster's settings, and the desired state that they give.
type configuration struct {
	file     patroni.File
	settings patroni.Settings
	state    desired.State
}

// loadConfiguration takes the cluster's settings and CA from the store.
func (m *member) loadConfiguration(ctx context.Context) error {
	settings, err := m.settings.Get(ctx)
	if err != nil {
		return err
	}
	authority, err := m.authority.Get(ctx)
	if err != nil {
		return err
	}
	return m.configure(settings, authority)
}

// keptCopies gives the cluster's settings and CA as the volume has them, if it has both.
func (m *member) keptCopies() (settings patroni.Tree, authority pki.Pair, ok bool) {
	settings, settingsErr := m.settings.kept()
	authority, authorityErr := m.authority.kept()
	return settings, authority, settingsErr == nil && authorityErr == nil
}

// configure replaces the current configuration.
func (m *member) configure(tree patroni.Tree, authority pki.Pair) error {
	settings, findings := patroni.ReadSettings(tree)
	if err := findings.Err(); err != nil {
		return fmt.Errorf("the cluster's settings: %w", err)
	}
	if err := m.issueKeys(authority); err != nil {
		return err
	}
	state := m.file.State(settings)
	state.Internal = m.keys
	if settings.Follows() {
		m.keepFollowed(tree)
	} else {
		state.Followed = m.lastFollowed()
	}
	if m.file.Backups.LosesWAL(state.Parameters) {
		delete(state.Parameters, patroni.WALLimit)
		m.warnOfWALLimit.Do(func() {
			m.log.Warn(patroni.WALLimit + " in the cluster's settings is not applied, since it would drop WAL " +
				"that no storage has yet; take it out, or set backup.drop_unarchived_wal")
		})
	}
	state.Monitoring = m.monitoring()
	if !state.Arbiter {
		if err := m.fitPrograms(&state); err != nil {
			return err
		}
	}
	if m.file.Superuser.Password != "" {
		role, err := superuserRole(m.file, authority)
		if err != nil {
			return err
		}
		state.Users.Roles = []users.Role{role}
	}
	m.current.Store(&configuration{file: m.file, settings: settings, state: state})
	return nil
}

// keepFollowed notes a standby cluster's source on the volume. Taking that out of the settings asks for
// a promotion, which has to go on following it until all its WAL is here.
func (m *member) keepFollowed(settings patroni.Tree) {
	own := patroni.Tree{patroni.StandbyKey: settings[patroni.StandbyKey]}
	if data, err := json.Marshal(envelope[patroni.Tree]{sharedFormat, own}); err == nil {
		m.followed.keepCopy(data)
	}
}

// lastFollowed is nil if this member has never been in a standby cluster.
func (m *member) lastFollowed() *desired.Source {
	tree, err := m.followed.kept()
	if err != nil {
		return nil
	}
	settings, _ := patroni.ReadSettings(tree)
	return m.file.State(settings).Source.Left()
}

// issueKeys gives the member a certificate of the peers' CA, unless it has one.
func (m *member) issueKeys(authority pki.Pair) error {
	if m.keys.CA == authority.Cert {
		return nil
	}
	subject := pki.Subject{CommonName: m.file.Name, Hosts: []string{desired.PeerName}}
	pair, err := pki.Issue(authority, subject, time.Now(), authorityLife)
	if err != nil {
		return err
	}
	m.keys = desired.KeyPair{CA: authority.Cert, Cert: pair.Cert, Key: pair.Key}
	return nil
}

func superuserRole(file patroni.File, authority pki.Pair) (users.Role, error) {
	login := file.Superuser
	// The same salt on every member saves a write after each failover.
	salt := sha256.Sum256([]byte(authority.Cert))
	verifier, err := pgtext.Verifier(login.Password, salt[:16])
	if err != nil {
		return users.Role{}, err
	}
	attributes := users.Attributes{Login: true, Superuser: true, Replication: login.Name == file.Replication.Name}
	return users.Role{Name: login.Name, Attributes: attributes, Verifier: verifier}, nil
}
