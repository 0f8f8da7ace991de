//go:build e2e

package e2e

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	corev1 "k8s.io/api/core/v1"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func readExample(t testing.TB, name string) string {
	data, err := os.ReadFile("manifests/examples/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func execute(uri, sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, uri)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, sql)
	return err
}

// awaitError waits until SQL fails with some words, or succeeds if there are none.
func awaitError(t testing.TB, uri, sql, words string) {
	t.Helper()
	wait.For(t, sql, func() error {
		if err := execute(uri, sql); words == "" {
			return err
		} else if !strings.Contains(fmt.Sprint(err), words) {
			return fmt.Errorf("want %q, got %w", words, err)
		}
		return nil
	})
}

func (s shop) edit(operations string) {
	s.t.Helper()
	s.kubectl("patch", "postgresql/shop", "--type=json", "-p", "["+operations+"]")
}

func TestRolesAndGrants(t *testing.T) {
	t.Parallel()
	s, team := newNamespace(t), newNamespace(t)
	s.apply(readExample(t, "roles.yaml"))
	before := s.awaitRunning()
	app, clerk := s.secret("app", "uri"), s.secret("clerk", "dsn")
	viewer := s.kubectl("get", "secrets", "-l", "howdah.dev/user,howdah.dev/user notin (app,clerk,postgres)", "-o",
		`go-template={{range .items}}{{index .data "read-only-uri" | base64decode}}{{end}}`)
	awaitError(t, app, "CREATE TABLE orders (id serial, name citext)", "")
	awaitError(t, clerk, "INSERT INTO sales.orders (name) VALUES ('A')", "")
	awaitError(t, clerk, "DROP TABLE orders", "must be owner")
	s.awaitSQL(viewer,
		"SELECT format('%s %s %s %s', current_user, pg_is_in_recovery(), current_setting('statement_timeout'), "+
			"count(*)) FROM orders WHERE name = 'a'",
		"Report Viewer t 30s 1")

	// A change by hand is put back by whoever leads next.
	awaitError(t, s.secret("postgres", "uri"), "REVOKE shop_writer FROM clerk", "")
	s.kubectl("delete", "pod", before.Leader, "--wait=false")
	s.edit(`{"op": "add", "path": "/spec/users/-", "value": {"name": "guest", "memberOf": ["shop_reader"], ` +
		`"passwordSecret": {"name": "vault"}, "secretNamespaces": ["` + team.namespace + `"]}}`)
	awaitError(t, clerk, "DELETE FROM orders", "")
	s.awaitCondition(v1.ConditionStalled, "WaitingForSecret")
	s.kubectl("create", "secret", "generic", "vault", "--from-literal=password=first\n")
	s.awaitCondition(v1.ConditionStalled, "WaitingForNamespace")
	s.kubectl("annotate", "namespace", team.namespace, v1.AnnotationAcceptSecretsFrom+"=other,"+s.namespace)
	s.awaitRunning()
	delivered := "secret/" + s.namespace + ".shop.guest"
	s.awaitSQL(team.kubectl("get", delivered, "-o", "go-template={{.data.uri | base64decode}}"),
		"SELECT current_user || count(*) FROM orders", "guest0")
	s.kubectl("patch", "secret/vault", "-p", `{"stringData": {"password": "second"}}`)
	guest := "postgres://guest:second@shop." + s.namespace + ".svc/shop"
	s.awaitSQL(guest, "current_user", "guest")
	s.kubectl("delete", "secret/vault")
	s.awaitCondition(v1.ConditionStalled, "WaitingForSecret")
	s.awaitSQL(guest, "current_user", "guest")
	awaitError(t, guest+"?sslmode=disable", "SELECT", "no pg_hba.conf entry")

	// A Secret that cannot be written holds nothing else up.
	s.apply(
		"{apiVersion: v1, kind: Secret, metadata: {name: shop.frozen}, immutable: true, stringData: {password: ice}}",
	)
	s.edit(`{"op": "add", "path": "/spec/users/-", "value": {"name": "frozen", "memberOf": ["shop_reader"]}}`)
	s.awaitSQL(strings.Replace(guest, "guest:second", "frozen:ice", 1), "current_user", "frozen")

	s.edit(`{"op": "add", "path": "/spec/users/0/ensure", "value": "absent"}, ` +
		`{"op": "add", "path": "/spec/users/3/ensure", "value": "absent"}, ` +
		`{"op": "remove", "path": "/spec/users/1"}`)
	s.await("the drop to be blocked", func(status v1.PostgresqlStatus) bool {
		return len(status.UserFailures) == 1 && status.UserFailures[0].Name == "app" &&
			strings.Contains(status.UserFailures[0].Message, "owner of database shop")
	})
	s.awaitSQL(app, "to_regrole('guest') IS NULL", "true")
	awaitError(t, clerk, "SELECT", "not permitted to log in")
	s.awaitField("secrets", `{.items[?(@.metadata.name=="shop.guest")].metadata.name}`, "")
	team.awaitField("secrets", "{.items[*].metadata.name}", "")
}

func (s shop) awaitNoticeOf(reason report.NoticeReason, words string) {
	s.t.Helper()
	s.await(fmt.Sprint("the notice ", reason, " to name ", words), func(status v1.PostgresqlStatus) bool {
		return slices.ContainsFunc(status.Notices, func(n v1.Notice) bool {
			return n.Reason == string(reason) && strings.Contains(n.Message, words)
		})
	})
}

func TestWhatARestoreBringsBackIsOnlyNamed(t *testing.T) {
	s, _ := newBackedUpShop(t, "  users: [{name: app}]", "  instances: 2\n  users: [{name: app}, {name: clerk}]")
	clerk := s.secret("clerk", "uri")
	s.administer("CREATE DATABASE old")
	s.administer("SELECT pg_create_restore_point('before')")
	s.administer("SELECT pg_switch_wal()")

	// The leader goes before it can hear of the change.
	s.kubectl("delete", "pod", s.awaitRunning().Leader, "--wait=false")
	s.edit(`{"op": "remove", "path": "/spec/users/1"}, ` +
		`{"op": "add", "path": "/spec/databases/-", "value": {"name": "old", "ensure": "absent"}}`)
	const countOld = "SELECT count(*) FROM pg_database WHERE datname = 'old'"
	s.awaitSQL(s.secret("app", "uri"), countOld, "0")
	awaitError(t, clerk, "SELECT", "not permitted to log in")
	s.awaitRunning()

	s.patch(`{"restore": {"sequence": 1, "target": {"restorePoint": "before"}}}`)
	s.awaitNoticeOf(report.NotDropped, `database "old"`)
	s.awaitNoticeOf(report.UndeclaredLogins, `"clerk"`)
	s.awaitSQL(clerk, countOld, "1")
}

// client connects again and again, as an application would whose Secret is a little
// out of date: each time with the present one, and with the one that it read before.
type client struct {
	mutex               sync.Mutex
	logins, authorities map[string]bool
	certificates        map[string]bool
}

func (s shop) startClient() *client {
	c, dir := &client{
		logins:       map[string]bool{},
		authorities:  map[string]bool{},
		certificates: map[string]bool{},
	}, s.t.TempDir()
	ctx, stop := context.WithCancel(context.Background())
	read := func() (secret corev1.Secret, err error) {
		out, err := s.try("get", "secret/shop.app", "-ojson")
		if err == nil {
			err = json.Unmarshal([]byte(out), &secret)
		}
		return secret, err
	}
	var group sync.WaitGroup
	group.Go(func() {
		for last, err := read(); ctx.Err() == nil; time.Sleep(500 * time.Millisecond) {
			var next corev1.Secret
			if err == nil {
				next, err = read()
			}
			for _, secret := range []corev1.Secret{next, last} {
				if err == nil {
					err = c.connect(secret.Data, filepath.Join(dir, "ca.crt"))
				}
			}
			last = next
			if err != nil {
				s.t.Errorf("the client failed: %v", err)
				return
			}
		}
	})
	s.t.Cleanup(func() { stop(); group.Wait() })
	return c
}

func (c *client) connect(secret map[string][]byte, authority string) error {
	if err := os.WriteFile(authority, secret["ca.crt"], 0o600); err != nil {
		return err
	}
	ctx := context.Background()
	conn, err := pgx.Connect(ctx,
		strings.Replace(string(secret["uri"]), "sslmode=require", "sslmode=verify-full&sslrootcert="+authority, 1))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	certificate := conn.PgConn().Conn().(*tls.Conn).ConnectionState().PeerCertificates[0]
	c.mutex.Lock()
	c.logins[string(secret["password"])] = true
	c.certificates[certificate.SerialNumber.String()] = true
	c.authorities[certificate.Issuer.CommonName] = true
	c.mutex.Unlock()
	_, err = conn.Exec(ctx,
		"CREATE TABLE IF NOT EXISTS visits (); INSERT INTO visits DEFAULT VALUES; ALTER TABLE visits OWNER TO app")
	return err
}

func (c *client) awaitMany(t testing.TB, what string, seen map[string]bool, count int) {
	t.Helper()
	wait.For(t, fmt.Sprint(count, " ", what), func() error {
		c.mutex.Lock()
		defer c.mutex.Unlock()
		if len(seen) < count && !t.Failed() {
			return fmt.Errorf("the client saw %d", len(seen))
		}
		return nil
	})
}

func TestRotationWithoutClientErrors(t *testing.T) {
	s := newShop(t, "")
	s.patch(`{"hba": ["host all app all scram-sha-256", "host shop all all reject"], ` +
		`"users": [{"name": "app", "rotation": {"overlap": "10s"}}]}`)
	s.awaitRunning()
	first, c := s.secret("app", "uri"), s.startClient()
	s.kubectl("annotate", "postgresql/shop", v1.AnnotationRotate+"=app/once")
	c.awaitMany(t, "passwords", c.logins, 2)
	s.awaitEvent("Rotated")
	awaitError(t, first, "SELECT", "password authentication failed")
	second := s.secret("app", "uri")
	s.awaitSQL(second, "current_user || ' ' || session_user", "app howdah_twin_app")

	s.edit(`{"op": "add", "path": "/spec/users/0/rotation/every", "value": "12s"}`)
	c.awaitMany(t, "passwords", c.logins, 4)
	awaitError(t, second, "SELECT", "password authentication failed")
}
