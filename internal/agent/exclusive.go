package agent

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/store"
)

// Exclusive guards the keys of a cluster in pods that uses etcd. A copy of its namespace in
// another Kubernetes cluster may be given the very same keys, and must not touch them.
func Exclusive(etcd store.Store, prefix string, home desired.Home) store.Store {
	return &exclusive{Store: etcd, prefix: prefix, home: home}
}

type exclusive struct {
	store.Store
	prefix string
	home   desired.Home
	// own is set once the keys have been seen to be nobody else's.
	own atomic.Bool
}

func (s *exclusive) check(ctx context.Context) error {
	if s.own.Load() {
		return nil
	}
	_, err := s.Members(ctx)
	return err
}

func (s *exclusive) Members(ctx context.Context) (map[string][]byte, error) {
	entries, err := s.Store.Members(ctx)
	if err != nil || s.own.Load() {
		return entries, err
	}
	for _, value := range entries {
		entry, err := store.DecodeRegistration(value)
		if err == nil && s.home.Differs(entry.Home) {
			return nil, fmt.Errorf("the keys under %s in etcd belong to a namespace of the same name "+
				"with another UID; give this cluster another prefix, "+
				"or delete the keys if that namespace is gone", s.prefix)
		}
	}
	s.own.Store(true)
	return entries, nil
}

func (s *exclusive) Get(ctx context.Context, key store.Key) (store.Document, error) {
	if err := s.check(ctx); err != nil {
		return store.Document{}, err
	}
	return s.Store.Get(ctx, key)
}

func (s *exclusive) Swap(ctx context.Context, key store.Key, old store.Version, value []byte) (store.Version, error) {
	if err := s.check(ctx); err != nil {
		return "", err
	}
	return s.Store.Swap(ctx, key, old, value)
}

func (s *exclusive) Register(ctx context.Context, member string, value []byte) error {
	if err := s.check(ctx); err != nil {
		return err
	}
	return s.Store.Register(ctx, member, value)
}
