package cluster

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// scheduleAndDie has an agent accept a request for a moment at which it will be dead, and then come back.
func scheduleAndDie(t *testing.T, m *lab.Member, path, body string) {
	t.Helper()
	at := time.Now().Add(3 * time.Second)
	code, reply, err := m.Call(http.MethodPost, path, strings.Replace(body, "TIME", at.Format(time.RFC3339Nano), 1))
	if code != http.StatusAccepted {
		t.Fatalf("%s gives %d %s %v", path, code, reply, err)
	}
	m.Kill(lab.Agent)
	time.Sleep(time.Until(at))
	m.Start()
}

func TestScheduledOperationsOutlastTheAgentAndAreDoneOnce(t *testing.T) {
	t.Parallel()
	c := lab.Start(t, lab.Options{BinDir: pgtest.Newest(t), Members: 2, Settings: "failure_timeout: 20s"})
	old := c.AwaitWhole()
	next := c.Others(old)[0]

	before := next.Report()
	scheduleAndDie(t, next, "/restart", `{"schedule": "TIME", "role": "replica"}`)
	next.AwaitReport("a restart", func(r report.Member) bool { return r.Serves() && r.Started != before.Started })
	c.AwaitWhole()

	body := fmt.Sprintf(`{"leader": %q, "scheduled_at": "TIME"}`, old.Name)
	scheduleAndDie(t, old, "/switchover", body)
	next.AwaitReport("a switchover", func(r report.Member) bool { return r.Leads() })
	c.AwaitWhole()

	// With the leader back where it was, both requests would fit again.
	next.Must(http.MethodPost, "/switchover", fmt.Sprintf(`{"leader": %q}`, next.Name))
	c.AwaitWhole()
	settled := next.Report()
	for _, m := range c.Members {
		m.Kill(lab.Agent)
		m.Start()
		c.AwaitWhole()
	}
	wait.Throughout(t, 2*time.Second, "nothing to be done again", func() error {
		if now := next.Report(); now.Term != settled.Term || now.Started != settled.Started {
			return fmt.Errorf("%+v has become %+v", settled, now)
		}
		return nil
	})
}
