package cluster

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/monitor"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/promtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

type logEntry struct {
	Cluster, Member, Source, Msg, Statement, Sqlstate, User string
	Term                                                    uint64
}

// awaitEntry fails at a line that is not JSON, or is PostgreSQL's and does not say whose.
func awaitEntry(t *testing.T, m *lab.Member, what string, check func(logEntry) bool) {
	t.Helper()
	wait.For(t, what+" in the log of "+m.Name, func() error {
		var entries []logEntry
		for line := range strings.Lines(m.Log()) {
			var entry logEntry
			if !strings.HasSuffix(line, "\n") {
				break
			}
			err := json.Unmarshal([]byte(line), &entry)
			mislabelled := entry.Source != "" && (entry.Cluster != "lab" || entry.Member != m.Name)
			if err != nil || mislabelled {
				t.Fatalf("the log has %q: %v", line, err)
			}
			entries = append(entries, entry)
		}
		if !slices.ContainsFunc(entries, check) {
			return fmt.Errorf("it is none of %d entries", len(entries))
		}
		return nil
	})
}

func TestMembersCanBeWatched(t *testing.T) {
	t.Parallel()
	c := lab.Start(t, lab.Options{BinDir: pgtest.Newest(t), Members: 3, Arbiter: true, Quiet: true})
	old := c.AwaitWhole()
	old.Must(http.MethodPost, "/switchover", `{"leader": "`+old.Name+`"}`)
	leader := c.AwaitWhole()
	term := uint64(leader.Report().Term)

	wait.For(t, "a failed statement with the new term", func() error {
		_, _ = leader.Query("ALTER ROLE absent\nPASSWORD 'hunter2'")
		if !strings.Contains(leader.Log(), fmt.Sprintf(`[redacted]","term":%d`, term)) {
			return fmt.Errorf("the log ends %s", leader.Log()[max(0, len(leader.Log())-500):])
		}
		return nil
	})
	awaitEntry(t, leader, "its parts", func(e logEntry) bool {
		return e.Source == "postgres" && e.Sqlstate == "42704" && e.User == "postgres" &&
			e.Statement == "ALTER ROLE absent\nPASSWORD [redacted]"
	})
	awaitEntry(t, old, "the agent's own line", func(e logEntry) bool {
		return e.Source == "" && e.Term == term && e.Cluster == "lab"
	})
	if strings.Contains(leader.Log(), "hunter2") {
		t.Error("the log holds a password")
	}

	var metrics string
	arbiter := c.Members[2]
	wait.For(t, "an arbiter's metrics, which start no alert", func() (err error) {
		_, metrics, err = arbiter.Call(http.MethodGet, "/metrics", "")
		if !strings.Contains(metrics, `howdah_streaming{member="m2",postgresql="lab"} 1`) ||
			!strings.Contains(metrics, `howdah_members{member="m2",postgresql="lab"} 3`) ||
			strings.Contains(metrics, "howdah_postgres_") ||
			strings.Contains(metrics, "howdah_role") {
			return fmt.Errorf("they are %s: %w", metrics, err)
		}
		return nil
	})
	for _, m := range c.Others(arbiter) {
		wait.For(t, "PostgreSQL's metrics on "+m.Name, func() (err error) {
			_, metrics, err = m.Call(http.MethodGet, "/metrics", "")
			if !strings.Contains(metrics, `howdah_postgres_wal_size_bytes{member="`+m.Name) {
				return fmt.Errorf("they are %s: %w", metrics, err)
			}
			return nil
		})
	}

	// Not even a password lets the role in from outside.
	leader.SQL("ALTER ROLE " + monitor.Role + " PASSWORD 'known'")
	_, err := pgx.Connect(t.Context(), "postgres://"+monitor.Role+":known@"+leader.IP+"/postgres?sslmode=disable")
	if !strings.Contains(fmt.Sprint(err), "pg_hba.conf rejects") {
		t.Errorf("a login over the network got %v", err)
	}
	promtest.Check(t, metrics)
}
