package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// withBackups makes a cluster whose files have a section backup, and starts nothing.
func withBackups(t *testing.T, members int, section string) *lab.Cluster {
	c := lab.New(t, lab.Options{BinDir: pgtest.Newest(t), Members: members, Settings: quick})
	for _, m := range c.Members {
		m.Edit("\ntags:", "\nbackup: {"+section+"}\ntags:")
	}
	return c
}

func startAll(c *lab.Cluster) (leader *lab.Member) {
	for _, m := range c.Members {
		m.Start()
	}
	return c.AwaitWhole()
}

// viaAgent runs a verb of the command line, and gives all that it said.
func viaAgent(m *lab.Member, verb func(cli.Target, *cli.Terminal) error) (string, error) {
	var out strings.Builder
	target, err := cli.OpenAgents("", []string{m.IP + ":8008"}, cli.AgentAccess{})
	if err == nil {
		err = verb(target, &cli.Terminal{Out: &out, Err: &out, Yes: true, Timeout: 3 * wait.Patience})
	}
	return out.String(), err
}

func backUp(t *testing.T, m *lab.Member, want string) {
	t.Helper()
	said, err := viaAgent(m, func(target cli.Target, terminal *cli.Terminal) error {
		return cli.Backup(t.Context(), target, terminal, "", "")
	})
	if err != nil || !strings.Contains(said, want) {
		t.Fatalf("got %s and %v, want %q", said, err, want)
	}
}

func awaitBook(t *testing.T, m *lab.Member, what string, check func(book.Book) bool) {
	t.Helper()
	wait.For(t, what, func() error {
		var read book.Book
		_, reply, err := m.Call(http.MethodGet, "/backups", "")
		if err != nil || json.Unmarshal([]byte(reply), &read) != nil || !check(read) {
			return errors.Join(err, errors.New(reply))
		}
		return nil
	})
}

func awaitFirstBackup(t *testing.T, m *lab.Member) {
	t.Helper()
	awaitBook(t, m, "a backup that nobody asked for", func(b book.Book) bool { return b.Finished != "" })
}

func holdings(t *testing.T, m *lab.Member) (all []report.Holding) {
	t.Helper()
	var out strings.Builder
	shelf, err := cli.ShelfOfFile(t.Context(), m.File(), nil)
	if err == nil {
		err = cli.Backups(t.Context(), shelf, &cli.Terminal{Out: &out, Output: cli.JSON}, "")
	}
	if err != nil || json.Unmarshal([]byte(out.String()), &all) != nil {
		t.Fatal(err, out.String())
	}
	return all
}

func TestHostsBackUpAcrossAFailoverAndRestoreInPlaceAndIntoANewCluster(t *testing.T) {
	t.Parallel()
	storage := "storages: [{name: main, directory: " + pgtest.TempDir(t) + "}]"
	c := withBackups(t, 3, storage+`, retention: {count: 2}, drill: {cron: "0 0 1 1 *", query: "SELECT true"}`)
	leader := startAll(c)
	load := c.Load()
	leader.SQL("CREATE TABLE orders AS SELECT generate_series(1, 100000) AS id")
	awaitFirstBackup(t, leader)
	awaitBook(t, leader, "the first drill", func(b book.Book) bool { return b.Drill.Verified != "" })
	backUp(t, leader, "It is incremental")

	old := leader
	old.PowerOff()
	leader = c.AwaitWhole(c.Others(old)...)
	load.Verify()
	leader.SQL("DELETE FROM orders WHERE id > 70000")
	backUp(t, leader, "It is incremental")
	old.Restore()
	leader = c.AwaitWhole()
	load.Stop()

	leader.SQL("DELETE FROM orders WHERE id > 60000")
	point := leader.SQL(`SELECT to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`)
	leader.SQL("DROP TABLE orders")
	restore := func(target v1.Target) (string, error) {
		return viaAgent(leader, func(cluster cli.Target, terminal *cli.Terminal) error {
			return cli.Restore(t.Context(), cluster, terminal, "", target)
		})
	}
	said, err := restore(v1.Target{Time: "2001-01-01T00:00:00Z"})
	if !strings.Contains(fmt.Sprint(err), "nothing was restored: the target is outside") {
		t.Fatal(said, err)
	}
	said, err = restore(v1.Target{Time: point})
	if err != nil || !strings.Contains(said, "To undo this") {
		t.Fatal(said, err)
	}
	leader = c.AwaitWhole()
	for _, m := range c.Members {
		m.AwaitSQL("SELECT count(*) FROM orders", "60000")
	}

	leader.SQL("DELETE FROM orders WHERE id > 50000")
	backUp(t, leader, "is in the storage main")
	wait.For(t, "a listing with both histories", func() error {
		archives := holdings(t, leader)[0].Archives
		if len(archives) != 2 || !archives[0].Sealed || len(archives[1].Ranges) != 1 {
			return fmt.Errorf("got %+v", archives)
		}
		return nil
	})
	for _, m := range c.Members {
		m.Stop()
	}

	// Without a source, a cluster of that name does not begin empty over those backups.
	again := withBackups(t, 1, storage)
	again.Members[0].Start()
	again.Members[0].AwaitReport("the backups", func(r report.Member) bool {
		return slices.ContainsFunc(r.Notices, func(n report.Notice) bool { return n.Reason == report.BackupsFound })
	})
	again.Members[0].Stop()

	copied := withBackups(t, 2, storage+", source: {storage: main, scope: lab}")
	for _, m := range copied.Members {
		m.Edit("scope: lab\n", "scope: copy\n")
	}
	startAll(copied)
	for _, m := range copied.Members {
		m.AwaitSQL("SELECT count(*) FROM orders", "50000")
	}
}

func TestHostsKeepToTheirScheduleAndRetentionAndSayThatADrillFailed(t *testing.T) {
	t.Parallel()
	dir := pgtest.TempDir(t)
	c := withBackups(t, 2, "storages: [{name: main, directory: "+dir+"}], retention: {count: 1}, "+
		`schedules: [{cron: "* * * * *", type: full}], drill: {cron: "0 0 1 1 *", query: "SELECT false"}`)
	leader := startAll(c)
	c.Load()
	awaitFirstBackup(t, leader)
	first := holdings(t, leader)[0].Archives[0].Backups[0].ID
	leader.AwaitReport("the drill", func(r report.Member) bool {
		return slices.ContainsFunc(r.Notices, func(n report.Notice) bool {
			return n.Reason == report.DrillFailed && strings.Contains(n.Message, "the query gave false")
		})
	})
	awaitBook(t, leader, "a scheduled backup", func(b book.Book) bool {
		completed := func(e book.Entry) bool { return e.Operation.Phase == operation.Completed }
		return slices.ContainsFunc(b.Entries[1:], completed)
	})
	wait.For(t, "the first backup to expire", func() error {
		if left, _ := filepath.Glob(dir + "/service/lab/*/backups/" + first); len(left) > 0 {
			return fmt.Errorf("%s is there", left)
		}
		return nil
	})
	if backups := holdings(t, leader)[0].Archives[0].Backups; len(backups) == 0 || backups[0].ID == first {
		t.Errorf("got %+v", backups)
	}
	for _, m := range c.Members {
		if left, _ := filepath.Glob(m.DataDir + ".howdah/howdah-drill*"); len(left) > 0 {
			t.Errorf("%s is left", left)
		}
	}
}

func TestABackupOnHostsGoesToAnotherMemberWhenItsOwnIsLost(t *testing.T) {
	t.Parallel()
	c := withBackups(t, 3, "storages: [{name: main, directory: "+pgtest.TempDir(t)+"}]")
	leader := startAll(c)
	load := c.Load()
	awaitFirstBackup(t, leader)
	// It is given the order, since it has only just gone silent.
	worker := c.Standbys(leader)[0]
	worker.Signal(lab.Agent, syscall.SIGSTOP)
	if _, reply, err := leader.Call(http.MethodPost, "/backup", `{"type": "full"}`); err != nil {
		t.Fatal(reply, err)
	}
	worker.PowerOff()
	awaitBook(t, leader, "the backup", func(b book.Book) bool {
		last := b.Entries[len(b.Entries)-1].Operation
		return len(b.Entries) > 1 && last.Phase == operation.Completed && last.Member != worker.Name
	})
	load.Verify()

	for body, want := range map[string]string{
		`{"storage": "other"}`: "must be one of main",
		`{"type": "diff"}`:     "must be full or incremental",
		`{"tpye": "full"}`:     "no such key",
	} {
		code, reply, _ := leader.Call(http.MethodPost, "/backup", body)
		if code != 400 || !strings.Contains(reply, want) {
			t.Errorf("%s: got %d and %s", body, code, reply)
		}
	}
	// An empty body must never replace the data.
	if code, reply, _ := leader.Call(http.MethodPost, "/restore", ""); code != 400 {
		t.Errorf("got %d and %s", code, reply)
	}
	if code, reply, _ := leader.Call(http.MethodDelete, "/restore", ""); !strings.Contains(reply, "no restore is") {
		t.Errorf("got %d and %s", code, reply)
	}
}

func TestAMemberWithoutTheSectionIsNamedAndTakesNoBackup(t *testing.T) {
	t.Parallel()
	c := lab.New(t, lab.Options{BinDir: pgtest.Newest(t), Members: 2, Settings: quick})
	// These are meant for a person's psql, and must not reach the agent's own logins.
	for _, m := range c.Members {
		m.Spawn("env", "PGPASSWORD=unrelated", "PGSERVICE=absent", lab.Program("agent"), "run", m.File())
	}
	leader := c.AwaitWhole()
	section := "\nbackup: {storages: [{name: main, directory: " + pgtest.TempDir(t) + "}]}\ntags:"
	differ := func(r report.Member) bool {
		return slices.ContainsFunc(r.Notices, func(n report.Notice) bool { return n.Reason == report.StoragesDiffer })
	}
	leader.Edit("\ntags:", section)
	leader.Signal(lab.Agent, syscall.SIGHUP)
	leader.AwaitReport("the standby", differ)
	awaitFirstBackup(t, leader)

	standby := c.Others(leader)[0]
	leader.Must(http.MethodPost, "/switchover", `{"leader": "`+leader.Name+`"}`)
	standby.AwaitReport("itself", differ)
	standby.Edit("\ntags:", section)
	standby.Signal(lab.Agent, syscall.SIGHUP)
	standby.AwaitReport("nobody", func(r report.Member) bool { return r.Name != "" && !differ(r) })
}
