//go:build e2e

package patroni

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestCheckExitsByItsJudgement(t *testing.T) {
	t.Parallel()
	m := lab.New(t, lab.Options{Members: 1}).Members[0]
	for _, step := range []struct {
		old, with, want string
		code            int
	}{
		{"dcs: {", "dcs: {ttl: 30", "bootstrap.dcs.ttl: no meaning", 0},
		{"etcd3:", "zookeeper:", "zookeeper: unsupported", 1},
		{"scope: lab", "scope: [", "yaml: line", 2},
	} {
		edit(t, m, step.old, step.with)
		if output, code := runAgent(m, "check"); code != step.code || !strings.Contains(output, step.want) {
			t.Errorf("want exit code %d and %q, got %d and %s", step.code, step.want, code, output)
		}
		if step.code != 0 {
			if output, code := runAgent(m, "run"); code == 0 || !strings.Contains(output, step.want) {
				t.Errorf("agent run gives exit code %d and %s", code, output)
			}
		}
	}
}

func TestWritesNeedACertificateAndAnAllowedAddress(t *testing.T) {
	t.Parallel()
	c := lab.New(t, lab.Options{BinDir: pgtest.Newest(t), Members: 2})
	authority, err := pki.NewCA("authority", time.Now(), 24*time.Hour)
	check(t, err)
	pair, err := pki.Issue(authority,
		pki.Subject{CommonName: "test", Hosts: []string{c.Members[0].IP, c.Members[1].IP}}, time.Now(), 24*time.Hour)
	check(t, err)
	for _, m := range c.Members {
		ca, both := put(t, m, "ca.pem", authority.Cert), put(t, m, "both.pem", pair.Cert+pair.Key)
		check(t, m.Command("install", "-m", "600", both, "private.pem").Run())
		edit(t, m, "restapi: {", fmt.Sprintf("restapi: {certfile: %s, cafile: %s, verify_client: optional, ", both, ca),
			"allowlist: ["+c.Network.Gateway, "allowlist: [192.0.2.0/24", "parameters: {",
			fmt.Sprintf("parameters: {ssl: on, ssl_cert_file: %s, ssl_key_file: %s/private.pem, ", both, m.Dir),
			"lab-replicator", "lab-replicator, sslmode: verify-full, sslrootcert: "+ca)
		m.Start()
	}
	certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(authority.Cert))
	anonymous := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}
	known := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{certificate}}}
	m := c.Members[0]
	ask := func(transport *http.Transport, method, path string) func() string {
		return func() string { return fmt.Sprint(call(transport, method, "https://"+m.IP+":8008"+path, "")) }
	}
	// The peers share the port.
	awaitText(t, "a voter", "quorum_standby", ask(anonymous, http.MethodGet, "/cluster"))
	m.AwaitSQL("SELECT pg_is_in_recovery() = (current_setting('primary_conninfo') LIKE '%verify-full%')", "t")
	if got := get(m, "/health"); got.code != 0 {
		t.Errorf("plain HTTP is answered with %v", got)
	}
	awaitText(t, "a refusal", "403 Access is denied", ask(known, http.MethodPost, "/reload"))
	edit(t, m, "192.0.2.0/24", c.Network.Gateway)
	m.Signal(lab.Agent, syscall.SIGHUP)
	awaitText(t, "the new allowlist", "202", ask(known, http.MethodPost, "/reload"))
	awaitText(t, "a refusal", "403 client certificate required", ask(anonymous, http.MethodPost, "/reload"))
}

func TestBootstrapSlotsSchedulesAndTheOnlyGoodCopy(t *testing.T) {
	t.Parallel()
	c := lab.New(t, lab.Options{
		BinDir:   pgtest.Newest(t),
		Members:  2,
		Settings: "failure_timeout: 20s, slots: {tail: {type: physical}, m0: {type: physical}, m1: {}}",
	})
	for _, m := range c.Members {
		edit(t, m, "  initdb: [",
			fmt.Sprintf("  users: {app: {password: x, options: [createdb]}}\n"+
				"  post_init: %s/psql -c 'CREATE TABLE born (); INSERT INTO born SELECT' -d\n"+
				"  initdb: [waldir=%s/wal, ",
				c.Options.BinDir, m.Dir),
			"  bin_dir:",
			"  pg_ident: ['ops /^(.*)@corp$ app']\n"+
				"  callbacks: {on_restart: &c sh -c 'echo called $0 $1', on_reload: *c}\n  bin_dir:")
		m.Start()
	}
	old := c.AwaitWhole()
	next := c.Others(old)[0]
	const slots = "SELECT coalesce(string_agg(slot_name, ' '), '') FROM pg_replication_slots " +
		"WHERE slot_name NOT LIKE 'howdah%'"
	old.AwaitSQL(slots, "tail")
	next.AwaitSQL("SELECT count(*) FROM born, pg_roles, pg_ident_file_mappings "+
		"WHERE rolname = 'app' AND rolcreatedb AND map_name = 'ops'",
		"1")
	if wal, err := filepath.EvalSymlinks(filepath.Join(next.DataDir, "pg_wal")); wal != next.Dir+"/wal" {
		t.Errorf("the WAL is in %s (%v)", wal, err)
	}

	soon := func() string { return time.Now().Add(2 * time.Second).Format(time.RFC3339Nano) }
	awaitText(t, "a restart to be scheduled", "202", func() string {
		return fmt.Sprint(next.Call(http.MethodPost, "/restart", `{"schedule": "`+soon()+`"}`))
	})
	awaitText(t, "the restart", "called on_restart replica", next.Log)
	next.Must(http.MethodPatch, "/config", `{"postgresql": {"parameters": {"work_mem": "5MB"}}}`)
	awaitText(t, "a reload", "called on_reload primary", old.Log)
	c.AwaitWhole()
	awaitText(t, "a switchover to be scheduled", "202", func() string {
		return fmt.Sprint(next.Call(http.MethodPost, "/switchover",
			fmt.Sprintf(`{"leader": %q, "scheduled_at": %q}`, old.Name, soon())))
	})
	next.AwaitSQL(slots, "tail")
	c.AwaitWhole()
	old.AwaitSQL(slots, "")
	next.AwaitSQL("SELECT count(*) FROM born", "1")

	// The standby cannot know yet that its leader is gone.
	volume := old.Report().Volume
	next.PowerOff()
	code, reply, err := old.Call(http.MethodPost, "/reinitialize", `{"force": true}`)
	if code != http.StatusServiceUnavailable {
		t.Fatalf("a reinitialize without a leader gives %d %s %v", code, reply, err)
	}
	old.AwaitReport("the same data", func(r report.Member) bool { return r.Volume == volume })
}

func TestAStandbyClusterFollowsAndIsPromoted(t *testing.T) {
	t.Parallel()
	c := lab.Start(t, lab.Options{BinDir: pgtest.Newest(t), Members: 1})
	source, m := c.Members[0], c.Add()
	edit(t, m, "scope: lab", "scope: copy", "dcs: {", "dcs: {standby_cluster: {host: "+source.IP+"}")
	m.Start()
	awaitCode(t, m, "/standby-leader", http.StatusOK)
	source.SQL("CREATE TABLE followed AS SELECT 1")
	m.AwaitSQL("TABLE followed", "1")
	wait.For(t, "the routes of a standby leader", func() error {
		got := fmt.Sprint(get(m, "/leader").code, get(m, "/primary").code, get(m, "/replica").code)
		if got != "200 503 503" {
			return fmt.Errorf("got %s", got)
		}
		return nil
	})
	m.Must(http.MethodPatch, "/config", `{"standby_cluster": null}`)
	source.Must(http.MethodPatch, "/config", `{"standby_cluster": {"host": "`+m.IP+`"}}`)
	awaitCode(t, m, "/primary", http.StatusOK)
	awaitCode(t, source, "/standby-leader", http.StatusOK)
}
