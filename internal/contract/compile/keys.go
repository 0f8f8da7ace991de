package compile

import (
	"cmp"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

const (
	keysFormat      = 1
	authorityLife   = 3650 * 24 * time.Hour
	certificateLife = 90 * 24 * time.Hour
)

// Keys are a cluster's own secrets. Clients see Server, and members know each
// other by Internal.
type Keys struct {
	Format int `json:"format"`
	// Home is the namespace in which the keys were last used, and External the server that
	// their resource then managed, if it had one.
	Home     desired.Home `json:"home,omitempty"`
	External string       `json:"external,omitempty"`
	// Salt makes the salts of passwords, so that the same input gives the same state.
	Salt     string    `json:"salt"`
	Server   pki.Chain `json:"server,omitzero"`
	Internal pki.Chain `json:"internal,omitzero"`
}

// ReadKeys starts afresh if there are none, or they are damaged.
func ReadKeys(encoded []byte) (keys Keys, err error) {
	// A newer format may well fail to decode, and must not pass for damage. So the format
	// is looked at whatever the error.
	_ = json.Unmarshal(encoded, &keys)
	if keys.Format > keysFormat {
		return keys, fmt.Errorf("the keys have format %d, and this program reads %d", keys.Format, keysFormat)
	}
	keys.Format = keysFormat
	keys.Salt = cmp.Or(keys.Salt, rand.Text())
	return keys, nil
}

// Encode gives what ReadKeys reads.
func (k Keys) Encode() []byte {
	data, _ := json.Marshal(k) // no field can fail
	return data
}

// Wishes say what the two chains should be, if no certificate is brought.
func Wishes(spec v1.TLS, hosts []string) (server, internal pki.Wish) {
	server = pki.Wish{Life: spec.Lifetime.Or(certificateLife), CALife: spec.CALifetime.Or(authorityLife)}
	internal = server
	for _, name := range spec.ExtraNames {
		name = strings.ToLower(name)
		if !slices.Contains(hosts, name) {
			hosts = append(hosts, name)
		}
	}
	server.Name = "Howdah server CA"
	server.Subject = pki.Subject{CommonName: "PostgreSQL", Hosts: hosts}
	internal.Name = "Howdah internal CA"
	internal.Subject = pki.Subject{CommonName: desired.ReplicationName, Hosts: []string{desired.PeerName}}
	return server, internal
}

// Renew brings both chains up to date, and says when to call it again.
func (k *Keys) Renew(server, internal pki.Wish, now time.Time) (time.Time, error) {
	first, err := k.Server.Renew(server, now)
	if err != nil {
		return first, err
	}
	second, err := k.Internal.Renew(internal, now)
	return slices.MinFunc([]time.Time{first, second}, time.Time.Compare), err
}

// Offer puts the certificate of a user's Secret into a wish, if it is fit for it.
func Offer(wish *pki.Wish, secret map[string][]byte, now time.Time) error {
	internal := wish.Subject.CommonName == desired.ReplicationName
	usages := []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth}
	if internal {
		usages = append(usages, x509.ExtKeyUsageClientAuth)
	}
	offered := pki.Pair{Cert: string(secret["tls.crt"]), Key: string(secret["tls.key"])}
	pair, root, err := pki.VerifyForeign(offered, string(secret["ca.crt"]), now, usages...)
	if err != nil {
		return err
	}
	if internal && !namesAMember(pki.Certificates(pair.Cert)[0]) {
		return fmt.Errorf("tls.crt must have the common name %s and the DNS name %s",
			desired.ReplicationName, desired.PeerName)
	}
	if serverName(pair) == "" {
		return fmt.Errorf("tls.crt must have a DNS name, such as %s", wish.Subject.Hosts[0])
	}
	wish.Offer, wish.Root = pair, root
	return nil
}

// namesAMember reports whether members would accept a certificate from each other, as a
// client and as a server.
func namesAMember(certificate *x509.Certificate) bool {
	isReplicationLogin := certificate.Subject.CommonName == desired.ReplicationName
	return isReplicationLogin && certificate.VerifyHostname(desired.PeerName) == nil
}

// serverName gives a name for which a certificate is valid.
func serverName(pair pki.Pair) string {
	if certificates := pki.Certificates(pair.Cert); len(certificates) > 0 && len(certificates[0].DNSNames) > 0 {
		return strings.Replace(certificates[0].DNSNames[0], "*", "any", 1)
	}
	return ""
}

func keyPair(chain pki.Chain) desired.KeyPair {
	return desired.KeyPair{CA: chain.Trusted(), Cert: chain.Leaf.Cert, Key: chain.Leaf.Key}
}
