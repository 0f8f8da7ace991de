//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/pki"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// clientHost is the address of the rig's host on which the tests run.
const clientHost = "10.201.0.2"

// startManaged starts a server as a managed service offers it.
func startManaged(t *testing.T, binDir string, authority pki.Pair, names ...string) *pgtest.Server {
	pair, err := pki.Issue(authority, pki.Subject{Hosts: names}, time.Now(), time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	server := pgtest.Start(t, binDir, "listen_addresses="+clientHost, "log_statement=all")
	for name, content := range map[string]string{
		"server.crt":  pair.Cert,
		"server.key":  pair.Key,
		"pg_hba.conf": "local all all trust\nhostssl all all all scram-sha-256\n",
	} {
		path := filepath.Join(server.DataDir, name)
		err := os.WriteFile(path, []byte(content), 0o640)
		if err != nil || os.Chown(path, 0, 65534) != nil || os.Chmod(path, 0o640) != nil {
			t.Fatal(path, err)
		}
	}
	server.Exec(t, "postgres", "CREATE ROLE admin LOGIN CREATEROLE CREATEDB PASSWORD 'let me in'",
		"ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()")
	return server
}

func TestExternalServer(t *testing.T) {
	t.Parallel()
	// This one accepts connections and never answers.
	silent, err := net.Listen("tcp", clientHost+":0")
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	for _, binDir := range pgtest.BinDirs() {
		t.Run(fmt.Sprint(pgtest.Major(t, binDir)), func(t *testing.T) {
			s := newNamespace(t)
			authority, err := pki.NewCA("provider", time.Now(), time.Hour)
			if err != nil {
				t.Fatal(err)
			}
			name := "provider." + s.namespace + ".svc"
			server := startManaged(t, binDir, authority, clientHost, name)
			manifest := strings.Replace(readExample(t, "external.yaml"), "db.example.com",
				fmt.Sprintf("%s\n    port: %d", clientHost, silent.Addr().(*net.TCPAddr).Port), 1)
			s.apply(manifest)
			s.awaitCondition(v1.ConditionStalled, "WaitingForSecret")
			s.applySecret("db-admin", map[string]string{"username": "admin", "password": "let me in"})
			s.kubectl("create", "configmap", "db-ca", "--from-literal=ca.crt="+authority.Cert)
			s.awaitCondition(v1.ConditionReady, "ConnectionFailed")
			for i := range 10 {
				s.apply(strings.Replace(manifest, "{name: shop}", fmt.Sprintf("{name: hung%d}", i), 1))
			}

			s.patch(fmt.Sprintf(`{"external": {"port": %d}, "users": [{"name": "app"}, `+
				`{"name": "viewer", "memberOf": ["shop_reader"]}]}`,
				server.Port))
			s.kubectl("wait", "postgresql/shop", "--for=jsonpath={.status.phase}=Running", "--timeout=2m")
			first := s.secret("app", "uri")
			awaitError(t, first, "CREATE TABLE orders AS SELECT 1 AS id", "")
			s.awaitSQL(s.secret("viewer", "uri"), "TABLE orders", "1")
			s.awaitField("statefulsets,pods", "{.items[*].metadata.name}", "")

			// The host becomes a short name, and a password that was changed by hand is put back.
			s.apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: provider}, spec: {clusterIP: None}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice,
  metadata: {name: provider, labels: {kubernetes.io/service-name: provider}},
  addressType: IPv4, endpoints: [{addresses: [%s]}], ports: [{port: %d}]}`, clientHost, server.Port))
			s.patch(`{"external": {"host": "` + name + `"}}`)
			s.awaitField("service/shop", "{.spec.externalName}", name+".cluster.local")
			s.awaitRunning()
			server.Exec(t, "postgres", "ALTER ROLE viewer PASSWORD 'by hand'")
			admit := func(users string) {
				server.Exec(t, "postgres",
					"COPY (VALUES ('local all all trust'), "+
						"('hostssl all "+users+" all scram-sha-256')) TO '"+server.DataDir+"/rules'")
				if err := os.Rename(server.DataDir+"/rules", server.DataDir+"/pg_hba.conf"); err != nil {
					t.Fatal(err)
				}
				server.Exec(t, "postgres", "SELECT pg_reload_conf()")
			}
			admit("admin,app,viewer")
			s.kubectl("annotate", "postgresql/shop", v1.AnnotationRotate+"=app")
			s.await("the rotation to wait", func(status v1.PostgresqlStatus) bool {
				return len(status.UserFailures) == 1 && strings.Contains(status.UserFailures[0].Message, "pg_hba.conf")
			})
			admit("all")
			s.awaitEvent("Rotated")
			for _, uri := range []string{first, s.secret("app", "uri"), s.secret("viewer", "uri")} {
				s.awaitSQL(uri, "TABLE orders", "1")
			}
			if strings.Contains(server.Log(t), s.secret("app", "password")) {
				t.Error("a clear password reached the server")
			}

			other, _ := pki.NewCA("another", time.Now(), time.Hour)
			s.apply(fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: db-ca}, data: {ca.crt: %q}}",
				other.Cert))
			s.awaitCondition(v1.ConditionReady, "ConnectionFailed")
		})
	}
}
