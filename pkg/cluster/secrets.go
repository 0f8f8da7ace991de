package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/postgres/usersync"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/users"
)

// userSecrets are the Secrets of the users that can log in. Both maps are by the user's name.
type userSecrets struct {
	secrets map[string]*userSecret
	// credentials are what the Secrets are to hold. A user whose password is unknown has none.
	credentials map[string]compile.Credentials
}

type userSecret struct {
	*managed
	// supplied marks a Secret that its user made.
	supplied bool
}

func (s *userSecret) stored() *corev1.Secret { return s.have.(*corev1.Secret) }

func (s *userSecret) storedCredentials() (compile.Credentials, error) {
	return compile.ReadCredentials(s.stored().Data, s.stored().Annotations[layout.RotationAnnotation])
}

// ownerOf gives the user whose Secret an object is, if it is one.
func (u *userSecrets) ownerOf(m *managed) (user string, found bool) {
	for user, secret := range u.secrets {
		if secret.managed == m {
			return user, true
		}
	}
	return "", false
}

// keepPasswords is for a user whose Secret could not be written. The server is then
// to get only the passwords that the Secret already holds.
func (u *userSecrets) keepPasswords(user string) {
	u.credentials[user], _ = u.secrets[user].storedCredentials()
}

// prepareUsers decides what the users' Secrets are to hold, and gives the roles and
// databases that go with them. A Secret that cannot be filled is not written, and
// that user's passwords stay as they are.
func (p *pass) prepareUsers(o *objects, endpoint compile.Endpoint) (users.Spec, error) {
	logins := compile.Logins(p.Postgresql)
	o.users.credentials = map[string]compile.Credentials{}
	for _, user := range logins {
		if c, ok := p.decideCredentials(user, o.users.secrets[user.Name]); ok {
			o.users.credentials[user.Name] = c
		}
	}
	spec, err := p.declareUsers(o)
	if err != nil {
		return spec, err
	}
	for _, user := range logins {
		secret := o.users.secrets[user.Name]
		if c, known := o.users.credentials[user.Name]; known {
			p.fillSecret(secret, user, c, endpoint)
		} else if secret.writable() {
			p.note(secret.want, v1.ObjectPending, "it waits for its password")
			p.findings.withoutPassword = true
			o.remove(secret.managed)
		}
	}
	return spec, nil
}

// fillSecret gives clients a staged password only once the server has it.
func (p *pass) fillSecret(secret *userSecret, user v1.User, c compile.Credentials, endpoint compile.Endpoint) {
	if c.Staged && p.serverHasUser(user.Name) {
		c.Promote(p.now)
		secret.news = news{corev1.EventTypeNormal, health.ReasonRotated.Becausef(
			"Secret %s now holds a new password, for the login %q", secret.want.GetName(), c.Login(user.Name))}
	}
	data := compile.SecretData(p.Postgresql, user, c, endpoint)
	secret.want = p.UserSecret(user.Name, data, c.Rotation, secret.stored(), secret.supplied)
}

// declareUsers gives the roles and databases for the present credentials, and notes their revision.
func (p *pass) declareUsers(o *objects) (users.Spec, error) {
	spec, err := compile.Users(p.Postgresql, o.keyring, o.users.credentials)
	p.findings.usersRevision = usersync.Revision(spec)
	return spec, err
}

// decideCredentials reports false if the user's password is not known.
func (p *pass) decideCredentials(user v1.User, secret *userSecret) (compile.Credentials, bool) {
	c, err := secret.storedCredentials()
	// Someone else's Secret is taken over if it has a password, since that is how a user supplies one.
	madeByUser := secret.ownership == foreign && c.Password != ""
	secret.supplied = madeByUser || secret.stored().Annotations[build.SuppliedAnnotation] != ""
	if secret.supplied && secret.ownership == foreign {
		secret.ownership = ours
	}
	if err != nil {
		p.obstruct(health.ReasonInvalidSecret, "Secret %s: %v", secret.have.GetName(), err)
		return c, false
	}
	if !secret.writable() {
		return c, false
	}

	source := user.PasswordSecret
	if source != nil && !p.doesWithout(source) {
		field := fmt.Sprintf("the passwordSecret of user %q", user.Name)
		password := p.needKey(field, secretNamed(source.Name), cmp.Or(source.Key, compile.PasswordKey))
		// While it is missing, the last password stands.
		if password != "" {
			c.Supply(password, p.now)
		}
	} else if c.Password == "" {
		c.Password = compile.NewPassword()
		p.warnIfLost(secret.managed, "credentials")
	}
	p.comeBack(c.Advance(user.Rotation, p.view.rotationAsked(user.Name), p.now))
	return c, c.Password != ""
}

// doesWithout reports whether a Secret is optional, and known not to exist.
func (p *pass) doesWithout(source *v1.PasswordSecret) bool {
	found := p.references[secretNamed(source.Name)]
	return source.Optional && found.data == nil && found.err == nil
}

// serverHasUser reports whether the server has a user as this pass declares it.
func (p *pass) serverHasUser(user string) bool {
	revision, failures := p.view.synced()
	// A list that is full may have left this user's failure out.
	if revision != p.findings.usersRevision || len(failures) >= users.MaxFailures {
		return false
	}
	isOfUser := func(f users.Failure) bool { return f.Kind == users.KindRole && f.Name == user }
	return !slices.ContainsFunc(failures, isOfUser)
}

// dropSecrets deletes the Secret of each user that has been dropped.
func (p *pass) dropSecrets(ctx context.Context) error {
	for _, user := range p.Spec.Users {
		if user.Ensure != v1.EnsureAbsent || !p.serverHasUser(user.Name) {
			continue
		}
		secret := &corev1.Secret{}
		if err := p.getCached(ctx, compile.SecretName(p.Name, user.Name), secret); err != nil {
			return err
		}
		if p.ownershipOf(secret) != ours || secret.Annotations[build.SuppliedAnnotation] != "" {
			continue
		}
		if err := p.deleteExactly(ctx, secret); err != nil {
			return err
		}
	}
	return nil
}

// warnIfLost tells of a Secret that has been deleted, and cannot come back as it was.
func (p *pass) warnIfLost(m *managed, what string) {
	name := m.want.GetName()
	existed := slices.Contains(p.Status.Objects, v1.ObjectStatus{Kind: kindSecret, Name: name, State: v1.ObjectReady})
	if existed && m.ownership == absent {
		m.news = news{corev1.EventTypeWarning, health.ReasonSecretReplaced.Becausef(
			"Secret %s was deleted, and is made again with new %s", name, what)}
	}
}
