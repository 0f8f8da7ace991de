package cluster

import (
	"context"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
)

// objects are those that the operator keeps for one resource.
type objects struct {
	// all are in the order in which they are written.
	all []*managed
	// These are among all. They are completed from what earlier ones turn out to be.
	record, keys, desired     *managed
	service, slice, endpoints *managed
	set                       *managed
	// pooler and arbiter, a Secret and a StatefulSet, are nil unless the spec has those.
	pooler, arbiter *managed
	users           userSecrets

	// keyring is what the Secret with the keys is to hold.
	keyring compile.Keys
	// stateInForce is the desired state that the members have been given, or nil.
	stateInForce *desired.State
	// refused is set once the API server has refused an object other than a user's Secret,
	// or a StatefulSet has to be made again.
	refused bool
}

// add appends an object, which read then looks for.
func (o *objects) add(want client.Object) *managed {
	m := &managed{want: want}
	o.all = append(o.all, m)
	return m
}

func (o *objects) remove(m *managed) {
	o.all = slices.DeleteFunc(o.all, func(other *managed) bool { return other == m })
}

// blocked lists the objects whose names are taken.
func (o *objects) blocked() []*managed {
	return slices.DeleteFunc(slices.Clone(o.all), (*managed).writable)
}

// remakesSet reports whether all that is in the way is the StatefulSet that dropSet has deleted.
func (o *objects) remakesSet() bool {
	keepsPods := slices.Contains(o.set.have.GetFinalizers(), metav1.FinalizerOrphanDependents)
	return o.set.ownership == leaving && keepsPods && len(o.blocked()) == 1
}

// intact reports whether no object is blocked, and none has been refused so far.
func (o *objects) intact() bool { return !o.refused && len(o.blocked()) == 0 }

func (p *pass) addSecrets(o *objects) {
	o.keys = o.add(p.Keys(nil, nil, nil))
	o.users.secrets = map[string]*userSecret{}
	for _, user := range compile.Logins(p.Postgresql) {
		blank := p.UserSecret(user.Name, nil, compile.Rotation{}, &corev1.Secret{}, false)
		o.users.secrets[user.Name] = &userSecret{managed: o.add(blank)}
	}
}

// wantedObjects puts all that a pod needs before the StatefulSet.
func (p *pass) wantedObjects() *objects {
	o := &objects{}
	o.record = o.add(p.Record(""))
	p.addSecrets(o)
	o.desired = o.add(p.Desired(nil))
	for _, want := range []client.Object{p.Members(), p.Reports(), p.ServiceAccount(), p.Role(), p.RoleBinding()} {
		o.add(want)
	}
	o.service = o.add(p.WriteService())
	o.slice = o.add(p.EndpointSlice(""))
	o.endpoints = o.add(p.Endpoints())
	for _, service := range p.OtherServices() {
		o.add(service)
	}
	if budget := p.DisruptionBudget(p.view.memberSpare(p.Postgresql)); budget != nil {
		o.add(budget)
	}
	if policy := p.NetworkPolicy(); policy != nil {
		o.add(policy)
	}
	o.set = o.add(p.StatefulSet(0))
	if p.Spec.Arbiter != nil {
		o.arbiter = o.add(p.withSizes(p.ArbiterSet()))
		if !p.Spec.DisruptionBudget.Disabled {
			o.add(p.ArbiterBudget(p.view.arbiterSpare(p.Postgresql)))
		}
	}
	if p.Spec.Pooler != nil {
		o.pooler = o.add(p.PoolerSecret(nil))
		for _, want := range p.PoolerObjects(p.view.poolers) {
			o.add(want)
		}
	}
	return o
}

// gather reads the objects that a cluster's spec asks for, and those that it refers to.
func (p *pass) gather(ctx context.Context) (*objects, error) {
	p.references = p.referenced.readAll(ctx, p.Postgresql)
	o := p.wantedObjects()
	if err := p.read(ctx, o); err != nil {
		return nil, err
	}
	state, err := desired.Decode(o.desired.have.(*corev1.Secret).Data[layout.StateKey])
	if err == nil && o.desired.ownership == ours {
		o.stateInForce = &state
	}
	return o, nil
}

// read finds out what each object is at present.
func (p *pass) read(ctx context.Context, o *objects) error {
	for _, m := range o.all {
		have, err := fetch(ctx, p, m.want)
		if err != nil {
			return err
		}
		m.have, m.ownership = have, p.ownershipOf(have)
	}
	return nil
}

// fetch reads the object that has the name and type of like, which is left empty
// if there is none. The cache holds only labelled objects, so a miss proves nothing.
func fetch[T client.Object](ctx context.Context, p *pass, like T) (T, error) {
	object := reflect.New(reflect.TypeOf(like).Elem()).Interface().(T)
	key := client.ObjectKeyFromObject(like)
	err := p.client.Get(ctx, key, object)
	if apierrors.IsNotFound(err) {
		return object, client.IgnoreNotFound(p.live.Get(ctx, key, object))
	}
	if err != nil {
		return object, err
	}
	return object, unpack(object)
}

// getCached leaves an object empty if the cache does not have it.
func (p *pass) getCached(ctx context.Context, name string, into client.Object) error {
	return client.IgnoreNotFound(p.client.Get(ctx, p.keyOf(name), into))
}

func (p *pass) list(ctx context.Context, into client.ObjectList) error {
	return p.client.List(ctx, into, client.InNamespace(p.Namespace), client.MatchingFields{byCluster: p.Name})
}

// labelled gives the cluster's objects of some kinds in a fixed order, which the cache does not keep.
func (p *pass) labelled(ctx context.Context, lists ...client.ObjectList) ([]client.Object, error) {
	var all []client.Object
	for _, list := range lists {
		if err := p.list(ctx, list); err != nil {
			return nil, err
		}
		items, err := meta.ExtractList(list)
		if err != nil {
			return nil, err
		}
		for _, item := range items {
			all = append(all, item.(client.Object))
		}
	}
	slices.SortStableFunc(all, func(a, b client.Object) int { return strings.Compare(a.GetName(), b.GetName()) })
	return all, nil
}
