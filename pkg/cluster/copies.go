package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// deliverCopies keeps the copies of users' Secrets in other namespaces.
func (p *pass) deliverCopies(ctx context.Context, o *objects) error {
	var kept []client.ObjectKey
	consents := map[string]error{}
	for _, user := range compile.Logins(p.Postgresql) {
		original := o.users.secrets[user.Name]
		for _, namespace := range user.SecretNamespaces {
			if _, asked := consents[namespace]; !asked {
				consents[namespace] = p.consent(ctx, namespace)
			}
			want := p.Copy(original.stored(), user.Name, namespace)
			noConsent := consents[namespace]
			// A copy stays while its namespace merely cannot be read.
			if _, certain := errors.AsType[unwillingError](noConsent); !certain {
				kept = append(kept, client.ObjectKeyFromObject(want))
			}
			if noConsent != nil {
				p.obstruct(health.ReasonWaitingForNamespace,
					"the secretNamespaces of user %q: %v", user.Name, noConsent)
				p.comeBackIn(recheck)
				continue
			}
			if original.ownership == foreign || len(want.Data) == 0 {
				continue
			}
			if err := p.applyCopy(ctx, want); err != nil {
				return err
			}
		}
	}
	return p.withdrawCopies(ctx, p.key(), kept)
}

func (p *pass) applyCopy(ctx context.Context, want *corev1.Secret) error {
	have, err := fetch(ctx, p, want)
	if err != nil {
		return err
	}
	// No watch covers the namespace's consent.
	p.comeBackIn(time.Minute)
	return p.apply(ctx, &managed{want: want, have: have, ownership: p.ownershipOfCopy(have)})
}

// unwillingError says for certain that a namespace takes no Secret.
type unwillingError string

func (u unwillingError) Error() string { return string(u) }

// consent gives nil if a namespace accepts Secrets from the resource's.
func (p *pass) consent(ctx context.Context, name string) error {
	if !p.watches(name) {
		return unwillingError("the operator does not watch namespace " + name)
	}
	var namespace corev1.Namespace
	if err := p.live.Get(ctx, client.ObjectKey{Name: name}, &namespace); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("read namespace %s: %w", name, err)
	}
	accepted := strings.ReplaceAll(namespace.Annotations[v1.AnnotationAcceptSecretsFrom], ",", " ")
	if !slices.Contains(strings.Fields(accepted), p.Namespace) {
		return unwillingError(fmt.Sprintf("waiting for namespace %s to have the annotation %s=%s",
			name, v1.AnnotationAcceptSecretsFrom, p.Namespace))
	}
	return nil
}

func (p *pass) ownershipOfCopy(secret *corev1.Secret) ownership {
	switch {
	case secret.UID == "":
		return absent
	case secret.Annotations[build.SourceAnnotation] != p.key().String():
		return foreign
	case secret.DeletionTimestamp != nil:
		return leaving
	}
	return ours
}

// withdrawCopies deletes a resource's copies but for those that are kept. Kubernetes
// cannot, since an owner must be in its dependant's namespace.
func (r *reconciler) withdrawCopies(ctx context.Context, resource client.ObjectKey, kept []client.ObjectKey) error {
	var copies corev1.SecretList
	if err := r.client.List(ctx, &copies, client.MatchingFields{bySource: resource.String()}); err != nil {
		return err
	}
	for i := range copies.Items {
		secret := &copies.Items[i]
		if slices.Contains(kept, client.ObjectKeyFromObject(secret)) {
			continue
		}
		if err := r.deleteExactly(ctx, secret); err != nil {
			return err
		}
	}
	return nil
}
