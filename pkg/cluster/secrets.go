package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/postgres/usersync"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
	"github.com/howdah-pg/howdah/pkg/users"
)

// prepareUsers fills in the slots of the users' Secrets, and gives the roles and
// databases that go with them. A slot that cannot be filled is taken out, and
// that user's passwords stay as they are.
func (p *pass) prepareUsers(ctx context.Context, o *objects, keys compile.Keys, endpoint compile.Endpoint) (users.Spec, error) {
	now, logins, credentials := time.Now(), compile.Logins(p.Postgresql), map[string]compile.Credentials{}
	for _, user := range logins {
		if c, ok := p.credentialsOf(ctx, user, o.users[user.Name], now); ok {
			credentials[user.Name] = c
		}
	}
	o.credentials, o.ring = credentials, keys
	spec, err := p.declareUsers(o)
	if err != nil {
		return spec, err
	}
	for _, user := range logins {
		s := o.users[user.Name]
		c, ok := credentials[user.Name]
		if !ok {
			if p.writable(s) {
				p.note(s.want, v1.ObjectPending, "it waits for its password")
				p.findings.withoutPassword = true
				o.all = slices.DeleteFunc(o.all, func(other *slot) bool { return other == s })
			}
			continue
		}
		if c.Staged && p.settled(user.Name) {
			c.Promote(now)
			s.news = news{corev1.EventTypeNormal, health.ReasonRotated.Because(fmt.Sprintf("Secret %s now holds a new password, for the login %q", s.want.GetName(), c.Login(user.Name)))}
		}
		s.want = p.UserSecret(user.Name, compile.SecretData(p.Postgresql, user, c, endpoint), c.Rotation, s.have.(*corev1.Secret), s.supplied)
	}
	return spec, nil
}

func (p *pass) declareUsers(o *objects) (users.Spec, error) {
	spec, err := compile.Users(p.Postgresql, o.ring, o.credentials)
	p.findings.usersRevision = usersync.Revision(spec)
	return spec, err
}

// fallBack reports whether a slot that could not be written is a user's Secret. If
// so, the server is to get only the passwords that the Secret already holds.
func (o *objects) fallBack(s *slot) bool {
	for user, secret := range o.users {
		if secret == s {
			held := s.have.(*corev1.Secret)
			o.credentials[user], _ = compile.ReadCredentials(held.Data, held.Annotations[layout.RotationAnnotation])
			return true
		}
	}
	return false
}

func (p *pass) credentialsOf(ctx context.Context, user v1.User, s *slot, now time.Time) (compile.Credentials, bool) {
	secret := s.have.(*corev1.Secret)
	c, err := compile.ReadCredentials(secret.Data, secret.Annotations[layout.RotationAnnotation])
	if s.supplied = secret.Annotations[build.SuppliedAnnotation] != "" || s.standing == foreign && c.Password != ""; s.supplied && s.standing == foreign {
		s.standing = ours
	}
	if err != nil {
		p.obstruct(health.ReasonInvalidSecret, "Secret %s: %v", secret.Name, err)
	}
	if err != nil || s.standing == foreign || s.standing == leaving {
		return c, false
	}
	var request string
	if source := user.PasswordSecret; source != nil && !p.doesWithout(ctx, source) {
		field := fmt.Sprintf("the passwordSecret of user %q", user.Name)
		// While it is missing, the last password stands.
		if password := p.needKey(ctx, field, reference{kindSecret, source.Name}, cmp.Or(source.Key, compile.PasswordKey)); password != "" {
			c.Supply(password, now)
		}
	} else {
		if source == nil && rotationAsked(p.Postgresql, &p.view, user.Name) {
			request = p.Annotations[v1.AnnotationRotate]
		}
		if c.Password == "" {
			c.Password = compile.NewPassword()
			p.warnIfLost(s, "credentials")
		}
	}
	p.comeBack(c.Advance(user.Rotation, request, now))
	return c, c.Password != ""
}

// doesWithout reports whether a Secret is optional, and known not to exist.
func (p *pass) doesWithout(ctx context.Context, source *v1.PasswordSecret) bool {
	if !source.Optional {
		return false
	}
	data, err := p.referenced(ctx, reference{kindSecret, source.Name})
	return data == nil && err == nil
}

// settled reports whether the server has a user as this pass declares it.
func (p *pass) settled(user string) bool {
	revision, failures := p.view.synced()
	return revision == p.findings.usersRevision && len(failures) < users.MaxFailures &&
		!slices.ContainsFunc(failures, func(f users.Failure) bool { return f.Kind == users.KindRole && f.Name == user })
}

// dropSecrets deletes the Secret of each user that has been dropped.
func (p *pass) dropSecrets(ctx context.Context) error {
	for _, user := range p.Spec.Users {
		if user.Ensure != v1.EnsureAbsent || !p.settled(user.Name) {
			continue
		}
		var secret corev1.Secret
		err := p.client.Get(ctx, client.ObjectKey{Namespace: p.Namespace, Name: compile.SecretName(p.Name, user.Name)}, &secret)
		if err == nil && p.standingOf(&secret) == ours && secret.Annotations[build.SuppliedAnnotation] == "" {
			err = p.client.Delete(ctx, &secret, client.Preconditions{UID: &secret.UID})
		}
		if client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}

// warnIfLost tells of a Secret that has been deleted, and cannot come back as it was.
func (p *pass) warnIfLost(s *slot, what string) {
	if s.standing == absent && slices.Contains(p.Status.Objects, v1.ObjectStatus{Kind: kindSecret, Name: s.want.GetName(), State: v1.ObjectReady}) {
		s.news = news{corev1.EventTypeWarning, health.ReasonSecretReplaced.Because("Secret " + s.want.GetName() + " was deleted, and is made again with new " + what)}
	}
}
