package cluster

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// upgradable is a cluster of the oldest version whose members have the programs of the newest too.
type upgradable struct {
	*lab.Cluster
	t        *testing.T
	from, to int
	// gates holds the files with which a test stops the new programs. See gatedPrograms.
	gates string
}

// gatedPrograms stand in for three of the new version's. Where a file NAME.hold exists, a run on the
// member's own data makes NAME.held and waits. Where NAME.fail exists, it fails.
const gatedPrograms = `#!/bin/sh
name=$(basename "$0")
case "$*" in *--config-file=*/postgresql.conf | *--old-datadir=*/data\ * | *--analyze-in-stages*)
	[ ! -e %[1]s/$name.fail ] || { echo "FATAL:  told to fail" >&2; exit 1; }
	while [ -e %[1]s/$name.hold ]; do touch %[1]s/$name.held; sleep 0.05; done
esac
exec %[2]s/$name "$@"
`

func newUpgradable(t *testing.T, options lab.Options) *upgradable {
	options.BinDir = pgtest.Pick(t, 0)
	newest := pgtest.Newest(t)
	u := &upgradable{t: t, from: pgtest.Major(t, options.BinDir), to: pgtest.Major(t, newest), gates: pgtest.TempDir(t)}
	if u.from == u.to {
		t.Skip("an upgrade needs two versions of PostgreSQL")
	}
	binDir := pgtest.TempDir(t)
	const link = "chmod 777 %s; cd %s; ln -s %s/* .; rm postgres pg_upgrade vacuumdb"
	shell(t, fmt.Sprintf(link, u.gates, binDir, newest))
	for _, name := range []string{"postgres", "pg_upgrade", "vacuumdb"} {
		script := fmt.Sprintf(gatedPrograms, u.gates, newest)
		if err := os.WriteFile(filepath.Join(binDir, name), []byte(script), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	u.Cluster = lab.New(t, options)
	for _, m := range u.Members {
		m.Configure("upgrade_bin_dir: " + binDir)
	}
	return u
}

func (u *upgradable) close(gate string) { shell(u.t, "touch "+filepath.Join(u.gates, gate)) }
func (u *upgradable) open(gate string)  { shell(u.t, "rm "+filepath.Join(u.gates, gate)) }

func (u *upgradable) awaitHeld(program string) {
	u.t.Helper()
	wait.Within(u.t, 3*wait.Patience, program+" to be held", func() error {
		return os.Remove(filepath.Join(u.gates, program+".held"))
	})
}

func (u *upgradable) verb(m *lab.Member, onlyCheck bool) (string, error) {
	options := cli.UpgradeOptions{To: v1.Release{Version: int32(u.to)}, OnlyCheck: onlyCheck}
	return viaAgent(m, func(target cli.Target, terminal *cli.Terminal) error {
		return cli.Upgrade(u.t.Context(), target, terminal, options)
	})
}

func (u *upgradable) order(m *lab.Member, id string) {
	m.Must(http.MethodPatch, "/config", fmt.Sprintf(`{"upgrade": {"to": %d, "id": %q}}`, u.to, id))
}

func (u *upgradable) awaitStage(m *lab.Member, stage ha.UpgradeStage) (last report.Upgrade) {
	u.t.Helper()
	wait.Within(u.t, 3*wait.Patience, "the stage "+string(stage), func() error {
		r := m.Report()
		last = r.Upgrade
		if last.Stage != stage {
			return fmt.Errorf("%s has %+v: %s", m.Name, last, r.Message)
		}
		return nil
	})
	return last
}

// awaitVersion also waits until nothing is left beside any member's data.
func (u *upgradable) awaitVersion(version int) (leader *lab.Member) {
	u.t.Helper()
	leader = u.AwaitWhole()
	for _, m := range append(u.Standbys(leader), leader) {
		m.AwaitSQL("SELECT current_setting('server_version_num')::int / 10000", fmt.Sprint(version))
		wait.For(u.t, "the remains of the upgrade to go", func() error {
			left, _ := filepath.Glob(m.DataDir + ".[fu]*")
			inState, _ := filepath.Glob(m.DataDir + ".howdah/upgrade*")
			if len(left)+len(inState) > 0 {
				return fmt.Errorf("there are %v %v", left, inState)
			}
			return nil
		})
	}
	return leader
}

func fileOfTable(t *testing.T, m *lab.Member, table string) os.FileInfo {
	t.Helper()
	m.AwaitSQL("SELECT to_regclass('"+table+"') IS NOT NULL", "t")
	info, err := os.Stat(filepath.Join(m.DataDir, m.SQL("SELECT pg_relation_filepath('"+table+"')")))
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func TestAMajorUpgradeKeepsEveryCommitAndCopiesNoTable(t *testing.T) {
	t.Parallel()
	u := newUpgradable(t, lab.Options{Members: 3, Settings: "synchronous_mode_strict: true"})
	storage := "storages: [{name: main, directory: " + pgtest.TempDir(t) + "}]"
	for _, m := range u.Members {
		m.Edit("\ntags:", "\nbackup: {"+storage+"}\ntags:")
		m.Edit("{encoding: UTF8}", "{encoding: LATIN1}, {locale: C}, {wal-segsize: 32}")
	}
	first := startAll(u.Cluster)
	// The old version's timeline is then not the one on which the new begins.
	first.Must(http.MethodPost, "/switchover", fmt.Sprintf(`{"leader": %q}`, first.Name))
	leader := u.AwaitWhole()
	leader.AwaitSQL("SELECT 1", "1")
	leader.SQL(`CREATE TABLE orders AS SELECT generate_series(1, 100000) AS id; CREATE INDEX ON orders (id);
		CREATE UNLOGGED TABLE cache AS SELECT 7 AS id; SELECT lo_from_bytea(4242, 'large');
		CREATE EXTENSION hstore VERSION '1.7'; ALTER ROLE postgres SET statement_timeout = '20s'`)
	leader.SQL(`CREATE DATABASE U&"caf\00e9"`)
	leader.SQL("CREATE DATABASE hardened")
	leader.SQL(`ALTER DATABASE hardened SET default_transaction_read_only = on;
		ALTER DATABASE hardened SET statement_timeout = '1ms'; ALTER DATABASE hardened SET search_path = ''`)
	awaitFirstBackup(t, leader)
	load := u.Load()
	files := map[*lab.Member]os.FileInfo{}
	for _, m := range u.Members {
		files[m] = fileOfTable(t, m, "orders")
	}
	leader.SQL("DELETE FROM orders WHERE id > 90000")

	said, err := u.verb(leader, false)
	if err != nil || !strings.Contains(said, fmt.Sprintf("upgraded from PostgreSQL %d to %d.", u.from, u.to)) {
		t.Fatal(said, err)
	}
	if now := u.awaitVersion(u.to); now != leader {
		t.Errorf("%s leads, and %s did", now.Name, leader.Name)
	}
	load.Verify()
	for _, m := range u.Members {
		if !os.SameFile(files[m], fileOfTable(t, m, "orders")) {
			t.Errorf("%s has copied the table", m.Name)
		}
		m.AwaitSQL("SET enable_seqscan = off; SELECT count(*) FROM orders WHERE id > 0", "90000")
		m.AwaitSQL("SELECT encode(lo_get(4242), 'escape')", "large")
	}
	for query, want := range map[string]string{
		"SELECT id FROM cache": "7",
		"SELECT count(*) FROM pg_stats WHERE tablename = 'orders'":                                      "1",
		"SELECT installed_version = default_version FROM pg_available_extensions WHERE name = 'hstore'": "t",
	} {
		if got := leader.SQL(query); got != want {
			t.Errorf("%s gives %q, want %q", query, got, want)
		}
	}
	wait.For(t, "a backup of each version", func() error {
		archives := holdings(t, leader)[0].Archives
		versions := map[int]bool{}
		for _, archive := range archives {
			for _, backup := range archive.Backups {
				versions[backup.Version] = len(archive.Ranges) > 0
			}
		}
		if !versions[u.from] || !versions[u.to] {
			return fmt.Errorf("got %+v", archives)
		}
		return nil
	})

	// The standbys are whole, and a member that starts again takes the programs of its data.
	leader.PowerOff()
	u.AwaitWhole(u.Others(leader)...)
	load.Verify()
	leader.Restore()
	u.awaitVersion(u.to)
	load.Stop()
	for _, m := range u.Members {
		m.Stop()
	}

	// The old archive reaches to the old version's last commit.
	old := lab.New(t, lab.Options{BinDir: u.Options.BinDir, Members: 1})
	archives := holdings(t, leader)[0].Archives
	ofOld := slices.IndexFunc(archives, func(a report.HeldArchive) bool { return a.Backups[0].Version == u.from })
	source := fmt.Sprintf("source: {storage: main, scope: lab, target: {archive: %s}}", archives[ofOld].ID)
	old.Members[0].Edit("\ntags:", "\nbackup: {"+storage+", "+source+"}\ntags:")
	old.Members[0].Edit("scope: lab\n", "scope: old\n")
	startAll(old).AwaitSQL("SELECT count(*) FROM orders", "90000")
}

func TestTheCheckOfAnUpgradeNamesWhatIsInItsWay(t *testing.T) {
	t.Parallel()
	u := newUpgradable(t, lab.Options{Members: 1, Settings: "postgresql: {parameters: {wal_level: logical}}"})
	leader := startAll(u.Cluster)
	leader.AwaitSQL("SELECT 1", "1")
	started := leader.Report().Started
	expect := func(wants ...string) {
		t.Helper()
		said, err := u.verb(leader, false)
		if !errors.Is(err, cli.CodeRefused) {
			t.Fatal(said, err)
		}
		for _, want := range wants {
			if !strings.Contains(said, want) {
				t.Errorf("it does not say %q: %s", want, said)
			}
		}
	}

	leader.SQL("SELECT pg_create_logical_replication_slot('feed', 'pgoutput')")
	leader.SQL("CREATE EXTENSION adminpack")
	leader.SQL("CREATE DATABASE shut ALLOW_CONNECTIONS false")
	expect("logical slots cannot be carried over", "(feed)", "(adminpack in postgres)", "allow connections to shut")
	leader.SQL("SELECT pg_drop_replication_slot('feed'); DROP EXTENSION adminpack")
	leader.SQL("DROP DATABASE shut")

	leader.SQL("ALTER SYSTEM SET vacuum_defer_cleanup_age = 5")
	expect("no longer has the parameters vacuum_defer_cleanup_age")
	leader.SQL("ALTER SYSTEM RESET ALL")

	// The first is found by pg_upgrade's own check, and the second only by its restore.
	leader.SQL("CREATE TABLE routines (routine regproc)")
	expect("reg* data types", "public.routines.routine")
	leader.SQL("DROP TABLE routines; CREATE VIEW timed AS SELECT checkpoints_timed FROM pg_stat_bgwriter")
	expect("VIEW timed", "checkpoints_timed does not exist")
	leader.SQL("DROP VIEW timed")

	// A mistyped directory is named, and holds up nothing else.
	reload := func(old, new string) {
		leader.Edit(old, new)
		leader.Signal(lab.Agent, syscall.SIGHUP)
	}
	reload("upgrade_bin_dir: /", "upgrade_bin_dir: /mistyped/")
	leader.Must(http.MethodPatch, "/config", `{"postgresql": {"parameters": {"work_mem": "9MB"}}}`)
	leader.AwaitReport("the directory", func(r report.Member) bool {
		notice, _ := r.Notice(report.CannotUpgrade)
		return strings.Contains(notice.Message, "/mistyped/")
	})
	leader.AwaitSQL("SHOW work_mem", "9MB")
	reload("upgrade_bin_dir: /mistyped/", "upgrade_bin_dir: /")
	leader.AwaitReport("the programs", func(r report.Member) bool { return r.CanRun == u.to })

	if said, err := u.verb(leader, true); err != nil || !strings.Contains(said, "can be upgraded") {
		t.Fatal(said, err)
	}
	u.awaitVersion(u.from)
	if leader.Report().Started != started {
		t.Error("the server was restarted")
	}
}

func TestAFailedUpgradeGoesBackByItself(t *testing.T) {
	t.Parallel()
	u := newUpgradable(t, lab.Options{Members: 3})
	leader := startAll(u.Cluster)
	load := u.Load()
	leader.SQL("CREATE UNLOGGED TABLE cache AS SELECT 7 AS id")

	u.close("pg_upgrade.hold")
	ended := make(chan error, 1)
	go func() {
		_, err := u.verb(leader, false)
		ended <- err
	}()
	u.awaitHeld("pg_upgrade")
	leader.Must(http.MethodPatch, "/config", `{"upgrade": null}`)
	if err := <-ended; !strings.Contains(fmt.Sprint(err), "has been withdrawn") {
		t.Errorf("the command gives %v", err)
	}
	u.open("pg_upgrade.hold")
	load.Verify()

	u.close("pg_upgrade.fail")
	u.order(leader, "first")
	if last := u.awaitStage(leader, ha.UpgradeAbandoned); !strings.Contains(last.Failure, "told to fail") {
		t.Errorf("got %+v", last)
	}
	u.awaitVersion(u.from).AwaitSQL("SELECT id FROM cache", "7")
	load.Verify()
	u.open("pg_upgrade.fail")

	u.close("postgres.fail")
	u.order(leader, "second")
	wait.Within(t, 3*wait.Patience, "the second attempt to fail", func() error {
		if last := leader.Report().Upgrade; !strings.Contains(last.Failure, "the new version did not run") {
			return fmt.Errorf("got %+v", last)
		}
		return nil
	})
	u.awaitVersion(u.from)
	load.Verify()
}

func TestAnUpgradeOutlastsItsLeaderAtEachStep(t *testing.T) {
	t.Parallel()
	u := newUpgradable(t, lab.Options{Members: 3})
	leader := startAll(u.Cluster)
	load := u.Load()
	lose := func() {
		t.Helper()
		lost := u.Members[slices.IndexFunc(u.Members, func(m *lab.Member) bool { return m.Report().Leading != nil })]
		lost.PowerOff()
		if version := u.AwaitWhole(u.Others(lost)...).Report().Version; version != u.from {
			t.Fatalf("the others have version %d", version)
		}
		load.Verify()
		shell(t, "rm -f "+u.gates+"/*.held")
		lost.Restore()
	}

	u.close("pg_upgrade.hold")
	u.close("postgres.hold")
	u.order(leader, "only")
	u.awaitHeld("pg_upgrade")
	lose()

	u.awaitHeld("pg_upgrade")
	u.open("pg_upgrade.hold")
	u.awaitHeld("postgres")
	lose()

	u.open("postgres.hold")
	if last := u.awaitStage(leader, ha.UpgradeDone); last.Attempts != 3 {
		t.Errorf("got %+v", last)
	}
	u.awaitVersion(u.to)
	load.Verify()
}

func TestAnUpgradeKeepsTablespacesAndTheWALInTheirPlaces(t *testing.T) {
	t.Parallel()
	u := newUpgradable(t, lab.Options{Members: 3, Arbiter: true})
	first, second := u.Members[0], u.Members[1]
	wals := []string{ownDirectory(t, first, "wal"), ownDirectory(t, second, "wal")}
	spaces := []string{ownDirectory(t, first, "space"), ownDirectory(t, second, "space")}
	first.Configure(fmt.Sprintf("basebackup: [{waldir: %s}]", wals[0]))
	second.Configure(fmt.Sprintf("basebackup: [{waldir: %s}, {tablespace-mapping: '%s=%s'}]",
		wals[1], spaces[0], spaces[1]))
	first.Start()
	first.AwaitSQL("SELECT 1", "1")
	first.SQL("CREATE TABLESPACE space LOCATION '" + spaces[0] + "'")
	first.SQL("CREATE TABLE far TABLESPACE space AS SELECT generate_series(1, 100)")
	second.Start()
	u.Members[2].Start()
	first.Must(http.MethodPatch, "/config", `{"synchronous_mode_strict": true}`)
	u.AwaitWhole()
	shell(t, "echo mine >"+second.DataDir+"/own.key; chown 65534 "+second.DataDir+"/own.key")
	file := fileOfTable(t, second, "far")
	load := u.Load()

	u.order(first, "only")
	u.awaitStage(first, ha.UpgradeDone)
	u.awaitVersion(u.to)
	load.Verify()
	if !os.SameFile(file, fileOfTable(t, second, "far")) {
		t.Error("the standby has copied the table")
	}
	for i, m := range []*lab.Member{first, second} {
		expectLink(t, m.DataDir+"/pg_wal", wals[i])
		expectLink(t, m.DataDir+"/pg_tblspc/*", spaces[i])
		m.AwaitSQL("SELECT count(*) FROM far", "100")
		inSpace, _ := filepath.Glob(spaces[i] + "/*")
		inWAL, _ := filepath.Glob(wals[i] + "/howdah.[fu]*")
		if len(inSpace) != 1 || len(inWAL) != 0 {
			t.Errorf("%s has %v and %v", m.Name, inSpace, inWAL)
		}
	}
	second.AwaitSQL("SELECT pg_read_file('own.key')", "mine\n")
}
