//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/etcdtest"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestResourceBecomesCluster(t *testing.T) {
	t.Parallel()
	s := newNamespace(t)
	s.kubectl("create", "secret", "generic", "shop.app", "--from-literal=password=it's m!ne:/@?")
	s.apply(example(t, ""))
	s.kubectl("wait", "postgresql/shop", "--for=condition=Ready", "--timeout=2m")
	uri := s.secret("app", "uri")
	s.awaitSQL(uri,
		"format('%s %s %s %s %s', current_user, current_database(), current_setting('max_connections'), "+
			"current_setting('jit'), current_setting('work_mem'))",
		"app shop 200 off 8MB")
	s.awaitSQL(s.secret("postgres", "uri"), "current_setting('is_superuser')", "on")
	password, dbname := s.secret("app", "password"), s.secret("app", "dbname")
	if password != "it's m!ne:/@?" || dbname != "shop" {
		t.Errorf("the Secret has the password %q and the database %q", password, dbname)
	}

	status := s.awaitRunning()
	table := s.kubectl("get", "postgresql")
	if !strings.Contains(table, status.Leader) || !strings.Contains(table, "lag=0") {
		t.Errorf("kubectl get shows:\n%s", table)
	}
	nodes := slices.Compact(slices.Sorted(strings.FieldsSeq(s.get("postgresql/shop", "{.status.members[*].node}"))))
	if len(nodes) != 3 {
		t.Errorf("the members are on %v", nodes)
	}
	ip := s.get("pod/"+status.Leader, "{.status.podIP}")
	s.awaitField("endpoints/shop", "{.subsets[*].addresses[*].ip}", ip)
	s.awaitField("endpointslice/shop", "{.endpoints[*].addresses[*]}", ip)
	s.awaitSQL(s.verified("shop-repl."+s.namespace+".svc", s.secret("app", "ca.crt")), "pg_is_in_recovery()", "true")
	if metrics := s.metrics(status.Leader); !strings.Contains(metrics, `postgresql="shop",role="primary"} 1`) {
		t.Errorf("the leader's metrics are:\n%s", metrics)
	}

	// The pods reach their own cluster's objects, and the database none.
	for object, want := range map[string]string{
		"secret/shop-desired":    "yes",
		"secret/shop.app":        "no",
		"secret/shop-keys":       "no",
		"configmap/other-record": "no",
	} {
		got, _ := s.try("auth", "can-i", "get", object, "--as=system:serviceaccount:"+s.namespace+":shop")
		if got != want {
			t.Errorf("may the pods get %s: %s", object, got)
		}
	}
	found := s.kubectl("exec", status.Leader, "--", "sh", "-c",
		"ls /var/run/secrets /howdah/agent 2>/dev/null; psql -Atc 'SELECT 1'")
	if found != "1" {
		t.Errorf("PostgreSQL's container has %q", found)
	}

	s.kubectl("patch", "secret/shop.app", "-p", `{"stringData": {"password": "second"}}`)
	s.awaitSQL("postgres://app:second@shop."+s.namespace+".svc/shop", "current_user", "app")
}

func TestEmptySpecWorks(t *testing.T) {
	t.Parallel()
	s := newNamespace(t)
	s.apply("{apiVersion: howdah.dev/v1, kind: Postgresql, metadata: {name: shop}, spec: {}}")
	s.awaitRunning()
	s.awaitSQL(s.secret("postgres", "uri"),
		"left(current_setting('server_version_num'), 2) || (SELECT count(*) FROM pg_stat_replication)", "182")
}

func TestFailoverOnNodeLoss(t *testing.T) {
	s := newShop(t, "")
	load, old := s.load(), s.resource().Status.Leader
	operator(t, "scale", "deployment/howdah-operator", "--replicas=0")
	operator(t, "wait", "--for=delete", "pods", "--all", "--timeout=1m")
	resume := func() { operator(t, "scale", "deployment/howdah-operator", "--replicas=1") }
	defer resume()

	restore := killNode(t, s.nodeOf(old))
	load.Verify()
	leader := s.get("endpointslice/shop", "{.endpoints[0].targetRef.name}")
	if leader == old {
		t.Fatal("the Service still points at the lost member")
	}
	s.awaitField("endpoints/shop", "{.subsets[*].addresses[*].targetRef.name}", leader)
	restore()
	s.awaitSQL(s.secret("postgres", "uri"), "SELECT count(*) FROM pg_stat_replication WHERE sync_state = 'quorum'", "2")
	resume()
	s.awaitLeader(leader)
	s.awaitEvent("Failover")
	load.Verify()
}

func TestEtcdStore(t *testing.T) {
	etcd := etcdtest.StartWith(t, etcdtest.Options{Host: clientHost, Secure: true})
	access, s := etcd.Config("/"), newNamespace(t)
	s.apply(example(t,
		fmt.Sprintf("  store: {etcd: {endpoints: [%q], credentialsSecret: etcd, tlsSecret: etcd}}\n", etcd.URL)))
	s.awaitCondition(v1.ConditionStalled, "WaitingForSecret")
	s.applySecret("etcd", map[string]string{
		"username": access.Login.Name,
		"password": access.Login.Password,
		"ca.crt":   access.TLS.CA,
		"tls.crt":  access.TLS.Cert,
		"tls.key":  access.TLS.Key,
	})
	before, load := s.awaitRunning(), s.load()
	if record := s.get("configmap/shop-record", "{.data}"); record != "" {
		t.Errorf("the record is in Kubernetes: %s", record)
	}
	s.kubectl("exec", before.Leader, "--", "sh", "-c", "kill -KILL $(head -1 /howdah/data/pgdata/postmaster.pid)")
	s.await("another leader", func(status v1.PostgresqlStatus) bool {
		return status.Term > before.Term && status.Phase == v1.PhaseRunning
	})
	load.Verify()
}

func TestDriftIsRepaired(t *testing.T) {
	t.Parallel()
	s := newShop(t, "")
	load, leader := s.load(), s.resource().Status.Leader
	for _, object := range []string{
		"service/shop-repl",
		"endpoints/shop",
		"endpointslice/shop",
		"pdb/shop",
		"secret/shop-desired",
		"secret/shop.postgres",
		"configmap/shop-reports",
		"configmap/shop-members",
		"rolebinding/shop",
	} {
		s.kubectl("delete", object)
		s.awaitField(object, "{.metadata.labels.app\\.kubernetes\\.io/instance}", "shop")
	}
	s.awaitField("endpoints/shop", "{.subsets[*].addresses[*].targetRef.name}", leader)
	s.awaitSQL(s.secret("postgres", "uri"), "current_user", "postgres")
	s.kubectl("patch", "endpointslice/shop", "--type=merge", "-p", `{"endpoints": [{"addresses": ["10.202.9.9"]}]}`)
	s.awaitField("endpointslice/shop", "{.endpoints[*].targetRef.name}", leader)
	s.kubectl("scale", "statefulset/shop", "--replicas=4")
	s.awaitField("statefulset/shop", "{.spec.replicas}", "3")

	term := s.awaitRunning().Term
	s.kubectl("delete", "configmap/shop-record")
	s.await("the record to be rebuilt", func(status v1.PostgresqlStatus) bool {
		return status.Term > term && status.Phase == v1.PhaseRunning
	})
	load.Verify()

	uid := s.get("pod/shop-0", "{.metadata.uid}")
	s.kubectl("delete", "statefulset/shop", "--wait=false")
	s.await("the loss to show", func(status v1.PostgresqlStatus) bool {
		return !meta.IsStatusConditionTrue(status.Conditions, v1.ConditionReplicasReady)
	})
	wait.For(t, "new pods", func() error {
		if now, err := s.try("get", "pod/shop-0", "-o", "jsonpath={.metadata.uid}"); err != nil || now == uid {
			return fmt.Errorf("shop-0 is %s: %w", now, err)
		}
		return nil
	})
	s.awaitRunning()
	load.Verify()
}

func TestUnsafeStorage(t *testing.T) {
	t.Parallel()
	for _, node := range []string{"node1", "node2", "node3"} {
		rig(t, "on", node, "install", "-d", "-m", "1777", "/var/lib/host-path")
	}
	var shops []shop
	for _, spec := range []string{
		"storage: {emptyDir: {}}, unsafe: {emptyDir: true}",
		"storage: {hostPath: {path: /var/lib/host-path}}, unsafe: {hostPath: true}",
	} {
		s := newNamespace(t)
		s.kubectl("label", "--overwrite", "namespace", s.namespace, "pod-security.kubernetes.io/enforce=privileged")
		s.apply("{apiVersion: howdah.dev/v1, kind: Postgresql, metadata: {name: shop}, " +
			"spec: {version: 15, instances: 2, " + spec + "}}")
		shops = append(shops, s)
	}
	for _, s := range shops {
		before := s.awaitRunning()
		load := lab.StartLoad(t, s.secret("postgres", "uri"))
		s.kubectl("delete", "pod", before.Leader)
		s.await("another leader", func(status v1.PostgresqlStatus) bool {
			return status.Term > before.Term && status.Phase == v1.PhaseRunning
		})
		load.Verify()
		s.awaitField("pvc", "{.items[*].metadata.name}", "")
	}
}
