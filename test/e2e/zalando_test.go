//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/pki"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const zalandoManifest = `apiVersion: acid.zalan.do/v1
kind: postgresql
metadata: {name: acid-shop}
spec:
  teamId: acid
  numberOfInstances: %d
  volume: {size: 1Gi}
  users: {app_user: [createdb], newcomer: []}
  databases: {shop: app_user}
  preparedDatabases: {books: {defaultUsers: true}}
  postgresql:
    version: "15"
    parameters: {wal_keep_size: 256MB, wal_level: hot_standby,
      shared_preload_libraries: "bg_mon,pg_stat_statements,set_user", log_directory: ../pg_log}
`

// spiloSettings are what Patroni writes. The paths and libraries are in neither image.
const spiloSettings = `include 'postgresql.base.conf'
archive_command = 'envdir "/run/etc/wal-e.d/env" wal-g wal-push "%p"'
archive_mode = 'on'
bg_mon.listen_address = '0.0.0.0'
cluster_name = 'acid-shop'
extwlist.extensions = 'hstore,pg_trgm'
hba_file = '/home/postgres/pgdata/pgroot/data/pg_hba.conf'
log_destination = 'csvlog'
log_directory = '../pg_log'
logging_collector = 'on'
max_connections = '136'
max_wal_senders = '10'
password_encryption = 'md5'
shared_preload_libraries = 'bg_mon,pg_stat_statements,pgextwlist,pg_auth_mon,set_user,` +
	`timescaledb,pg_cron,pg_stat_kcache'
ssl = 'on'
ssl_cert_file = '/run/certs/server.crt'
ssl_key_file = '/run/certs/server.key'
wal_keep_size = '256MB'
wal_level = 'replica'
wal_log_hints = 'on'
`

// oldPasswords are those of the roles that have a Secret.
var oldPasswords = map[string]string{
	"postgres":          "old-root",
	"standby":           "old-copier",
	"app_user":          "old-app",
	"books_reader_user": "old-reader",
}

// startSpiloLike starts a server with Spilo's files, roles and rules.
func startSpiloLike(t *testing.T) *pgtest.Server {
	server := pgtest.Start(t, pgtest.BinDirs()[0])
	server.Stop()
	certificate, err := pki.NewCA("spilo.dummy.org", time.Now(), time.Hour)
	if err == nil {
		err = os.Rename(filepath.Join(server.DataDir, "postgresql.conf"),
			filepath.Join(server.DataDir, "postgresql.base.conf"))
	}
	if err != nil {
		t.Fatal(err)
	}
	for name, content := range map[string]string{
		"data/postgresql.conf": spiloSettings, "server.crt": certificate.Cert, "server.key": certificate.Key,
		"data/pg_hba.conf": "local all all trust\nhostssl replication standby all md5\n" +
			"hostnossl all all all reject\nhostssl all all all md5\n",
	} {
		path := filepath.Join(server.Dir, name)
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil || os.Chown(path, 65534, 65534) != nil {
			t.Fatal(path, err)
		}
	}
	server.Launch(t, "listen_addresses="+clientHost, "hba_file="+server.DataDir+"/pg_hba.conf",
		"shared_preload_libraries=pg_stat_statements", "ssl_cert_file=../server.crt", "ssl_key_file=../server.key",
		"archive_command=true")
	server.Exec(t, "postgres",
		`CREATE ROLE standby LOGIN REPLICATION; CREATE ROLE admin CREATEDB; CREATE ROLE zalandos;
		CREATE ROLE app_user LOGIN CREATEDB ADMIN admin;
		CREATE ROLE books_owner ADMIN admin; CREATE ROLE books_reader ADMIN books_owner;
		CREATE ROLE books_writer IN ROLE books_reader ADMIN books_owner;
		CREATE ROLE books_data_owner ADMIN books_owner; CREATE ROLE books_data_reader ADMIN books_data_owner;
		CREATE ROLE books_data_writer IN ROLE books_data_reader ADMIN books_data_owner;
		CREATE ROLE books_reader_user LOGIN IN ROLE books_reader ADMIN books_owner;
		CREATE ROLE by_hand LOGIN PASSWORD 'old-hand'`,
		"CREATE DATABASE shop OWNER app_user", "CREATE DATABASE books OWNER books_owner")
	for role, password := range oldPasswords {
		server.Exec(t, "postgres", "ALTER ROLE "+role+" PASSWORD '"+password+"'")
	}
	server.Exec(t, "books",
		"CREATE SCHEMA data AUTHORIZATION books_data_owner; SET ROLE books_data_owner; "+
			"CREATE TABLE data.titles AS SELECT 'Kim' AS title")
	// An extension whose library is missing is made from one that is there.
	server.Exec(t, "shop",
		`CREATE EXTENSION sslinfo; UPDATE pg_extension SET extname = 'set_user' WHERE extname = 'sslinfo';
		UPDATE pg_proc SET probin = '$libdir/set_user' WHERE probin = '$libdir/sslinfo'; CREATE SCHEMA metric_helpers;
		SET ROLE app_user; CREATE TABLE t (id serial PRIMARY KEY, noise text DEFAULT random());
		CREATE INDEX ON t (noise);`+addRows)
	return server
}

// besideZalando gives a namespace with the old cluster's Service and Secrets.
func besideZalando(t *testing.T, server *pgtest.Server) shop {
	s := newNamespace(t)
	s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: acid-shop},
  spec: {ports: [{name: postgresql, port: 5432}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice,
  metadata: {name: acid-shop, labels: {kubernetes.io/service-name: acid-shop}}, addressType: IPv4,
  endpoints: [{addresses: [%s]}], ports: [{name: postgresql, port: %d}]}`,
		clientHost, server.Port))
	for role, password := range oldPasswords {
		s.applySecret(zalandoSecret(role), map[string]string{"username": role, "password": password})
	}
	return s
}

func zalandoSecret(role string) string {
	return strings.ReplaceAll(role, "_", "-") + ".acid-shop.credentials.postgresql.acid.zalan.do"
}

// documented gives the block of the manual's page that holds some words.
func documented(t testing.TB, words string) string {
	t.Helper()
	page, err := os.ReadFile("docs/zalando.md")
	for _, block := range regexp.MustCompile("(?s)```(?:sh|sql)\n(.*?)```").FindAllStringSubmatch(string(page), -1) {
		if strings.Contains(block[1], words) {
			return strings.TrimSuffix(strings.TrimSpace(block[1]), ";")
		}
	}
	t.Fatalf("the page has no block with %q: %v", words, err)
	return ""
}

// runDocumented runs a block of commands in the namespace, beside the old manifest.
func (s shop) runDocumented(words, variables string, instances int) (string, error) {
	script := fmt.Sprintf(
		"PATH=$PWD/bin:$PATH; cd %s; cat >old.yaml; kubectl() { command kubectl --namespace=%s \"$@\"; }; %s\n%s",
		s.t.TempDir(),
		s.namespace,
		variables,
		strings.ReplaceAll(documented(s.t, words), "24h", "3m"),
	)
	return try(fmt.Sprintf(zalandoManifest, instances), "sh", "-ec", script)
}

func (s shop) mustRunDocumented(words, variables string, instances int) {
	s.t.Helper()
	if _, err := s.runDocumented(words, variables, instances); err != nil {
		s.t.Fatal(err)
	}
}

// asBefore logs in to the new cluster with a password of the old one.
func (s shop) asBefore(role, password, database string) string {
	return fmt.Sprintf("postgresql://%s:%s@shop.%s.svc/%s?sslmode=require&connect_timeout=5", role, password,
		s.namespace, database)
}

func TestMoveFromZalando(t *testing.T) {
	t.Parallel()
	old := startSpiloLike(t)
	ask := func(sql string) (answer string) {
		conn, err := old.Connect(t.Context(), "shop")
		if err == nil {
			defer conn.Close(t.Context())
			err = conn.QueryRow(t.Context(), "SELECT ("+sql+")::text").Scan(&answer)
		}
		if err != nil {
			t.Fatal(err)
		}
		return answer
	}
	extensions, cleanUp := documented(t, "FROM pg_extension"), documented(t, "DROP EXTENSION")
	if got := ask(extensions); got != "plpgsql, set_user" {
		t.Fatalf("the old extensions are %s", got)
	}
	followed, dumped := besideZalando(t, old), besideZalando(t, old)
	followed.mustRunDocumented("--follow", "", 2)
	followed.awaitRunning()
	app, root := followed.asBefore("app_user", "old-app", "shop"), followed.asBefore("postgres", "old-root", "shop")
	old.Exec(t, "shop", addRows)
	followed.awaitSQL(app, "pg_is_in_recovery() || ("+allRows+")", "true"+ask(allRows))
	followed.awaitSQL(app, documented(t, "datcollversion"), "none")

	old.Exec(t, "shop", addRows)
	rows, lsn := ask(allRows), ask("pg_current_wal_lsn()")
	wait.For(t, "the last WAL", func() error {
		if answer, err := followed.runDocumented("pg_last_wal_replay_lsn", "LSN="+lsn, 2); answer != "t\nt" {
			return fmt.Errorf("got %q: %w", answer, err)
		}
		return nil
	})
	// The old cluster is still needed for the dump, so only the follower's way to it goes.
	followed.kubectl("delete", "service/acid-shop")
	old.Exec(t, "shop", "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_replication", cleanUp)
	followed.mustRunDocumented(`"source": null`, "", 2)
	followed.mustRunDocumented("REINDEX", "DATABASE=shop", 2)
	awaitError(t, root, cleanUp, "")
	followed.awaitSQL(root, extensions, "plpgsql")
	followed.awaitSQL(root, "current_setting('default_text_search_config') || current_setting('archive_mode')",
		"pg_catalog.englishoff")
	dumped.mustRunDocumented("--dump", "", 1)
	dumped.awaitSQL(dumped.asBefore("postgres", "old-root", "shop"),
		"current_setting('server_version_num')::int / 10000", "18")

	for _, s := range []shop{followed, dumped} {
		s.awaitRunning()
		for role := range oldPasswords {
			s.kubectl("delete", "secret", zalandoSecret(role))
		}
		s.patch(`{"parameters": {"work_mem": "9MB"}}`)
		s.awaitRunning()
		app := s.asBefore("app_user", "old-app", "shop")
		s.awaitSQL(app, "current_setting('work_mem') || ("+allRows+")", "9MB"+rows)
		awaitError(t, app, addRows, "")
		s.awaitSQL(s.asBefore("books_reader_user", "old-reader", "books"), "TABLE titles", "Kim")
		s.awaitSQL(s.asBefore("by_hand", "old-hand", "shop"), "current_user", "by_hand")
		s.awaitSQL(s.secret("newcomer", "uri"), "current_user", "newcomer")
		for _, role := range []string{"postgres", "app_user"} {
			if s.secret(role, "password") != oldPasswords[role] {
				t.Errorf("the new Secret of %s has another password", role)
			}
		}
	}
}
