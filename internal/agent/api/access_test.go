package api

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent/runner"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// settingsHost keeps the last change of the settings, and can do nothing else.
type settingsHost struct {
	Host
	access   Access
	settings Object
}

func (h *settingsHost) Profile() Profile { return Profile{Access: h.access} }

func (h *settingsHost) Settings() Settings { return h }

func (h *settingsHost) Show(context.Context, Audience) (Object, error) { return h.settings, nil }

func (h *settingsHost) Change(_ context.Context, change Change) (Object, error) {
	h.settings = change.Body
	return h.settings, nil
}

// idleAgent has one member, at the caller's address, and can do nothing.
type idleAgent struct{ Agent }

func (idleAgent) StoreDown() bool { return false }

func (a idleAgent) Runner() *runner.Runner {
	return runner.Open("", nil, logrus.NewEntry(logrus.New()))
}

func (idleAgent) Cluster() report.Cluster {
	return report.Cluster{Members: []report.Peer{{Address: report.Address{API: "192.0.2.1:8008"}}}}
}

var admin = desired.Login{Name: "admin", Password: "secret"}

// caller is at httptest's address, 192.0.2.1.
type caller struct {
	login       desired.Login
	certificate bool
}

func (c caller) ask(server Server, route, body string) (code int, answer string) {
	return c.call(server.Handler(idleAgent{}), route, body)
}

func (c caller) call(handler http.Handler, route, body string) (code int, answer string) {
	method, path, _ := strings.Cut(route, " ")
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	if c.login.Name != "" {
		request.SetBasicAuth(c.login.Name, c.login.Password)
	}
	if c.certificate {
		request.TLS = &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{}}}
	}
	recorder := httptest.NewRecorder()
	handler.ServeHTTP(recorder, request)
	return recorder.Code, recorder.Body.String()
}

func TestWithoutAGuardEveryWriteIsRefused(t *testing.T) {
	for name, server := range map[string]Server{
		"no keys":           {Host: &settingsHost{}},
		"only HTTPS":        {Host: &settingsHost{access: Access{TLS: &tls.Config{}}}},
		"no file, no login": {},
	} {
		for _, path := range strings.Fields("/config /switchover /failover /restart /reload /reinitialize /status /") {
			for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
				code, answer := caller{admin, true}.ask(server, method+" "+path, `{"pause": true}`)
				refused := code == http.StatusForbidden && strings.Contains(answer, "set restapi.authentication")
				if !refused && code != http.StatusMethodNotAllowed {
					t.Errorf("%s: %s %s gives %d %s", name, method, path, code, answer)
				}
			}
		}
		if code, _ := (caller{}).ask(server, "GET /cluster", ""); code != http.StatusOK {
			t.Errorf("%s: a read gives %d", name, code)
		}
	}
}

func TestEachGuardAdmitsOnlyItsCallers(t *testing.T) {
	certificates := &tls.Config{ClientAuth: tls.VerifyClientCertIfGiven}
	for name, c := range map[string]struct {
		access Access
		caller caller
		want   int
	}{
		"the login":           {Access{Login: admin}, caller{login: admin}, 200},
		"no login":            {Access{Login: admin}, caller{}, 401},
		"another password":    {Access{Login: admin}, caller{login: desired.Login{Name: "admin"}}, 401},
		"a listed network":    {Access{Allowlist: []string{"192.0.2.0/24"}}, caller{}, 200},
		"another network":     {Access{Allowlist: []string{"198.51.100.0/24"}}, caller{}, 403},
		"a member":            {Access{AllowMembers: true}, caller{}, 200},
		"a certificate":       {Access{TLS: certificates}, caller{certificate: true}, 200},
		"no certificate":      {Access{TLS: certificates}, caller{}, 403},
		"one guard of two":    {Access{Login: admin, Allowlist: []string{"192.0.2.0/24"}}, caller{}, 401},
		"the other of two":    {Access{Login: admin, TLS: certificates}, caller{login: admin}, 403},
		"both guards of them": {Access{Login: admin, TLS: certificates}, caller{admin, true}, 200},
	} {
		host := &settingsHost{access: c.access}
		code, answer := c.caller.ask(Server{Host: host}, "PATCH /config", `{"pause": true}`)
		if changed := host.settings != nil; code != c.want || changed != (c.want == http.StatusOK) {
			t.Errorf("%s: got %d %s, and the settings %v", name, code, answer, host.settings)
		}
	}
}

func TestAPodRefusesEveryWrite(t *testing.T) {
	code, answer := caller{login: admin}.ask(Server{ReadOnly: true, Login: admin}, "POST /restart", "")
	if code != http.StatusForbidden || !strings.Contains(answer, "on Kubernetes") {
		t.Errorf("got %d %s", code, answer)
	}
}

func TestEveryBodyHasLimits(t *testing.T) {
	server := Server{Host: &settingsHost{access: Access{Login: admin}}}
	writer := caller{login: admin}
	routes := "PATCH /config,PUT /config,POST /switchover,POST /failover,POST /restart,POST /reinitialize"
	for want, body := range map[string]string{
		"400 the input nests more than 32 deep": strings.Repeat(`{"a":`, 33) + "1" + strings.Repeat("}", 33),
		"400 a key is longer than":              `{"` + strings.Repeat("k", 2000) + `": 1}`,
		"400 the body must be a JSON object":    `{"pause": true} {}`,
		"413 the body must be at most 1 MiB":    strings.Repeat(" ", bodyLimit+1),
	} {
		for route := range strings.SplitSeq(routes, ",") {
			code, answer := writer.ask(server, route, body)
			if got := fmt.Sprint(code, " ", answer); !strings.HasPrefix(got, want) {
				t.Errorf("%s: got %.200s, want %s", route, got, want)
			}
		}
	}
	if code, answer := writer.ask(server, "PATCH /config", "\ufeff{\"pause\": true}\r\n"); code != http.StatusOK {
		t.Errorf("a body as Windows saves it gives %d %s", code, answer)
	}
}

func TestEveryFaultOfABodyIsNamed(t *testing.T) {
	const body = `{"role": ["a"], "restart_pending": "maybe", "colour": "red"}`
	const want = "role: invalid: must be a single value, not a list or a mapping; " +
		`restart_pending: invalid: must be true or false, not "maybe"; ` +
		"colour: invalid: is not a condition of a restart\n"
	code, answer := caller{login: admin}.ask(Server{Login: admin}, "POST /restart", body)
	if code != http.StatusBadRequest || answer != want {
		t.Errorf("got %d %s", code, answer)
	}
}
