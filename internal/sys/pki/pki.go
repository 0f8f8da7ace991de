// Package pki makes certificate authorities and the certificates they sign.
// Everything goes in and out as PEM.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
)

// clockSkew is how long before its making a certificate is valid.
const clockSkew = time.Hour

// Pair is a certificate and its private key.
type Pair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Subject says whom a certificate names.
type Subject struct {
	CommonName string
	// Hosts are DNS names and IP addresses.
	Hosts []string
}

// NewCA makes a self-signed authority.
func NewCA(name string, now time.Time, life time.Duration) (Pair, error) {
	return sign(&x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(life),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageCRLSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}, nil)
}

// Issue makes a certificate for both servers and clients. It expires no later
// than its authority.
func Issue(ca Pair, subject Subject, now time.Time, life time.Duration) (Pair, error) {
	authority, err := ca.parse()
	if err != nil {
		return Pair{}, fmt.Errorf("read the CA: %w", err)
	}
	if !authority.Leaf.IsCA {
		return Pair{}, errors.New("read the CA: its certificate may not sign others")
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: subject.CommonName},
		NotBefore:             now.Add(-clockSkew),
		NotAfter:              now.Add(min(life, authority.Leaf.NotAfter.Sub(now))),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	for _, host := range subject.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return sign(template, &authority)
}

// Certificate parses the pair, and checks that its key belongs to its certificate.
func (p Pair) Certificate() (*x509.Certificate, error) {
	parsed, err := p.parse()
	return parsed.Leaf, err
}

// Matches reports whether the pair is whole, was signed by ca, and names the
// subject. It does not look at the dates.
func (p Pair) Matches(ca Pair, subject Subject) bool {
	cert, err := p.Certificate()
	if err != nil {
		return false
	}
	authority, err := ca.Certificate()
	if err != nil || cert.CheckSignatureFrom(authority) != nil {
		return false
	}
	lacks := func(host string) bool {
		return !slices.Contains(cert.DNSNames, host) && !slices.ContainsFunc(cert.IPAddresses, net.ParseIP(host).Equal)
	}
	return cert.Subject.CommonName == subject.CommonName &&
		len(cert.DNSNames)+len(cert.IPAddresses) == len(subject.Hosts) &&
		!slices.ContainsFunc(subject.Hosts, lacks)
}

// RenewAt is the time at which two thirds of a certificate's life have passed.
func RenewAt(cert *x509.Certificate) time.Time {
	return cert.NotAfter.Add(-cert.NotAfter.Sub(cert.NotBefore.Add(clockSkew)) / 3)
}

func (p Pair) parse() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(p.Cert), []byte(p.Key))
}

// sign gives template a new key. With no authority, that key signs.
func sign(template *x509.Certificate, authority *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, fmt.Errorf("generate a key: %w", err)
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, authority.Leaf, key.Public(), authority.PrivateKey)
	if err != nil {
		return Pair{}, fmt.Errorf("sign the certificate of %s: %w", template.Subject.CommonName, err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return Pair{}, fmt.Errorf("encode a key: %w", err)
	}
	return Pair{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})),
	}, nil
}
