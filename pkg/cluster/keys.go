package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// prepareKeys fills in o.keyring, and reports whether there are keys to run with.
func (p *pass) prepareKeys(ctx context.Context, o *objects) (ok bool, err error) {
	if !o.keys.writable() {
		p.noteBlocked(o.keys)
		return false, nil
	}
	stored := o.keys.have.(*corev1.Secret)
	o.keyring, err = compile.ReadKeys(stored.Data[build.KeysKey])
	if err != nil {
		p.obstruct(health.ReasonInvalidSecret, "Secret %s: %v", stored.Name, err)
		return false, nil
	}
	if !p.openLedger(stored) {
		return false, nil
	}
	home, err := p.home(ctx)
	if err != nil {
		return false, err
	}
	if !p.settleHome(o, home) {
		return false, nil
	}
	if p.Spec.External != nil {
		return true, nil
	}

	server, internal := compile.Wishes(p.Spec.TLS, p.Hosts())
	// This object is written ahead of the others, since there are no keys until cert-manager has answered.
	if err := p.reconcileCertificate(ctx, server); err != nil {
		return false, err
	}
	if err := p.renew(&o.keyring, server, internal); err != nil {
		return false, err
	}
	p.warnIfLost(o.keys, "CAs, which clients that verify must be given")
	return o.keyring.Server.Leaf.Cert != "" && o.keyring.Internal.Leaf.Cert != "", nil
}

// keysSecret is called just before that Secret is written, which is before anything is done
// that it must remember.
func (p *pass) keysSecret(o *objects) *corev1.Secret {
	return p.Keys(o.keyring.Encode(), p.view.operations.ledger.Encode(), p.accepted.encode())
}

// renew replaces the certificates that are due. One of the user's that goes missing or
// bad leaves the last one in use.
func (p *pass) renew(keys *compile.Keys, server, internal pki.Wish) error {
	spec := p.Spec.TLS
	if spec.ServerSecret != "" {
		p.offer(&server, "spec.tls.serverSecret", spec.ServerSecret)
	}
	if spec.Issuer != nil {
		p.offer(&server, "spec.tls.issuer", layout.Issued(p.Name))
	}
	if spec.InternalSecret != "" {
		p.offer(&internal, "spec.tls.internalSecret", spec.InternalSecret)
	}
	next, err := keys.Renew(server, internal, p.now)
	if err != nil {
		return err
	}
	p.comeBack(next)
	for _, chain := range []*pki.Chain{&keys.Server, &keys.Internal} {
		// A change of the operator's own CA takes years, and is nothing to wait for.
		if coming := chain.Coming; coming.Root != "" && coming.Root != chain.NextCA.Cert {
			p.findings.pending = health.ReasonIntroducingCA.Becausef(
				"clients and members are given a new CA, whose certificate is used from %s",
				coming.At.Format(time.RFC3339))
		}
	}
	return nil
}

// offer puts the certificate of a user's Secret into a wish.
func (p *pass) offer(wish *pki.Wish, field, secret string) {
	wish.Foreign = true
	fits := func(data map[string][]byte) error { return compile.Offer(wish, data, p.now) }
	if _, ok := p.need(field, secretNamed(secret), fits); !ok {
		// It may not be valid yet.
		p.comeBackIn(time.Minute)
	}
}
