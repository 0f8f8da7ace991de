package standalone

import (
	"context"
	"crypto/sha256"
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

// orders are what the file and the settings say together.
type orders struct {
	file     patroni.File
	settings patroni.Settings
	state    desired.State
}

func (m *member) readOrders(ctx context.Context) error {
	settings, err := m.settings.Get(ctx)
	if err != nil {
		return err
	}
	authority, err := m.authority.Get(ctx)
	if err != nil {
		return err
	}
	return m.setOrders(settings, authority)
}

func (m *member) setOrders(tree patroni.Tree, authority pki.Pair) error {
	settings, findings := patroni.ReadSettings(tree)
	if err := findings.Err(); err != nil {
		return fmt.Errorf("the cluster's settings: %w", err)
	}
	if m.keys.CA != authority.Cert {
		pair, err := pki.Issue(authority, pki.Subject{CommonName: m.file.Name, Hosts: []string{desired.PeerName}}, time.Now(), authorityLife)
		if err != nil {
			return err
		}
		m.keys = desired.KeyPair{CA: authority.Cert, Cert: pair.Cert, Key: pair.Key}
	}
	state := m.file.State(settings)
	if !state.Arbiter {
		if err := m.dropUnknown(state.Parameters); err != nil {
			return err
		}
	}
	if state.Internal = m.keys; state.Source != nil && !state.Arbiter {
		var err error
		if state.Version, err = ProgramsVersion(m.file.BinDir); err != nil {
			return err
		}
	}
	if login := m.file.Superuser; login.Password != "" {
		// The same salt on every member saves a write after each failover.
		salt := sha256.Sum256([]byte(authority.Cert))
		verifier, err := pgtext.Verifier(login.Password, salt[:16])
		if err != nil {
			return err
		}
		attributes := users.Attributes{Login: true, Superuser: true, Replication: login.Name == m.file.Replication.Name}
		state.Users.Roles = []users.Role{{Name: login.Name, Attributes: attributes, Verifier: verifier}}
	}
	m.orders.Store(&orders{m.file, settings, state})
	return nil
}
