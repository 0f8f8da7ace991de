package backup

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/s3test"
	"github.com/howdah-pg/howdah/test/support/wait"
)

var outage = flag.Duration("outage", time.Second, "how long the storage stays away during a backup and a restore")

// gated is an origin with some 160 MB, whose storage is behind a gate.
type gated struct {
	*origin
	s3   *s3test.Server
	gate *s3test.Gate
}

func newGated(t *testing.T, settings ...string) gated {
	s3 := s3test.Start(t, "127.0.0.1")
	gate := s3.Gate(t)
	g := gated{newOrigin(t, pgtest.Newest(t), desired.Storage{S3: &gate.S3, Workers: 2}, settings...), s3, gate}
	for _, name := range []string{"a", "b", "c"} {
		g.fillLarge(name)
	}
	return g
}

// running is a job in the background.
type running struct {
	t      *testing.T
	cancel context.CancelFunc
	done   chan error
	last   atomic.Pointer[report.Work]
}

func begin(t *testing.T, kind job.Kind, j job.Job) *running {
	ctx, cancel := context.WithCancel(t.Context())
	r := &running{t: t, cancel: cancel, done: make(chan error, 1)}
	r.last.Store(&report.Work{})
	j.Kind = kind
	go func() {
		r.done <- job.Run(ctx, pgtest.Program("archiver"), j, func(event job.Event) { r.last.Store(event.Work) })
	}()
	return r
}

func (r *running) awaitStep(text string) {
	r.t.Helper()
	wait.For(r.t, text, func() error {
		if len(r.done) > 0 {
			r.t.Fatalf("the job has ended with %v", <-r.done)
		}
		if step := r.last.Load().Step; !strings.Contains(step, text) {
			return fmt.Errorf("the step is %q", step)
		}
		return nil
	})
}

func (r *running) kill() {
	r.cancel()
	<-r.done
}

func (r *running) result() report.Backup {
	r.t.Helper()
	if err := <-r.done; err != nil {
		r.t.Fatal(err)
	}
	return *r.last.Load().Backup
}

// awayAt turns away every request for a file whose name begins so.
func awayAt(prefix string) s3test.Rule {
	return func(r *http.Request) int {
		if strings.HasPrefix(path.Base(r.URL.Path), prefix) {
			return s3test.Away(r)
		}
		return 0
	}
}

// requests notes the names of the files that are asked for.
type requests struct {
	mutex sync.Mutex
	names []string
}

func (q *requests) note(r *http.Request) int {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	q.names = append(q.names, path.Base(r.URL.Path))
	return 0
}

func (q *requests) String() string {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	return strings.Join(q.names, " ")
}

func TestABackupOutlastsAnOutageNewCredentialsAndItsOwnWAL(t *testing.T) {
	t.Parallel()
	g := newGated(t, "max_wal_size=32MB", "min_wal_size=32MB")
	g.archiveAll()
	standby := g.standby("max_wal_size=32MB", "min_wal_size=32MB")
	g.ship()

	// The storage's first key is revoked in the middle.
	j := standby.job
	j.Order = "one"
	var renewed atomic.Bool
	j.Renew = func(string) desired.Storage {
		storage := j.Backup.Storages[0]
		if renewed.Load() {
			storage.S3 = &g.s3.S3
		}
		return storage
	}
	g.gate.Set(awayAt("base.tar.00000005"))
	backup := begin(t, job.Backup, j)
	backup.awaitStep("waiting for the storage, to go on copying the data")
	first := ask(t, g.Server, "pg_walfile_name(pg_current_wal_lsn() + 1)")
	for id := range 12 {
		g.sql(fmt.Sprint("UPDATE a SET noise = 'later' WHERE id % 1000 = ", id), "SELECT pg_switch_wal()")
	}
	standby.catchUp(g.origin)
	standby.ship()
	wait.For(t, "the standby to remove WAL that the backup needs", func() error {
		g.sql("CHECKPOINT")
		standby.sql("CHECKPOINT")
		if _, err := os.Stat(filepath.Join(standby.DataDir, "pg_wal", first)); err == nil {
			return os.ErrExist
		}
		return nil
	})
	time.Sleep(*outage)
	var refusals atomic.Int32
	g.gate.Set(func(r *http.Request) int {
		if awayAt("base.tar.")(r) == 0 {
			return 0
		}
		renewed.Store(refusals.Add(1) > 1)
		return http.StatusForbidden
	})
	if result := backup.result(); result.End.LSN-result.Start.LSN < 10<<24 || len(g.catalog().Backups[0].Layers) > 1 {
		t.Errorf("the backup is %+v", result)
	}

	// The restore takes the backup's WAL a little at a time, and waits for that too.
	g.gate.Set(awayAt(ask(t, g.Server, "pg_walfile_name(pg_current_wal_lsn() - 16777216 * 3)")))
	site, server := newSite(t, g.BinDir)
	restore := begin(t, job.Seed, job.Job{Site: site, Source: g.source(desired.Target{})})
	restore.awaitStep("waiting for the storage, to go on replaying")
	time.Sleep(*outage)
	g.gate.Set(nil)
	restore.result()
	open(t, server)
	expectSame(t, server, contents(t, g.Server))
}

func TestABackupThatIsKilledGoesOnFromWhereItWas(t *testing.T) {
	t.Parallel()
	g := newGated(t)
	killAt := func(piece string) {
		t.Helper()
		recorded := len(g.s3.Find(t, "/progress."))
		// How many pieces there are depends on the version, and on how far the last attempt came.
		g.gate.Set(func(r *http.Request) int {
			if r.Method != http.MethodPut {
				return 0
			}
			return max(awayAt(piece)(r), awayAt("backup.json")(r))
		})
		j := g.job
		j.Order, j.Type = "cut off at "+piece, operation.IncrementalBackup
		backup := begin(t, job.Backup, j)
		backup.awaitStep("waiting for the storage")
		wait.For(t, "a record of its progress", func() error {
			if len(g.s3.Find(t, "/progress.")) == recorded {
				return os.ErrNotExist
			}
			return nil
		})
		backup.kill()
		g.gate.Set(nil)
	}
	killAt("base.tar.00000012")
	g.sql("UPDATE a SET noise = 'between' WHERE id < 1000", "DROP TABLE t", "CREATE TABLE t (id int)")
	killAt("changes.tar.00000009")
	g.sql("DELETE FROM a WHERE id > 50000", "VACUUM a")
	backup := g.backUpAs(operation.FullBackup)
	layers := g.catalog().Backups[0].Layers
	if backup.Parent != "" || len(layers) != 3 || layers[2].Size > backup.Size*2/3 {
		t.Errorf("for %d bytes, the layers are %+v", backup.Size, layers)
	}
	expectSame(t, g.restored(desired.Target{}), contents(t, g.Server))

	// An incremental backup goes on too, and one that is of no use is removed.
	g.sql("UPDATE b SET noise = 'new'", "UPDATE c SET noise = 'new'")
	killAt("changes.tar.00000010")
	if next := g.backUpOn(backup); len(g.catalog().Backups[1].Layers) != 5 {
		t.Errorf("the incremental backup is %+v", next)
	}
	if err := g.drill(""); err != nil {
		t.Error(err)
	}
	g.sql("UPDATE b SET noise = repeat('newer', 100)")
	killAt("changes.tar.00000007")
	useless := slices.Max(g.catalog().Unfinished)
	g.backUpAs(operation.FullBackup)
	if left := g.s3.Find(t, useless); len(left) > 0 {
		t.Errorf("the failed backup has left %q", left)
	}
}

func TestARestoreThatIsKilledGoesOnFromWhereItWas(t *testing.T) {
	t.Parallel()
	g := newGated(t)
	g.backUp()
	var segments []string
	for id := range 24 {
		g.sql(fmt.Sprint("INSERT INTO t VALUES (", id, ")"), "CHECKPOINT")
		segments = append(segments, ask(t, g.Server, "pg_walfile_name(pg_switch_wal() - 1)"))
	}
	g.archiveAll()
	site, server := newSite(t, g.BinDir)
	j := job.Job{Site: site, Source: g.source(desired.Target{})}

	g.gate.Set(awayAt("base.tar.00000018"))
	restore := begin(t, job.Seed, j)
	restore.awaitStep("waiting for the storage, to go on restoring")
	wait.For(t, "a record of its progress", func() error {
		if !j.HasBegun() {
			return os.ErrNotExist
		}
		return nil
	})
	restore.kill()

	// It keeps to its backup, though there is a newer one.
	g.gate.Set(nil)
	g.backUpAs(operation.FullBackup)
	var asked requests
	g.gate.Set(func(r *http.Request) int { return asked.note(r) + awayAt(segments[23])(r) })
	restore = begin(t, job.Seed, j)
	restore.awaitStep("waiting for the storage, to go on replaying")
	wait.For(t, "a restartpoint", func() error {
		if _, err := os.Stat(filepath.Join(site.DataDir, "pg_wal", segments[0])); err == nil {
			return os.ErrExist
		}
		return nil
	})
	restore.kill()
	if strings.Contains(asked.String(), "base.tar.00000000") {
		t.Errorf("it asked for %s", &asked)
	}

	var last requests
	g.gate.Set(last.note)
	wait.For(t, "the restore, once the killed server has gone", func() error { return seed(t, site, j.Source) })
	if strings.Contains(last.String(), "base.tar") || strings.Contains(last.String(), segments[0]) {
		t.Errorf("it asked for %s", &last)
	}
	open(t, server)
	expectSame(t, server, contents(t, g.Server))
}

// A bucket of Azure's or Google's with a retention policy refuses both to replace and to remove.
func TestAStorageThatLetsNothingBeReplacedOrRemovedWorks(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t, "127.0.0.1")
	gate := s3.Gate(t)
	var written sync.Map
	gate.Set(func(r *http.Request) int {
		if r.Method == http.MethodPut {
			if _, again := written.LoadOrStore(r.URL.Path, true); again {
				t.Errorf("%s is written again", r.URL.Path)
			}
		}
		if r.Method == http.MethodDelete {
			return http.StatusForbidden
		}
		return 0
	})
	o := newOrigin(t, pgtest.Pick(t, 0), desired.Storage{S3: &gate.S3})
	o.job.Backup.KeepCount = 1
	first := o.backUp()
	for id := range 2 {
		o.sql(fmt.Sprint("INSERT INTO t VALUES (", id, ")"), "SELECT pg_create_restore_point('p')")
		o.archiveAll()
	}
	o.backUpAs(operation.FullBackup)
	account := o.archiveAll()
	if account.Survey.Oldest != first.ID || !strings.Contains(account.Untidy, "as a locked one does") {
		t.Errorf("the account is %+v, %+v", account, account.Survey)
	}
	o.expect(desired.Target{Time: first.Ended}, "")
	o.expect(desired.Target{}, "01")

	// Once the locks have ended, retention catches up.
	gate.Set(nil)
	if account := o.archiveAll(); account.Untidy != "" || len(s3.Find(t, first.ID)) > 0 {
		t.Errorf("the account is %+v", account)
	}
	if marks := s3.Find(t, "/marks/"); len(marks) > 2 {
		t.Errorf("the marks are %q", marks)
	}
}

func TestAVersionedBucketWithObjectLockAndEncryptionWorks(t *testing.T) {
	t.Parallel()
	s3 := s3test.Start(t, "127.0.0.1")
	s3.Bucket, s3.Encryption = "locked", desired.EncryptionAES256
	if err := s3.Client.MakeBucket(t.Context(), s3.Bucket, minio.MakeBucketOptions{ObjectLocking: true}); err != nil {
		t.Fatal(err)
	}
	err := s3.Client.SetObjectLockConfig(t.Context(), s3.Bucket, new(minio.Compliance), new(uint(1)), new(minio.Days))
	if err != nil {
		t.Fatal(err)
	}
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{S3: &s3.S3})
	o.job.Backup.KeepCount = 1
	first := o.backUp()
	o.sql("INSERT INTO t VALUES (1)")
	o.backUpOn(o.backUpAs(operation.FullBackup))
	if account := o.archiveAll(); account.Untidy != "" || len(s3.Find(t, first.ID)) > 0 {
		t.Errorf("the account is %+v", account)
	}
	o.expect(desired.Target{}, "1")
	info, err := s3.Client.StatObject(t.Context(), s3.Bucket, s3.Find(t, "base.tar")[0], minio.StatObjectOptions{})
	retained, _ := time.Parse(time.RFC3339, info.Metadata.Get("X-Amz-Object-Lock-Retain-Until-Date"))
	if info.Metadata.Get("X-Amz-Server-Side-Encryption") != "AES256" || !retained.After(time.Now()) {
		t.Errorf("a piece has %v, %v", info.Metadata, err)
	}
}

// So it is when a share is unmounted, and its empty mount point is left.
func TestAStorageThatIsSwappedIsNotSaidToBeRestorable(t *testing.T) {
	t.Parallel()
	dir := pgtest.TempDir(t)
	o := newOrigin(t, pgtest.Newest(t), desired.Storage{Dir: dir})
	o.backUp()
	o.ship()
	o.await("a range", func(a report.Archive) bool { return a.Survey != nil && !a.Survey.From.IsZero() })
	folders, _ := filepath.Glob(dir + "/*")
	if err := os.Rename(folders[0], filepath.Join(pgtest.TempDir(t), "away")); err != nil {
		t.Fatal(err)
	}
	o.sql("INSERT INTO t VALUES (1)", "SELECT pg_switch_wal()")
	o.await("no range", func(a report.Archive) bool { return a.Survey.From.IsZero() })
	o.backUp()
	o.archiveAll()
	o.expect(desired.Target{}, "1")
}
