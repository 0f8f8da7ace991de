package cluster

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/external"
	"github.com/howdah-pg/howdah/pkg/users"
)

// convergeExternal acts on a valid spec with a server that runs elsewhere.
func (p *pass) convergeExternal(ctx context.Context) error {
	// A job that is changed or ended here has no outcome yet.
	defer func() { p.view.external = p.keepers.Outcome(p.key()) }()

	p.references = p.referenced.readAll(ctx, p.Postgresql)
	access, ok := p.needServer("spec.external", *p.Spec.External)
	if !ok {
		p.keepers.Forget(p.key())
		return nil
	}
	o := p.wantedExternalObjects()
	if err := p.read(ctx, o); err != nil {
		return err
	}
	p.completeExternalName(o.service, access.Host)
	ok, err := p.prepareKeys(ctx, o)
	if err != nil || !ok {
		return err
	}
	declared, err := p.prepareUsers(o, compile.Endpoint{
		Host:  p.Host(),
		Port:  access.Port,
		CA:    access.CA,
		Plain: p.Spec.External.SSLMode == v1.SSLDisable,
	})
	if err != nil {
		return err
	}
	p.advanceLedger(&o.users)

	if err := p.clearRoute(ctx, o); err != nil {
		return err
	}
	declared, err = p.applyExternal(ctx, o, declared)
	if err != nil {
		return err
	}
	// The passwords' salt and the ledger are kept with the keys.
	if o.keys.applied {
		p.startJob(o, access, declared)
	}
	copiesErr := p.deliverCopies(ctx, o)
	secretsErr := p.dropSecrets(ctx)
	return errors.Join(copiesErr, secretsErr)
}

// completeExternalName puts the host's full name into the Service, once that is known. An operator
// that has just started, or that has a new login, goes by what the Service says.
func (p *pass) completeExternalName(service *managed, host string) {
	want, have := service.want.(*corev1.Service), service.have.(*corev1.Service)
	if want.Spec.Type != corev1.ServiceTypeExternalName {
		return
	}
	var earlier string
	if have.Annotations[build.HostAnnotation] == host {
		earlier = have.Spec.ExternalName
	}
	want.Spec.ExternalName = cmp.Or(p.keepers.FullName(p.key(), host), earlier, want.Spec.ExternalName)
}

func (p *pass) wantedExternalObjects() *objects {
	o := &objects{}
	p.addSecrets(o)
	service, slice, endpoints := p.ExternalService()
	o.service = o.add(service)
	if slice != nil {
		o.slice = o.add(slice)
		o.endpoints = o.add(endpoints)
	}
	return o
}

// applyExternal writes the objects, and gives the users with the passwords that their Secrets then hold.
func (p *pass) applyExternal(ctx context.Context, o *objects, declared users.Spec) (users.Spec, error) {
	o.keys.want = p.keysSecret(o)
	for _, m := range o.all {
		if !m.writable() {
			p.noteBlocked(m)
			continue
		}
		isRoute := m == o.slice || m == o.endpoints
		if isRoute && o.service.ownership == foreign {
			continue
		}
		err := p.apply(ctx, m)
		if err != nil {
			return declared, err
		}
		if m.applied {
			p.note(m.want, v1.ObjectReady, "")
			continue
		}
		if user, isUsersSecret := o.users.ownerOf(m); isUsersSecret {
			o.users.keepPasswords(user)
			declared, err = p.declareUsers(o)
			if err != nil {
				return declared, err
			}
		}
	}
	return declared, nil
}

// startJob hands the users to the server's keeper, and does not wait for it.
func (p *pass) startJob(o *objects, access desired.Server, declared users.Spec) {
	job := external.Job{
		Access:  access,
		Users:   declared,
		Edition: p.edition(),
		Logins:  loginsToTry(declared, o.users.credentials, p.now),
		Twins:   twinsToTry(o.users.credentials),
	}
	memory := &secretMemory{live: p.live, writer: p.client, name: client.ObjectKeyFromObject(o.keys.want)}
	p.keepers.Keep(p.key(), job, memory)
}

// clearRoute deletes what leads to an address that the host no longer is. Endpoints cannot be
// changed to another family or to a name, nor a Service to another family.
func (p *pass) clearRoute(ctx context.Context, o *objects) error {
	slice, endpoints, err := p.readRoute(ctx)
	if err != nil {
		return err
	}
	var stale []client.Object
	if o.slice == nil {
		stale = []client.Object{slice, endpoints}
	} else {
		family := o.slice.want.(*discoveryv1.EndpointSlice).AddressType
		if slice.AddressType != family {
			stale = append(stale, slice)
		}
		service := o.service.have.(*corev1.Service)
		if len(service.Spec.IPFamilies) > 0 && firstFamily(service) != corev1.IPFamily(family) {
			stale = append(stale, service)
		}
	}
	for _, object := range stale {
		if p.ownershipOf(object) != ours {
			continue
		}
		if err := p.deleteExactly(ctx, object); err != nil {
			return err
		}
	}
	return nil
}

// loginsToTry leaves out those that would be refused anyway, or crowd a client out.
func loginsToTry(spec users.Spec, credentials map[string]compile.Credentials, now time.Time) map[string]string {
	logins := map[string]string{}
	for _, role := range spec.Roles {
		c := credentials[role.Name]
		limited := role.ConnectionLimit != nil && *role.ConnectionLimit >= 0
		expired := !role.ValidUntil.IsZero() && !now.Before(role.ValidUntil)
		if c.Password != "" && !limited && !expired {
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
