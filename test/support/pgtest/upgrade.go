package pgtest

import (
	"fmt"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// BareUpgrade times what an administrator would do by hand: stop a server that pgbench has filled to
// a scale, run pg_upgrade --link from the oldest installation to the newest, and start that. It needs root.
func BareUpgrade(t testing.TB, scale int) time.Duration {
	t.Helper()
	dir := TempDir(t)
	run := func(script string) {
		t.Helper()
		const nobody = 65534
		command := exec.Command("sh", "-ec", script)
		command.Dir = dir
		command.Env = []string{"old=" + Pick(t, 0), "new=" + Newest(t), "PGHOST=" + dir, "PATH=/usr/bin:/bin"}
		command.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if out, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v\n%s", script, err, out)
		}
	}
	const start = `pg_ctl start -w -l log -o "-h '' -k $PGHOST" -D `
	run(fmt.Sprintf(`$old/initdb -k -D old; $new/initdb -k -D new; $old/%s old
		$old/createdb shop; $old/pgbench -iq -s %d shop; $old/psql -c CHECKPOINT shop; sync`, start, scale))
	began := time.Now()
	run(`$old/pg_ctl stop -w -D old; $new/pg_upgrade --link -b $old -d old -D new -s $PGHOST; $new/` + start + "new")
	took := time.Since(began)
	run(`$new/pg_ctl stop -w -m immediate -D new; rm -r old new`)
	return took
}
