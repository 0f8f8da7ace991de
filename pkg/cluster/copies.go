package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/health"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// bySource indexes the copies of Secrets by the resource that delivers them.
const bySource = "source"

// deliver keeps the copies of users' Secrets in other namespaces.
func (p *pass) deliver(ctx context.Context, o *objects) error {
	var kept []client.ObjectKey
	consents := map[string]error{}
	for _, user := range compile.Logins(p.Postgresql) {
		original := o.users[user.Name]
		for _, namespace := range user.SecretNamespaces {
			if _, asked := consents[namespace]; !asked {
				consents[namespace] = p.consent(ctx, namespace)
			}
			want, err := p.Copy(original.have.(*corev1.Secret), user.Name, namespace), consents[namespace]
			if !errors.As(err, new(unwilling)) {
				kept = append(kept, client.ObjectKeyFromObject(want))
			}
			if err != nil {
				p.obstruct(health.ReasonWaitingForNamespace, "the secretNamespaces of user %q: %v", user.Name, err)
				p.comeBack(time.Now().Add(recheck))
				continue
			}
			if original.standing == foreign || len(want.Data) == 0 {
				continue
			}
			have, err := fetch(ctx, p, want)
			if err != nil {
				return err
			}
			s := &slot{want: want, have: have, standing: p.standingOfCopy(have)}
			if p.writable(s) {
				if _, err := p.apply(ctx, s); err != nil {
					return err
				}
			}
			// No watch covers the namespace's consent.
			p.comeBack(time.Now().Add(time.Minute))
		}
	}
	return p.withdraw(ctx, client.ObjectKeyFromObject(p.Postgresql), kept)
}

// unwilling says for certain that a namespace takes no Secret.
type unwilling string

func (u unwilling) Error() string { return string(u) }

func (p *pass) consent(ctx context.Context, name string) error {
	if !p.watches(name) {
		return unwilling("the operator does not watch namespace " + name)
	}
	var namespace corev1.Namespace
	if err := p.live.Get(ctx, client.ObjectKey{Name: name}, &namespace); err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("read namespace %s: %w", name, err)
	}
	if !slices.Contains(strings.Fields(strings.ReplaceAll(namespace.Annotations[v1.AnnotationAcceptSecretsFrom], ",", " ")), p.Namespace) {
		return unwilling(fmt.Sprintf("waiting for namespace %s to have the annotation %s=%s", name, v1.AnnotationAcceptSecretsFrom, p.Namespace))
	}
	return nil
}

func (p *pass) standingOfCopy(secret *corev1.Secret) standing {
	switch {
	case secret.UID == "":
		return absent
	case secret.Annotations[build.SourceAnnotation] != client.ObjectKeyFromObject(p.Postgresql).String():
		return foreign
	case secret.DeletionTimestamp != nil:
		return leaving
	}
	return ours
}

// withdraw deletes a resource's copies but for those that are kept. Kubernetes
// cannot, since an owner must be in its dependant's namespace.
func (r *reconciler) withdraw(ctx context.Context, resource types.NamespacedName, kept []client.ObjectKey) error {
	var copies corev1.SecretList
	if err := r.client.List(ctx, &copies, client.MatchingFields{bySource: resource.String()}); err != nil {
		return err
	}
	for i := range copies.Items {
		if secret := &copies.Items[i]; !slices.Contains(kept, client.ObjectKeyFromObject(secret)) {
			if err := client.IgnoreNotFound(r.client.Delete(ctx, secret, client.Preconditions{UID: &secret.UID})); err != nil {
				return err
			}
		}
	}
	return nil
}
