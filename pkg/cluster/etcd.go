package cluster

import (
	"context"
	"crypto/x509"
	"errors"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// etcd gives nil while a Secret that it needs is missing.
func (p *pass) etcd(ctx context.Context) *desired.Etcd {
	spec := p.Spec.Store.Etcd
	etcd := &desired.Etcd{Endpoints: spec.Endpoints, Prefix: build.EtcdPrefix(p.Postgresql)}
	if spec.CredentialsSecret != "" {
		data, ok := p.need(ctx, "spec.store.etcd.credentialsSecret", reference{kindSecret, spec.CredentialsSecret}, hasKeys("username", "password"))
		if !ok {
			return nil
		}
		etcd.Login = desired.Login{Name: strings.TrimSpace(string(data["username"])), Password: compile.Password(data["password"])}
	}
	if spec.TLSSecret == "" {
		return etcd
	}
	_, ok := p.need(ctx, "spec.store.etcd.tlsSecret", reference{kindSecret, spec.TLSSecret}, func(data map[string][]byte) error {
		etcd.TLS = desired.KeyPair{CA: string(data["ca.crt"]), Cert: string(data["tls.crt"]), Key: string(data["tls.key"])}
		_, err := pki.Pair{Cert: etcd.TLS.Cert, Key: etcd.TLS.Key}.Certificate()
		trusted := x509.NewCertPool().AppendCertsFromPEM(data["ca.crt"])
		if err == nil && (trusted || etcd.TLS.CA == "") || trusted && etcd.TLS.Cert+etcd.TLS.Key == "" {
			return nil
		}
		return errors.New("it needs ca.crt, or tls.crt and tls.key, in PEM")
	})
	if !ok {
		return nil
	}
	return etcd
}
