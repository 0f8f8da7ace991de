package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// noticed gives the messages of a member's notices of a kind, one to a line.
func noticed(m *lab.Member, reason report.NoticeReason) string {
	var messages []string
	for _, notice := range m.Report().Notices {
		if notice.Reason == reason {
			messages = append(messages, notice.Message)
		}
	}
	return strings.Join(messages, "\n")
}

func awaitNotice(t *testing.T, m *lab.Member, reason report.NoticeReason, words ...string) {
	t.Helper()
	wait.For(t, fmt.Sprintf("%s on %s", reason, m.Name), func() error {
		said := noticed(m, reason)
		for _, word := range words {
			if !strings.Contains(said, word) {
				return fmt.Errorf("%q lacks %q", said, word)
			}
		}
		return nil
	})
}

// howdah runs a verb as a script would, and gives all that it said.
func howdah(t *testing.T, m *lab.Member, verb func(cli.Target, *cli.Terminal) error) (string, error) {
	t.Helper()
	target, err := cli.OpenAgents("lab", []string{m.IP + ":8008"}, cli.AgentAccess{})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	err = verb(target, &cli.Terminal{Out: &out, Err: &out, Timeout: wait.Patience})
	return out.String(), err
}

func awaitVerdict(t *testing.T, m *lab.Member, verdict string) {
	t.Helper()
	wait.For(t, "status to say: "+verdict, func() error {
		said, _ := howdah(t, m, func(target cli.Target, terminal *cli.Terminal) error {
			return cli.Status(t.Context(), target, terminal)
		})
		if !strings.Contains(said, verdict) {
			return errors.New(said)
		}
		return nil
	})
}

// setParameters takes members of a JSON object.
func setParameters(m *lab.Member, parameters string) {
	m.Must(http.MethodPatch, "/config", `{"postgresql": {"parameters": {`+parameters+`}}}`)
}

func alterSystem(m *lab.Member, settings ...string) {
	for _, setting := range settings {
		m.SQL("ALTER SYSTEM SET " + setting)
	}
	m.SQL("SELECT pg_reload_conf()")
}

const overridden = "SELECT coalesce(string_agg(name, ' ' ORDER BY name), '') FROM pg_file_settings " +
	"WHERE sourcefile LIKE '%auto.conf'"

func TestSettingsThatBreakAPromise(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		c := lab.Start(t, lab.Options{
			BinDir:   binDir,
			Members:  2,
			Settings: "postgresql: {parameters: {work_mem: 7MB, app.key: declared}}",
		})
		leader := c.AwaitWhole()
		standby := c.Others(leader)[0]
		for _, m := range c.Members {
			alterSystemIsUndone(t, m)
		}
		concurrentAlterSystemStays(t, leader)
		if pgtest.Major(t, binDir) >= 17 {
			alterSystemIsUndoneWhereItIsForbidden(t, leader)
		}
		statusGoesByTheValuesInForce(t, leader, standby)
		cancelledWaitsAreCounted(t, leader, standby)
	})
}

func alterSystemIsUndone(t *testing.T, m *lab.Member) {
	alterSystem(m, "fsync = off", "synchronous_commit = local", "full_page_writes = 'of'", "work_mem = '9MB'",
		"app.key = 'hunter2'", "max_wal_senders = 1", "unix_socket_directories = '/nowhere'", "random_page_cost = 2")
	m.AwaitSQL(overridden, "random_page_cost")
	m.AwaitSQL(`SELECT string_agg(setting, ' ' ORDER BY name) FROM pg_settings
		WHERE name IN ('fsync', 'full_page_writes', 'random_page_cost', 'synchronous_commit', 'work_mem')`,
		"on on 2 on 7168")
	awaitNotice(t, m, report.AlterSystemUndone, m.Name, "fsync", "synchronous_commit", "full_page_writes", "work_mem",
		"app.key")
	m.AwaitReport("no restart to wait for", func(r report.Member) bool { return len(r.PendingRestart) == 0 })
	before := noticed(m, report.AlterSystemUndone)
	if strings.Contains(before, "hunter2") {
		t.Errorf("a notice has a value: %s", before)
	}

	// A repeat is news again, and what is stricter than Howdah asks for stays.
	alterSystem(m, "fsync = off", "synchronous_commit = remote_apply")
	m.AwaitSQL(overridden, "random_page_cost synchronous_commit")
	m.AwaitReport("the repeat", func(report.Member) bool { return noticed(m, report.AlterSystemUndone) != before })
	m.SQL("ALTER SYSTEM RESET ALL")
	m.SQL("SELECT pg_reload_conf()")
}

func concurrentAlterSystemStays(t *testing.T, m *lab.Member) {
	const count = 150
	conn, err := pgx.Connect(t.Context(), m.URI())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	var writer sync.WaitGroup
	writer.Go(func() {
		for i := range count {
			// Until PostgreSQL 17 the session must know the name first.
			for _, statement := range []string{"SET own.p%d = 1", "ALTER SYSTEM SET own.p%d = 1"} {
				if _, err := conn.Exec(t.Context(), fmt.Sprintf(statement, i)); err != nil {
					t.Error(err)
				}
			}
		}
	})
	for range 3 {
		alterSystem(m, "fsync = off")
		m.AwaitSQL("SELECT count(*) FROM pg_file_settings WHERE name = 'fsync'", "0")
	}
	writer.Wait()
	m.AwaitSQL("SELECT count(*) FROM pg_file_settings WHERE name LIKE 'own.%'", fmt.Sprint(count))
	m.SQL("ALTER SYSTEM RESET ALL")
}

func alterSystemIsUndoneWhereItIsForbidden(t *testing.T, m *lab.Member) {
	restore := appendTo(t, m, "postgresql.auto.conf",
		"allow_alter_system = off\r\n  FSYNC off # by hand\r\nrandom_page_cost = 3")
	m.AwaitSQL(overridden, "allow_alter_system random_page_cost")
	m.AwaitSQL("SELECT current_setting('fsync') || ' ' || current_setting('random_page_cost')", "on 3")
	restore()
}

// appendTo adds text to a file of the data directory, and reloads.
func appendTo(t *testing.T, m *lab.Member, name, text string) (restore func()) {
	path := filepath.Join(m.DataDir, name)
	original, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	write := func(content string) {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		m.SQL("SELECT pg_reload_conf()")
	}
	write(string(original) + "\n" + text)
	return func() { write(string(original)) }
}

func statusGoesByTheValuesInForce(t *testing.T, leader, standby *lab.Member) {
	const safe = "would lose no acknowledged commit"
	awaitVerdict(t, leader, safe)

	restore := appendTo(t, standby, "postgresql.conf", "fsync = off\n")
	awaitVerdict(t, leader, "could lose acknowledged commits: writes are not durable on "+standby.Name)
	restore()
	restore = appendTo(t, leader, "postgresql.conf", "synchronous_commit = local\n")
	awaitVerdict(t, leader, "could lose acknowledged commits: synchronous_commit is lowered on "+leader.Name+";")
	restore()
	awaitVerdict(t, leader, safe)

	leader.SQL("CREATE DATABASE logs")
	leader.SQL(
		`CREATE ROLE "a b"; CREATE ROLE careful; ALTER ROLE "a b" IN DATABASE postgres SET synchronous_commit = 'No';
		ALTER ROLE careful SET synchronous_commit = remote_apply; ALTER DATABASE logs SET synchronous_commit = local`,
	)
	awaitNotice(t, leader, report.SessionDefaultsLowered, `: database "logs", role "a b" in database "postgres"`)
	if said := noticed(leader, report.SessionDefaultsLowered); strings.Contains(said, "careful") {
		t.Error(said)
	}
	awaitVerdict(t, leader, "could lose acknowledged commits: some roles or databases")
	leader.SQL(`DROP ROLE "a b"; ALTER DATABASE logs RESET ALL`)

	// The superuser's own default hides the server's from the agent's next session.
	leader.SQL("ALTER ROLE postgres SET synchronous_commit = on")
	leader.SQL("SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity WHERE application_name = 'howdah'")
	leader.Must(http.MethodPatch, "/config", `{"postgresql": {"parameters": {"synchronous_commit": "off"}}}`)
	awaitNotice(t, leader, report.SynchronousCommitLowered, "is off on")
	leader.Must(http.MethodPatch, "/config", `{"postgresql": {"parameters": {"synchronous_commit": null}}}`)
	awaitVerdict(t, leader, safe)
}

func cancelledWaitsAreCounted(t *testing.T, leader, standby *lab.Member) {
	const metric = "\nhowdah_cancelled_commit_waits_total{"
	awaitCount := func(want string) {
		t.Helper()
		wait.For(t, "a count of "+want, func() error {
			_, metrics, err := leader.Call(http.MethodGet, "/metrics", "")
			_, rest, _ := strings.Cut(metrics, metric)
			_, rest, _ = strings.Cut(rest, "} ")
			if got, _, _ := strings.Cut(rest, "\n"); err != nil || got != want {
				return fmt.Errorf("it is %q: %w", got, err)
			}
			return nil
		})
	}
	awaitCount("0")
	leader.Must(http.MethodPatch, "/config", `{"synchronous_mode": true, "synchronous_mode_strict": true}`)
	leader.AwaitReport("strict mode", func(r report.Member) bool {
		return r.Leading != nil && r.Leading.Mode == "strict"
	})
	standby.Stop()
	committed := make(chan error)
	go func() {
		_, err := leader.Query("CREATE TABLE waits ()")
		committed <- err
	}()
	leader.AwaitSQL("SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity "+
		"WHERE wait_event = 'SyncRep' AND query LIKE 'CREATE%'",
		"1")
	if err := <-committed; err != nil {
		t.Fatal(err)
	}
	awaitCount("1")

	// A count that would stand still is not given.
	alterSystem(leader, "log_min_messages = error")
	awaitCount("")
}
