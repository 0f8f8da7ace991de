package patroni

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// settingsHost keeps settings in memory, and can do nothing else.
type settingsHost struct {
	Host
	access   Access
	settings Tree
}

func (h *settingsHost) Profile() Profile { return Profile{Access: h.access} }

func (h *settingsHost) Settings(context.Context) (Tree, error) { return h.settings, nil }

func (h *settingsHost) ChangeSettings(_ context.Context, edit func(Tree) (Tree, error)) (Tree, error) {
	next, err := edit(h.settings)
	if err == nil {
		h.settings = next
	}
	return next, err
}

var admin = desired.Login{Name: "admin", Password: "secret"}

// caller is at httptest's address, 192.0.2.1.
type caller struct {
	login       desired.Login
	certificate bool
}

func (c caller) ask(api API, route, body string) (code int, answer string) {
	method, path, _ := strings.Cut(route, " ")
	request := httptest.NewRequest(method, path, strings.NewReader(body))
	if c.login.Name != "" {
		request.SetBasicAuth(c.login.Name, c.login.Password)
	}
	if c.certificate {
		request.TLS = &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{}}}
	}
	api.later = &restartTimer{}
	api.view = func() report.Cluster {
		return report.Cluster{Members: []report.Peer{{Address: report.Address{API: "192.0.2.1:8008"}}}}
	}
	recorder := httptest.NewRecorder()
	api.allRoutes().ServeHTTP(recorder, request)
	return recorder.Code, recorder.Body.String()
}

func TestWithoutAGuardEveryWriteIsRefused(t *testing.T) {
	for name, api := range map[string]API{
		"no keys":           {Host: &settingsHost{}},
		"only HTTPS":        {Host: &settingsHost{access: Access{TLS: &tls.Config{}}}},
		"no file, no login": {},
	} {
		for _, path := range strings.Fields("/config /switchover /failover /restart /reload /reinitialize /status /") {
			for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
				code, answer := caller{admin, true}.ask(api, method+" "+path, `{"pause": true}`)
				refused := code == http.StatusForbidden && strings.Contains(answer, "set restapi.authentication")
				if !refused && code != http.StatusMethodNotAllowed {
					t.Errorf("%s: %s %s gives %d %s", name, method, path, code, answer)
				}
			}
		}
		if code, _ := (caller{}).ask(api, "GET /cluster", ""); code != http.StatusOK {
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
		code, answer := c.caller.ask(API{Host: host}, "PATCH /config", `{"pause": true}`)
		if changed := host.settings != nil; code != c.want || changed != (c.want == http.StatusOK) {
			t.Errorf("%s: got %d %s, and the settings %v", name, code, answer, host.settings)
		}
	}
}

func TestTheJudgementSaysWhenWritesAreRefused(t *testing.T) {
	const login = "authentication: {username: admin, password: change-me-first}"
	for guard, readOnly := range map[string]bool{
		"": true, "allowlist: []": true, "authentication: {}": true, "verify_client: required": true,
		"allowlist_include_members: false": true, "allowlist_include_members: true": false,
		"allowlist: [10.0.0.0/8]": false, login: false,
	} {
		_, findings, err := judge(t, strings.Replace(example(t), login, guard, 1))
		if err != nil || findings.Err() != nil {
			t.Errorf("%q: the member cannot run: %v, %v", guard, err, findings.Err())
		}
		if said := fmt.Sprint(findings.Notable()); strings.Contains(said, "restapi: read-only") != readOnly {
			t.Errorf("%q: got %s", guard, said)
		}
	}
}

func TestSecretsInTheSettingsGoOnlyToThoseWhoMayWrite(t *testing.T) {
	const settings = `{"ttl": 30, "synchronous_mode": "quorum", "slots": {"keys": {"type": "physical"}}, "postgresql": {
		"pg_hba": ["host all all all md5", "host all all all ldap ldapbindpasswd=\"a HUSH\"", "host a b all md5 # HUSH"],
		"parameters": {"work_mem": "8MB", "password_encryption": "md5", "auto_explain.log_min_duration": 100,
			"archive_command": "push HUSH", "primary_conninfo": "password=HUSH", "app.jwt": "HUSH", "app.secret": 777777},
		"recovery_conf": {"restore_command": "fetch HUSH"}, "callbacks": {"on_start": "tell HUSH"},
		"authentication": {"rewind": {"password": 777777}}, "wal_e": {"envdir": ["HUSH"]}}}`
	host := &settingsHost{access: Access{Login: admin}}
	api, writer := API{Host: host}, caller{login: admin}
	code, whole := writer.ask(api, "PUT /config", settings)
	if code != http.StatusOK {
		t.Fatal(code, whole)
	}
	_, public := caller{}.ask(api, "GET /config", "")
	if strings.Contains(public, "HUSH") || strings.Contains(public, "777777") || !json.Valid([]byte(public)) {
		t.Errorf("anybody reads %s", public)
	}
	for _, want := range []string{`"ttl":30`, `"quorum"`, `"physical"`, `all all md5"`, "all ldap [", `"8MB"`, `:"md5"`, ":100"} {
		if !strings.Contains(public, want) {
			t.Errorf("%s is missing from %s", want, public)
		}
	}
	if code, answer := writer.ask(api, "PUT /config", public); code != http.StatusBadRequest {
		t.Errorf("storing what anybody reads gives %d %s", code, answer)
	}
	if _, again := writer.ask(api, "GET /config", ""); again != whole || !strings.Contains(again, "push HUSH") {
		t.Errorf("a writer reads %s", again)
	}
}
