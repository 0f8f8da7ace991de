package backup

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/backup"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/s3test"
)

func (c *cluster) expectNoData() {
	c.t.Helper()
	for _, m := range c.members {
		if _, err := os.Stat(filepath.Join(m.file.DataDir, "PG_VERSION")); err == nil || m.report().Born {
			c.t.Fatalf("%s has run initdb", m.file.Name)
		}
	}
}

func TestANewClusterWaitsBesideBackupsOfItsName(t *testing.T) {
	t.Parallel()
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: t.TempDir()})
	o.sql("INSERT INTO t VALUES (1)")
	left := o.backUp()
	o.archiveAll()
	holding, unmounted := o.job.Backup.Storages[0], volumeStorage(t, "first")
	unmounted.Dir += "/absent"

	t.Run("until it has a source", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t, 2, volumeStorage(t, "first"), holding)
		c.start()
		c.awaitNotice(report.BackupsFound, "storage main has archive abc-0 ("+left.ID+")")

		// Neither another founder nor a restart gets past it.
		founder := c.members[0]
		named := founder.await("a founder", func(r report.Member) bool { return r.Leader != "" }).Leader
		if named != founder.file.Name {
			founder = c.members[1]
		}
		founder.kill()
		c.other(founder).await("the backups", hasNotice(report.BackupsFound))
		c.other(founder).kill()
		c.start()
		c.awaitNotice(report.BackupsFound, left.ID)
		c.expectNoData()

		c.state.Source = &desired.Source{Storage: &holding}
		c.tell()
		c.awaitWhole().sql("SELECT 1 / count(*) FROM t")
		c.awaitNoNotice(report.BackupsFound)
	})

	t.Run("until it is asked to be empty", func(t *testing.T) {
		t.Parallel()
		c := newCluster(t, 1, unmounted)
		c.start()
		c.awaitNotice(report.StorageUnreadable, "storage first cannot be read")
		c.state.Backup.Storages = []desired.Storage{holding}
		c.tell()
		c.awaitNotice(report.BackupsFound, left.ID)
		c.expectNoData()

		c.state.Backup.StartEmpty = true
		c.tell()
		c.awaitWhole().sql("CREATE TABLE t ()")
		c.awaitNoNotice(report.BackupsFound, report.StorageUnreadable)
	})
}

func TestOnlyABucketThatIsSeenToHoldNoBackupIsUnused(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t, "127.0.0.1")
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{S3: &s3.S3, Keys: newKey()})
	expect := func(what string, edit func(*desired.Storage), reason report.NoticeReason, text string) {
		t.Helper()
		storage, access := o.job.Backup.Storages[0], s3.S3
		storage.S3 = &access
		edit(&storage)
		notice := backup.CheckUnused(t.Context(), desired.Backup{Storages: []desired.Storage{storage}})
		if notice == nil {
			notice = &report.Notice{}
		}
		if notice.Reason != reason || !strings.Contains(notice.Message, text) {
			t.Errorf("%s gives %+v", what, notice)
		}
	}
	asItIs := func(*desired.Storage) {}

	expect("an empty bucket", asItIs, "", "")
	o.archiveAll()
	expect("WAL with no backup", asItIs, "", "")
	var ids []string
	for range 4 {
		ids = append(ids, o.backUp().ID)
	}
	named := fmt.Sprintf("archive abc-0 (%s, %s, %s and older ones)", ids[3], ids[2], ids[1])
	expect("a bucket with backups", asItIs, report.BackupsFound, named)
	expect("another key", func(s *desired.Storage) { s.Keys = newKey() }, report.BackupsFound, named)
	expect("a shorter name", func(s *desired.Storage) { s.Root = strings.TrimSuffix(s.Root, "p") }, "", "")
	const unreadable = report.StorageUnreadable
	expect("a bucket not yet made", func(s *desired.Storage) { s.S3.Bucket = "unmade" }, unreadable, "bucket")
	expect("a mistyped key", func(s *desired.Storage) { s.S3.SecretKey += "x" }, unreadable, "signature")
	expect("a missing Secret", func(s *desired.Storage) { s.Trouble = "no Secret" }, unreadable, "no Secret")
}
