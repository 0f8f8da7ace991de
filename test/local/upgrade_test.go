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
)

func TestAHigherVersionIsUpgradedToAtTheStart(t *testing.T) {
	howdah, _ := build(t)
	oldDir, newDir := pgtest.Pick(t, 0), pgtest.Newest(t)
	from, to := pgtest.Major(t, oldDir), pgtest.Major(t, newDir)
	if from == to {
		t.Skip("an upgrade needs two versions of PostgreSQL")
	}
	dir := filepath.Join(t.TempDir(), "cluster")
	local := func(version int, binDir string) *exec.Cmd {
		file := write(t, fmt.Sprintf("{apiVersion: howdah.dev/v1, kind: Postgresql, metadata: {name: shop}, "+
			"spec: {version: %d, users: [{name: app}], databases: [{name: shop, owner: app}]}}", version))
		return exec.Command(howdah, "local", file, "--dir", dir, "--bin-dir", binDir, "--old-bin-dir", oldDir)
	}
	serve := func(version int, binDir, sql string) (answer string) {
		defer start(t, local(version, binDir))()
		uri, err := os.ReadFile(filepath.Join(dir, "secrets", "shop.app", "uri"))
		must(t, err)
		conn, err := pgx.Connect(t.Context(), string(uri))
		must(t, err)
		defer conn.Close(t.Context())
		results, err := conn.PgConn().Exec(t.Context(), sql).ReadAll()
		must(t, err)
		if rows := results[0].Rows; len(rows) > 0 {
			answer = string(rows[0][0])
		}
		return answer
	}
	expectRefusal := func(version int, binDir, want string) {
		if out, err := local(version, binDir).CombinedOutput(); err == nil || !strings.Contains(string(out), want) {
			t.Fatalf("got %v and %s, want %q", err, out, want)
		}
	}

	serve(from, oldDir, "CREATE TABLE orders AS SELECT 7 AS id; CREATE TABLE routines (routine regproc)")
	expectRefusal(to, newDir, "public.routines.routine")
	serve(from, oldDir, "DROP TABLE routines")
	const query = "SELECT id || ' on ' || current_setting('server_version_num')::int / 10000 FROM orders"
	if got := serve(to, newDir, query); got != fmt.Sprint("7 on ", to) {
		t.Errorf("got %q", got)
	}
	expectRefusal(from, oldDir, fmt.Sprintf("is of PostgreSQL %d, which %d cannot read", to, from))
}
