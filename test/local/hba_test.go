package local

import (
	"context"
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

func TestGivenRulesAreTheWholeList(t *testing.T) {
	howdah, _ := build(t)
	binDir, dir := pgtest.Newest(t), filepath.Join(t.TempDir(), "cluster")
	local := func(rules string) *exec.Cmd {
		file := write(t, fmt.Sprintf(
			`{apiVersion: howdah.dev/v1, kind: Postgresql, metadata: {name: shop}, spec: {version: %d, instances: 2,
  users: [{name: app}, {name: far}], databases: [{name: shop, owner: app}], hba: [%s]}}`,
			pgtest.Major(t, binDir),
			rules,
		))
		// A list that is wrongly accepted would run for good.
		ctx, cancel := context.WithTimeout(t.Context(), 2*wait.Patience)
		t.Cleanup(cancel)
		return exec.CommandContext(ctx, howdah, "local", file, "--dir", dir, "--bin-dir", binDir)
	}
	const forApp = "hostssl shop app 127.0.0.1/32 scram-sha-256"
	said, err := local(forApp).CombinedOutput()
	if err == nil || !strings.Contains(string(said), "all scram-sha-256`") || !strings.Contains(string(said), "far") {
		t.Fatalf("a list without the user far gave %v: %s", err, said)
	}

	// It is ready only once the standby streams, and the users have been made.
	defer start(t, local(forApp+", hostssl all far 10.0.0.0/8 scram-sha-256"))()
	for user, want := range map[string]string{
		"app":      "<nil>",
		"far":      "no pg_hba.conf entry",
		"postgres": "no pg_hba.conf entry",
	} {
		uri, err := os.ReadFile(filepath.Join(dir, "secrets", "shop."+user, "uri"))
		if err != nil {
			t.Fatal(err)
		}
		conn, err := pgx.Connect(t.Context(), string(uri))
		if !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s got %v", user, err)
		}
		if err == nil {
			conn.Close(t.Context())
		}
	}
	said, err = exec.Command(howdah, "psql", "--dir", dir, "--", "-XAtc", "SELECT current_user").CombinedOutput()
	if string(said) != "postgres\n" {
		t.Errorf("psql gave %v: %s", err, said)
	}
}
