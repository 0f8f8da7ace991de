// Package local tests howdah local through its command line.
package local

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/needs"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func build(t *testing.T) (howdah, example string) {
	needs.Server(t)
	dir := pgtest.TempDir(t)
	out, err := exec.Command("go", "build", "-o", dir+"/bin/", "../../cmd/howdah", "../../cmd/agent",
		"../../cmd/supervisor", "../../cmd/archiver").CombinedOutput()
	if err != nil {
		t.Fatal(err, string(out))
	}
	data, err := os.ReadFile("../../manifests/examples/shop.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return dir + "/bin/howdah", string(data)
}

func write(t *testing.T, content string) string {
	path := filepath.Join(pgtest.TempDir(t), "shop.yaml")
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

// start returns once the cluster is ready, with the means to press Ctrl-C.
func start(t *testing.T, command *exec.Cmd) (interrupt func()) {
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	if err != nil {
		t.Fatal(err)
	}
	command.Stdout, command.Stderr = output, output
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = command.Process.Kill() })
	wait.For(t, "the cluster", func() error {
		if said, _ := os.ReadFile(output.Name()); !strings.Contains(string(said), "is ready") {
			return fmt.Errorf("it says %q", said)
		}
		return nil
	})
	return func() {
		_ = command.Process.Signal(os.Interrupt)
		if err := command.Wait(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestAClusterFailsOverStopsAndResumes(t *testing.T) {
	howdah, example := build(t)
	pgtest.Each(t, func(t *testing.T, binDir string) {
		major := pgtest.Major(t, binDir)
		file := write(t, "\ufeff"+strings.ReplaceAll(
			strings.Replace(example, "version: 15", fmt.Sprint("version: ", major), 1)+"---\n",
			"\n",
			"\r\n",
		))
		// One runs as this user below a directory closed to all others, and one as nobody.
		dir, user := filepath.Join(t.TempDir(), "my cluster"), (*syscall.Credential)(nil)
		if major > 15 && os.Geteuid() == 0 {
			dir, user = filepath.Join(pgtest.TempDir(t), "my cluster's"), &syscall.Credential{Uid: 65534, Gid: 65534}
		}
		run := func() func() {
			command := exec.Command(howdah, "local", file, "--dir", dir, "--bin-dir", binDir)
			command.Dir, command.SysProcAttr = "/", &syscall.SysProcAttr{Credential: user}
			return start(t, command)
		}
		uri := func(user string) string {
			data, _ := os.ReadFile(filepath.Join(dir, "secrets", "shop."+user, "uri"))
			return string(data)
		}
		interrupt := run()
		load := lab.StartLoad(t, uri("app"))
		conn, err := pgx.Connect(t.Context(), uri("postgres"))
		if err != nil {
			t.Fatal(err)
		}
		var pid int
		err = conn.QueryRow(t.Context(),
			`SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)::int `+
				`WHERE current_setting('work_mem') = '8MB'`).Scan(&pid)
		if err != nil {
			t.Fatal(err)
		}
		_ = syscall.Kill(pid, syscall.SIGKILL)
		load.Verify()
		// The postmaster that was killed has left its file, until its member starts another.
		wait.For(t, "a healthy cluster", func() error { return exec.Command(howdah, "status", "--dir", dir).Run() })

		interrupt()
		clean := 0
		for ordinal := range 3 {
			control, _ := wal.ReadControl(fmt.Sprintf("%s/members/shop-%d/data", dir, ordinal))
			if control.Shutdown == ha.ShutdownAsPrimary {
				clean++
			}
		}
		if running, _ := filepath.Glob(dir + "/members/*/data/postmaster.pid"); clean != 1 || len(running) > 0 {
			t.Errorf("%d primaries stopped cleanly, and %v are left", clean, running)
		}
		defer run()()
		load.Verify()
	})
}

func TestUsersAndDatabasesAreHonoured(t *testing.T) {
	howdah, _ := build(t)
	dir := filepath.Join(t.TempDir(), "cluster")
	defer start(t, exec.Command(howdah, "local", "../../manifests/examples/roles.yaml", "--dir", dir, "--bin-dir",
		pgtest.Pick(t, 0)))()
	for _, step := range []struct{ user, sql, refusal string }{
		{"app", "CREATE TABLE orders (name citext)", "<nil>"},
		{"clerk", "INSERT INTO sales.orders VALUES ('A')", "<nil>"},
		{"clerk", "DROP TABLE orders", "must be owner"},
	} {
		uri, _ := os.ReadFile(filepath.Join(dir, "secrets", "shop."+step.user, "uri"))
		conn, err := pgx.Connect(t.Context(), string(uri))
		if err == nil {
			_, err = conn.Exec(t.Context(), step.sql)
			conn.Close(t.Context())
		}
		if !strings.Contains(fmt.Sprint(err), step.refusal) {
			t.Errorf("%s: got %v", step.sql, err)
		}
	}
}

func TestABadFileTouchesNothing(t *testing.T) {
	howdah, example := build(t)
	for want, content := range map[string]string{
		`unknown field "spec.instance"`: strings.Replace(example, "instances", "instance", 1),
		"spec.instances: Invalid value": strings.Replace(example, "instances: 3", "instances: 0", 1),
		"spec.version: Invalid value: string: must be " +
			"a whole number": strings.Replace(example, "version: 15", `version: "15"`, 1),
		"spec.parameters[port]": strings.Replace(example, "jit", "port", 1),
		"a second Postgresql":   example + "---\n" + example,
		"already set":           example + "  instances: 1\n",
		"there is no resource":  "",
	} {
		dir := filepath.Join(t.TempDir(), "cluster")
		out, err := exec.Command(howdah, "local", write(t, content), "--dir", dir).CombinedOutput()
		if _, absent := os.Stat(dir); err == nil || absent == nil || !strings.Contains(string(out), want) {
			t.Errorf("got %s, want %q and no directory", out, want)
		}
	}
}
