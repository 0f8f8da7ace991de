package cluster

import (
	"cmp"
	"slices"

	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// reference is an object of the user's that a spec names.
type reference struct{ kind, name string }

func secretNamed(name string) reference { return reference{kindSecret, name} }

func (r reference) String() string { return r.kind + " " + r.name }

// references holds what a pass has read of each object that its spec names.
type references map[reference]contents

// contents are zero for an object that does not exist.
type contents struct {
	data map[string][]byte
	err  error
}

func sourceOf(s v1.ValueSource) (from reference, key string) {
	switch {
	case s.SecretKeyRef != nil:
		return secretNamed(s.SecretKeyRef.Name), s.SecretKeyRef.Key
	case s.ConfigMapKeyRef != nil:
		return reference{kindConfigMap, s.ConfigMapKeyRef.Name}, s.ConfigMapKeyRef.Key
	}
	return reference{}, ""
}

// referencesOf lists every object that a spec names. A pass reads and watches no others,
// so a new field that names one must be added here.
func referencesOf(p *v1.Postgresql) (all []reference) {
	addSecret := func(name string) { all = append(all, secretNamed(name)) }
	addSource := func(source *v1.ValueSource) {
		if source != nil {
			from, _ := sourceOf(*source)
			all = append(all, from)
		}
	}

	if etcd := p.Spec.Store.Etcd; etcd != nil {
		addSecret(etcd.CredentialsSecret)
		addSecret(etcd.TLSSecret)
	}
	addSecret(p.Spec.TLS.ServerSecret)
	addSecret(p.Spec.TLS.InternalSecret)
	if p.Spec.TLS.Issuer != nil {
		addSecret(layout.Issued(p.Name))
	}
	for _, user := range compile.Logins(p) {
		if user.PasswordSecret != nil {
			addSecret(user.PasswordSecret.Name)
		}
	}
	for _, location := range locationsOf(p) {
		if location.S3 != nil {
			addSecret(location.S3.CredentialsSecret)
			addSource(location.S3.CA)
		}
		if location.Azure != nil {
			addSecret(location.Azure.CredentialsSecret)
		}
		if location.GCS != nil {
			addSecret(location.GCS.CredentialsSecret)
		}
		if location.EncryptionSecret != nil {
			addSecret(location.EncryptionSecret.Name)
		}
	}
	for _, source := range p.Spec.QuerySources() {
		addSource(&source)
	}
	if server := cmp.Or(p.Spec.External, sourceServer(p)); server != nil {
		addSource(&server.Username)
		addSource(&server.Password)
		addSource(server.CA)
	}
	return slices.DeleteFunc(all, func(r reference) bool { return r.name == "" })
}

func locationsOf(p *v1.Postgresql) (all []v1.Location) {
	for _, storage := range cmp.Or(p.Spec.Backup, &v1.Backup{}).Storages {
		all = append(all, storage.Location)
	}
	if source := p.Spec.Source; source != nil && source.Backup != nil {
		all = append(all, source.Backup.Location)
	}
	return all
}

// need gives an object's data if it is there and passes a check, and otherwise has status
// say what field waits for.
func (p *pass) need(field string, r reference, check compile.Check) (map[string][]byte, bool) {
	found := p.references[r]
	if found.err != nil {
		p.obstruct(health.ReasonWaitingForSecret, "%s: %s could not be read: %v", field, r, found.err)
		p.comeBackIn(recheck)
		return nil, false
	}
	if found.data == nil {
		p.obstruct(health.ReasonWaitingForSecret, "%s: waiting for %s", field, r)
		return nil, false
	}
	if err := check(found.data); err != nil {
		p.obstruct(health.ReasonInvalidSecret, "%s: %s: %v", field, r, err)
		return nil, false
	}
	return found.data, true
}

// needKey gives the text under one key, or nothing.
func (p *pass) needKey(field string, from reference, key string) string {
	data, _ := p.need(field, from, compile.HasKeys(key))
	return compile.Password(data[key])
}

// needValue gives the text that a source names, or nothing.
func (p *pass) needValue(field string, source v1.ValueSource, defaultKey string) string {
	from, key := sourceOf(source)
	return p.needKey(field, from, cmp.Or(key, defaultKey))
}

// needCA gives certificates in PEM, or nothing.
func (p *pass) needCA(field string, source v1.ValueSource) string {
	ca := pki.Encode(pki.Certificates(p.needValue(field, source, "ca.crt"))...)
	if ca == "" {
		p.obstruct(health.ReasonInvalidSecret, "%s: it holds no certificate in PEM", field)
	}
	return ca
}

// needServer gives the way to a server, and reports whether all that this refers to is there.
func (p *pass) needServer(field string, spec v1.Server) (desired.Server, bool) {
	spec = spec.WithDefaults()
	server := desired.Server{
		Host:     spec.Host,
		Port:     int(spec.Port),
		Database: spec.Database,
		SSLMode:  string(spec.SSLMode),
	}
	server.Login.Name = p.needValue(field+".username", spec.Username, "username")
	server.Login.Password = p.needValue(field+".password", spec.Password, "password")
	if spec.CA != nil {
		server.CA = p.needCA(field+".ca", *spec.CA)
	}
	lacksCA := spec.CA != nil && server.CA == ""
	return server, server.Login.Name != "" && server.Login.Password != "" && !lacksCA
}
