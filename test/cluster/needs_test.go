package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// The tests in this file change what the agent depends on. It must do without, put it back, or name it.

func judge(t *testing.T, m *lab.Member) (*health.Status, error) {
	said, _ := howdah(t, m, func(target cli.Target, terminal *cli.Terminal) error {
		terminal.Output = cli.JSON
		return cli.Status(t.Context(), target, terminal)
	})
	status := &health.Status{}
	return status, json.Unmarshal([]byte(said), status)
}

func awaitHealthy(t *testing.T, m *lab.Member) {
	t.Helper()
	wait.For(t, "a healthy cluster", func() error {
		status, err := judge(t, m)
		if err == nil && status.State != health.Healthy {
			return fmt.Errorf("%+v", status.Findings)
		}
		return err
	})
}

// awaitFault waits until a finding that keeps the cluster from being healthy has a reason and holds some words.
func awaitFault[R ~string](t *testing.T, m *lab.Member, reason R, words string) *health.Status {
	t.Helper()
	var status *health.Status
	wait.For(t, fmt.Sprintf("%s with %q", reason, words), func() (err error) {
		status, err = judge(t, m)
		if err != nil {
			return err
		}
		named := func(f health.Finding) bool {
			isFault := f.Severity != health.Notice
			return isFault && string(f.Reason) == string(reason) && strings.Contains(f.Message, words)
		}
		if !slices.ContainsFunc(status.Findings, named) {
			return fmt.Errorf("%+v", status.Findings)
		}
		return nil
	})
	return status
}

func awaitReadiness(t *testing.T, m *lab.Member, want string) {
	t.Helper()
	line := fmt.Sprintf(`howdah_failover_ready{member=%q,postgresql="lab"} %s`, m.Name, want)
	wait.For(t, line, func() error {
		if _, metrics, err := m.Call(http.MethodGet, "/metrics", ""); !strings.Contains(metrics, line) {
			return errors.Join(errors.New("it is not among the metrics"), err)
		}
		return nil
	})
}

// rejoinsByRewindAndClone puts a cluster of two through a failover and both kinds of repair.
func rejoinsByRewindAndClone(t *testing.T, c *lab.Cluster, leader *lab.Member, check func()) {
	t.Helper()
	diverge(c, leader)
	leader.Restore()
	c.AwaitWhole()
	leader.AwaitSQL("SELECT count(*) FROM t", "1000")
	if log := leader.Log(); !strings.Contains(log, "Discarding WAL") || strings.Contains(log, "Could not rewind") {
		t.Error("the former leader was not rewound")
	}
	check()
	cloneAgain(c, leader)
	check()
}

func cloneAgain(c *lab.Cluster, m *lab.Member) {
	volume := m.Report().Volume
	m.Must(http.MethodPost, "/reinitialize", `{"force": true}`)
	m.AwaitReport("a new copy", func(r report.Member) bool { return r.Volume != volume && r.Streaming })
	c.AwaitWhole()
}

func TestAHardenedDatabaseFailsOverAndIsRepaired(t *testing.T) {
	const settings = "postgresql: {parameters: {default_transaction_isolation: serializable}}"
	each(t, lab.Options{Members: 2, Settings: settings}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		leader.SQL("CREATE ROLE admin SUPERUSER LOGIN PASSWORD 'lab-superuser'")
		leader.SQL("CREATE DATABASE app")
		inApp := func(m *lab.Member) { m.User, m.Database = "admin", "app" }
		for _, m := range c.Members {
			inApp(m)
		}
		leader.SQL("ALTER ROLE admin SET default_transaction_isolation = 'read committed'")
		leader.SQL("DROP DATABASE postgres WITH (FORCE)")
		awaitNotice(t, leader, report.PutBack, `the database "postgres"`)
		leader.AwaitSQL("SELECT has_database_privilege('public', 'postgres', 'CONNECT')", "f")

		leader.Database = "postgres"
		leader.AwaitSQL("SELECT has_database_privilege('replicator', 'postgres', 'CONNECT')", "t")
		if pgtest.Major(t, c.Options.BinDir) >= 17 {
			leader.SQL(`CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
					IF session_user = 'postgres' THEN RAISE 'use your own role'; END IF; END $$;
				CREATE EVENT TRIGGER refuse ON login EXECUTE FUNCTION refuse()`)
		}
		leader.SQL(`REVOKE CONNECT ON DATABASE postgres FROM replicator;
			REVOKE EXECUTE ON FUNCTION pg_ls_dir(text, boolean, boolean) FROM replicator;
			REVOKE EXECUTE ON FUNCTION pg_control_checkpoint() FROM PUBLIC, replicator;
			REVOKE pg_checkpoint FROM replicator;
			ALTER ROLE replicator NOLOGIN NOREPLICATION CONNECTION LIMIT 0 VALID UNTIL '2001-01-01' PASSWORD 'other';
			ALTER ROLE replicator SET role = 'pg_monitor';
			ALTER ROLE postgres NOLOGIN;
			ALTER ROLE postgres SET session_preload_libraries = 'absent';
			ALTER DATABASE postgres SET local_preload_libraries = 'absent';
			ALTER DATABASE postgres SET default_transaction_read_only = on`)
		inApp(leader)
		leader.SQL("ALTER DATABASE postgres ALLOW_CONNECTIONS false")
		awaitNotice(t, leader, report.PutBack, "superuser's right", "attributes and password", "the rights of")
		leader.AwaitSQL("SELECT datallowconn FROM pg_database WHERE datname = 'postgres'", "t")
		awaitHealthy(t, leader)
		rejoinsByRewindAndClone(t, c, leader, func() {})
	})
}

func TestAFailoverNeedsNoDatabasePostgres(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 2})
	standby := c.Others(leader)[0]
	leader.SQL("CREATE DATABASE app")
	leader.Database, standby.Database = "app", "app"
	// The leader's agent gets no chance to put it back.
	freezeAgent(leader)
	leader.SQL("DROP DATABASE postgres WITH (FORCE)")
	standby.AwaitSQL("SELECT count(*) FROM pg_database WHERE datname = 'postgres'", "0")
	leader.KillAll()
	c.AwaitWhole(standby)
	standby.SQL("CREATE DATABASE other")
	leader.Start()
	c.AwaitWhole()
}

func TestWhatACleanerRemovesIsPutBack(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 2})
	standby := c.Others(leader)[0]
	before := leader.Report()
	for _, m := range c.Members {
		m.AwaitSQL("SELECT now() - pg_postmaster_start_time() > '5 s'", "t")
		shell(t, fmt.Sprintf("rm -r %s %s.howdah", m.RunDir(), m.DataDir))
	}
	for _, m := range c.Members {
		wait.For(t, "the files of "+m.Name, func() (err error) {
			for _, name := range []string{"supervisor.sock", ".s.PGSQL.5432", "pg_hba.conf", "posture.json"} {
				_, missing := os.Stat(filepath.Join(m.RunDir(), name))
				err = errors.Join(err, missing)
			}
			if saved, _ := filepath.Glob(m.DataDir + ".howdah/volume.*"); len(saved) == 0 {
				return errors.New("the volume's state is missing")
			}
			return err
		})
	}
	// A new agent depends on all of them.
	volume := standby.Report().Volume
	killAgent(standby)
	standby.Start()
	c.AwaitWhole()
	if now := leader.Report(); now.Term != before.Term || now.Started != before.Started {
		t.Errorf("the primary was disturbed: %+v", now)
	}
	if standby.Report().Volume != volume {
		t.Error("the standby has lost its identity")
	}
	load := c.Load()
	leader.KillAll()
	load.Verify()
	leader.Start()
	c.AwaitWhole()
}

func TestStandbysRestartForAPrimaryWithHigherLimits(t *testing.T) {
	each(t, lab.Options{Members: 2, Settings: quick}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		standby := c.Others(leader)[0]
		raise := func(m *lab.Member, limit string) {
			m.SQL("ALTER SYSTEM SET max_connections = " + limit)
			m.Must(http.MethodPost, "/restart", "")
			m.AwaitSQL("SHOW max_connections", limit)
		}
		raise(leader, "150")
		leader.SQL("CREATE TABLE raised ()")
		standby.AwaitSQL("SELECT current_setting('max_connections') FROM pg_class WHERE relname = 'raised'", "150")
		c.AwaitWhole()

		// This time the standby meets the change only in its promotion.
		standby.SQL("SELECT pg_wal_replay_pause()")
		awaitFault(t, leader, report.ReasonReplayPaused, "no new data")
		raise(leader, "200")
		load := c.Load()
		leader.KillAll()
		load.Verify()
		standby.AwaitSQL("SHOW max_connections", "200")
	})
}

func TestReplayThatWasHeldUpInAPageTakesOverWithAllItsWAL(t *testing.T) {
	for name, alsoPaused := range map[string]bool{"by a query": false, "by a pause": true} {
		t.Run(name, func(t *testing.T) {
			c, leader := startOne(t, lab.Options{Members: 2})
			standby := c.Others(leader)[0]
			leader.SQL("CREATE TABLE held ()")
			standby.AwaitSQL("SELECT count(*) FROM held", "0")
			go func() { _, _ = standby.Query("SELECT (SELECT count(*) FROM held), pg_sleep(1000)") }()
			standby.AwaitSQL("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'", "1")

			// A paused standby starts no new receiver, so the agent takes the WAL.
			standby.SQL("SELECT pg_wal_replay_pause()")
			standby.AwaitSQL("SELECT pg_get_wal_replay_pause_state()", "paused")
			leader.SQL("SELECT pg_terminate_backend(pid) FROM pg_stat_replication")
			standby.AwaitSQL("SELECT count(*) FROM pg_stat_wal_receiver", "0")
			leader.AwaitSQL("SELECT count(*) FROM pg_stat_replication WHERE state = 'streaming'", "1")
			c.AwaitWhole()
			leader.SQL("TRUNCATE held")
			standby.SQL("SELECT pg_wal_replay_resume()")
			standby.AwaitSQL("SELECT wait_event_type FROM pg_stat_activity WHERE backend_type = 'startup'", "Lock")
			if alsoPaused {
				standby.SQL("SELECT pg_wal_replay_pause()")
				awaitFault(t, leader, report.ReasonReplayPaused, "no new data")
			}
			load := c.Load()
			leader.KillAll()
			load.Verify()
		})
	}
}

func TestRehearsalsNameWhatWouldFail(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 3})
	one, other := c.Others(leader)[0], c.Others(leader)[1]
	leader.SQL("CREATE ROLE admin SUPERUSER LOGIN PASSWORD 'lab-superuser'")
	term := leader.Report().Term

	// These are independent, and are waited for together.
	c.Etcd.SetFull(true)
	mendFile := appendTo(t, one, "postgresql.conf", "work_mem = = 1")
	other.SQL("ALTER SYSTEM SET shared_preload_libraries = 'absent'")
	foreign := filepath.Join(leader.DataDir, "notes")
	shell(t, "install -m 600 /dev/null "+foreign)
	one.Deafen(other.IP)
	other.Deafen(one.IP)
	awaitFault(t, leader, report.CannotTakeOver, "postgresql.conf, line")
	awaitFault(t, leader, report.CannotTakeOver, "the library absent")
	awaitFault(t, leader, report.CannotTakeOver, "does not hear the agent of "+other.Name)
	awaitFault(t, leader, report.CannotRepair, foreign)
	awaitFault(t, leader, report.StoreRefusesWrites, "database space exceeded")
	mendFile()
	other.SQL("ALTER SYSTEM RESET shared_preload_libraries")
	shell(t, "rm "+foreign)
	one.Heal()
	other.Heal()
	awaitVerdict(t, leader, "would wait for the store")
	awaitReadiness(t, one, "0")
	c.Etcd.SetFull(false)
	awaitHealthy(t, leader)
	awaitReadiness(t, one, "1")

	one.RefusePort(5432)
	leader.User = "admin"
	leader.SQL("ALTER ROLE postgres RENAME TO former")
	awaitFault(t, leader, report.CannotRepair, "log in to "+one.Name)
	awaitFault(t, leader, report.CannotTakeOver, "log in as the superuser")
	leader.SQL("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'former'")
	awaitFault(t, leader, report.ReasonCannotObserve, "cannot query it")
	awaitVerdict(t, leader, "has an unknown outcome")
	leader.SQL("ALTER ROLE former RENAME TO postgres")
	one.Heal()
	awaitHealthy(t, leader)
	if now := leader.Report().Term; now != term {
		t.Errorf("the term went from %d to %d", term, now)
	}
}

func TestRehearsalsReadWhatTheNextStartWould(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 3})
	one, other := c.Others(leader)[0], c.Others(leader)[1]
	inData := func(m *lab.Member, command string) { shell(t, "cd "+m.DataDir+"; "+command) }
	giveCertificate(t, leader, "server")
	alterSystem(leader, "ssl = on")
	leader.AwaitSQL("SHOW ssl", "on")

	// A parameter that is taken out, and waits for a restart, is no fault.
	one.SQL("ALTER SYSTEM SET max_files_per_process = 900")
	one.Stop()
	one.Start()
	c.AwaitWhole()
	alterSystem(one, "max_files_per_process TO DEFAULT")

	inData(leader, "chmod 644 server.key")
	alterSystem(one, "default_transaction_read_only = on")
	inData(other, "touch recovery.conf; install -d -o 65534 conf.d; install -m 600 /dev/null conf.d/old.bak")
	awaitFault(t, leader, report.CannotTakeOver, "others have access to the key")
	awaitFault(t, leader, report.CannotTakeOver, "default_transaction_read_only")
	awaitFault(t, leader, report.CannotTakeOver, "recovery.conf")
	awaitFault(t, leader, report.CannotRepair, "conf.d/old.bak")

	// Each member goes on to its next fault, so the rehearsals stay frequent.
	one.SQL("ALTER SYSTEM SET session_preload_libraries = 'absent'")
	other.SQL("ALTER SYSTEM SET logging_collector = on")
	other.SQL("ALTER SYSTEM SET log_directory = '/absent/log'")
	inData(leader, "chmod 600 server.key")
	inData(other, "rm -r recovery.conf conf.d")
	awaitFault(t, leader, report.CannotTakeOver, "absent of session_preload_libraries")
	awaitFault(t, leader, report.CannotTakeOver, "log_directory /absent/log")
	one.SQL("ALTER SYSTEM RESET ALL")
	other.SQL("ALTER SYSTEM RESET ALL")
	awaitHealthy(t, leader)
}

func TestStandbysOfARenamedRoleCountAgain(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 2})
	leader.SQL("ALTER ROLE replicator RENAME TO former")
	leader.AwaitSQL("SELECT string_agg(usename, ' ') FROM pg_stat_replication", "replicator")
	c.AwaitWhole()
	awaitHealthy(t, leader)
}

func TestStatusQuotesWhyPostgresCannotStart(t *testing.T) {
	c, leader := startOne(t, lab.Options{Members: 2})
	standby := c.Others(leader)[0]
	failsWith := func(harm, mend, line string) {
		t.Helper()
		standby.Stop()
		shell(t, "cd "+standby.DataDir+"; "+harm)
		standby.Start()
		status := awaitFault(t, leader, report.ReasonCannotStart, line)
		if first := status.Findings[0]; ha.ReasonCode(first.Reason) != report.ReasonCannotStart {
			t.Errorf("the first finding is %+v", first)
		}
		shell(t, "cd "+standby.DataDir+"; "+mend)
		awaitHealthy(t, leader)
	}
	failsWith("echo 'ssl = on' >>postgresql.conf", "sed -i '$d' postgresql.conf",
		`FATAL: could not load server certificate file "server.crt"`)
	// This one comes after PostgreSQL has begun to write to a file.
	failsWith("echo 'logging_collector = on' >>postgresql.conf; mv pg_twophase away", "mv away pg_twophase",
		`FATAL: could not open directory "pg_twophase"`)
}
