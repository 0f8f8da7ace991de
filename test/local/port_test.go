package local

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestTheLeaderPortHangsUpOnAFrozenLeader(t *testing.T) {
	howdah, example := build(t)
	dir := filepath.Join(t.TempDir(), "cluster")
	defer start(t, exec.Command(howdah, "local", write(t, example), "--dir", dir, "--bin-dir", pgtest.Pick(t, 0)))()
	uri, err := os.ReadFile(filepath.Join(dir, "secrets", "shop.postgres", "uri"))
	if err != nil {
		t.Fatal(err)
	}
	conn, err := pgx.Connect(t.Context(), string(uri))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	processes := serverProcesses(t, conn)
	signal(processes, syscall.SIGSTOP)
	defer signal(processes, syscall.SIGCONT)

	ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
	defer cancel()
	err = conn.Ping(ctx)
	if err == nil || errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("the session with the frozen leader was not ended: %v", err)
	}
}

func signal(pids []int, sig syscall.Signal) {
	for _, pid := range pids {
		// A backend may have ended since it was listed.
		_ = syscall.Kill(pid, sig)
	}
}

// serverProcesses gives the supervisor, which would end the others, the postmaster and its children.
func serverProcesses(t *testing.T, conn *pgx.Conn) []int {
	const query = `SELECT ARRAY(SELECT pid FROM pg_stat_activity) || postmaster::int
			|| split_part(pg_read_file('/proc/' || postmaster || '/stat'), ' ', 4)::int
		FROM split_part(pg_read_file('postmaster.pid'), E'\n', 1) postmaster`
	var pids []int
	if err := conn.QueryRow(t.Context(), query).Scan(&pids); err != nil {
		t.Fatal(err)
	}
	return pids
}
