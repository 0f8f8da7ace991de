package local

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestDropsLockOutsAndRevokesHoldAcrossLeadersAndRuns(t *testing.T) {
	howdah, _ := build(t)
	dir := filepath.Join(t.TempDir(), "cluster")
	run := func(users, old string) (interrupt func()) {
		file := write(t, fmt.Sprintf(`apiVersion: howdah.dev/v1
kind: Postgresql
metadata: {name: shop}
spec:
  version: %d
  instances: 2
  storage: {size: 1Gi}
  failover: {failureTimeout: 10s, leaseDuration: 30s}
  hba: [hostssl shop guest all scram-sha-256, hostssl all all all scram-sha-256]
  users: [{name: app}, {name: guest}, {name: stranger}, {name: viewer, memberOf: [shop_reader]}%s]
  databases: [{name: shop, owner: app, defaultRoles: true}, {name: old, ensure: %s}]
`, pgtest.Major(t, pgtest.Pick(t, 0)), users, old))
		return start(t, exec.Command(howdah, "local", file, "--dir", dir, "--bin-dir", pgtest.Pick(t, 0)))
	}
	const accepted = "<nil>"
	expect := func(user, database, sql, want string) {
		t.Helper()
		uri, _ := os.ReadFile(filepath.Join(dir, "secrets", "shop."+user, "uri"))
		conn, err := pgx.Connect(t.Context(), string(uri)+"&dbname="+database)
		if err == nil {
			_, err = conn.Exec(t.Context(), sql)
			conn.Close(t.Context())
		}
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s in %s: %s: got %v, want %s", user, database, sql, err, want)
		}
	}
	awaitLaterDatabaseNamed := func() {
		t.Helper()
		wait.For(t, "a healthy status that names the later database", func() error {
			out, err := exec.Command(howdah, "status", "--dir", dir).CombinedOutput()
			if err == nil && !strings.Contains(string(out), `database "old"`) {
				return fmt.Errorf("it says %s", out)
			}
			return err
		})
		expect("postgres", "old", "SELECT", accepted)
		expect("viewer", "shop", "TABLE pay", "permission denied for table")
	}

	interrupt := run(", {name: clerk, memberOf: [shop_writer]}", "present")
	expect("clerk", "shop", "SELECT", accepted)
	expect("guest", "shop", "SELECT", accepted)
	expect("stranger", "shop", "SELECT", "permission denied for database")
	expect("app", "shop", "CREATE TABLE pay (); REVOKE ALL ON pay FROM shop_reader", accepted)
	interrupt()

	interrupt = run("", "absent")
	expect("clerk", "shop", "SELECT", "not permitted to log in")
	expect("postgres", "old", "SELECT", "does not exist")
	expect("postgres", "postgres", "CREATE DATABASE old", accepted)
	if out, err := exec.Command(howdah, "switchover", "--dir", dir).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	awaitLaterDatabaseNamed()
	expect("clerk", "shop", "SELECT", "not permitted to log in")
	interrupt()

	defer run(", {name: clerk, memberOf: [shop_writer]}", "absent")()
	awaitLaterDatabaseNamed()
	expect("clerk", "shop", "SELECT", accepted)
}
