package cli

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/sys/pki"
)

func TestCertificatesReachAgentsAndARefusalNamesTheFlag(t *testing.T) {
	authority, err := pki.NewCA("authority", time.Now(), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	pair, err := pki.Issue(authority, pki.Subject{CommonName: "test", Hosts: []string{"127.0.0.1"}}, time.Now(),
		time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	save := func(content string) string {
		path := filepath.Join(t.TempDir(), "file.pem")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	ca := save(authority.Cert)
	certificate := save(pair.Cert)
	key := save(pair.Key)

	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if len(r.TLS.VerifiedChains) == 0 {
			http.Error(w, api.CertificateRequired, http.StatusForbidden)
		}
	}))
	own, _ := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	server.TLS = &tls.Config{
		Certificates: []tls.Certificate{own}, ClientCAs: x509.NewCertPool(), ClientAuth: tls.VerifyClientCertIfGiven,
	}
	server.TLS.ClientCAs.AppendCertsFromPEM([]byte(authority.Cert))
	server.StartTLS()
	defer server.Close()

	for _, c := range []struct {
		url    string
		access AgentAccess
		want   string
	}{
		{server.URL, AgentAccess{Authority: ca, Certificate: certificate, Key: key}, "<nil>"},
		{server.URL, AgentAccess{Authority: ca, Certificate: save(pair.Cert + pair.Key)}, "<nil>"},
		{server.URL, AgentAccess{}, "name the agents' CA with --certificate-authority"},
		{server.URL, AgentAccess{Authority: ca}, "give one with --client-certificate"},
		{server.URL, AgentAccess{Authority: key}, "holds no PEM certificate"},
		{server.URL, AgentAccess{Key: key}, "goes only with --client-certificate"},
		{server.Listener.Addr().String(), AgentAccess{Authority: ca}, "begins with https://"},
	} {
		target, err := OpenAgents("", []string{c.url}, c.access)
		if err == nil {
			members := target.(*agents)
			members.urls["a"] = c.url
			err = send(t.Context(), members, "a", http.MethodPost, "/reload", struct{}{})
		}
		if !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%+v: got %v, want %q", c.access, err, c.want)
		}
	}
}
