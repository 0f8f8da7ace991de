//go:build e2e

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/s3test"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// plugin is howdah as kubectl finds it.
type plugin struct {
	shop
	dir string
}

func (s shop) plugin() plugin {
	p := plugin{s, s.t.TempDir()}
	program, err := filepath.Abs("bin/howdah")
	for _, name := range []string{"kubectl-howdah", "kubectl_complete-howdah"} {
		err = cmp.Or(err, os.Symlink(program, filepath.Join(p.dir, name)))
		if err != nil {
			s.t.Fatal(err)
		}
	}
	return p
}

func (p plugin) call(code int, want string, args ...string) error {
	command := exec.Command("kubectl", args...)
	command.Env = append(os.Environ(), "PATH="+p.dir+":"+os.Getenv("PATH"))
	out, _ := command.CombinedOutput()
	if got := command.ProcessState.ExitCode(); got != code || !strings.Contains(string(out), want) {
		return fmt.Errorf("kubectl %v: got %d and %s, want %d and %q", args, got, out, code, want)
	}
	p.t.Logf("%s %v\n%.900s", time.Now().Format("04:05"), args, out)
	return nil
}

func (p plugin) verb(code int, want, verb string, args ...string) error {
	return p.call(code, want, append([]string{"howdah", verb, "shop", "-n", p.namespace}, args...)...)
}

func (p plugin) run(code int, want, verb string, args ...string) {
	p.t.Helper()
	if err := p.verb(code, want, verb, args...); err != nil {
		p.t.Error(err)
	}
}

func (p plugin) eventually(code int, want, verb string, args ...string) {
	p.t.Helper()
	wait.For(p.t, verb, func() error { return p.verb(code, want, verb, args...) })
}

// settle gives the leader and a standby, once the agents and the operator agree that all is well.
func (p plugin) settle() (leader, standby string) {
	p.t.Helper()
	p.eventually(0, "would lose no acknowledged commit", "status")
	leader = p.awaitRunning().Leader
	return leader, map[bool]string{true: "shop-2", false: "shop-1"}[leader == "shop-1"]
}

// It stops the operator, and so runs alone.
func TestCommandLine(t *testing.T) {
	s3, p := s3test.Start(t, clientHost), newNamespace(t).plugin()
	p.admit(s3)
	p.apply(stored(t, "backup.yaml", s3) + "  pod: {env: [{name: KEY, value: PLANTED-in-env}]}\n")
	p.awaitCondition(v1.ConditionArchiving, "Restorable")
	const patient = "--operator-timeout=2m"
	_, standby := p.settle()
	p.eventually(0, "restorable from", "status")
	p.eventually(0, "name: server", "status", "-oyaml")
	p.run(0, standby+" leads", "switchover", "--to", standby, patient)
	p.run(0, "Switchover", "history")
	p.run(0, "42\n", "psql", "--", "-Atc", "SELECT 42")
	out := must(t, "SELECT 6*7;\n\\q\n", "script", "-qec",
		p.dir+"/kubectl-howdah psql -n "+p.namespace+" -- -At -P pager=off", os.DevNull)
	if !strings.Contains(out, "postgres=#") || !strings.Contains(out, "42") {
		t.Errorf("on a terminal, psql said %q", out)
	}
	p.run(1, "PLANTED", "psql", "--", "-c", "SELECT 'PLANTED'::int")
	p.run(0, standby+"/agent info Won the election", "logs", "--since=1h")
	if err := p.call(0, "shop\n", "__complete", "howdah", "status", "-n", p.namespace, ""); err != nil {
		t.Error(err)
	}

	// A reader sees what the operator saw, and can change nothing.
	p.kubectl("create", "role", "reader", "--verb=get", "--resource=postgresqls.howdah.dev")
	p.kubectl("create", "rolebinding", "reader", "--role=reader", "--user=reader")
	leader, standby := p.settle()
	p.eventually(0, "you may not get pods/proxy", "status", "--as=reader")
	p.run(4, `User "reader" cannot patch`, "switchover", "--as=reader")
	p.run(4, `User "reader" cannot create`, "backup", "--as=reader")
	p.run(4, "pods/exec", "psql", "--as=reader")

	p.run(4, "is the leader", "reinit", "--member", leader, "--yes")
	p.run(0, "Restarted "+standby, "restart", "--member", standby, "--yes", patient)
	p.run(0, "is paused", "pause", patient)
	p.run(0, "not paused", "resume", patient)
	password := p.secret("app", "password")
	p.run(0, "has a new login", "rotate", "app", "--yes", patient)
	if p.secret("app", "password") == password {
		t.Error("the password is the same")
	}
	p.run(5, "overlap", "rotate", "app", "--yes", patient)
	p.settle()
	p.run(0, "is in the storage main", "backup", patient)

	bundle := filepath.Join(t.TempDir(), "report.tar.gz")
	p.run(0, bundle, "report", "--file", bundle)
	all := must(t, "", "tar", "-xzOf", bundle)
	for text, want := range map[string]bool{
		"Won the election":          true,
		`"kind": "PodList"`:         true,
		"PLANTED":                   false,
		password:                    false,
		p.secret("app", "password"): false,
		s3.SecretKey:                false,
		"PRIVATE KEY":               false,
	} {
		if strings.Contains(all, text) != want {
			t.Errorf("that the report holds %q is not %v", text, want)
		}
	}

	p.run(0, "", "psql", "--", "-c", "SELECT pg_create_restore_point('before')", "-c", "CREATE TABLE mistake ()", "-c",
		"SELECT pg_switch_wal()")
	p.run(4, `Every commit after the restore point "before"`, "restore", "--restore-point=before")
	p.run(0, "is restored", "restore", "--restore-point=before", "--yes", patient)
	p.run(0, "t\n", "psql", "--", "-Atc", "SELECT to_regclass('mistake') IS NULL")

	_, standby = p.settle()
	claim := p.get("pvc/data-"+standby, "{.metadata.uid}")
	p.run(0, "has a new copy", "reinit", "--member", standby, "--yes", "--timeout=3m", patient)
	if p.get("pvc/data-"+standby, "{.metadata.uid}") == claim {
		t.Error("the claim is the same")
	}

	// Without the operator the truth is still told, and a request does not linger.
	leader, _ = p.settle()
	operator(t, "scale", "deployment/howdah-operator", "--replicas=0")
	t.Cleanup(func() {
		operator(t, "scale", "deployment/howdah-operator", "--replicas=1")
		operator(t, "rollout", "status", "deployment/howdah-operator", "--timeout=2m")
	})
	operator(t, "wait", "--for=delete", "pods", "-l", "app.kubernetes.io/name=howdah-operator", "--timeout=2m")
	p.run(4, "needs the operator", "switchover", "--operator-timeout=1s")
	p.kubectl("exec", leader, "--", "sh", "-c", "kill -9 $(head -1 /howdah/data/pgdata/postmaster.pid)")
	p.eventually(2, "OperatorBehind", "explain")
	p.run(0, "Switchover", "history")
}
