package api

import (
	"net/http"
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
		"/quorum":                                "b",
		"/sync":                                  "",
		"/async":                                 "c",
		"/read-only-quorum":                      "ab",
		"/read-only-sync":                        "a",
		"/read-only-async":                       "",
		"/readiness":                             "a",
		"/readiness?mode=write":                  "ab",
		"/readiness?lag=5MB":                     "ab",
		"/readiness?lag=junk":                    "ab",
		"/liveness":                              "abc",
		"/replica?lag=4.5MB":                     "c",
		"/replica?replication_state=streaming":   "b",
		"/read-only?replication_state=streaming": "ab",
	} {
		got := ""
		for _, m := range members {
			self := report.Member{Name: m.Name, Role: m.Role, Streaming: m.Streaming, Leader: "a"}
			viewer := Server{}.Viewer(func() report.Cluster {
				return report.Cluster{Self: self, Acks: 1, Members: members}
			})
			if code, _ := (caller{}).call(viewer, "GET "+target, ""); code == http.StatusOK {
				got += m.Name
			}
		}
		if got != want {
			t.Errorf("%s: %q answer 200, want %q", target, got, want)
		}
	}
}
