package usersync

import (
	"context"
	"time"

	"github.com/howdah-pg/howdah/internal/store"
)

const (
	// ledgerKey is the ledger's place in a cluster's store.
	ledgerKey    store.Key = "users"
	storeTimeout           = 5 * time.Second
)

// StoreMemory is a users.Memory in a cluster's store, which every leader shares.
type StoreMemory struct {
	Store   store.Store
	version store.Version
}

// Load implements users.Memory.
func (m *StoreMemory) Load(ctx context.Context) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	document, err := m.Store.Get(ctx, ledgerKey)
	m.version = document.Version
	return document.Value, err
}

// Save implements users.Memory.
func (m *StoreMemory) Save(ctx context.Context, ledger []byte) (err error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	m.version, err = m.Store.Swap(ctx, ledgerKey, m.version, ledger)
	return err
}
