package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// fillLarge makes a table of some 45 MB that does not compress well, in a transaction's later command.
func (o *origin) fillLarge(name string) {
	o.t.Helper()
	o.sql(fmt.Sprintf(`CREATE TABLE %[1]s (id int PRIMARY KEY, noise text);
		INSERT INTO %[1]s SELECT i, md5(i::text) || md5((-i)::text) || repeat(' ', 300)
		FROM generate_series(1, 100000) i`, name), "VACUUM "+name)
}

func (o *origin) backUpOn(parent report.Backup) report.Backup {
	o.t.Helper()
	backup := o.backUpAs(operation.IncrementalBackup)
	if backup.Parent != parent.ID {
		o.t.Fatalf("the backup is %+v, and should build on %s", backup, parent.ID)
	}
	return backup
}

func TestAChainRestoresAcrossMembersAndAFailover(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		t.Parallel()
		o := newOrigin(t, binDir, desired.Storage{Dir: t.TempDir()})
		o.withChecksums()
		standby := o.standby()
		o.fillLarge("large")
		o.sql("CREATE TABLE remade AS SELECT generate_series(1, 50000) id", "CREATE TABLE truncated AS TABLE remade",
			"CREATE TABLE shrunk AS TABLE remade", "CREATE SEQUENCE numbers", "SELECT nextval('numbers')")
		full := o.backUp()

		// The standby's pages differ from the primary's in their bytes.
		o.sql("UPDATE large SET noise = 'changed' WHERE id BETWEEN 500 AND 600", "SELECT nextval('numbers')",
			"SELECT pg_switch_wal()", "CHECKPOINT")
		o.archiveAll()
		standby.catchUp(o)
		small := standby.backUpOn(full)
		if small.StoredSize > full.StoredSize/20 || small.Size < full.Size*9/10 {
			t.Errorf("a small change stored %d bytes, and the full backup %d", small.StoredSize, full.StoredSize)
		}
		atSmall := contents(t, o.Server)
		o.archiveAll()

		o.sql("DROP TABLE remade", "CREATE TABLE remade AS SELECT -generate_series(1, 60000) id", "TRUNCATE truncated",
			"DELETE FROM shrunk WHERE id > 100", "VACUUM shrunk", "CREATE DATABASE later")
		o.Exec(t, "later", "CREATE TABLE l AS SELECT generate_series(1, 1000)")
		standby.catchUp(o)
		o.Stop()
		standby.sql("SELECT pg_promote()", "INSERT INTO shrunk SELECT generate_series(1, 1000)")
		standby.job.Timeline = 2
		last := standby.backUpOn(standby.backUpOn(small))
		used := ask(t, standby.Server, "nextval('numbers')")
		standby.backUpOn(last)
		standby.archiveAll()

		latest := o.restored(desired.Target{})
		expectSame(t, latest, contents(t, standby.Server))
		if ask(t, latest, "nextval('numbers') > "+used) != "true" {
			t.Error("the sequence gives a number again")
		}
		expectSame(t, o.restored(desired.Target{Time: small.Ended}), atSmall)
		if err := standby.drill("SELECT count(*) = 0 FROM truncated"); err != nil {
			t.Error(err)
		}
	})
}

// A copied database has pages whose LSNs are from before the last backup, under the same names.
func TestADatabaseThatIsCopiedUnderAnOldOIDIsStoredAgain(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Pick(t, 0), desired.Storage{Dir: t.TempDir()})
	o.sql("CREATE DATABASE one")
	o.Exec(t, "one", "CREATE TABLE kind AS SELECT 'one' AS name")
	o.sql("CREATE DATABASE two TEMPLATE one")
	o.Exec(t, "two", "UPDATE kind SET name = 'two'")
	const create = "CREATE DATABASE copy OID 90000 STRATEGY file_copy TEMPLATE "
	o.sql(create + "one")
	full := o.backUp()
	o.sql("DROP DATABASE copy", create+"two")
	o.backUpOn(full)
	expectSame(t, o.restored(desired.Target{}), contents(t, o.Server))
}

func TestRetentionKeepsTheLayersThatAChainNeeds(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	o.job.Backup.KeepCount = 1
	full := o.backUp()
	o.sql("INSERT INTO t VALUES (1)")
	incremental := o.backUpOn(full)
	if oldest := o.archiveAll().Survey.Oldest; oldest != incremental.ID || len(o.catalog().Backups) != 1 {
		t.Errorf("the oldest backup is %s", oldest)
	}
	o.expect(desired.Target{}, "1")

	// Nor does the next backup take those layers for what a failed one has left.
	o.sql("INSERT INTO t VALUES (2)")
	o.backUpOn(incremental)
	o.expect(desired.Target{}, "12")

	o.backUpAs(operation.FullBackup)
	o.archiveAll()
	if catalog := o.catalog(); len(catalog.Backups) != 1 || len(catalog.Unfinished) != 0 {
		t.Errorf("after a new chain has begun, the archive has %+v", catalog)
	}
}

func TestABackupDoesNotBuildOnWhatIsDamaged(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	last := o.backUp()
	for why, spoil := range map[string]func(){
		"base.tar.00000001 is missing": func() { _ = os.Remove(o.file("backups/" + last.ID + "/base.tar.00000001*")) },
		"blocks.00000000.zst is damaged": func() {
			_ = os.WriteFile(o.file("backups/"+last.ID+"/blocks.*"), []byte("noise"), 0o600)
		},
		"the last drill failed": func() { o.job.DrillFailed = time.Now() },
	} {
		spoil()
		last = o.backUp()
		if last.Parent != "" || !strings.Contains(last.WhyFull, why) {
			t.Errorf("got %+v, want a full backup because %s", last, why)
		}
	}
	o.job.Backup.Storages[0].Keys = newKey()
	last = o.backUp()
	if last.Parent != "" {
		t.Error("an encrypted backup builds on one that is not")
	}
	o.backUpOn(last)
	o.expect(desired.Target{}, "")
}

func TestADrillFindsAnOldPageInAChain(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	o.sql("INSERT INTO t VALUES (1)")
	full := o.backUp()
	o.sql("INSERT INTO t VALUES (2)")
	second := o.backUpOn(full)
	third := o.backUpOn(second)
	if err := o.drill(""); err != nil {
		t.Fatal(err)
	}
	// Without its layer in the middle, the chain gives files of the right sizes with sound pages.
	path := o.file("backups/" + third.ID + "/backup.json")
	description, _ := os.ReadFile(path)
	_ = os.WriteFile(path, filter(t, description, "jq", "del(.layers[1])"), 0o600)
	if err := o.drill(""); !strings.Contains(fmt.Sprint(err), "is not the one that the backup saw") {
		t.Errorf("the drill gave %v", err)
	}
}

func TestADamagedPageFailsTheBackupByName(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Pick(t, 0), desired.Storage{Dir: t.TempDir()})
	o.withChecksums()
	o.sql("INSERT INTO t SELECT generate_series(1, 1000)", "VACUUM t", "CHECKPOINT")
	name := ask(t, o.Server, "pg_relation_filepath('t')")
	path := filepath.Join(o.DataDir, name)
	whole, _ := os.ReadFile(path)
	// The second byte is in the page's LSN, which then seems to be from during the backup.
	for _, at := range []int{5000, 1} {
		damaged := append([]byte(nil), whole...)
		damaged[2*8192+at] ^= 1
		_ = os.WriteFile(path, damaged, 0o600)
		_, err := run(t.Context(), job.Backup, o.job)
		if !strings.Contains(fmt.Sprint(err), "block 2 of "+name+" fails its checksum") {
			t.Errorf("with byte %d damaged, the backup gave %v", at, err)
		}
	}
}

func TestUnloggedRowsAndTemporaryFilesAreLeftOut(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	before := o.backUp()
	const bulk = " TABLE bulk AS SELECT generate_series(1, 500000)"
	o.sql("CREATE UNLOGGED" + bulk)
	if _, err := o.Conn(t, "postgres").Exec(t.Context(), "CREATE TEMPORARY"+bulk); err != nil {
		t.Fatal(err)
	}
	if after := o.backUp(); after.Size > before.Size+1<<20 {
		t.Errorf("the data has grown from %d to %d bytes", before.Size, after.Size)
	}
	if got := ask(t, o.restored(desired.Target{}), "SELECT count(*) FROM bulk"); got != "0" {
		t.Errorf("the unlogged table has %s rows", got)
	}
}
