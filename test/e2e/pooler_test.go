//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// pgbench runs its usual transactions through the pooler until the returned function
// is called. That fails the test if one has failed, and gives the longest.
func (s shop) pgbench() (finish func() time.Duration) {
	uri := s.secret("app", "pooler-uri")
	s.awaitSQL(uri+unprepared, "current_user", "app")
	must(s.t, "", filepath.Join(pgtest.Newest(s.t), "pgbench"), "--initialize", "--quiet", uri)
	return s.pgbenchAgain()
}

// pgbenchAgain is pgbench on the tables of an earlier run, and so runs no DDL.
func (s shop) pgbenchAgain() (finish func() time.Duration) {
	program := filepath.Join(pgtest.Newest(s.t), "pgbench")
	uri := s.secret("app", "pooler-uri")
	dir := s.t.TempDir()
	s.write("TRUNCATE pgbench_history")
	var output strings.Builder
	command := exec.CommandContext(s.t.Context(), program, "--no-vacuum", "--client=4", "--rate=100", "--time=3000",
		"--log", uri)
	command.Dir = dir
	command.Stdout = &output
	command.Stderr = &output
	if err := command.Start(); err != nil {
		s.t.Fatal(err)
	}
	s.awaitSQL(uri+unprepared, "SELECT count(*) > 100 FROM pgbench_history", "true")
	return func() (longest time.Duration) {
		// This is the signal of its own timer.
		_ = command.Process.Signal(syscall.SIGALRM)
		err := command.Wait()
		if err != nil || !strings.Contains(output.String(), "number of failed transactions: 0 ") {
			s.t.Fatalf("pgbench: %v\n%s", err, &output)
		}
		log, _ := os.ReadFile(filepath.Join(dir, fmt.Sprint("pgbench_log.", command.Process.Pid)))
		for line := range strings.Lines(string(log)) {
			// Its time counts from when it was due, and the last field says how late it was sent.
			fields := strings.Fields(line)
			took, _ := strconv.Atoi(fields[2])
			late, _ := strconv.Atoi(fields[len(fields)-1])
			longest = max(longest, time.Duration(took-late)*time.Microsecond)
		}
		s.awaitSQL(uri+unprepared, "SELECT count(*) FROM pgbench_history",
			strconv.Itoa(strings.Count(string(log), "\n")))
		return longest
	}
}

// unprepared lets pgx work in transaction mode with the rig's PgBouncer, which is older than 1.21.
const unprepared = "&default_query_exec_mode=exec"

// switchOver rests after each request. Polling with kubectl would take a processor from the cluster.
func (s shop) switchOver(times int, rest time.Duration) {
	for range times {
		before := s.awaitRunning()
		s.kubectl("annotate", "--overwrite", "postgresql/shop",
			fmt.Sprint(v1.AnnotationSwitchover, "=any/", before.Term))
		time.Sleep(rest)
		s.await("another leader", func(status v1.PostgresqlStatus) bool {
			return status.Leader != before.Leader && status.Phase == v1.PhaseRunning
		})
	}
}

func (s shop) roll(label string) {
	s.patch(`{"rollout": {"provingTime": "1s"}, "pod": {"labels": {"rolled": "` + label + `"}}}`)
	s.kubectl("wait", "postgresql/shop",
		fmt.Sprint("--for=jsonpath={.status.observedGeneration}=", s.resource().Generation), "--timeout=2m")
	s.kubectl("wait", "postgresql/shop", "--for=jsonpath={.status.phase}=Running", "--timeout=5m")
	s.awaitRunning()
	s.awaitField("pods", "{.items[*].metadata.labels.rolled}", label+" "+label+" "+label)
}

func TestSwitchoverWithoutClientErrors(t *testing.T) {
	// The timers leave room for a machine that is starved.
	s := newShop(t,
		"  pooler: {drainTimeout: 15s, replicas: {instances: 1}}\n"+
			"  failover: {failureTimeout: 10s, leaseDuration: 30s}\n")
	finish := s.pgbench()
	s.switchOver(20, time.Second)
	s.roll("once")
	node := s.nodeOf(s.resource().Status.Leader)
	defer s.kubectl("uncordon", node)
	s.kubectl("drain", node, "--delete-emptydir-data", "--timeout=2m",
		"--pod-selector=app.kubernetes.io/component=postgres")
	s.kubectl("uncordon", node)
	s.awaitField("statefulset/shop", "{.status.readyReplicas}", "3")
	s.awaitRunning()
	started := s.secret("postgres", "uri")
	before := time.Now()
	s.kubectl("annotate", "postgresql/shop", v1.AnnotationRestart+"="+v1.AllMembers)
	s.awaitSQL(started, fmt.Sprintf("pg_postmaster_start_time() > to_timestamp(%d / 1000.0)", before.UnixMilli()),
		"true")
	s.awaitRunning()

	// A password and a certificate are replaced under the clients that are connected.
	address := s.get("service/shop-pooler", "{.spec.clusterIP}")
	s.patch(`{"tls": {"extraNames": ["` + address + `"]}}`)
	s.kubectl("annotate", "postgresql/shop", v1.AnnotationRotate+"=app")
	s.awaitEvent("Rotated")
	s.awaitSQL(s.secret("app", "pooler-uri")+unprepared, "format('%s %s', current_user, session_user)",
		"app howdah_twin_app")
	s.awaitSQL(
		strings.Replace(s.verified(address, s.secret("app", "ca.crt")), "app:", "howdah_twin_app:", 1)+unprepared,
		"current_user",
		"app",
	)
	t.Log("the longest transaction took", finish())

	s.awaitSQL(s.secret("app", "pooler-read-only-uri")+unprepared, "pg_is_in_recovery()", "true")
	pods := strings.Fields(
		s.kubectl("get", "pods", "-l", "howdah.dev/pool=primary", "-o", "jsonpath={.items[*].metadata.name}"),
	)
	metrics := s.metrics(pods[0]) + s.metrics(pods[1])
	if !strings.Contains(metrics, `howdah_pooler_transactions_total{database="shop"`) {
		t.Errorf("the metrics are:\n%s", metrics)
	}
	must(t, s.metrics(pods[0])+"\n", "promtool", "check", "metrics")

	s.kubectl("exec", s.resource().Status.Leader, "--", "sh", "-c",
		"kill -KILL $(head -1 /howdah/data/pgdata/postmaster.pid)")
	wait.For(t, "a write after the crash", func() error {
		return execute(s.secret("app", "pooler-uri")+unprepared, "DELETE FROM pgbench_history")
	})
	s.patch(`{"pooler": null}`)
	s.awaitField("deployments", "{.items[*].metadata.name}", "")
}

// BenchmarkPooler measures the longest transaction through the pooler.
func BenchmarkPooler(b *testing.B) {
	s := newShop(b, "  pooler: {}\n")
	finish := s.pgbench()
	s.switchOver(20, 4*time.Second)
	fmt.Printf("The longest delay across 20 switchovers: %.2f s\n", finish().Seconds())
	finish = s.pgbench()
	s.roll("once")
	fmt.Printf("The longest delay across a rolling update: %.2f s\n", finish().Seconds())

	// A crash fails the transactions that are running, which pgbench does not survive.
	load := lab.StartLoad(b, s.secret("app", "pooler-uri")+unprepared)
	for range 5 {
		before := s.awaitRunning()
		s.kubectl("exec", before.Leader, "--", "sh", "-c", killPostmaster)
		time.Sleep(4 * time.Second)
		s.awaitTermAfter(before.Term)
		load.AwaitCommits()
	}
	fmt.Printf("The longest gap between commits across 5 crashes: %.2f s\n", load.TakeLongestGap().Seconds())
}
