package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/needs"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// backRest is a repository of pgBackRest that all hosts share.
type backRest struct {
	t    *testing.T
	repo string
}

// command gives the start of a command line for a member.
func (b backRest) command(m *lab.Member) string {
	config := filepath.Join(m.Dir, "pgbackrest.conf")
	content := fmt.Sprintf("[global]\nrepo1-path=%s\nlog-level-file=off\nlock-path=%s/lock\nspool-path=%[2]s/spool\n"+
		"start-fast=y\ncompress-type=lz4\n[lab]\npg1-path=%s\npg1-socket-path=%[2]s\npg1-user=postgres\n",
		b.repo, m.Dir, m.DataDir)
	if err := os.WriteFile(config, []byte(content), 0o644); err != nil {
		b.t.Fatal(err)
	}
	return "pgbackrest --config=" + config + " --stanza=lab"
}

func (b backRest) run(m *lab.Member, args string) {
	b.t.Helper()
	if out, err := m.Command("sh", "-c", b.command(m)+" "+args).CombinedOutput(); err != nil {
		b.t.Fatalf("%s: %v: %s", args, err, out)
	}
}

func TestPatroniUsersKeepPgBackRest(t *testing.T) {
	t.Parallel()
	needs.Program(t, "pgbackrest", "pgbackrest")
	// Debian's build knows no later version.
	options := lab.Options{BinDir: pgtest.Pick(t, 0), Members: 2, Settings: quick}
	b := backRest{t, pgtest.TempDir(t)}
	c := lab.New(t, options)
	leader, standby := c.Members[0], c.Members[1]
	for _, m := range c.Members {
		push := b.command(m) + " archive-push %p"
		m.Edit("parameters: {", `parameters: {archive_mode: "on", archive_command: "`+push+`", `)
		m.Configure("create_replica_methods: [broken, pgbackrest, basebackup]")
		m.Configure(`broken: {command: "false"}`)
		m.Configure(`pgbackrest: {command: "` + b.command(m) + ` --delta restore", keep_data: true, no_params: true}`)
	}
	leader.Start()
	c.AwaitWhole(leader)
	b.run(leader, "stanza-create")
	leader.SQL("CREATE TABLE orders AS SELECT generate_series(1, 100000) AS id")
	b.run(leader, "backup")
	leader.SQL("DELETE FROM orders WHERE id > 90000")
	leader.SQL("SELECT pg_create_restore_point('before')")
	leader.SQL("DELETE FROM orders WHERE id > 80000")
	// The leader no longer has the WAL since the backup.
	for range 3 {
		leader.SQL("SELECT pg_switch_wal(); CHECKPOINT")
	}
	// Only a copy from the leader would have this.
	onlyOnLeader := filepath.Join(leader.DataDir, "after-the-backup")
	if out, err := leader.Command("touch", onlyOnLeader).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	load := lab.StartLoad(t, leader.URI(), standby.URI())

	standby.Start()
	c.AwaitWhole()
	standby.AwaitSQL("SELECT count(*) FROM orders", "80000")
	if _, err := os.Stat(filepath.Join(standby.DataDir, "after-the-backup")); err == nil {
		t.Fatal("the standby was copied from the leader")
	}
	if log := standby.Log(); !strings.Contains(log, "the method broken failed") {
		t.Error("the log does not name the method that failed")
	}
	b.run(leader, "check")
	leader.Must("POST", "/switchover", `{"leader": "`+leader.Name+`"}`)
	c.AwaitWhole()
	load.Verify()
	load.Stop()
	for _, m := range c.Members {
		m.Stop()
	}

	const toPoint = " --type=name --target=before --target-timeline=current --target-action=promote restore"
	t.Run("bootstrap.method", func(t *testing.T) {
		c := lab.New(t, options)
		for _, m := range c.Members {
			m.Edit("bootstrap:\n", "bootstrap:\n  method: pgbackrest\n  pgbackrest: {command: \""+b.command(m)+toPoint+
				"\", keep_existing_recovery_conf: true, no_params: true}\n")
		}
		checkRestored(t, c, "90000")
	})
	t.Run("by hand", func(t *testing.T) {
		c := lab.New(t, options)
		first := c.Members[0]
		b.run(first, toPoint)
		first.Start()
		first.AwaitReport("data that is not its own", func(r report.Member) bool {
			return r.Reason == string(ha.ReasonForeignData)
		})
		first.KillAll()
		bootstrap := func() (string, error) {
			out, err := first.Command(lab.Program("agent"), "bootstrap", first.File()).CombinedOutput()
			return string(out), err
		}
		if said, err := bootstrap(); err != nil {
			t.Fatal(said, err)
		}
		checkRestored(t, c, "90000")
		first.Stop()
		if said, err := bootstrap(); err == nil || !strings.Contains(said, "nothing was changed") {
			t.Fatal(said, err)
		}
	})
}

// checkRestored also fails over, which settings of the recovery that were left would spoil.
func checkRestored(t *testing.T, c *lab.Cluster, rows string) {
	leader := startAll(c)
	leader.SQL("CREATE TABLE IF NOT EXISTS later (); SELECT pg_create_restore_point('before')")
	load := c.Load()
	leader.Must("POST", "/switchover", `{"leader": "`+leader.Name+`"}`)
	c.AwaitWhole()
	load.Verify()
	for _, m := range c.Members {
		m.AwaitSQL("SELECT count(*) FROM orders", rows)
	}
}
