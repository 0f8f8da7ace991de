package pki

import (
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"
)

// Certificates parses those that a PEM text holds.
func Certificates(text string) (all []*x509.Certificate) {
	for block, rest := pem.Decode([]byte(text)); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			all = append(all, certificate)
		}
	}
	return all
}

// Encode gives certificates as PEM.
func Encode(certificates ...*x509.Certificate) (text string) {
	for _, certificate := range certificates {
		text += string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Raw}))
	}
	return text
}

// LastExpiry is when none of the certificates is valid any longer.
func LastExpiry(certificates []*x509.Certificate) (last time.Time) {
	for _, certificate := range certificates {
		if certificate.NotAfter.After(last) {
			last = certificate.NotAfter
		}
	}
	return last
}

// VerifyForeign checks someone else's certificate as strictly as OpenSSL will. It gives
// the pair in a form that can be written to one file, with its intermediates,
// and the root that verifies it.
func VerifyForeign(
	pair Pair, authorities string, now time.Time, usages ...x509.ExtKeyUsage,
) (verified Pair, root string, err error) {
	parsed, err := pair.parse()
	if err != nil {
		return verified, "", fmt.Errorf("tls.crt and tls.key: %w", err)
	}
	if key, ok := parsed.Leaf.PublicKey.(*rsa.PublicKey); ok && key.N.BitLen() < 2048 {
		return verified, "", errors.New("tls.key: PostgreSQL refuses an RSA key of less than 2048 bits")
	}
	options := x509.VerifyOptions{Roots: x509.NewCertPool(), Intermediates: x509.NewCertPool(), CurrentTime: now}
	for _, certificate := range Certificates(pair.Cert + "\n" + authorities) {
		options.Intermediates.AddCert(certificate)
	}
	for _, certificate := range Certificates(authorities) {
		if slices.Equal(certificate.RawIssuer, certificate.RawSubject) {
			options.Roots.AddCert(certificate)
		}
	}
	var chains [][]*x509.Certificate
	for _, usage := range usages {
		options.KeyUsages = []x509.ExtKeyUsage{usage}
		chains, err = parsed.Leaf.Verify(options)
		if err != nil {
			// The library's message holds the present time, so the status that quotes it would change at every pass.
			if invalid, ok := errors.AsType[x509.CertificateInvalidError](err); ok && invalid.Reason == x509.Expired {
				from, to := invalid.Cert.NotBefore.Format(time.RFC3339), invalid.Cert.NotAfter.Format(time.RFC3339)
				err = fmt.Errorf("%s is valid from %s to %s", invalid.Cert.Subject, from, to)
			}
			return verified, "", fmt.Errorf("tls.crt must lead to a root in ca.crt: %w", err)
		}
	}
	key, err := x509.MarshalPKCS8PrivateKey(parsed.PrivateKey)
	if err != nil {
		return verified, "", fmt.Errorf("tls.key: %w", err)
	}
	chain := chains[0]
	verified = Pair{
		Cert: Encode(chain[:max(1, len(chain)-1)]...),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}
	return verified, Encode(chain[len(chain)-1]), nil
}
