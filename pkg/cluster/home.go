package cluster

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/compile"
	"github.com/howdah-pg/howdah/internal/desired"
	"github.com/howdah-pg/howdah/internal/pki"
)

// home gives the UID of the resource's namespace. That is asked once for each resource,
// since a resource cannot outlive its namespace.
func (p *pass) home(ctx context.Context) (desired.Home, error) {
	if known, ok := p.homes.Get(p.UID); ok {
		return known.(desired.Home), nil
	}
	var namespace corev1.Namespace
	if err := p.live.Get(ctx, client.ObjectKey{Name: p.Namespace}, &namespace); err != nil {
		return "", fmt.Errorf("read namespace %s: %w", p.Namespace, err)
	}
	home := desired.Home(namespace.UID)
	p.homes.Add(p.UID, home)
	return home, nil
}

// settleKeys takes the internal CA from keys that were copied from another namespace. With a
// new one, not even a stale address lets a member stream from its original, or the reverse.
// Clients keep their CA and their passwords.
func (p *pass) settleKeys(ctx context.Context, keys *compile.Keys, s *slot) error {
	home, err := p.home(ctx)
	if err != nil {
		return err
	}
	if home.Differs(keys.Home) {
		keys.Internal = pki.Chain{}
		s.news = news{corev1.EventTypeNormal, cause{"Copied",
			"the cluster was copied from another namespace; it goes on as a separate one, with an archive of its own"}}
	}
	keys.Home = home
	return nil
}
