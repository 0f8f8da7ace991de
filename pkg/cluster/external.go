package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/kube"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/external"
	"github.com/howdah-pg/howdah/pkg/users"
)

// convergeExternal acts on a valid spec with a server that runs elsewhere.
func (p *pass) convergeExternal(ctx context.Context) error {
	resource := client.ObjectKeyFromObject(p.Postgresql)
	defer func() { p.view.external = p.keepers.Outcome(resource) }()
	access, ok := p.access(ctx, "spec.external", *p.Spec.External)
	if !ok {
		p.keepers.Forget(resource)
		return nil
	}
	service, slice, endpoints := p.ExternalService()
	g := gatherer{pass: p, ctx: ctx}
	g.addSecrets()
	g.service = g.add(service)
	if slice != nil {
		g.slice, g.pointer = g.add(slice), g.add(endpoints)
	}
	o := &g.objects
	if g.err != nil {
		return g.err
	}
	keys, ok, err := p.prepareKeys(ctx, o.keys)
	if !ok {
		return err
	}
	spec, err := p.prepareUsers(ctx, o, keys, compile.Endpoint{Host: p.Host(), Port: access.Port, CA: access.CA, Plain: p.Spec.External.SSLMode == v1.SSLDisable})
	if err == nil {
		err = p.clearRoute(ctx, slice)
	}
	if err != nil {
		return err
	}
	p.findings.requests = takeRequests(p.Postgresql, &p.view)
	whole := true
	for _, s := range o.all {
		if !p.writable(s) || (s == o.slice || s == o.pointer) && o.service.standing == foreign {
			continue
		}
		applied, err := p.apply(ctx, s)
		if err == nil && !applied && o.fallBack(s) {
			spec, err = p.declareUsers(o)
		}
		if whole = whole && (applied || s != o.keys); err != nil {
			return err
		} else if applied {
			p.note(s.want, v1.ObjectReady, "")
		}
	}
	if whole {
		job := external.Job{
			Access: access, Users: spec, Edition: compile.Edition(p.Postgresql),
			Logins: loginsToTry(spec, o.credentials), Twins: twinsToTry(o.credentials),
		}
		p.keepers.Keep(resource, job, &secretMemory{live: p.live, writer: p.client, name: client.ObjectKeyFromObject(o.keys.want)})
	}
	return errors.Join(p.deliver(ctx, o), p.dropSecrets(ctx))
}

// access reports whether all that the spec refers to is there.
func (p *pass) access(ctx context.Context, parent string, e v1.Server) (desired.Server, bool) {
	e = e.WithDefaults()
	read := func(field string, s v1.ValueSource) string {
		from, key := sourceOf(s)
		return p.needKey(ctx, parent+"."+field, from, cmp.Or(key, field))
	}
	access := desired.Server{
		Host: e.Host, Port: int(e.Port), Database: e.Database, SSLMode: string(e.SSLMode),
		Login: desired.Login{Name: read("username", e.Username), Password: read("password", e.Password)},
	}
	if e.CA != nil {
		if access.CA = p.needCA(ctx, parent+".ca", *e.CA); access.CA == "" {
			return access, false
		}
	}
	return access, access.Login.Name != "" && access.Login.Password != ""
}

// clearRoute deletes the endpoints of an address that the host no longer is, since
// they cannot be changed to another family or to a name.
func (p *pass) clearRoute(ctx context.Context, want *discoveryv1.EndpointSlice) error {
	key, slice, endpoints := client.ObjectKeyFromObject(p.Postgresql), &discoveryv1.EndpointSlice{}, &kube.Endpoints{}
	err := errors.Join(client.IgnoreNotFound(p.client.Get(ctx, key, slice)), client.IgnoreNotFound(p.client.Get(ctx, key, endpoints)))
	for object, stale := range map[client.Object]bool{slice: want == nil || want.AddressType != slice.AddressType, endpoints: want == nil} {
		if err == nil && stale && p.standingOf(object) == ours {
			err = p.client.Delete(ctx, object, client.Preconditions{UID: new(object.GetUID())})
		}
	}
	return err
}

// loginsToTry leaves out those that would be refused anyway, or crowd a client out.
func loginsToTry(spec users.Spec, credentials map[string]compile.Credentials) map[string]string {
	logins := map[string]string{}
	for _, role := range spec.Roles {
		c, known := credentials[role.Name]
		if known && c.Password != "" && *cmp.Or(role.ConnectionLimit, new(int32(-1))) < 0 && (role.ValidUntil.IsZero() || time.Now().Before(role.ValidUntil)) {
			logins[c.Login(role.Name)] = c.Password
		}
	}
	return logins
}

// twinsToTry gives the passwords of the twins that Secrets are about to name.
func twinsToTry(credentials map[string]compile.Credentials) map[string]string {
	twins := map[string]string{}
	for user, c := range credentials {
		if _, password := c.Passwords(); c.Staged && c.Login(user) == user {
			twins[user] = password
		}
	}
	return twins
}
