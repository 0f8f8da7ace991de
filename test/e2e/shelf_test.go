//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestAStorageIsListedDumpedAndRestoredIntoANewCluster(t *testing.T) {
	s, s3 := newBackedUpShop(t, "  users:", "  instances: 1\n  users:")
	command := s.plugin()
	s.write(addLarge("large"))
	want := s.read(digestOf("large"))
	at := s.read(`to_char(clock_timestamp() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"')`)
	s.write("DROP TABLE large")
	s.archiveAll()
	command.run(0, "Restorable from", "backups")

	file := filepath.Join(t.TempDir(), "large.dump")
	command.run(0, "Wrote", "dump", "--time", at, "--database", "shop", "--table", "large", "--output", file)
	must(t, "", filepath.Join(pgtest.Newest(t), "pg_restore"), "--exit-on-error", "--file="+file+".sql", file)
	script, _ := os.ReadFile(file + ".sql")
	if rows := strings.Count(string(script), strings.Repeat(" ", 300)); rows != 100000 {
		t.Errorf("the dump has %d rows", rows)
	}
	wait.For(t, "the dump's pod and volume to go", func() error {
		if left := s.kubectl("get", "pods,pvc", "-oname"); strings.Contains(left, "dump") {
			return fmt.Errorf("there are %s", left)
		}
		return nil
	})
	command.run(4, "already exists", "restore", "--into", "shop", "--time", at)

	// The cluster is gone, and its manifest names another version.
	s.kubectl("delete", "postgresql/shop")
	manifest := filepath.Join(t.TempDir(), "shop.yaml")
	later := strings.NewReplacer("version: 15", "version: 18", "  users:", "  instances: 1\n  users:")
	if err := os.WriteFile(manifest, []byte(later.Replace(stored(t, "backup.yaml", s3))), 0o600); err != nil {
		t.Fatal(err)
	}
	command.run(1, "give --file or --location", "backups")
	err := command.call(0, "again-0 leads", "howdah", "restore", "-n", s.namespace, "-f", manifest,
		"--into", "again", "--time", at, "--timeout", "4m")
	if err != nil {
		t.Fatal(err)
	}
	got := s.kubectl("exec", "again-0", "--", "psql", "-XAtd", "shop", "-c", "SELECT "+digestOf("large"))
	if strings.TrimSpace(got) != want {
		t.Errorf("got %s, want %s", got, want)
	}

	// Without even that, the bucket says which clusters it has, and of which version.
	authority := filepath.Join(t.TempDir(), "ca.crt")
	if err := os.WriteFile(authority, []byte(s3.CA), 0o600); err != nil {
		t.Fatal(err)
	}
	inBucket := func(want, path string, args ...string) {
		args = append(args, "-n", s.namespace, "--location", "s3://"+s3.Bucket+path,
			"--endpoint", s3.Endpoint, "--credentials-secret", "s3")
		howdah := exec.Command("bin/howdah", args...)
		howdah.Env = append(os.Environ(), "SSL_CERT_FILE="+authority)
		if out, err := howdah.CombinedOutput(); err != nil || !strings.Contains(string(out), want) {
			t.Errorf("%v: got %s and %v, want %q", args, out, err, want)
		}
	}
	path := "/" + s.namespace + "/shop"
	inBucket(path+" holds one archive", "", "backups")
	inBucket("version: 15", path, "restore", "--into", "bare", "--latest", "--dry-run")
}
