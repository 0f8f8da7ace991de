package local

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"filippo.io/age"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const backupSpec = `  failover: {failureTimeout: 10s, leaseDuration: 30s}
  backup:
    storages: [{name: main, volume: {claimName: safe}, encryptionSecret: {name: backup-key}}]
`

// shell runs the command line in a directory.
type shell struct {
	t           *testing.T
	howdah, dir string
}

func (s shell) try(code int, want string, args ...string) (string, error) {
	command := exec.Command(s.howdah, args...)
	command.Dir = s.dir
	out, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), want) {
		return "", fmt.Errorf("howdah %v: got %d and %s, want %d and %q", args, got, out, code, want)
	}
	return strings.TrimSpace(string(out)), nil
}

func (s shell) run(code int, want string, args ...string) string {
	s.t.Helper()
	out, err := s.try(code, want, args...)
	if err != nil {
		s.t.Fatal(err)
	}
	return out
}

func (s shell) sql(cluster, text string) string {
	s.t.Helper()
	return s.run(0, "", "psql", "--dir", cluster, "--", "-XAtq", "-vON_ERROR_STOP=1", "-dshop", "-c", text)
}

func TestBackupsAreTakenListedDumpedAndRestored(t *testing.T) {
	howdah, example := build(t)
	binDir := pgtest.Pick(t, 0)
	s := shell{t, howdah, t.TempDir()}
	dir := filepath.Join(s.dir, "my cluster")
	file := write(t, strings.Replace(example, "instances: 3", "instances: 2", 1)+backupSpec)
	s.run(1, "secrets/backup-key has a file for each key", "local", file, "--dir", dir, "--bin-dir", binDir)
	key, _ := age.GenerateX25519Identity()
	keyFile := filepath.Join(dir, "secrets", "backup-key", "key.txt")
	if err := os.MkdirAll(filepath.Dir(keyFile), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(keyFile, []byte("\ufeff# mine\r\n"+key.String()+"\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	interrupt := start(t, exec.Command(howdah, "local", file, "--dir", dir, "--bin-dir", binDir))
	uri, _ := os.ReadFile(filepath.Join(dir, "secrets", "shop.app", "uri"))
	load := lab.StartLoad(t, string(uri))
	s.sql(dir, `CREATE TABLE "Or*ders" (id int) PARTITION BY HASH (id);
		CREATE TABLE even PARTITION OF "Or*ders" FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE odd PARTITION OF "Or*ders" FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		CREATE TABLE "Order riders" ();
		INSERT INTO "Or*ders" SELECT generate_series(1, 50000)`)
	s.run(0, "is in the storage main", "backup", "--dir", dir, "--full")
	s.run(0, "It is incremental", "backup", "--dir", dir)
	s.run(4, "must be one of main", "backup", "--dir", dir, "--storage", "other")
	s.sql(dir, `DELETE FROM "Or*ders" WHERE id > 40000`)
	s.sql(dir, "SELECT pg_create_restore_point('it''s done')")
	at := s.sql(dir, `SELECT to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`)
	s.sql(dir, `DROP TABLE "Or*ders"`)

	// One table comes back, and the cluster is left alone.
	dump := []string{"dump", "--dir", dir, "--time", at, "--database", "shop", "--output", "orders.dump"}
	s.run(0, "which pg_restore 15 or later reads", append(dump, "--table", `"Or*ders"`)...)
	s.run(4, "exists, and is left as it is", dump...)
	restore := exec.Command(filepath.Join(binDir, "pg_restore"), "--file=orders.sql", "orders.dump")
	restore.Dir = s.dir
	if out, err := restore.CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	s.run(0, "", "psql", "--dir", dir, "--", "-Xq", "-vON_ERROR_STOP=1", "-dshop", "-forders.sql")
	if got := s.sql(dir, `SELECT count(*) FROM "Or*ders"`); got != "40000" {
		t.Fatalf("got %s rows", got)
	}
	load.Verify()
	load.Stop()
	s.run(1, `relation "orders" does not exist`, append(dump, "--output", "x", "--table", "orders")...)
	s.run(1, "only: postgres, shop", append(dump, "--output", "x", "--database", "shpo")...)
	s.run(1, "outside what can be restored", append(dump, "--output", "x", "--time", "2001-01-01T00:00:00Z")...)
	if left, _ := filepath.Glob(s.dir + "/*"); len(left) != 3 {
		t.Errorf("there are %q", left)
	}

	s.sql(dir, `TRUNCATE "Or*ders"`)
	s.run(1, "--into is empty", "restore", "--dir", dir, "--latest", "--yes", "--into", "")
	s.run(4, "no restore is under way", "restore", "--dir", dir, "--cancel")
	s.run(0, "is restored", "restore", "--dir", dir, "--restore-point", "it's done", "--yes")
	if got := s.sql(dir, `SELECT count(*) FROM "Or*ders"`); got != "40000" {
		t.Fatalf("got %s rows", got)
	}
	wait.For(t, "a healthy cluster", func() error { _, err := s.try(0, "", "status", "--dir", dir); return err })
	interrupt()

	// The rest needs only the storage.
	s.run(0, `Restore point "it's done"`, "backups", "--dir", dir)
	var holdings []report.Holding
	listing := s.run(0, "", "backups", "--location", filepath.Join(dir, "claims"), "-ojson")
	if err := json.Unmarshal([]byte(listing), &holdings); err != nil || len(holdings) != 1 {
		t.Fatal(err, listing)
	}
	place := holdings[0].Place
	dump = []string{"dump", "--location", place, "--time", at, "-d", "shop", "-o", "all.dump", "--bin-dir", binDir}
	s.run(1, "", dump...)
	s.run(0, "Wrote", append(dump, "--key-file", keyFile)...)

	s.run(0, "howdah local", "restore", "--dir", dir, "--into", "copy", "--time", at)
	s.run(4, "file exists", "restore", "--dir", dir, "--into", "copy", "--time", at)
	copied := filepath.Join(s.dir, "copy")
	defer start(t, exec.Command(howdah, "local", copied+"/copy.yaml", "--dir", copied, "--bin-dir", binDir))()
	if got := s.sql(copied, `SELECT count(*) FROM "Or*ders"`); got != "40000" {
		t.Fatalf("got %s rows", got)
	}
}
