//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func (s shop) metrics(pod string) string {
	s.t.Helper()
	response, err := http.Get("http://" + s.get("pod/"+pod, "{.status.podIP}") + ":8008/metrics")
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	text, _ := io.ReadAll(response.Body)
	return string(text)
}

func (s shop) expiry(certificate string) time.Time {
	s.t.Helper()
	match := regexp.MustCompile(
		`howdah_certificate_expiry_timestamp_seconds\{certificate="` + certificate + `".* (\S+)`,
	).FindStringSubmatch(s.metrics("shop-0"))
	if match == nil {
		s.t.Fatalf("there is no metric for %s", certificate)
	}
	seconds, _ := strconv.ParseFloat(match[1], 64)
	return time.Unix(int64(seconds), 0)
}

func (s shop) applySecret(name string, data map[string]string) {
	s.t.Helper()
	encoded, _ := json.Marshal(data)
	s.apply(`{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "` + name + `"}, "stringData": ` + string(
		encoded,
	) + `}`)
}

// verified gives the URI of app with another host, verified against ca.crt.
func (s shop) verified(host, authorities string) string {
	path := filepath.Join(s.t.TempDir(), "ca.crt")
	if err := os.WriteFile(path, []byte(authorities), 0o600); err != nil {
		s.t.Fatal(err)
	}
	return fmt.Sprintf("postgres://%s@%s/shop?sslmode=verify-full&sslrootcert=%s",
		url.UserPassword("app", s.secret("app", "password")), host, path)
}

func TestCertificateRenewal(t *testing.T) {
	s := newShop(t, "")
	address, superuser := s.get("service/shop", "{.spec.clusterIP}"), s.secret("postgres", "uri")
	before := s.resource().Status
	began := time.Now()
	load := s.load()
	t.Run("while they are renewed", func(t *testing.T) {
		s := shop{t, s.namespace}
		s.patch(`{"tls": {"lifetime": "30s", "caLifetime": "60s", "extraNames": ["` + address + `"]}}`)
		c := s.startClient()
		c.awaitMany(t, "CAs", c.authorities, 3)
		c.awaitMany(t, "certificates", c.certificates, 4)
	})
	for _, certificate := range []string{"server", "server_ca", "internal", "internal_ca"} {
		// The first CAs are still trusted.
		left := time.Until(s.expiry(certificate))
		livesTooLong := left > 31*time.Second && !strings.HasSuffix(certificate, "_ca")
		if left < 0 || livesTooLong {
			t.Errorf("%s expires in %s", certificate, left)
		}
	}
	s.awaitSQL(superuser, fmt.Sprintf("pg_postmaster_start_time() < to_timestamp(%d)", began.Unix()+1), "true")
	if term := s.awaitRunning().Term; term != before.Term {
		t.Errorf("the term went from %d to %d", before.Term, term)
	}
	// Every member now connects anew.
	s.kubectl("delete", "pod", before.Leader)
	s.await("another leader", func(status v1.PostgresqlStatus) bool {
		return status.Term > before.Term && status.Phase == v1.PhaseRunning
	})
	load.Verify()
	for _, host := range []string{
		address,
		"shop." + s.namespace,
		"shop-repl." + s.namespace + ".svc.cluster.local",
		"shop-1.shop-pods." + s.namespace + ".svc",
	} {
		wait.For(t, host, func() error { return execute(s.verified(host, s.secret("app", "ca.crt")), "SELECT") })
	}
}

func TestOwnCertificates(t *testing.T) {
	t.Parallel()
	s := newNamespace(t)
	s.apply(example(t, "  tls: {serverSecret: server, internalSecret: internal}\n"))
	s.awaitCondition(v1.ConditionStalled, "WaitingForSecret")
	host := "shop." + s.namespace + ".svc"
	supply := func(name string, authority pki.Pair, subject pki.Subject, life time.Duration) time.Time {
		pair, err := pki.Issue(authority, subject, time.Now(), life)
		if err != nil {
			t.Fatal(err)
		}
		s.applySecret(name, map[string]string{
			"tls.crt": strings.TrimSpace(pair.Cert),
			"tls.key": pair.Key,
			"ca.crt":  strings.ReplaceAll(authority.Cert, "\n", "\r\n"),
		})
		return pki.Certificates(pair.Cert)[0].NotAfter
	}
	public, _ := pki.NewCA("public", time.Now(), 24*time.Hour)
	private, _ := pki.NewCA("private", time.Now(), 24*time.Hour)
	server := pki.Subject{Hosts: []string{"*.example.com", host}}
	supply("server", public, server, time.Hour)
	supply("internal", private, server, time.Hour)
	s.awaitCondition(v1.ConditionStalled, "InvalidSecret")
	supply("internal", private, pki.Subject{CommonName: "howdah_replication", Hosts: []string{"peer.howdah.internal"}},
		time.Hour)
	s.awaitRunning()
	uri := s.verified(host, public.Cert)
	s.awaitSQL(uri, "current_user", "app")

	s.applySecret("server", map[string]string{"tls.crt": "broken"})
	s.awaitCondition(v1.ConditionStalled, "InvalidSecret")
	s.awaitSQL(uri, "current_user", "app")
	end := supply("server", public, server, 2*time.Hour)
	wait.For(t, "the new certificate", func() error {
		if got := s.expiry("server"); !got.Equal(end) {
			return fmt.Errorf("the one in use expires at %s", got)
		}
		return nil
	})
}

func TestCertManager(t *testing.T) {
	t.Parallel()
	const dir = "/opt/howdah/cert-manager"
	s := newNamespace(t)
	s.apply(example(t, "  tls: {issuer: {name: company}}\n"))
	s.awaitCondition(v1.ConditionStalled, "CertManagerMissing")

	s.kubectl("apply", "--server-side", "-f", dir+"/crds")
	t.Cleanup(func() { s.kubectl("delete", "-f", dir+"/crds") })
	s.kubectl("wait", "--for=condition=Established", "-f", dir+"/crds")
	if err := exec.CommandContext(t.Context(), dir+"/controller").Start(); err != nil {
		t.Fatal(err)
	}
	authority, _ := pki.NewCA("company", time.Now(), 1000*24*time.Hour)
	s.applySecret("company", map[string]string{"tls.crt": authority.Cert, "tls.key": authority.Key})
	s.apply(
		"{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: company}, spec: {ca: {secretName: company}}}",
	)
	s.awaitRunning()
	s.awaitSQL(s.verified("shop-repl."+s.namespace+".svc", authority.Cert), "pg_is_in_recovery()", "true")

	address := s.get("service/shop", "{.spec.clusterIP}")
	s.patch(`{"tls": {"extraNames": ["` + address + `"]}}`)
	s.awaitSQL(s.verified(address, authority.Cert), "current_user", "app")
	s.patch(`{"tls": null}`)
	s.awaitCondition(v1.ConditionReconciling, "IntroducingCA")
	s.awaitField("certificates", "{.items[*].metadata.name}", "")
}
