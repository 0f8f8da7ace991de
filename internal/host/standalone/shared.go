package standalone

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/disk"
)

const (
	sharedFormat = 1
	// storeTimeout is the least that a request is given. A store that is slow gets more.
	storeTimeout = 3 * time.Second
)

// envelope is the stored form of a shared document.
type envelope[T any] struct {
	Format int `json:"format"`
	Value  T   `json:"value"`
}

// shared is a document that all members have in common. A copy on the volume
// lets a member start while the store is down, and restores a store that lost it.
type shared[T any] struct {
	store store.Store
	pace  *store.Pace
	key   store.Key
	dir   string
	// first makes the value for a new cluster.
	first func() (T, error)
	// revive, unless it is nil, makes the volume's copy fit for a store that has lost the document.
	revive func(T) T
}

func newShared[T any](config agent.Config, pace *store.Pace, key store.Key, first func() (T, error)) shared[T] {
	return shared[T]{store: config.Store, pace: pace, key: key, dir: config.StateDir, first: first}
}

func (s shared[T]) copyPath() string { return filepath.Join(s.dir, string(s.key)+".json") }

func (s shared[T]) decode(data []byte) (T, error) {
	var stored envelope[T]
	// A later format may have a value of another shape, and still gives its number.
	if err := patroni.DecodeJSON(data, &stored); err != nil && stored.Format <= sharedFormat {
		return stored.Value, fmt.Errorf("decode the %s: %w", s.key, err)
	}
	if stored.Format != sharedFormat {
		return stored.Value, fmt.Errorf("the %s has format %d, and this agent reads %d",
			s.key, stored.Format, sharedFormat)
	}
	return stored.Value, nil
}

// kept reads the copy on the volume.
func (s shared[T]) kept() (value T, err error) {
	data, err := os.ReadFile(s.copyPath())
	if err != nil {
		return value, err
	}
	value, err = s.decode(data)
	if err != nil {
		return value, fmt.Errorf("read %s: %w", s.copyPath(), err)
	}
	return value, nil
}

// Get reads the store's value, putting one there if it has none.
func (s shared[T]) Get(ctx context.Context) (T, error) {
	value, err := s.Change(ctx, nil)
	if errors.Is(err, store.ErrRefused) {
		return s.Change(ctx, nil)
	}
	return value, err
}

// Change stores what edit returns.
func (s shared[T]) Change(ctx context.Context, edit func(T) (T, error)) (value T, err error) {
	document, err := readDocument(ctx, s.store, s.pace, s.key)
	if err != nil {
		return value, err
	}
	value, err = s.valueOf(document)
	if err == nil && edit != nil {
		value, err = edit(value)
	}
	if err != nil {
		return value, err
	}
	data, err := json.Marshal(envelope[T]{sharedFormat, value})
	if err != nil {
		return value, err
	}
	if edit != nil || len(document.Value) == 0 {
		swap := func(ctx context.Context) error {
			_, err := s.store.Swap(ctx, s.key, document.Version, data)
			return err
		}
		if err := s.pace.Write(ctx, storeTimeout, swap); err != nil {
			return value, err
		}
	}
	s.keepCopy(data)
	return value, nil
}

func readDocument(ctx context.Context, from store.Store, pace *store.Pace, key store.Key) (store.Document, error) {
	get := func(ctx context.Context) (store.Document, error) { return from.Get(ctx, key) }
	return store.Read(ctx, pace, storeTimeout, get)
}

// valueOf fills an absent document from the volume's copy, and only without one from first.
func (s shared[T]) valueOf(document store.Document) (T, error) {
	if len(document.Value) > 0 {
		return s.decode(document.Value)
	}
	value, err := s.kept()
	if errors.Is(err, os.ErrNotExist) {
		return s.first()
	}
	if err == nil && s.revive != nil {
		value = s.revive(value)
	}
	return value, err
}

// keepCopy ignores a failure, since without a copy the member only has to wait for the store.
func (s shared[T]) keepCopy(data []byte) {
	old, _ := os.ReadFile(s.copyPath())
	if !bytes.Equal(old, data) {
		_ = disk.Keep(s.copyPath(), data)
	}
}
