package patroni

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

// These are the routes and parameters that the Patroni in the comparison test lacks.
func TestTheNewerHealthRoutes(t *testing.T) {
	members := []report.Peer{
		{Name: "a", Role: report.Primary, Written: 10 << 20},
		{Name: "b", Role: report.Standby, Streaming: true, Voter: true, Written: 10 << 20, Replayed: 5 << 20},
		{Name: "c", Role: report.Standby, Replayed: 10 << 20},
	}
	for target, want := range map[string]string{
		"/quorum": "b", "/sync": "", "/async": "c", "/read-only-quorum": "ab", "/read-only-sync": "a", "/read-only-async": "",
		"/readiness": "a", "/readiness?mode=write": "ab", "/readiness?lag=5MB": "ab", "/readiness?lag=junk": "ab", "/liveness": "abc",
		"/replica?lag=4.5MB": "c", "/replica?replication_state=streaming": "b", "/read-only?replication_state=streaming": "ab",
	} {
		got, address := "", must(url.Parse(target))
		for _, m := range members {
			self := report.Member{Name: m.Name, Role: m.Role, Streaming: m.Streaming, Leader: "a"}
			if (sight{Cluster: report.Cluster{Self: self, Acks: 1, Members: members}, Profile: API{}.profile()}).healthy(address.Path, address.Query()) {
				got += m.Name
			}
		}
		if got != want {
			t.Errorf("%s: %q answer 200, want %q", target, got, want)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAPodRefusesEveryWrite(t *testing.T) {
	answer := httptest.NewRecorder()
	API{ReadOnly: true}.guard(func(http.ResponseWriter, *http.Request) { t.Error("the write was let through") })(answer, httptest.NewRequest(http.MethodPost, "/restart", nil))
	if answer.Code != http.StatusForbidden {
		t.Errorf("got %d", answer.Code)
	}
}
