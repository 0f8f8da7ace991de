package backup

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/s3test"
)

func (o *origin) expect(target desired.Target, want string) {
	o.t.Helper()
	if got := o.restore(target); got != want && (len(want) < 10 || !strings.Contains(got, want)) {
		o.t.Errorf("%+v: got %q, want %q", target, got, want)
	}
}

// fork puts the server on a new timeline, as a failover would.
func (o *origin) fork(settings ...string) {
	o.Stop()
	if err := os.WriteFile(filepath.Join(o.DataDir, "standby.signal"), nil, 0o600); err != nil {
		o.t.Fatal(err)
	}
	// The number after this one is skipped, as one that was reserved in vain is.
	_ = os.WriteFile(filepath.Join(o.DataDir, "pg_wal", fmt.Sprintf("%08X.history", o.job.Timeline+1)), nil, 0o600)
	o.Launch(o.t, append(settings, "recovery_target_timeline=current")...)
	o.sql("SELECT pg_promote()")
	o.job.Timeline += 2
}

func (o *origin) file(pattern string) string {
	storage := o.job.Backup.Storages[0]
	paths, _ := filepath.Glob(filepath.Join(storage.Dir, storage.Root, o.job.Archive, pattern))
	if len(paths) == 0 {
		o.t.Fatalf("no file matches %s", pattern)
	}
	return paths[0]
}

func newKey() string {
	identity, _ := age.GenerateX25519Identity()
	return "# a comment\r\n" + identity.String() + "\r\n"
}

func TestEachKindOfTargetIsReachedAcrossTimelines(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		t.Parallel()
		o := newOrigin(t, binDir, desired.Storage{Dir: t.TempDir(), Keys: newKey()})
		o.expect(desired.Target{}, "holds no backup")
		o.sql("INSERT INTO t VALUES (1)")
		backup := o.backUp()
		o.expect(desired.Target{}, "1")

		o.sql("INSERT INTO t VALUES (2)", "SELECT pg_create_restore_point('it''s / 象')", "INSERT INTO t VALUES (3)")
		o.fork("max_connections=150")
		o.sql("INSERT INTO t VALUES (4)")
		lsn, _ := pgtext.ParseLSN(ask(t, o.Server, "pg_current_wal_lsn()"))
		// One record is longer than all the WAL that is laid out at once.
		o.sql("SELECT pg_logical_emit_message(true, '', repeat('x', 150000000))", "INSERT INTO t VALUES (5)")
		between := time.Now()
		o.fork("max_connections=150")
		o.sql("INSERT INTO t VALUES (6)")
		afterAll := time.Now()
		// The old key must still open the old files.
		o.job.Backup.Storages[0].Keys = newKey() + o.job.Backup.Storages[0].Keys
		o.archiveAll()

		o.expect(desired.Target{Time: backup.Ended}, "1")
		o.expect(desired.Target{Name: "it's / 象"}, "12")
		o.expect(desired.Target{LSN: ha.LSN(lsn)}, "1234")
		o.expect(desired.Target{Time: between}, "12345")
		o.expect(desired.Target{Time: afterAll}, "123456")
		for _, outside := range []desired.Target{
			{Time: backup.Began}, {Time: time.Now().Add(time.Hour)}, {LSN: 1 << 40}, {LSN: 1}, {Name: "never"},
		} {
			o.expect(outside, "archive abc-0 has "+backup.Ended.Format(time.RFC3339)+" to ")
		}

		// Standbys send WAL, but leave no mark.
		_ = os.Remove(o.file("timelines/*5.json"))
		_ = os.RemoveAll(o.file("marks"))
		o.expect(desired.Target{}, "123456")

		o.sql("INSERT INTO t VALUES (7)")
		o.Stop()
		flush, advances := o.job, 0
		flush.Kind = job.Flush
		err := job.Run(t.Context(), pgtest.Program("archiver"), flush, func(job.Event) { advances++ })
		if err != nil || advances == 0 {
			t.Fatalf("the flush gave %v, and told of its progress %d times", err, advances)
		}
		o.expect(desired.Target{}, "1234567")
	})
}

func TestALoneCommitIsArchivedByItself(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Pick(t, 0), desired.Storage{Dir: t.TempDir()})
	o.backUp()
	o.ship()
	o.await("the first WAL", func(a report.Archive) bool { return a.Survey != nil })
	o.sql("INSERT INTO t VALUES (1)")
	committed := time.Now()
	o.await("the commit", func(a report.Archive) bool { return a.Reached.After(committed) })
	t.Log("it took", time.Since(committed))
	o.expect(desired.Target{Time: committed}, "1")
}

func TestAMissingOrDamagedFileFailsByName(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	o.backUp()
	var segments []string
	var early time.Time
	for id := range 3 {
		o.sql(fmt.Sprint("INSERT INTO t VALUES (", id, ")"))
		if id == 0 {
			early = time.Now()
			o.sql("CREATE TABLE later ()")
		}
		segments = append(segments, ask(t, o.Server, "pg_walfile_name(pg_switch_wal() - 1)"))
	}
	o.archiveAll()
	spoil := func(path string, change func([]byte) []byte, check func()) {
		t.Helper()
		whole, _ := os.ReadFile(path)
		_ = os.Remove(path)
		if change != nil {
			_ = os.WriteFile(path, change(append([]byte(nil), whole...)), 0o600)
		}
		check()
		_ = os.WriteFile(path, whole, 0o600)
	}
	flip := func(data []byte) []byte { data[len(data)-1] ^= 1; return data }
	// These get past the checksum of the compression.
	repacked := func(change func([]byte) []byte) func([]byte) []byte {
		return func(data []byte) []byte { return filter(t, change(filter(t, data, "zstd", "-d")), "zstd") }
	}
	for _, c := range []struct {
		pattern, want string
		change        func([]byte) []byte
	}{
		{"wal/" + segments[1] + "*", segments[1] + ".zst is missing", nil},
		{"wal/" + segments[2] + "*", segments[2] + ".zst is missing", nil},
		{"wal/" + segments[1] + "*", segments[1] + ".zst is damaged", flip},
		{"wal/" + segments[2] + "*", segments[2] + ".zst is damaged", func([]byte) []byte { return nil }},
		{"wal/" + segments[2] + "*", segments[2] + " is damaged after", repacked(func(data []byte) []byte {
			data[60] ^= 1
			return data
		})},
		{"backups/*/base.tar.00000001*", "base.tar.00000001.zst is missing", nil},
		{"backups/*/base.tar.00000000*", "is not as its manifest says", repacked(func(data []byte) []byte {
			data[strings.Index(string(data), "pg_catalog")] ^= 1
			return data
		})},
		{"backups/*/backup.json", "backup.json is damaged", func(data []byte) []byte { return data[:20] }},
	} {
		spoil(o.file(c.pattern), c.change, func() { o.expect(desired.Target{}, c.want) })
	}
	spoil(o.file("wal/"+segments[1]+"*"), nil, func() {
		o.expect(desired.Target{Time: early}, "0")
		if from := o.archiveAll().Survey.From; !from.IsZero() {
			t.Errorf("a range across a hole begins at %s", from)
		}
	})
	o.expect(desired.Target{}, "012")
}

func filter(t *testing.T, input []byte, program string, args ...string) []byte {
	if _, err := exec.LookPath(program); err != nil {
		t.Skip(program + " is missing: run scripts/install backup")
	}
	command := exec.Command(program, args...)
	command.Stdin = strings.NewReader(string(input))
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func TestS3IsNeverOverwrittenAndRetentionKeepsWhatIsNeeded(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t, "127.0.0.1")
	o := newOrigin(t, pgtest.Pick(t, 0), desired.Storage{S3: &s3.S3})
	o.job.Backup.KeepCount = 2
	var backups []report.Backup
	var times []time.Time
	for id := range 4 {
		backups = append(backups, o.backUpAs(operation.FullBackup))
		o.sql(fmt.Sprint("INSERT INTO t VALUES (", id, ")"))
		times = append(times, time.Now())
	}
	o.sql("SELECT pg_copy_physical_replication_slot('howdah__archive_main', 'earlier')")
	o.job.Verified = backups[1].ID
	if survey := o.archiveAll().Survey; survey.Oldest != backups[1].ID {
		t.Errorf("the oldest is %s", survey.Oldest)
	}
	o.job.Verified = ""
	survey := o.archiveAll().Survey
	expired := len(o.catalog().Backups) == 2 && len(s3.Find(t, backups[1].ID)) == 0
	if !survey.From.Equal(backups[2].Ended) || !expired {
		t.Errorf("the survey is %+v", survey)
	}
	o.expect(desired.Target{Time: times[1]}, "outside what can be restored")
	o.expect(desired.Target{Time: times[2]}, "012")

	segment := s3.Find(t, "/wal/")[0]
	want := ask(t, o.Server, fmt.Sprintf("pg_walfile_name('%s')", backups[2].Start.LSN))
	if !strings.Contains(segment, want) {
		t.Errorf("the first segment is %s, and should be %s", segment, want)
	}
	s3.Damage(t, segment)
	o.sql("SELECT pg_drop_replication_slot('howdah__archive_main')",
		"SELECT pg_copy_physical_replication_slot('earlier', 'howdah__archive_main')")
	defer o.ship()()
	o.await("the conflict", func(a report.Archive) bool { return strings.Contains(a.Failure, segment) })
	s3.Damage(t, segment)
	o.await("it to go on", func(a report.Archive) bool { return a.Failure == "" })
}

func TestAServerIsClonedOrImported(t *testing.T) {
	t.Parallel()
	old, newest := pgtest.Pick(t, 0), pgtest.Newest(t)
	o := newOrigin(t, old, desired.Storage{})
	o.sql("INSERT INTO t VALUES (1)",
		`CREATE ROLE "A b" LOGIN REPLICATION PASSWORD 'it''s: \ ok' IN ROLE pg_read_all_data`,
		`CREATE DATABASE "x=y 'z" OWNER "A b"`,
		"ALTER SYSTEM SET archive_command = 'false'",
		"ALTER ROLE postgres PASSWORD 'super'")
	o.Exec(t, "x=y 'z", "CREATE EXTENSION citext; CREATE TABLE c AS SELECT 'A'::citext")
	o.sql(`ALTER DATABASE "x=y 'z" SET default_transaction_read_only = on`)
	source := desired.Source{Server: loginTo(o.Server, "A b", `it's: \ ok`)}

	site, _ := newSite(t, newest)
	if err := seed(t, site, source); old != newest && !strings.Contains(fmt.Sprint(err), "spec.source.import") {
		t.Errorf("a clone of another version gave %v", err)
	}
	site, server := newSite(t, old)
	if err := seed(t, site, source); err != nil {
		t.Fatal(err)
	}
	server.Launch(t)
	const archiveCommands = "SELECT count(*) FROM pg_file_settings WHERE name = 'archive_command'"
	if got := ask(t, server, "("+rows+") || ("+archiveCommands+")"); got != "10" {
		t.Errorf("the clone gave %s", got)
	}

	source.Import = true
	for _, login := range []desired.Login{source.Server.Login, {Name: "postgres", Password: "super"}} {
		site, server = newSite(t, newest)
		initdb(t, server)
		source.Server.Login = login
		if err := seed(t, site, source); err != nil {
			t.Fatal(err)
		}
		server.Launch(t)
		server.Exec(t, "x=y 'z", `SELECT 1 / count(*) FROM c WHERE citext = 'a'`)
		want := fmt.Sprint("1 ", login.Name == "postgres")
		const hasPassword = "SELECT rolpassword IS NOT NULL FROM pg_authid WHERE rolname = 'A b'"
		if got := ask(t, server, "("+rows+") || ' ' || ("+hasPassword+")"); got != want {
			t.Errorf("the import gave %s, want %s", got, want)
		}
	}
}

func TestADrillChecksADatabaseThatIsReadOnlyAndHasATimeout(t *testing.T) {
	t.Parallel()
	binDir := pgtest.Newest(t)
	o := newOrigin(t, binDir, desired.Storage{Dir: t.TempDir()})
	o.sql("CREATE DATABASE frozen",
		"ALTER DATABASE frozen SET default_transaction_read_only = on",
		"ALTER DATABASE frozen SET statement_timeout = 1")
	stop := o.ship()
	o.backUp()
	o.sql("INSERT INTO t VALUES (1)")
	stop()
	o.archiveAll()

	if err := o.drill("SELECT id = 1 FROM t"); err != nil {
		t.Error(err)
	}
}

func TestMembershipsAreImportedFromAServerThatAnotherSuperuserMade(t *testing.T) {
	t.Parallel()
	from := pgtest.Start(t, pgtest.Newest(t))
	from.Exec(t, "postgres", "CREATE ROLE importer LOGIN SUPERUSER PASSWORD 'secret' IN ROLE pg_monitor",
		"SET SESSION AUTHORIZATION importer", `ALTER ROLE postgres RENAME TO "First one"`)
	site, server := newSite(t, from.BinDir)
	initdb(t, server)
	source := desired.Source{Import: true, Server: loginTo(from, "importer", "secret")}
	if err := seed(t, site, source); err != nil {
		t.Fatal(err)
	}
	server.Launch(t)
	got := ask(t, server, "SELECT roleid::regrole FROM pg_auth_members WHERE member = 'importer'::regrole")
	if got != "pg_monitor" {
		t.Errorf("got %s", got)
	}
}

func TestAnOpenTransactionWithManySubtransactionsHoldsNothingUp(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	conn := o.Conn(t, "postgres")
	subtransactions := strings.Repeat("SAVEPOINT s; INSERT INTO u DEFAULT VALUES;", 100)
	if _, err := conn.Exec(t.Context(), "BEGIN; CREATE TABLE u ();"+subtransactions); err != nil {
		t.Fatal(err)
	}
	o.backUp()
	for range 12 {
		o.sql("SELECT pg_logical_emit_message(true, '', '')", "SELECT pg_switch_wal()")
	}
	if _, err := conn.Exec(t.Context(), "INSERT INTO t VALUES (1); COMMIT"); err != nil {
		t.Fatal(err)
	}
	o.sql("CHECKPOINT")
	o.archiveAll()
	o.expect(desired.Target{}, "1")
}

func TestARestoreInPlaceRefusesAStaleLatest(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	o.backUp()
	o.archiveAll()
	site, _ := newSite(t, o.BinDir)
	j := job.Job{
		Site: site, Source: o.source(desired.Target{}), Archive: o.job.Archive, Asked: time.Now(), Serving: true,
	}
	if _, err := run(t.Context(), job.Seed, j); !strings.Contains(fmt.Sprint(err), "later commits would be lost") {
		t.Errorf("got %v", err)
	}
}

func TestATransactionWithManySubtransactionsMayBeOpenThroughout(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Pick(t, 0), desired.Storage{Dir: t.TempDir()})
	conn := o.Conn(t, "postgres")
	subtransactions := strings.Repeat("SAVEPOINT s; INSERT INTO u DEFAULT VALUES;", 100)
	if _, err := conn.Exec(t.Context(), "BEGIN; CREATE TABLE u ();"+subtransactions); err != nil {
		t.Fatal(err)
	}
	o.backUp()
	o.sql("INSERT INTO t VALUES (1)")
	between := time.Now()
	o.sql("INSERT INTO t VALUES (2)")
	o.archiveAll()
	o.expect(desired.Target{Time: between}, "1")
	o.expect(desired.Target{}, "12")
	if err := o.drill("SELECT count(*) = 2 FROM t"); err != nil {
		t.Error(err)
	}
}
