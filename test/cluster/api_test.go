package cluster

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func TestTheRESTAPIAnswersAsPatronisDoes(t *testing.T) {
	t.Parallel()
	c := lab.Start(t, lab.Options{BinDir: pgtest.Newest(t), Members: 2})
	leader := c.AwaitWhole()
	standby := c.Others(leader)[0]
	for _, want := range []struct {
		member             *lab.Member
		method, path, body string
		code               int
	}{
		{leader, "GET", "/primary", "", 200},
		{standby, "GET", "/primary", "", 503},
		{leader, "HEAD", "/replica", "", 503},
		{standby, "HEAD", "/replica?lag=16MB", "", 200},
		{leader, "OPTIONS", "/", "", 200},
		{standby, "GET", "/health", "", 200},
		{standby, "POST", "/switchover", "{", 400},
		{standby, "POST", "/switchover", "{}", 400},
		{standby, "POST", "/switchover", `{"leader": "nobody"}`, 412},
		{standby, "POST", "/switchover", `{"leader": "` + leader.Name + `", "candidate": "nobody"}`, 412},
		{leader, "PATCH", "/config", `{"synchronous_node_count": "many"}`, 400},
		{standby, "GET", "/status", "", 200},
		{standby, "GET", "/elections", "", 200},
		{standby, "POST", "/reload", "{}", 202},
		{leader, "POST", "/reinitialize", `{"force": true}`, 503},
		{standby, "POST", "/restart", `{"role": "primary"}`, 503},
	} {
		if code, reply, err := want.member.Call(want.method, want.path, want.body); code != want.code {
			t.Errorf("%s %s %s: got %d %s %v, want %d", want.method, want.path, want.body, code, reply, err, want.code)
		}
	}
	var cluster struct {
		Members []struct{ Name, Role, State string }
	}
	if err := json.Unmarshal([]byte(leader.Must(http.MethodGet, "/cluster", "")), &cluster); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{leader.Name + " leader running", standby.Name + " quorum_standby"} {
		if !strings.Contains(fmt.Sprint(cluster), want) {
			t.Errorf("/cluster gives %v, without %q", cluster, want)
		}
	}

	started := standby.SQL("SELECT pg_postmaster_start_time()")
	standby.Must(http.MethodPost, "/restart", "{}")
	if standby.SQL("SELECT pg_postmaster_start_time()") == started {
		t.Error("the standby was not restarted")
	}
	c.AwaitWhole()
	volume, stray := standby.Report().Volume, filepath.Join(standby.DataDir, "stray")
	if err := os.WriteFile(stray, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	standby.Must(http.MethodPost, "/reinitialize", "{}")
	standby.AwaitReport("a new copy", func(r report.Member) bool {
		return r.Volume != volume && r.Streaming && r.Reason == ""
	})
	c.AwaitWhole()
	if _, err := os.Stat(stray); err == nil {
		t.Error("the standby was not cloned again")
	}

	// The standby passes the request on.
	standby.Must(http.MethodPost, "/switchover", `{"leader": "`+leader.Name+`"}`)
	c.AwaitWhole()
	metrics, labels := standby.Must(http.MethodGet, "/metrics", ""), `member="`+standby.Name+`",postgresql="lab"`
	for _, want := range []string{
		`howdah_role{` + labels + `,role="primary"} 1`,
		`howdah_timeline{` + labels + `} 2`,
		`howdah_voters{` + labels + `} 1`,
		`howdah_failovers_total{cause="Switchover",` + labels + `} 1`,
		`howdah_failover_duration_seconds_count{` + labels + `} 1`,
		`phase="promote"`,
		`howdah_replication_lag_bytes{`,
		`howdah_term{`,
	} {
		if !strings.Contains(metrics, want) {
			t.Errorf("/metrics lacks %s", want)
		}
	}
	for _, m := range c.Members {
		log := m.Log()
		if strings.Contains(log, "lab-superuser") || strings.Contains(log, "lab-replicator") ||
			strings.Contains(log, "SCRAM-SHA-256$") {
			t.Errorf("the log of %s holds a password", m.Name)
		}
	}

	conn, err := tls.Dial("tcp", standby.IP+":8008", &tls.Config{InsecureSkipVerify: true})
	if err == nil {
		defer conn.Close()
		_, err = conn.Read(make([]byte, 1))
	}
	if !strings.Contains(fmt.Sprint(err), "certificate required") {
		t.Errorf("a peer without a certificate got %v", err)
	}
}
