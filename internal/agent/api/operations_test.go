package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
)

// willingAgent is a standby of a, and achieves every operation that is not withdrawn.
type willingAgent struct {
	idleAgent
	performed []operation.Kind
}

func (a *willingAgent) Cluster() report.Cluster {
	return report.Cluster{
		Self:    report.Member{Name: "b", Leader: "a"},
		Members: []report.Peer{{Name: "b", Role: report.Primary}},
	}
}

func (a *willingAgent) Perform(ctx context.Context, o operation.Operation) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	a.performed = append(a.performed, o.Kind())
	return nil
}

func TestAMistypedKeyChangesNothing(t *testing.T) {
	for _, c := range []struct{ route, body, key string }{
		{"POST /switchover", `{"leader": "a", "schedule": "2099-01-01T02:00Z"}`, "schedule"},
		{"POST /switchover", `{"leader": "a", "candidat": "c"}`, "candidat"},
		{"POST /failover", `{"candidate": "b", "leder": "c"}`, "leder"},
		{"POST /restart", `{"scheduled_at": "2099-01-01T02:00Z"}`, "scheduled_at"},
		{"POST /reinitialize", `{"member": "c"}`, "member"},
	} {
		member := &willingAgent{}
		code, answer := caller{login: admin}.call(Server{Login: admin}.Handler(member), c.route, c.body)
		if code != http.StatusBadRequest || !strings.HasPrefix(answer, c.key+": ") || len(member.performed) > 0 {
			t.Errorf("%s %s gave %d %q, and performed %v", c.route, c.body, code, answer, member.performed)
		}
	}
}

func TestAChangeGoesOnWhenItsCallerHangsUp(t *testing.T) {
	hungUp, hangUp := context.WithCancel(t.Context())
	hangUp()
	// The bodies have every key that patronictl sends.
	for path, body := range map[string]string{
		"/switchover":   `{"leader": "a", "candidate": "b", "scheduled_at": null}`,
		"/failover":     `{"leader": null, "candidate": "b", "scheduled_at": null}`,
		"/restart":      `{}`,
		"/reinitialize": `{"force": false, "from_leader": false}`,
	} {
		member := &willingAgent{}
		request := httptest.NewRequestWithContext(hungUp, http.MethodPost, path, strings.NewReader(body))
		request.SetBasicAuth(admin.Name, admin.Password)
		answer := httptest.NewRecorder()
		Server{Login: admin}.Handler(member).ServeHTTP(answer, request)
		if len(member.performed) != 1 {
			t.Errorf("%s performed %v, and said %q", path, member.performed, answer.Body)
		}
	}
}
