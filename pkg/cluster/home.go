package cluster

import (
	"context"
	"fmt"
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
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

// settleHome parts keys that were copied from another namespace from their original, and
// reports whether the resource may go on.
func (p *pass) settleHome(o *objects, home desired.Home) bool {
	keys, server := &o.keyring, externalServer(p.Postgresql)
	copied := home.Differs(keys.Home)
	if copied && server != "" && server == keys.External {
		p.obstruct(health.ReasonServerShared,
			"the resource was copied from another namespace, and would change the users of its original's server; "+
				"change spec.external.host or, if the original is gone, remove the entry %q from Secret %s",
			build.KeysKey, o.keys.want.GetName())
		return false
	}
	if copied && server == "" {
		// With a new CA, not even a stale address lets a member stream from its original, or
		// the reverse. Clients keep their CA and their passwords.
		keys.Internal = pki.Chain{}
		o.keys.news = news{corev1.EventTypeNormal, health.ReasonCopied.Because(
			"the cluster was copied from another namespace; it goes on as a separate one, with an archive of its own")}
	}
	keys.Home, keys.External = home, server
	return true
}

// externalServer gives the host and port of spec.external, or nothing.
func externalServer(p *v1.Postgresql) string {
	if p.Spec.External == nil {
		return ""
	}
	server := p.Spec.External.WithDefaults()
	return net.JoinHostPort(server.Host, strconv.Itoa(int(server.Port)))
}
