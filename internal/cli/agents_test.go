package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestASurveyDoesNotWaitForAHostThatNobodyHears(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
	defer cancel()
	read := func(ctx context.Context, name string) ([]byte, error) {
		if name == "dead" {
			<-ctx.Done()
			return nil, context.Cause(ctx)
		}
		self := report.Member{Format: report.Format, Name: name}
		return json.Marshal(report.Cluster{Self: self, Members: []report.Peer{{Name: "dead"}}})
	}
	nameOf := func(p report.Peer) string { return p.Name }
	answers, failures := survey(ctx, []string{"live", "dead"}, nameOf, nil, read)
	if answers["live"] == nil || !errors.Is(failures["dead"], errUnheard) {
		t.Errorf("got %v and %v", answers, failures)
	}
}

func TestAHistoryOfALaterFormatIsRefused(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `[{"format": 1}, {"format": 2}]`)
	}))
	defer server.Close()
	view := &health.View{Agents: map[string]*report.Cluster{"a": {}}}
	_, err := elections(t.Context(), &agents{urls: map[string]string{"a": server.URL}}, view)
	if !strings.Contains(fmt.Sprint(err), "has format 2") {
		t.Errorf("got %v", err)
	}
}

// serveAgent gives the URL of an agent of the cluster scope, which answers /status with status.
func serveAgent(t *testing.T, scope, status string) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		answers := map[string]string{"/status": status, "/patroni": `{"patroni": {"scope": "` + scope + `"}}`}
		fmt.Fprint(w, answers[r.URL.Path])
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func TestAWrongAgentIsNamedAndNoLoginIsRepeated(t *testing.T) {
	for want, url := range map[string]string{
		"does not belong on the command line": "http://admin:PLANTED@127.0.0.1:8008",
		"is not like":                         "ftp://127.0.0.1",
		"not that of a running Howdah agent":  serveAgent(t, "shop", "<html>"),
		"has format 2":                        serveAgent(t, "shop", `{"self": {"format": 2, "name": "a"}}`),
		"a is a member of other":              serveAgent(t, "other", `{"self": {"format": 1, "name": "a"}}`),
	} {
		target, err := OpenAgents("shop", []string{url}, AgentAccess{})
		if err == nil {
			_, err = target.observe(t.Context())
		}
		if said := fmt.Sprint(err); !strings.Contains(said, want) || strings.Contains(said, "PLANTED") {
			t.Errorf("got %q, want %q", said, want)
		}
	}
}

func TestExplainSendsToTheHostsForTheLogsOfAgents(t *testing.T) {
	url := serveAgent(t, "shop", `{"self": {"format": 1, "name": "a"}}`)
	target, err := OpenAgents("shop", []string{url}, AgentAccess{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = Explain(t.Context(), target, &Terminal{Out: &out, Err: &out})
	said := out.String()
	sendsToTheHosts := strings.Contains(said, "standard error") && !strings.Contains(said, "howdah logs")
	if !errors.Is(err, CodeUnavailable) || !sendsToTheHosts {
		t.Errorf("got %v and %s", err, said)
	}
}
