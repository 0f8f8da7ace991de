//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"filippo.io/age"
	"github.com/jackc/pgx/v5"
	"k8s.io/apimachinery/pkg/api/meta"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/s3test"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// admit gives a namespace the Secrets of a storage.
func (s shop) admit(s3 *s3test.Server) {
	s.applySecret("s3", map[string]string{
		"AWS_ACCESS_KEY_ID":     s3.AccessKey + "\n",
		"AWS_SECRET_ACCESS_KEY": s3.SecretKey,
		"ca.crt":                s3.CA,
	})
}

// stored gives an example that uses the test's storage.
func stored(t testing.TB, name string, s3 *s3test.Server) string {
	return strings.Replace(readExample(t, name), `"https://s3.example.com"`,
		`"`+s3.Endpoint+`", ca: {secretKeyRef: {name: s3}}`, 1)
}

func newBackedUpShop(t *testing.T, edits ...string) (shop, *s3test.Server) {
	t.Parallel()
	s3, s := s3test.Start(t, clientHost), newNamespace(t)
	s.admit(s3)
	s.apply(strings.NewReplacer(edits...).Replace(stored(t, "backup.yaml", s3)))
	s.awaitRunning()
	s.write("CREATE TABLE t (id serial PRIMARY KEY, noise text DEFAULT random())")
	s.awaitCondition(v1.ConditionArchiving, "Restorable")
	return s, s3
}

const (
	addRows = "INSERT INTO t SELECT FROM generate_series(1, 100)"
	allRows = "SELECT string_agg(t::text, E'\n' ORDER BY id) FROM t"
)

func (s shop) write(sql string) { s.t.Helper(); awaitError(s.t, s.secret("app", "uri"), sql, "") }

func (s shop) administer(sql string) {
	s.t.Helper()
	awaitError(s.t, s.secret("postgres", "uri"), sql, "")
}

func (s shop) read(sql string) (answer string) {
	s.t.Helper()
	wait.For(s.t, sql, func() error {
		conn, err := pgx.Connect(s.t.Context(), s.secret("app", "uri"))
		if err != nil {
			return err
		}
		defer conn.Close(s.t.Context())
		return conn.QueryRow(s.t.Context(), "SELECT ("+sql+")::text").Scan(&answer)
	})
	return answer
}

func (s shop) crashLeader() {
	s.t.Helper()
	before := s.awaitRunning()
	s.kubectl("exec", before.Leader, "--", "sh", "-c", "kill -9 $(head -1 /howdah/data/pgdata/postmaster.pid)")
	s.await("another leader", func(status v1.PostgresqlStatus) bool {
		return status.Term > before.Term && status.Phase == v1.PhaseRunning
	})
}

func (s shop) awaitMessage(kind, text string) {
	s.t.Helper()
	s.await(kind+" to say "+text, func(status v1.PostgresqlStatus) bool {
		condition := meta.FindStatusCondition(status.Conditions, kind)
		return condition != nil && strings.Contains(condition.Message, text)
	})
}

func (s shop) awaitMetric(pattern string) {
	s.t.Helper()
	wait.For(s.t, pattern, func() error {
		if text := s.metrics(s.resource().Status.Leader); !regexp.MustCompile(pattern).MatchString(text) {
			return fmt.Errorf("the metrics are %s", text)
		}
		return nil
	})
}

func TestPointInTimeRestore(t *testing.T) {
	t.Parallel()
	s3, s := s3test.Start(t, clientHost), newShop(t, "")
	identity, _ := age.GenerateX25519Identity()
	encrypted := func(manifest string) string {
		return regexp.MustCompile(`(?m)^( +)s3:`).ReplaceAllString(manifest, "${1}encryptionSecret: {name: age}\n$0")
	}
	admit := func(s shop) { s.admit(s3); s.applySecret("age", map[string]string{"key.txt": identity.String()}) }
	started, term := s.read("pg_postmaster_start_time()"), s.resource().Status.Term
	s.write("CREATE TABLE t (id serial PRIMARY KEY, noise text DEFAULT random()); " + addRows)
	admit(s)
	s.apply(strings.Replace(encrypted(stored(t, "backup.yaml", s3)), "  backup:",
		"  parameters: {max_connections: 200}\n  backup:", 1))
	s.awaitCondition(v1.ConditionArchiving, "Restorable")
	name := must(t, readExample(t, "one-backup.yaml"), "kubectl", "--namespace="+s.namespace, "create", "-f-", "-oname")
	s.awaitField(name, "{.status.phase}", "Completed")
	var backup v1.PostgresqlBackup
	_ = json.Unmarshal([]byte(s.kubectl("get", name, "-ojson")), &backup)
	b := backup.Status
	onStandby := b.Member != s.awaitRunning().Leader
	described := b.StoredBytes > 0 && b.SizeBytes >= b.StoredBytes && b.Restorable != nil
	undisturbed := s.read("pg_postmaster_start_time()") == started && s.resource().Status.Term == term
	if !onStandby || !described || !undisturbed {
		t.Errorf("the backup is %+v, or there was a restart or an election", b)
	}

	// The first leader dies with WAL that only its standbys can still send.
	_ = s3.Process.Signal(syscall.SIGSTOP)
	for range 2 {
		s.write(addRows)
		s.administer("SELECT pg_switch_wal(); CHECKPOINT")
	}
	s.crashLeader()
	s.write(addRows)
	_ = s3.Process.Signal(syscall.SIGCONT)
	s.crashLeader()
	s.write(addRows)
	want, target := s.read(allRows), s.read("now()")
	s.write("DELETE FROM t WHERE id % 2 = 0")
	last := s.read(allRows)
	s.patch(`{"hibernate": true}`)
	s.awaitField("pods", "{.items[*].metadata.name}", "")
	s.kubectl("delete", "postgresql,pvc,secrets,configmaps", "--all")

	restore := strings.Replace(encrypted(stored(t, "restore.yaml", s3)), "production", s.namespace, 1)
	early, late := newNamespace(t), newNamespace(t)
	admit(early)
	admit(late)
	early.apply(strings.Replace(restore, "2027", "2001", 1))
	late.apply(strings.Replace(restore, `target: {time: "2027-01-31T09:30:00Z"}`, "", 1) + "  instances: 1\n")
	// Only the bucket is left, and the manifest is applied as it was.
	admit(s)
	s.apply(strings.Replace(encrypted(stored(t, "backup.yaml", s3)), "  users:", "  instances: 1\n  users:", 1))
	s.awaitMessage(v1.ConditionStalled, backup.Status.ID)
	storage, _ := json.Marshal(s.resource().Spec.Backup.Storages[0].Location)
	s.patch(`{"source": {"backup": ` + string(storage) + `}}`)
	s.awaitRunning()
	s.awaitSQL(s.secret("app", "uri"), allRows, last)

	early.awaitMessage(v1.ConditionStalled, "outside what can be restored: archive "+backup.Status.Archive+" has 20")
	early.patch(`{"source": {"backup": {"target": {"time": "` + target + `"}}}}`)
	for restored, rows := range map[shop]string{early: want, late: last} {
		restored.awaitRunning()
		restored.awaitSQL(restored.secret("app", "read-only-uri"), allRows, rows)
		restored.write(addRows)
	}
}

func TestRestoreInPlace(t *testing.T) {
	s, _ := newBackedUpShop(t, "size: 1Gi}", "size: 1Gi, wal: {size: 1Gi}}\n  restore: {sequence: 1}")
	restore := func(sequence int64, target string, phase v1.WorkPhase) string {
		t.Helper()
		s.edit(fmt.Sprintf(`{"op": "replace", "path": "/spec/restore", "value": {"sequence": %d, "target": {%s}}}`,
			sequence, target))
		return s.await("the restore to be "+string(phase), func(status v1.PostgresqlStatus) bool {
			return status.Restore.Sequence == sequence && status.Restore.Phase == phase &&
				status.Phase == v1.PhaseRunning
		}).Restore.Message
	}
	restore(1, "", v1.WorkSkipped)
	s.write(addRows)
	first := s.read(allRows)
	s.administer("SELECT pg_create_restore_point('before')")
	s.write(addRows)
	second, later := s.read(allRows), s.read("now()")
	s.write("DROP TABLE t")
	term := s.resource().Status.Term
	why := restore(2, `"restorePoint": "never"`, v1.WorkFailed)
	if !strings.Contains(why, `restore points are ["before"]`) || s.resource().Status.Term != term {
		t.Errorf("the cluster was disturbed, or the refusal is %q", why)
	}

	load := s.load()
	restore(3, `"restorePoint": "before"`, v1.WorkCompleted)
	s.awaitSQL(s.secret("app", "read-only-uri"), allRows, first)
	// The undo brings back the client's table, with every commit up to the last.
	left := `"archive": "` + s.resource().Status.Restore.PreviousArchive + `"`
	restore(4, left, v1.WorkCompleted)
	load.Verify()
	load.Stop()
	restore(5, left+`, "time": "`+later+`"`, v1.WorkCompleted)
	s.awaitSQL(s.secret("app", "uri"), allRows, second)

	// Neither a revert, nor new pods and a new operator's pass, bring it back.
	s.write(addRows)
	third := s.read(allRows)
	s.patch(`{"restore": {"sequence": 3}}`)
	s.crashLeader()
	s.patch(`{"restore": {"sequence": 5}}`)
	if status := s.awaitRunning(); status.Restore.Phase != v1.WorkCompleted || s.read(allRows) != third {
		t.Errorf("the restore is %+v, or ran again", status.Restore)
	}
	for _, pod := range []string{"shop-0", "shop-1", "shop-2"} {
		wait.For(t, "the old data to go", func() error {
			left := s.kubectl("exec", pod, "--", "ls", "/howdah/data", "/howdah/wal")
			if strings.Contains(left, ".re") {
				return fmt.Errorf("%s has %s", pod, left)
			}
			return nil
		})
	}
}

func TestStandbyCluster(t *testing.T) {
	s, s3 := newBackedUpShop(t, "  users:", "  instances: 2\n  users:")
	s.write(addRows)
	s.patch(`{"users": [{"name": "app"}, {"name": "copier", "replication": true}]}`)
	s.awaitRunning()
	byArchive, byStream := newNamespace(t), newNamespace(t)
	byArchive.admit(s3)
	byArchive.apply(strings.NewReplacer("production", s.namespace, `      target: {time: "2027-01-31T09:30:00Z"}`,
		"    standby: true\n  instances: 2").Replace(stored(t, "restore.yaml", s3)))
	byStream.applySecret("origin", map[string]string{
		"username": "copier",
		"password": s.secret("copier", "password"),
		"ca.crt":   s.secret("copier", "ca.crt"),
	})
	byStream.apply(example(t,
		strings.ReplaceAll("  source: {standby: true, server: {host: shop."+s.namespace+".svc, "+
			"username: KEY, password: KEY, ca: KEY}}\n",
			"KEY", "{secretKeyRef: {name: origin}}")))
	standbys := []shop{byArchive, byStream}
	follows := func(standby shop, rows string) {
		t.Helper()
		standby.awaitSQL(strings.Replace(s.secret("app", "uri"), s.namespace, standby.namespace, 1),
			"pg_is_in_recovery() || ("+allRows+")", "true"+rows)
	}
	for _, standby := range standbys {
		standby.awaitRunning()
		standby.awaitCondition(v1.ConditionReady, "Following")
	}
	// Both the source and a standby cluster change their leaders.
	s.moveLeader(map[bool]string{true: "shop-1", false: "shop-0"}[s.resource().Status.Leader == "shop-0"])
	byStream.kubectl("delete", "pod", byStream.resource().Status.Leader)
	s.write(addRows)
	s.administer("SELECT pg_switch_wal()")
	for _, standby := range standbys {
		follows(standby, s.read(allRows))
	}
	byStream.awaitRunning()
	s.write(addRows)
	want := s.read(allRows)
	follows(byStream, want)

	// The proof of the demotion comes through the archive. The other standby cluster goes on following.
	byArchive.patch(`{"source": {"standby": false}}`)
	const login = `{"secretKeyRef": {"name": "shop.copier"}}`
	byArchive.patch(`{"users": [{"name": "app"}, {"name": "copier", "replication": true, ` +
		`"passwordSecret": {"name": "copier"}}]}`)
	byArchive.applySecret("copier", map[string]string{"password": s.secret("copier", "password")})
	s.patch(`{"source": {"standby": true, "server": {"host": "shop.` + byArchive.namespace + `.svc", ` +
		`"username": ` + login + `, "password": ` + login + `}}}`)
	byArchive.awaitCondition(v1.ConditionReady, "Serving")
	byArchive.awaitRunning()
	byArchive.awaitSQL(byArchive.secret("app", "read-only-uri"), allRows, want)
	byArchive.write(addRows)
	wait.For(t, "the rows to come by way of the demoted cluster", func() error {
		rows, err := byStream.try("exec", "shop-0", "--", "psql", "-d", "shop", "-Atc", allRows)
		if rows != byArchive.read(allRows) {
			return fmt.Errorf("they differ: %w", err)
		}
		return nil
	})
}

func TestRestoreDrill(t *testing.T) {
	s, s3 := newBackedUpShop(t, "  users:", "  instances: 1\n  users:", "version: 15", "version: 18", "age: 30d",
		"count: 1")
	s.write(addRows)
	s.administer("SELECT pg_switch_wal()")
	s.patch(`{"backup": {"drill": {"cron": "@every 8s", "query": "SELECT count(*) = 100 FROM t"}}}`)
	s.awaitCondition(v1.ConditionDrillPassed, "Restored")
	s.awaitMetric(`howdah_drill_last_success_timestamp_seconds\S+ 1\.\d+e\+09`)
	s.awaitMetric(`howdah_drill_duration_seconds\S+ [1-9]`)

	piece := s3.Find(t, "base.tar.00000001")[0]
	s3.Damage(t, piece)
	s.awaitMessage(v1.ConditionDrillPassed, piece+" is damaged")
	s.awaitEvent("DrillFailed")
	// A schedule's next backup is whole, and then retention takes the damaged one.
	s.patch(`{"backup": {"schedules": [{"cron": "@every 10s"}]}}`)
	s.awaitCondition(v1.ConditionDrillPassed, "Restored")
	wait.For(t, "the first backup to go", func() error {
		if len(s3.Find(t, piece)) > 0 {
			return os.ErrExist
		}
		return nil
	})
	s.patch(`{"backup": {"schedules": null, "drill": {"query": "SELECT false"}}}`)
	s.awaitMessage(v1.ConditionDrillPassed, "the query gave false")
}

func TestAStorageOutageLosesNoWALUnlessAllowed(t *testing.T) {
	s, s3 := newBackedUpShop(t, "  users:", "  instances: 1\n  users:", "size: 1Gi", "size: 256Mi")
	first := s.resource().Status.Storages[0].Restorable.From
	pileUp := func() {
		s.applySecret("s3",
			map[string]string{"AWS_SECRET_ACCESS_KEY": "wrong", "AWS_ACCESS_KEY_ID": s3.AccessKey, "ca.crt": s3.CA})
		s.awaitCondition(v1.ConditionArchiving, "StorageFailing")
		s.awaitMetric(`howdah_archive_failing\S+ 1`)
		for range 7 {
			s.write(addRows)
			s.administer("SELECT pg_switch_wal(); CHECKPOINT")
		}
	}
	pileUp()
	s.awaitEvent("VolumeFilling")
	s.admit(s3)
	s.awaitCondition(v1.ConditionArchiving, "Restorable")
	if from := s.resource().Status.Storages[0].Restorable.From; !from.Equal(&first) {
		t.Errorf("the range went from %s to %s", first, from)
	}
	s.patch(`{"unsafe": {"dropUnarchivedWAL": true}}`)
	s.awaitRunning()
	pileUp()
	s.admit(s3)
	s.await("a new range", func(status v1.PostgresqlStatus) bool {
		return status.Storages[0].Restorable != nil && status.Storages[0].Restorable.From.After(first.Time)
	})
}

func TestImportIntoALaterVersionAndBackUpToAVolume(t *testing.T) {
	t.Parallel()
	s := newNamespace(t)
	s.apply(strings.NewReplacer(
		"metadata: {name: shop}",
		"metadata: {name: old}",
		"instances: 3",
		"instances: 1",
	).Replace(example(t, "")))
	s.kubectl("wait", "postgresql/old", "--for=condition=Ready", "--timeout=2m")
	awaitError(t, s.kubectl("get", "secret/old.app", "-o", "go-template={{.data.uri | base64decode}}"),
		"CREATE TABLE t AS SELECT 1 AS id", "")
	s.apply("{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: vault}, " +
		"spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}")
	s.apply(strings.NewReplacer("version: 15", "version: 18", "instances: 3", "instances: 1").Replace(example(t,
		"  source: {cluster: old, import: {}}\n"+
			"  backup: {storages: [{name: disk, volume: {claimName: vault}}], "+
			"drill: {cron: '@yearly', query: SELECT id = 1 FROM t}}\n")))
	s.awaitRunning()
	s.awaitSQL(s.secret("app", "uri"), "SELECT id || ' ' || current_setting('server_version_num')::int / 10000 FROM t",
		"1 18")
	s.awaitCondition(v1.ConditionDrillPassed, "Restored")
	s.kubectl("delete", "postgresql/old", "secret/old.postgres")
	s.patch(`{"parameters": {"work_mem": "9MB"}}`)
	s.awaitRunning()
}
