package patroni

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

var admin = desired.Login{Name: "admin", Password: "secret"}

// settingsHost keeps settings in memory, and can do nothing else.
type settingsHost struct {
	api.Host
	settings Tree
}

func (h *settingsHost) Profile() api.Profile { return api.Profile{Access: api.Access{Login: admin}} }

func (h *settingsHost) Settings() api.Settings { return Config{Store: h} }

func (h *settingsHost) Get(context.Context) (Tree, error) { return h.settings, nil }

func (h *settingsHost) Change(_ context.Context, edit func(Tree) (Tree, error)) (Tree, error) {
	next, err := edit(h.settings)
	if err == nil {
		h.settings = next
	}
	return next, err
}

type idleAgent struct{ api.Agent }

func (idleAgent) Cluster() report.Cluster { return report.Cluster{} }

func (h *settingsHost) ask(login desired.Login, method, body string) (code int, answer string) {
	request := httptest.NewRequest(method, "/config", strings.NewReader(body))
	request.SetBasicAuth(login.Name, login.Password)
	recorder := httptest.NewRecorder()
	api.Server{Host: h}.Handler(idleAgent{}).ServeHTTP(recorder, request)
	return recorder.Code, recorder.Body.String()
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
	const settings = `{
		"ttl": 30, "synchronous_mode": "quorum", "slots": {"keys": {"type": "physical"}},
		"postgresql": {
			"pg_hba": [
				"host all all all md5", "host all all all ldap ldapbindpasswd=\"a HUSH\"", "host a b all md5 # HUSH"
			],
			"parameters": {
				"work_mem": "8MB", "password_encryption": "md5", "auto_explain.log_min_duration": 100,
				"archive_command": "push HUSH", "primary_conninfo": "password=HUSH",
				"app.jwt": "HUSH", "app.secret": 777777
			},
			"recovery_conf": {"restore_command": "fetch HUSH"}, "callbacks": {"on_start": "tell HUSH"},
			"authentication": {"rewind": {"password": 777777}}, "wal_e": {"envdir": ["HUSH"]}
		}
	}`
	host := &settingsHost{}
	code, whole := host.ask(admin, http.MethodPut, settings)
	if code != http.StatusOK {
		t.Fatal(code, whole)
	}
	_, public := host.ask(desired.Login{}, http.MethodGet, "")
	if strings.Contains(public, "HUSH") || strings.Contains(public, "777777") || !json.Valid([]byte(public)) {
		t.Errorf("anybody reads %s", public)
	}
	plain := []string{`"ttl":30`, `"quorum"`, `"physical"`, `all all md5"`, "all ldap [", `"8MB"`, `:"md5"`, ":100"}
	for _, want := range plain {
		if !strings.Contains(public, want) {
			t.Errorf("%s is missing from %s", want, public)
		}
	}
	if code, answer := host.ask(admin, http.MethodPut, public); code != http.StatusBadRequest {
		t.Errorf("storing what anybody reads gives %d %s", code, answer)
	}
	if _, again := host.ask(admin, http.MethodGet, ""); again != whole || !strings.Contains(again, "push HUSH") {
		t.Errorf("a writer reads %s", again)
	}
}
