package cluster

import (
	"crypto/x509"
	"errors"
	"strings"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/pkg/cluster/internal/build"
)

// etcd gives nil while a Secret that it needs is missing.
func (p *pass) etcd() *desired.Etcd {
	spec := p.Spec.Store.Etcd
	etcd := &desired.Etcd{Endpoints: spec.Endpoints, Prefix: build.EtcdPrefix(p.Postgresql)}
	if spec.CredentialsSecret != "" {
		const field = "spec.store.etcd.credentialsSecret"
		data, ok := p.need(field, secretNamed(spec.CredentialsSecret), compile.HasKeys("username", "password"))
		if !ok {
			return nil
		}
		etcd.Login.Name = strings.TrimSpace(string(data["username"]))
		etcd.Login.Password = compile.Password(data["password"])
	}
	if spec.TLSSecret != "" {
		data, ok := p.need("spec.store.etcd.tlsSecret", secretNamed(spec.TLSSecret), checkEtcdTLS)
		if !ok {
			return nil
		}
		etcd.TLS = keyPairIn(data)
	}
	return etcd
}

func keyPairIn(data map[string][]byte) desired.KeyPair {
	return desired.KeyPair{CA: string(data["ca.crt"]), Cert: string(data["tls.crt"]), Key: string(data["tls.key"])}
}

// checkEtcdTLS takes a CA, a client's certificate with its key, or both. Whatever is given must be sound.
func checkEtcdTLS(data map[string][]byte) error {
	given := keyPairIn(data)
	_, err := pki.Pair{Cert: given.Cert, Key: given.Key}.Certificate()
	goodClient, noClient := err == nil, given.Cert == "" && given.Key == ""
	goodCA, noCA := x509.NewCertPool().AppendCertsFromPEM(data["ca.crt"]), given.CA == ""
	if goodClient && (goodCA || noCA) || goodCA && noClient {
		return nil
	}
	return errors.New("it needs ca.crt, or tls.crt and tls.key, in PEM")
}
