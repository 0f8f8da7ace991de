package cluster

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const hasCopyOfSlot = "SELECT count(*) > 0 FROM pg_replication_slots WHERE synced AND NOT temporary"

// twoSided is a cluster of two members, with two spares.
type twoSided struct {
	*upgradable
	old, spares []*lab.Member
}

func newTwoSided(t *testing.T) (*twoSided, *lab.Member) {
	t.Parallel()
	u := newUpgradable(t, lab.Options{Members: 4, Settings: "postgresql: {parameters: {wal_level: logical}}"})
	c := &twoSided{upgradable: u, old: u.Members[:2], spares: u.Members[2:]}
	storage := "storages: [{name: main, directory: " + pgtest.TempDir(t) + "}]"
	for _, m := range u.Members {
		m.Edit("\ntags:", "\nbackup: {"+storage+"}\ntags:")
	}
	for _, m := range c.old {
		m.Start()
	}
	leader := c.AwaitWhole(c.old...)
	for _, m := range c.spares {
		m.Start()
	}
	c.AwaitWhole()
	return c, leader
}

func (c *twoSided) aimAt(goal ha.Goal) {
	c.t.Helper()
	order := fmt.Sprintf(`{"upgrade": {"to": %d, "spares": ["m2", "m3"], "goal": %q}}`, c.to, goal)
	c.spares[1].Must(http.MethodPatch, "/config", order)
}

// awaitReady gives the leader, once the other side could take over from it.
func (c *twoSided) awaitReady(serving []*lab.Member, stage ha.UpgradeStage, attempts int) (leader *lab.Member) {
	c.t.Helper()
	wait.Within(c.t, 3*wait.Patience, "the other side to be ready", func() error {
		var last report.Upgrade
		for _, leader = range serving {
			r := leader.Report()
			if !r.Leads() {
				continue
			}
			last = r.Upgrade
			if last.Failure != "" {
				c.t.Fatalf("got %+v", last)
			}
			if last.Ready && last.Stage == stage && last.Attempts == attempts {
				return nil
			}
		}
		return fmt.Errorf("got %+v", last)
	})
	return leader
}

// awaitNoRemains checks that the upgrade has left the catalogs as it found them.
func (c *twoSided) awaitNoRemains(leader *lab.Member) {
	c.t.Helper()
	leader.AwaitSQL(`SELECT (SELECT count(*) FROM pg_publication) + (SELECT count(*) FROM pg_subscription)
		+ (SELECT count(*) FROM pg_event_trigger) + (SELECT count(*) FROM pg_namespace WHERE nspname ~ 'howdah')
		+ (SELECT count(*) FROM pg_class WHERE relreplident = 'f')`, "0")
	for _, m := range c.Members {
		m.AwaitSQL("SELECT count(*) FROM pg_replication_slots WHERE slot_type = 'logical'", "0")
	}
}

func TestAnOnlineUpgradeCarriesEverythingThereAndBack(t *testing.T) {
	c, leader := newTwoSided(t)
	leader.SQL(pgtest.Traps)
	leader.SQL("CREATE DATABASE hardened")
	leader.SQL(`ALTER DATABASE hardened SET default_transaction_read_only = on;
		ALTER DATABASE hardened SET statement_timeout = '1ms'; REVOKE ALL ON DATABASE hardened FROM PUBLIC`)
	const inHardened = "\\connect hardened\nSET statement_timeout = 0; SET default_transaction_read_only = off;\n"
	c.runOverSocket(leader, inHardened+"CREATE TABLE log (what text)")
	awaitFirstBackup(t, leader)
	load := c.Load()

	// A second database has commits before the copy's end and after it, and one transaction that spans it.
	c.spares[0].Stop()
	c.aimAt(ha.GoalHold)
	c.awaitStage(leader, ha.UpgradeCopying)
	c.runOverSocket(leader, inHardened+"INSERT INTO log VALUES ('before')")
	spanning := c.overSocket(leader, "")
	spanning.Stdin = nil
	script, _ := spanning.StdinPipe()
	if err := spanning.Start(); err != nil {
		t.Fatal(err)
	}
	fmt.Fprintln(script, inHardened+"BEGIN; INSERT INTO log VALUES ('across');")
	leader.AwaitSQL("SELECT count(backend_xid) FROM pg_stat_activity WHERE datname = 'hardened'", "1")
	c.spares[0].Start()
	c.awaitStage(leader, ha.UpgradeMirroring)
	fmt.Fprintln(script, "COMMIT; INSERT INTO log VALUES ('after');\n\\quit")
	if err := spanning.Wait(); err != nil {
		t.Fatal(err)
	}
	c.awaitReady(c.old, ha.UpgradeMirroring, 1)
	// The other side's sessions outlast the time that an agent gives a caller to say what it wants.
	leader.AwaitSQL(`SELECT bool_and(now() - backend_start > '12 s') FROM pg_stat_replication
		JOIN pg_replication_slots ON active_pid = pid WHERE slot_type = 'logical'`, "t")
	logged := c.runOverSocket(c.spares[0], inHardened+"SELECT string_agg(what, ' ' ORDER BY what) FROM log")
	if !strings.Contains(logged, " across after before\n") {
		t.Errorf("the copy has %s", logged)
	}

	leader.SQL(pgtest.SpringTraps(1) + "; ALTER ROLE trapped PASSWORD 'second'")
	const password = "SELECT rolpassword FROM pg_authid WHERE rolname = 'trapped'"
	want, wantPassword := leader.SQL(pgtest.TrapsState), leader.SQL(password)
	c.spares[1].AwaitSQL("SELECT current_setting('server_version_num')::int / 10000", fmt.Sprint(c.to))
	if _, err := c.spares[0].Query("SELECT 1"); err == nil {
		t.Error("the primary that is aside takes clients")
	}

	c.aimAt(ha.GoalMove)
	leader = c.awaitReady(c.spares, ha.UpgradeReversible, 1)
	load.Verify()
	if got := leader.SQL(pgtest.TrapsState); got != want || leader.SQL(password) != wantPassword {
		t.Errorf("the new version has %s and not %s, or another password", got, want)
	}
	leader.SQL(pgtest.SpringTraps(2))
	want = leader.SQL(pgtest.TrapsState)

	load.ExpectReturn(c.from)
	c.aimAt(ha.GoalBack)
	if last := c.awaitStage(c.old[0], ha.UpgradeAbandoned); !last.TakenBack {
		t.Errorf("got %+v", last)
	}
	leader = c.awaitVersion(c.from)
	load.Verify()
	if got := leader.SQL(pgtest.TrapsState); got != want {
		t.Errorf("the old version has %s and not %s", got, want)
	}
	c.awaitNoRemains(leader)
	wait.For(t, "an archive for each time of serving", func() error {
		if archives := holdings(t, leader)[0].Archives; len(archives) != 3 {
			return fmt.Errorf("got %+v", archives)
		}
		return nil
	})
}

func TestAnOnlineUpgradeStartsAgainAndItsNewSideFailsOver(t *testing.T) {
	c, leader := newTwoSided(t)
	leader.SQL("CREATE TABLE keyed (id int PRIMARY KEY, n int); INSERT INTO keyed VALUES (1, 0)")
	load := c.Load()
	c.aimAt(ha.GoalHold)
	c.awaitReady(c.old, ha.UpgradeMirroring, 1)

	// A published table without a key would take no UPDATE.
	leader.SQL("ALTER TABLE keyed DROP CONSTRAINT keyed_pkey; UPDATE keyed SET n = 1")
	wait.For(t, "the next attempt", func() error {
		if got := leader.Report().Upgrade; !strings.Contains(got.Doing, "without DDL") {
			return fmt.Errorf("got %+v", got)
		}
		return nil
	})
	// The rest of a migration costs no further attempt.
	leader.SQL("CREATE INDEX ON keyed (n)")
	c.awaitReady(c.old, ha.UpgradeMirroring, 2)
	if setback := leader.Report().Upgrade.Setback; !strings.Contains(setback, "ALTER TABLE keyed_pkey") {
		t.Errorf("got %q", setback)
	}

	leader.PowerOff()
	load.Verify()
	leader.Restore()
	c.awaitReady(c.old, ha.UpgradeMirroring, 3)
	c.spares[0].KillAll()
	c.spares[0].Start()

	c.aimAt(ha.GoalMove)
	c.awaitReady(c.spares, ha.UpgradeReversible, 3)
	c.spares[1].AwaitSQL(hasCopyOfSlot, "t")
	c.spares[0].PowerOff()
	load.Verify()
	c.spares[0].Restore()
	c.spares[1].SQL("UPDATE keyed SET n = 2")
	c.awaitReady(c.spares[1:], ha.UpgradeReversible, 3).SQL("CREATE ROLE later")
	if last := c.awaitStage(c.spares[1], ha.UpgradeDone); !strings.Contains(last.Setback, "(the role later)") {
		t.Errorf("got %+v", last)
	}
	leader = c.awaitVersion(c.to)
	load.Verify()
	c.awaitNoRemains(leader)
	leader.AwaitSQL("SELECT n FROM keyed", "2")
}

func TestADifferenceStopsAnOnlineUpgrade(t *testing.T) {
	c, leader := newTwoSided(t)
	leader.SQL("CREATE TABLE prices (id int PRIMARY KEY, cents int); INSERT INTO prices VALUES (1, 100)")
	leader.SQL("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
	c.aimAt(ha.GoalMove)
	if last := c.awaitStage(leader, ha.UpgradeAbandoned); !strings.Contains(last.Failure, "(feed)") {
		t.Fatalf("got %+v", last)
	}
	leader.SQL("SELECT pg_drop_replication_slot('feed')")

	c.close("vacuumdb.hold")
	leader.Must(http.MethodPatch, "/config", `{"upgrade": {"id": "again"}}`)
	c.awaitHeld("vacuumdb")
	c.runOverSocket(c.spares[0], "BEGIN READ WRITE; UPDATE prices SET cents = 99; COMMIT")
	c.open("vacuumdb.hold")
	last := c.awaitStage(leader, ha.UpgradeAbandoned)
	if !strings.Contains(last.Failure, "differs in public.prices") {
		t.Errorf("got %+v", last)
	}
	c.awaitNoRemains(c.awaitVersion(c.from))
}

// overSocket gives a psql that passes for one of Howdah's own sessions, which are neither turned away nor ended.
func (c *twoSided) overSocket(m *lab.Member, script string) *exec.Cmd {
	login := "user=postgres application_name=howdah host=" + m.RunDir()
	command := m.Command(filepath.Join(pgtest.Newest(c.t), "psql"), "--set=ON_ERROR_STOP=1", login)
	command.Stdin = strings.NewReader(script)
	return command
}

func (c *twoSided) runOverSocket(m *lab.Member, script string) string {
	c.t.Helper()
	said, err := c.overSocket(m, script).CombinedOutput()
	if err != nil {
		c.t.Fatal(string(said), err)
	}
	return string(said)
}

func TestAMoveThatWouldMissACommitIsGivenUp(t *testing.T) {
	c, leader := newTwoSided(t)
	leader.SQL("CREATE TABLE late (id serial PRIMARY KEY)")
	load := c.Load()
	c.aimAt(ha.GoalHold)
	c.awaitReady(c.old, ha.UpgradeMirroring, 1)

	// This writes until its server stops, and so also after the last changes have been taken.
	var said strings.Builder
	straggler := c.overSocket(leader, "SET synchronous_commit = local;\nINSERT INTO late DEFAULT VALUES \\watch 0.01")
	straggler.Stdout = &said
	if err := straggler.Start(); err != nil {
		t.Fatal(err)
	}
	leader.AwaitSQL("SELECT count(*) > 0 FROM late", "t")
	c.aimAt(ha.GoalMove)
	leader = c.awaitReady(c.spares, ha.UpgradeReversible, 1)
	_ = straggler.Wait()
	leader.AwaitSQL(fmt.Sprint("SELECT count(*) >= ", strings.Count(said.String(), "INSERT 0 1"), " FROM late"), "t")
	load.Verify()

	// The leader's agent dies while its primary turns logins away, which leads to a failover.
	c.spares[1].AwaitSQL(hasCopyOfSlot, "t")
	load.ExpectReturn(c.from)
	c.aimAt(ha.GoalBack)
	giveUpAt := time.Now().Add(wait.Patience)
	for !strings.Contains(leader.Log(), "received smart shutdown request") && time.Now().Before(giveUpAt) {
		time.Sleep(time.Millisecond)
	}
	leader.Kill(lab.Agent)
	leader.Start()
	c.awaitStage(c.old[0], ha.UpgradeAbandoned)
	c.awaitVersion(c.from)
	load.Verify()
}
