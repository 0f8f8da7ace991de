package pki

import (
	"crypto/x509"
	"testing"
	"time"
)

func TestIssuedCertificateVerifies(t *testing.T) {
	now := time.Now().Truncate(time.Second)
	ca, err := NewCA("one", now, 3*time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	other, err := NewCA("one", now, 3*time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	subject := Subject{CommonName: "shop", Hosts: []string{"shop.example", "127.0.0.1"}}
	pair, err := Issue(ca, subject, now, 24*time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	cert, err := pair.Certificate()
	if err != nil {
		t.Fatal(err)
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(ca.Cert))
	for _, host := range subject.Hosts {
		if _, err := cert.Verify(x509.VerifyOptions{Roots: roots, DNSName: host}); err != nil {
			t.Error(err)
		}
	}
	if got := RenewAt(cert).Sub(now); got != 2*time.Hour {
		t.Errorf("renewal is due after %s, want two thirds of the CA's three hours", got)
	}
	if !pair.Matches(ca, subject) {
		t.Error("the pair does not match what it was made from")
	}
	otherHosts := Subject{CommonName: "shop", Hosts: []string{"shop.example", "::1"}}
	if pair.Matches(other, subject) || pair.Matches(ca, otherHosts) {
		t.Error("the pair matches another CA or other hosts")
	}
	if _, err := Issue(pair, subject, now, time.Hour); err == nil {
		t.Error("a certificate that is no CA signed another")
	}
}
