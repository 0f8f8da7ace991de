package local

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/health"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestTheVerbs(t *testing.T) {
	howdah, example := build(t)
	binDir, dir := pgtest.Pick(t, 0), filepath.Join(t.TempDir(), "my cluster")
	// A slow machine must not cause a failover between the steps.
	file := write(t, example+"  failover: {failureTimeout: 10s, leaseDuration: 30s}\n")
	interrupt := start(t, exec.Command(howdah, "local", file, "--dir", dir, "--bin-dir", binDir))
	try := func(code int, want, verb string, args ...string) (string, error) {
		command := exec.Command(howdah, append([]string{verb, "--dir", dir}, args...)...)
		out, _ := command.CombinedOutput()
		if got := command.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), want) {
			return "", fmt.Errorf("howdah %s %v: got %d and %s, want %d and %q", verb, args, got, out, code, want)
		}
		return string(out), nil
	}
	run := func(code int, want, verb string, args ...string) string {
		t.Helper()
		out, err := try(code, want, verb, args...)
		if err != nil {
			t.Fatal(err)
		}
		return out
	}
	settle := func() (status health.Status) {
		t.Helper()
		wait.For(t, "a healthy cluster", func() error {
			out, err := try(0, `"losesBytes": 0`, "status", "-ojson")
			if err != nil {
				return err
			}
			return json.Unmarshal([]byte(out), &status)
		})
		return status
	}
	sql := func(member, text string) string { return run(0, "", "psql", "--member", member, "--", "-XAtc", text) }
	uri, _ := os.ReadFile(filepath.Join(dir, "secrets", "shop.app", "uri"))
	load := lab.StartLoad(t, string(uri))

	old := settle().Leader
	next := map[bool]string{true: "shop-2", false: "shop-1"}[old == "shop-1"]
	watch := exec.Command(howdah, "status", "--dir", dir, "--watch")
	watched, err := os.Create(filepath.Join(t.TempDir(), "watched"))
	watch.Stdout = watched
	if err != nil || watch.Start() != nil {
		t.Fatal("cannot watch:", err)
	}
	t.Cleanup(func() { _ = watch.Process.Kill() })
	awaitShown := func(leader string) {
		wait.For(t, "the watch to show "+leader, func() error {
			if shown, _ := os.ReadFile(watched.Name()); !strings.Contains(string(shown), leader+" leads") {
				return fmt.Errorf("it shows %s", shown)
			}
			return nil
		})
	}
	awaitShown(old)
	run(0, next+" leads", "switchover", "--to", next)
	awaitShown(next)
	if err := watch.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	if err := watch.Wait(); err != nil {
		t.Error("after Ctrl-C the watch ended with", err)
	}
	run(0, "Switchover", "history")
	run(4, "no member", "switchover", "--to", "7")
	run(4, "holds the cluster shop", "status", "other")
	run(4, "has no storage for backups", "backup")
	run(4, "--force", "failover")
	run(1, "is for Kubernetes", "status", "-n", "prod")
	run(1, "is for Kubernetes", "pause", "--operator-timeout=1m")
	run(1, "only with --agent", "pause", "--login-file=login")
	run(1, "must not be negative", "pause", "--timeout=-1s")

	settle()
	const started = "SELECT pg_postmaster_start_time()"
	before := sql(next, started)
	run(4, "--yes", "restart")
	for answer, want := range map[string]string{"\n": "nothing was done", "y\n": "Restarted " + old} {
		terminal := exec.Command("script", "-qec", `"$H" restart --dir "$D" --member `+old, os.DevNull)
		terminal.Stdin, terminal.Env = strings.NewReader(answer), append(os.Environ(), "H="+howdah, "D="+dir,
			"SHELL=/bin/sh")
		out, _ := terminal.CombinedOutput()
		if !strings.Contains(string(out), "Go ahead?") || !strings.Contains(string(out), want) {
			t.Errorf("after the answer %q it said %s", answer, out)
		}
	}
	settle()
	run(0, "Restarted", "restart", "--yes")
	if sql(next, started) == before {
		t.Error("the leader has not restarted")
	}

	settle()
	litter := filepath.Join(dir, "members", old, "data", "litter")
	if err := os.WriteFile(litter, nil, 0o644); err != nil {
		t.Fatal(err)
	}
	run(4, "is the leader", "reinit", "--member", next, "--yes")
	run(0, "erases all data of "+old, "reinit", "--member", old, "--yes")
	if _, err := os.Stat(litter); err == nil {
		t.Error("the old data is still in place")
	}
	run(0, "t\n", "psql", "--member", old, "--", "-XAtc", "SELECT pg_is_in_recovery()")
	load.Verify()

	settle()
	run(0, "is paused", "pause")
	run(2, "howdah resume --dir '"+dir+"'", "explain")
	run(4, "resume it first", "reinit", "--member", old, "--yes")
	run(0, "not paused", "resume")

	run(0, "strict mode", "status")
	run(4, "from strict to quorum", "failover", "--force", "--alone", "--to", next)
	run(0, "goes on in quorum mode", "failover", "--force", "--alone", "--to", next, "--yes")

	run(1, "PLANTED", "psql", "--", "-Xc", "SELECT 'PLANTED'::int")
	wait.For(t, "the statement in the log", func() error {
		_, err := try(0, "PLANTED", "logs", "--member", next)
		return err
	})
	bundle := filepath.Join(t.TempDir(), "report.tar.gz")
	run(0, bundle, "report", "--file", bundle)
	run(1, "exists", "report", "--file", bundle)
	password, _ := os.ReadFile(filepath.Join(dir, "secrets", "shop.app", "password"))
	all, err := exec.Command("tar", "-xzOf", bundle).Output()
	if err != nil || !strings.Contains(string(all), "Won the election") ||
		strings.Contains(
			string(all),
			"PLANTED",
		) || strings.Contains(string(all), string(password)) || strings.Contains(string(all), "PRIVATE KEY") {
		t.Errorf("%v: the report holds %s", err, all)
	}

	interrupt()
	run(3, "is not running", "status")
	run(0, "Won the election", "logs", "--tail=-1")
}
