//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/howdah-pg/howdah/internal/contract/report"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// runs tells one run of each PostgreSQL container from another.
func (s shop) runs() string {
	return s.get("pods",
		`{range .items[*]}{.metadata.uid} {.status.containerStatuses[?(@.name=="postgres")].containerID}{"\n"}{end}`)
}

func TestRollingUpdate(t *testing.T) {
	s := newShop(t, quickRollout)
	load := s.load()
	uri := s.secret("postgres", "uri")
	before := s.resource().Status
	runs := s.runs()

	// Lowering a limit takes the primary first, and raising one the standbys.
	s.patch(`{"parameters": {"max_connections": 150, "max_locks_per_transaction": 128, "work_mem": null}}`)
	for _, member := range []string{"shop-0", "shop-1", "shop-2"} {
		s.awaitSQL(strings.Replace(uri, "@shop.", "@"+member+".shop-pods.", 1),
			"concat_ws(' ', current_setting('max_connections'), current_setting('max_locks_per_transaction'), "+
				"current_setting('work_mem'))",
			"150 128 4MB")
	}
	s.awaitRunning()
	s.patch(`{"parameters": {"work_mem": "plenty"}}`)
	s.awaitCondition(v1.ConditionStalled, "SettingsRejected")
	s.patch(`{"parameters": {"work_mem": null}}`)
	if after := s.awaitRunning(); after.Term != before.Term || s.runs() != runs {
		t.Error("a change of parameters caused an election, or replaced a pod")
	}

	// This container runs, and its PostgreSQL cannot.
	s.patch(`{"image": "postgres:18"}`)
	wait.For(t, "a member on that image to fail", func() error {
		log, _ := s.try("logs", "-l", "app.kubernetes.io/instance=shop", "-c", "postgres")
		if !strings.Contains(log, "incompatible") {
			return errors.New("none has")
		}
		return nil
	})
	s.patch(`{"image": null}`)
	s.awaitRunning()

	s.patch(`{"resources": {"requests": {"cpu": "1000"}}}`)
	s.awaitCondition(v1.ConditionReplicasReady, "Unschedulable")
	wait.Throughout(t, 3*time.Second, "the rollout to stop at one member", func() error {
		if running := strings.Count(s.get("pods", "{.items[*].status.phase}"), "Running"); running != 2 {
			return fmt.Errorf("%d pods run", running)
		}
		return nil
	})
	s.patch(`{"resources": {"requests": null, "limits": {"memory": "512Mi"}}, ` +
		`"pod": {"runAsUser": 999, "labels": {"team": "shop"}}}`)
	after := s.awaitRunning()
	if after.Term != before.Term+1 || s.get("pods", "{.items[*].metadata.labels.team}") != "shop shop shop" {
		t.Errorf("the term went from %d to %d, or a pod is left", before.Term, after.Term)
	}
	s.awaitSQL(uri, "current_setting('shared_buffers')", "128MB")
	s.awaitEvent("ReplacingPod")
	s.awaitEvent("Switchover")
	load.Verify()
}

func TestOperatorUpgradeKeepsPostgres(t *testing.T) {
	s := newShop(t, quickRollout)
	load := s.load()
	uri := s.secret("postgres", "uri")
	term := s.resource().Status.Term
	runs := s.runs()
	setImage := func(image string) {
		operator(t, "patch", "deployment/howdah-operator", "--type=json", "-p",
			`[{"op": "replace", "path": "/spec/template/spec/containers/0/args/0", `+
				`"value": "--agent-image=`+image+`"}]`)
		operator(t, "rollout", "status", "deployment/howdah-operator", "--timeout=2m")
	}
	began := time.Now().UTC().Format(time.RFC3339Nano)
	setImage("localhost/howdah/agent:next")
	defer setImage("localhost/howdah/agent:dev")
	s.awaitField("pods", `{.items[*].status.initContainerStatuses[?(@.name=="agent")].restartCount}`, "1 1 1")
	if s.awaitRunning().Term != term || s.runs() != runs {
		t.Error("there was an election, or a PostgreSQL container was restarted")
	}
	for _, member := range []string{"shop-0", "shop-1", "shop-2"} {
		s.awaitSQL(strings.Replace(uri, "@shop.", "@"+member+".shop-pods.", 1),
			"pg_postmaster_start_time() < '"+began+"'", "true")
	}
	load.Verify()
}

func TestScale(t *testing.T) {
	t.Parallel()
	s := newShop(t, "  services: {members: {}}\n")
	load := s.load()
	s.kubectl("scale", "postgresql/shop", "--replicas=4")
	s.awaitRunning()
	s.awaitField("postgresql/shop", "{.status.mode}", "strict")
	s.moveLeader("shop-3")
	s.kubectl("scale", "postgresql/shop", "--replicas=1")
	s.awaitLeader("shop-0")
	s.awaitField("pods", "{.items[*].metadata.name}", "shop-0")
	s.awaitField("services", "{.items[*].metadata.name}", "shop shop-0 shop-pods shop-repl")
	s.awaitField("postgresql/shop", "{.status.mode}", "quorum")
	load.Verify()

	s.patch(`{"instances": 2, "hibernate": true}`)
	s.awaitField("pods", "{.items[*].metadata.name}", "")
	s.await("hibernation", func(status v1.PostgresqlStatus) bool { return status.Phase == v1.PhaseHibernated })
	s.awaitField("endpointslice/shop", "{.endpoints[*].addresses}", "")
	s.awaitField("endpoints/shop", "{.subsets}", "")
	s.patch(`{"hibernate": false}`)
	s.awaitRunning()
	load.Verify()
}

func TestDrain(t *testing.T) {
	s := newShop(t, "")
	single := newNamespace(t)
	load, before := s.load(), s.resource().Status
	node := s.nodeOf(before.Leader)
	single.apply(`{apiVersion: howdah.dev/v1, kind: Postgresql, metadata: {name: shop},
		spec: {version: 15, instances: 1, storage: {wal: {}},
  pod: {runAsUser: 1000680000, nodeSelector: {kubernetes.io/hostname: ` + node + `}}}}`)
	single.awaitRunning()
	single.awaitSQL(single.secret("postgres", "uri"), "SELECT count(*) > 0 FROM pg_ls_dir('/howdah/wal/pg_wal')",
		"true")

	defer s.kubectl("uncordon", node)
	s.kubectl("drain", node, "--delete-emptydir-data", "--timeout=2m")
	s.await("another leader", func(status v1.PostgresqlStatus) bool {
		return status.Leader != "" && status.Leader != before.Leader
	})
	s.awaitEvent("Switchover")
	load.Verify()
	// The budget now keeps the other two.
	other := s.nodeOf(s.resource().Status.Leader)
	_, err := s.try("drain", other, "--delete-emptydir-data", "--timeout=3s",
		"--pod-selector=app.kubernetes.io/instance=shop")
	if err == nil {
		t.Error("a second member was evicted")
	}
	s.kubectl("uncordon", node, other)
	s.awaitRunning()
	single.awaitRunning()
	load.Verify()
}

func TestReplaceLostMember(t *testing.T) {
	s := newShop(t, "")
	load, lost := s.load(), s.resource().Status.Leader
	node, claim := s.nodeOf(lost), s.get("pvc/data-"+lost, "{.metadata.uid}")
	// The operator must not be lost with it.
	s.kubectl("cordon", node)
	defer s.kubectl("uncordon", node)
	operator(t, "delete", "pods", "--all")
	killNode(t, node)
	s.await("another leader", func(status v1.PostgresqlStatus) bool {
		return status.Leader != "" && status.Leader != lost
	})
	s.kubectl("annotate", "postgresql/shop", v1.AnnotationReplace+"="+lost)
	// Three members now have two nodes.
	s.await("all members to stream, two of them on one node", func(status v1.PostgresqlStatus) bool {
		isShared := func(n v1.Notice) bool { return n.Reason == string(report.SharedNode) }
		allStream := meta.IsStatusConditionTrue(status.Conditions, v1.ConditionReplicasReady)
		return allStream && slices.ContainsFunc(status.Notices, isShared)
	})
	if s.nodeOf(lost) == node || s.get("pvc/data-"+lost, "{.metadata.uid}") == claim {
		t.Error("the member has its old node or claim")
	}
	load.Verify()
}

func TestDeleteKeepsData(t *testing.T) {
	t.Parallel()
	s := newShop(t, "")
	if s.resource().Status.Leader != "shop-2" {
		s.moveLeader("shop-2")
	}
	load := s.load()
	// shop-0, which alone will be asked back, misses the last commits.
	wait.For(t, "its receiver, for which the agent may still stand in", func() error {
		const freeze = `kill -STOP $(psql -Atc "SELECT pid FROM pg_stat_wal_receiver WHERE status = 'streaming'")`
		_, err := try("", "kubectl", "--namespace="+s.namespace, "exec", "shop-0", "--", "sh", "-c", freeze)
		return err
	})
	s.await("shop-0 to fall behind", func(status v1.PostgresqlStatus) bool { return !status.Members[0].Voter })
	load.AwaitCommits()
	s.deleteResource()

	s.apply(strings.Replace(example(t, ""), "storage: {", "unsafe: {emptyDir: true}\n  storage: {emptyDir: {}, ", 1))
	s.awaitCondition(v1.ConditionStalled, "InvalidSpec")
	s.kubectl("delete", "postgresql/shop")

	// A higher version over the volumes that were kept runs them with their own.
	one := strings.Replace(example(t, "  deletionPolicy: Delete\n"), "instances: 3", "instances: 1", 1)
	s.apply(strings.Replace(one, "version: 15", "version: 18", 1))
	s.await("the old version to serve", func(status v1.PostgresqlStatus) bool {
		return status.Version == 15 && status.Leader != "" && status.Upgrade != nil
	})
	s.apply(one)
	s.awaitLeader("shop-0")
	load.Verify()

	s.kubectl("delete", "postgresql/shop")
	wait.For(t, "everything to go", func() error {
		left := s.kubectl("get", "pods,pvc,secrets,configmaps", "-l", "app.kubernetes.io/instance=shop", "-oname")
		if left != "" {
			return errors.New(left)
		}
		return nil
	})
}
