package cluster

import (
	"cmp"
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// prepareKeys fills in their slot, and reports whether there are keys to run with.
// A certificate of the user's that goes missing or bad leaves the last one in use.
func (p *pass) prepareKeys(ctx context.Context, s *slot) (keys compile.Keys, ok bool, err error) {
	if !p.writable(s) {
		return keys, false, nil
	}
	stored := s.have.(*corev1.Secret).Data
	if keys, err = compile.ReadKeys(stored[build.KeysKey]); err == nil {
		p.view.past, err = readPast(stored[build.PastKey])
	}
	if err != nil {
		p.obstruct(health.ReasonInvalidSecret, "Secret %s: %v", s.want.GetName(), err)
		return keys, false, nil
	}
	if err := p.updatePast(ctx); err != nil {
		return keys, false, err
	}
	if ok, err := p.settleKeys(ctx, &keys, s); !ok {
		return keys, false, err
	}
	if p.Spec.External == nil {
		if err := p.renew(ctx, &keys); err != nil || keys.Server.Leaf.Cert == "" || keys.Internal.Leaf.Cert == "" {
			return keys, false, err
		}
		p.warnIfLost(s, "CAs, which clients that verify must be given")
	}
	s.want = p.Keys(keys.Encode(), p.view.past.encode())
	return keys, true, nil
}

func (p *pass) renew(ctx context.Context, keys *compile.Keys) error {
	spec, now := p.Spec.TLS, time.Now()
	server, internal := compile.Wishes(spec, p.Hosts())
	if err := p.tendCertificate(ctx, server); err != nil {
		return err
	}
	take := func(wish *pki.Wish, field, secret string) {
		if secret != "" {
			wish.Foreign = true
			if _, ok := p.need(ctx, field, reference{kindSecret, secret}, func(data map[string][]byte) error { return compile.Offer(wish, data, now) }); !ok {
				// It may not be valid yet.
				p.comeBack(now.Add(time.Minute))
			}
		}
	}
	if take(&server, "spec.tls.serverSecret", spec.ServerSecret); spec.Issuer != nil {
		take(&server, "spec.tls.issuer", layout.Issued(p.Name))
	}
	take(&internal, "spec.tls.internalSecret", spec.InternalSecret)
	next, err := keys.Renew(server, internal, now)
	p.comeBack(next)
	// A change of the operator's own CA takes years, and is nothing to wait for.
	for _, chain := range []*pki.Chain{&keys.Server, &keys.Internal} {
		if coming := chain.Coming; coming.Root != "" && coming.Root != chain.NextCA.Cert {
			p.findings.pending = health.ReasonIntroducingCA.Because("clients and members are given a new CA, whose certificate is used from " + coming.At.Format(time.RFC3339))
		}
	}
	return err
}

// tendCertificate keeps cert-manager's Certificate. No watch covers it, since its
// kind may not exist.
func (p *pass) tendCertificate(ctx context.Context, wish pki.Wish) error {
	issuer, want := p.Spec.TLS.Issuer, p.Certificate(wish)
	if issuer == nil && !slices.ContainsFunc(p.Status.Objects, func(o v1.ObjectStatus) bool { return o.Kind == want.GetKind() }) {
		return nil
	}
	have := &unstructured.Unstructured{}
	have.SetGroupVersionKind(want.GroupVersionKind())
	err := client.IgnoreNotFound(p.live.Get(ctx, client.ObjectKeyFromObject(want), have))
	s := &slot{want: want, have: have, standing: p.standingOf(have)}
	switch {
	case issuer == nil && s.standing == ours:
		return p.client.Delete(ctx, have, client.Preconditions{UID: new(have.GetUID())})
	case issuer == nil && meta.IsNoMatchError(err):
		return nil
	case meta.IsNoMatchError(err):
		p.obstruct(health.ReasonCertManagerMissing, "spec.tls.issuer needs cert-manager, which is not installed")
		p.comeBack(time.Now().Add(recheck))
		return nil
	case p.refused(want, err):
		return nil
	case err != nil || issuer == nil || !p.writable(s):
		return err
	}
	if applied, err := p.apply(ctx, s); !applied {
		return err
	}
	var certificate struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(have.Object, &certificate)
	if ready := meta.FindStatusCondition(certificate.Status.Conditions, "Ready"); ready != nil && ready.Status == metav1.ConditionTrue {
		p.note(want, v1.ObjectReady, "")
		p.comeBack(time.Now().Add(time.Minute))
	} else {
		p.note(want, v1.ObjectPending, cmp.Or(ready, &metav1.Condition{Message: "cert-manager has not looked at it"}).Message)
		p.comeBack(time.Now().Add(recheck))
	}
	return nil
}
