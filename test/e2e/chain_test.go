//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
	"github.com/howdah-pg/howdah/test/support/cloudtest"
	"github.com/howdah-pg/howdah/test/support/s3test"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// addLarge makes a table of some 45 MB.
func addLarge(name string) string {
	return fmt.Sprintf(`CREATE TABLE %s AS SELECT i AS id, md5(i::text) || md5((-i)::text) || repeat(' ', 300) AS noise
		FROM generate_series(1, 100000) i`, name)
}

// digestOf stands for every row of some tables.
func digestOf(tables ...string) string {
	var parts []string
	for _, table := range tables {
		parts = append(parts, fmt.Sprintf(
			"(SELECT count(*) || ' ' || coalesce(md5(string_agg(md5(x::text), '' ORDER BY id)), '') FROM %s x)", table))
	}
	return strings.Join(parts, " || ', ' || ")
}

func (s shop) askBackup(spec string) (name string) {
	s.t.Helper()
	manifest := "{apiVersion: howdah.dev/v1, kind: PostgresqlBackup, metadata: {generateName: b-}, " +
		"spec: {cluster: shop, " + spec + "}}"
	return must(s.t, manifest, "kubectl", "--namespace="+s.namespace, "create", "-f-", "-oname")
}

func (s shop) awaitBackup(name string, check func(v1.PostgresqlBackupStatus) bool) v1.PostgresqlBackupStatus {
	s.t.Helper()
	var backup v1.PostgresqlBackup
	wait.For(s.t, name, func() error {
		backup = v1.PostgresqlBackup{}
		_ = json.Unmarshal([]byte(s.kubectl("get", name, "-ojson")), &backup)
		if backup.Status.Phase == v1.WorkFailed {
			s.t.Fatal(backup.Status.Message)
		}
		if !check(backup.Status) {
			return fmt.Errorf("it is %+v", backup.Status)
		}
		return nil
	})
	return backup.Status
}

func completed(status v1.PostgresqlBackupStatus) bool { return status.Phase == v1.WorkCompleted }

// archiveAll returns once the storage has every commit.
func (s shop) archiveAll() {
	s.t.Helper()
	s.administer("SELECT pg_logical_emit_message(true, '', ''); SELECT pg_switch_wal()")
	end := s.read("pg_current_wal_lsn() - 100")
	s.awaitSQL(s.secret("app", "uri"), "SELECT bool_and(restart_lsn > '"+end+"') FROM pg_replication_slots "+
		"WHERE starts_with(slot_name, 'howdah__archive')", "true")
}

// restoreElsewhere makes a cluster of one from a storage, whose Secrets admit gives it.
func (s shop) restoreElsewhere(location v1.Location, admit func(shop)) shop {
	restored := newNamespace(s.t)
	admit(restored)
	source, _ := json.Marshal(v1.BackupSource{Location: location, Namespace: s.namespace})
	restored.apply(strings.Replace(example(s.t, "  source: {backup: "+string(source)+"}\n"),
		"instances: 3", "instances: 1", 1))
	return restored
}

func TestBackupOfABusyDatabase(t *testing.T) {
	t.Parallel()
	const volume = 512 << 20
	s3, s := s3test.Start(t, clientHost), newNamespace(t)
	gate := s3.Gate(t)
	s3.Endpoint = gate.Endpoint
	s.admit(s3)
	s.apply(strings.Replace(stored(t, "backup.yaml", s3), "size: 1Gi", "size: 512Mi", 1))
	s.awaitRunning()
	s.write(addLarge("a") + ";" + addLarge("b"))
	s.awaitCondition(v1.ConditionArchiving, "Restorable")
	load := s.load()

	// The backup is held at one piece, while the WAL goes on into the storage.
	isHeld := func(r *http.Request) bool { return path.Base(r.URL.Path) == "base.tar.00000008.zst" }
	gate.Set(func(r *http.Request) int {
		if isHeld(r) {
			return http.StatusServiceUnavailable
		}
		return 0
	})
	name := s.askBackup("type: Full")
	member := s.awaitBackup(name, func(b v1.PostgresqlBackupStatus) bool {
		return strings.Contains(b.Message, "waiting for the storage")
	}).Member
	for id := range volume>>24 + 4 {
		s.administer("SELECT pg_logical_emit_message(true, '', repeat('x', 15000000)); " +
			"SELECT pg_switch_wal(); CHECKPOINT")
		s.write(fmt.Sprint("UPDATE a SET noise = 'later' WHERE id = ", id))
	}
	s.archiveAll()

	// Then the whole storage is away, its Secret is renewed, and another member is elected.
	gate.Set(s3test.Away)
	s.awaitCondition(v1.ConditionArchiving, "StorageFailing")
	s.applySecret("s3", map[string]string{
		"AWS_ACCESS_KEY_ID": s3.SecondAccessKey, "AWS_SECRET_ACCESS_KEY": s3.SecretKey, "ca.crt": s3.CA,
	})
	for _, other := range []string{"shop-0", "shop-1", "shop-2"} {
		if other != member && other != s.resource().Status.Leader {
			s.moveLeader(other)
			break
		}
	}
	gate.Set(func(r *http.Request) int {
		if strings.Contains(r.Header.Get("Authorization"), "="+s3.AccessKey+"/") {
			return http.StatusForbidden
		}
		return 0
	})
	backup := s.awaitBackup(name, completed)
	if restarts := s3.Find(t, "/changes.tar"); backup.Member != member || len(restarts) > 0 {
		t.Errorf("the backup is %+v, and has begun again with %q", backup, restarts)
	}
	load.Verify()
	load.Stop()
	s.archiveAll()
	want := s.read(digestOf("a", "b"))

	// The restore's replay is stopped for a while, and must not be sent the whole archive meanwhile.
	var fetched atomic.Int32
	var hold atomic.Bool
	hold.Store(true)
	gate.Set(func(r *http.Request) int {
		if r.Method != http.MethodGet || !strings.Contains(r.URL.Path, "/wal/0") {
			return 0
		}
		if hold.Load() {
			return http.StatusServiceUnavailable
		}
		fetched.Add(1)
		return 0
	})
	restored := s.restoreElsewhere(s.resource().Spec.Backup.Storages[0].Location, func(s shop) { s.admit(s3) })
	signalReplay := func(signal string) {
		wait.For(t, "the replay", func() error {
			_, err := restored.try("exec", "shop-0", "--", "sh", "-c",
				"kill -"+signal+" $(grep -l '^postgres: startup' /proc/[0-9]*/cmdline | cut -d/ -f3)")
			return err
		})
	}
	signalReplay("STOP")
	hold.Store(false)
	wait.For(t, "some WAL", func() error {
		if fetched.Load() < 6 {
			return fmt.Errorf("%d segments have been fetched", fetched.Load())
		}
		return nil
	})
	wait.Throughout(t, 15*time.Second, "the restore to wait for its replay", func() error {
		if fetched.Load() > 16 {
			return fmt.Errorf("%d segments have been fetched", fetched.Load())
		}
		return nil
	})
	signalReplay("CONT")
	restored.awaitRunning()
	restored.awaitSQL(restored.secret("app", "uri"), digestOf("a", "b"), want)
	if fetched.Load() < volume>>24 {
		t.Errorf("the restore took only %d segments", fetched.Load())
	}
}

func TestIncrementalChainRestores(t *testing.T) {
	s, s3 := newBackedUpShop(t)
	s.write(addLarge("large") + "; CREATE TABLE remade AS SELECT generate_series(1, 50000) id;" +
		"CREATE TABLE truncated AS TABLE remade")
	s.write("VACUUM large")
	s.administer("SELECT pg_switch_wal(); CHECKPOINT")
	command := s.plugin()
	command.run(0, "The backup", "backup", "--full")
	last := s.awaitBackup(s.askBackup("type: Incremental"), completed)
	next := func() {
		t.Helper()
		// A standby's backup begins at the primary's last checkpoint, and the next stores what changed since again.
		s.administer("SELECT pg_switch_wal(); CHECKPOINT")
		backup := s.awaitBackup(s.askBackup(""), completed)
		if backup.Type != v1.IncrementalBackup || backup.Parent != last.ID || backup.StoredBytes > backup.SizeBytes/15 {
			t.Errorf("after %s came %+v", last.ID, backup)
		}
		last = backup
	}
	s.write("UPDATE large SET noise = 'changed' WHERE id % 10000 = 0;" + addRows)
	next()

	s.crashLeader()
	s.write("DROP TABLE remade; CREATE TABLE remade AS SELECT -generate_series(1, 60000) id; TRUNCATE truncated")
	s.administer("CREATE DATABASE later OWNER app")
	inLater := func(s shop) string { return strings.Replace(s.secret("app", "uri"), "/shop?", "/later?", 1) }
	awaitError(t, inLater(s), "CREATE TABLE l AS SELECT generate_series(1, 1000) id", "")
	next()

	// The member that has taken the last backup now leads, so another takes the next.
	before := last.Member
	s.moveLeader(before)
	s.awaitRunning()
	s.write("DELETE FROM large WHERE id > 99000; INSERT INTO truncated VALUES (1)")
	next()
	if last.Member == before {
		t.Errorf("%s has taken that one too", before)
	}
	s.patch(`{"backup": {"retention": {"age": null, "count": 1}}}`)
	wait.For(t, "retention", func() error {
		if left := s3.Find(t, "backup.json"); len(left) != 1 {
			s.administer("SELECT pg_switch_wal()")
			command.run(0, "It is incremental", "backup", "--incremental")
			return fmt.Errorf("the storage has %q", left)
		}
		return nil
	})
	s.write(addRows)
	s.archiveAll()
	tables := digestOf("t", "large", "remade", "truncated")
	restored := s.restoreElsewhere(s.resource().Spec.Backup.Storages[0].Location, func(s shop) { s.admit(s3) })
	restored.awaitRunning()
	restored.awaitSQL(restored.secret("app", "uri"), tables, s.read(tables))
	restored.awaitSQL(inLater(restored), "SELECT sum(id) FROM l", "500500")
}

func TestAzureAndGCSStorages(t *testing.T) {
	t.Parallel()
	azure, _ := cloudtest.Azure(t, clientHost)
	gcs := cloudtest.GCS(t, clientHost)
	admit := func(s shop) {
		s.applySecret("azure", map[string]string{"AZURE_STORAGE_KEY": azure.Key + "\n"})
		s.applySecret("gcs", map[string]string{"key.json": gcs.Key})
	}
	s := newNamespace(t)
	admit(s)
	s.apply(strings.NewReplacer(
		"account: shopbackups", fmt.Sprintf("account: %s, endpoint: %q", azure.Account, azure.Endpoint),
		"bucket: shop-backups", fmt.Sprintf("bucket: %s, endpoint: %q", gcs.Bucket, gcs.Endpoint),
		"  users:", "  instances: 1\n  users:",
	).Replace(readExample(t, "backup-clouds.yaml")))
	s.awaitRunning()
	s.write("CREATE TABLE t (id serial PRIMARY KEY, noise text DEFAULT random()); " + addRows)
	s.awaitCondition(v1.ConditionArchiving, "Restorable")
	for _, storage := range []string{"azure", "google"} {
		if backup := s.awaitBackup(s.askBackup("storage: "+storage), completed); backup.Parent == "" {
			t.Errorf("the backup is %+v", backup)
		}
	}
	s.write(addRows)
	s.archiveAll()
	var copies []shop
	for _, storage := range s.resource().Spec.Backup.Storages {
		copies = append(copies, s.restoreElsewhere(storage.Location, admit))
	}
	for _, restored := range copies {
		restored.awaitRunning()
		restored.awaitSQL(restored.secret("app", "uri"), allRows, s.read(allRows))
	}
}
