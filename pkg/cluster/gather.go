package cluster

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
)

// objects are the slots of a cluster. Those with a name of their own are
// completed from what earlier ones turn out to be.
type objects struct {
	all                                            []*slot
	record, keys, desired, service, slice, pointer *slot
	set                                            *slot
	// pooler and arbiter, a Secret and a StatefulSet, are nil unless the spec has those.
	pooler, arbiter *slot
	// users are by the name of the user.
	users map[string]*slot
	// credentials are what their Secrets are to hold, and ring has the salt of their verifiers.
	credentials map[string]compile.Credentials
	ring        compile.Keys
}

// gatherer reads objects into slots, in the order in which they are written.
type gatherer struct {
	objects
	pass *pass
	ctx  context.Context
	err  error
}

func (g *gatherer) add(want client.Object) *slot {
	have, err := fetch(g.ctx, g.pass, want)
	g.err = errors.Join(g.err, err)
	s := &slot{want: want, have: have, standing: g.pass.standingOf(have)}
	g.all = append(g.all, s)
	return s
}

func (g *gatherer) addSecrets() {
	g.keys, g.users = g.add(g.pass.Keys(nil, nil)), map[string]*slot{}
	for _, user := range compile.Logins(g.pass.Postgresql) {
		g.users[user.Name] = g.add(g.pass.UserSecret(user.Name, nil, compile.Rotation{}, &corev1.Secret{}, false))
	}
}

// gather puts all that a pod needs before the StatefulSet.
func (p *pass) gather(ctx context.Context) (*objects, error) {
	g := gatherer{pass: p, ctx: ctx}
	g.record = g.add(p.Record(""))
	g.addSecrets()
	g.desired = g.add(p.Desired(nil))
	for _, want := range []client.Object{p.Members(), p.Reports(), p.ServiceAccount(), p.Role(), p.RoleBinding()} {
		g.add(want)
	}
	g.service, g.slice, g.pointer = g.add(p.WriteService()), g.add(p.EndpointSlice("")), g.add(p.Endpoints())
	for _, service := range p.OtherServices() {
		g.add(service)
	}
	if budget := p.DisruptionBudget(p.view.memberSpare(p.Postgresql)); budget != nil {
		g.add(budget)
	}
	if policy := p.NetworkPolicy(); policy != nil {
		g.add(policy)
	}
	g.set = g.add(p.StatefulSet(0))
	if p.Spec.Arbiter != nil {
		if g.arbiter = g.add(p.ArbiterSet()); !p.Spec.DisruptionBudget.Disabled {
			g.add(p.ArbiterBudget(p.view.arbiterSpare(p.Postgresql)))
		}
	}
	if p.Spec.Pooler != nil {
		g.pooler = g.add(p.PoolerSecret(nil))
		for _, want := range p.PoolerObjects() {
			g.add(want)
		}
	}
	return &g.objects, g.err
}
