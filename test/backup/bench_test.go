//go:build bench

package backup

import (
	"context"
	"flag"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/s3test"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const (
	backlog = 200
	// Half of each row repeats, and half is random.
	fill = `INSERT INTO orders SELECT i, i %% 1000, now() - i * interval '1 s', md5(i::text),
			'Order of customer ' || i %% 50000 || ', to be sent by the usual carrier to the usual place'
		FROM generate_series(%d, %d) i`
)

var rounds = flag.Int("rounds", 3, "how often each task is timed")

// contest has both programs work on one server, into one storage.
type contest struct {
	*origin
	s3     *s3test.Server
	config string
}

func (c *contest) pgbackrest(args ...string) {
	args = append([]string{"--config=" + c.config, "--stanza=shop"}, args...)
	if out, err := exec.Command("pgbackrest", args...).CombinedOutput(); err != nil {
		c.t.Fatal(err, string(out))
	}
}

// begin gives both an empty place.
func (c *contest) begin(round int) {
	endpoint, _ := url.Parse(c.s3.Endpoint)
	dir := pgtest.TempDir(c.t)
	_ = os.WriteFile(dir+"/ca", []byte(c.s3.CA), 0o600)
	_ = os.WriteFile(c.config, fmt.Appendf(nil, `[global]
repo1-type=s3
repo1-path=/pgbackrest%d
repo1-s3-endpoint=localhost
repo1-storage-port=%s
repo1-s3-bucket=%s
repo1-s3-region=%s
repo1-s3-uri-style=path
repo1-s3-key=%s
repo1-s3-key-secret=%s
repo1-storage-ca-file=%[7]s/ca
repo1-bundle=y
compress-type=zst
compress-level=1
process-max=2
archive-async=y
start-fast=y
log-level-file=off
spool-path=%[7]s
lock-path=%[7]s
[shop]
pg1-path=%s
pg1-socket-path=%s
pg1-port=%d
pg1-user=postgres
`, round, endpoint.Port(), c.s3.Bucket, c.s3.Region, c.s3.AccessKey, c.s3.SecretKey,
		dir, c.DataDir, c.Dir, c.Port), 0o600)
	c.pgbackrest("stanza-create")
	c.job.Backup.Storages[0].Root = fmt.Sprint("howdah", round)
}

// warm has the server's files in the cache, so that neither program reads them for the other.
func (c *contest) warm(folder string) {
	_ = filepath.WalkDir(filepath.Join(c.DataDir, folder), func(path string, _ fs.DirEntry, _ error) error {
		if file, err := os.Open(path); err == nil {
			_, _ = io.Copy(io.Discard, file)
			_ = file.Close()
		}
		return nil
	})
}

func timed(samples *figures.Samples, work func()) {
	syscall.Sync()
	began := time.Now()
	work()
	samples.Add(time.Since(began))
}

var archiverPeak = regexp.MustCompile(`(?s)Name:\tarchiver.*VmHWM:\s+(\d+)`)

// peak gives the most memory that an archiver has while work runs, in MiB.
func peak(work func()) (most int) {
	done := make(chan struct{})
	go func() { work(); close(done) }()
	for {
		select {
		case <-done:
			return most
		case <-time.After(100 * time.Millisecond):
		}
		lists, _ := filepath.Glob("/proc/self/task/*/children")
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for _, pid := range strings.Fields(string(children)) {
				status, _ := os.ReadFile("/proc/" + pid + "/status")
				if match := archiverPeak.FindSubmatch(status); match != nil {
					size, _ := strconv.Atoi(string(match[1]))
					most = max(most, size>>10)
				}
			}
		}
	}
}

func (c *contest) mustRun(kind job.Kind, j job.Job) {
	j.Order = time.Now().String()
	if _, err := run(c.t.Context(), kind, j); err != nil {
		c.t.Error(err)
	}
}

func (c *contest) awaitSQL(sql string) {
	conn := c.Conn(c.t, "postgres")
	wait.For(c.t, sql, func() error {
		// The pause is short and fixed, since this wait is part of what is timed.
		for limit := time.Now().Add(time.Minute); time.Now().Before(limit); time.Sleep(20 * time.Millisecond) {
			var done bool
			if err := conn.QueryRow(context.Background(), sql).Scan(&done); err != nil || done {
				return err
			}
		}
		return os.ErrDeadlineExceeded
	})
}

// awaitPgBackRest waits for its archiver, which goes on in the background, where it
// would hold its lock and take the cores from the next round.
func (c *contest) awaitPgBackRest() {
	wait.For(c.t, "pgBackRest to end", func() error {
		paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		for _, path := range paths {
			if line, _ := os.ReadFile(path); strings.Contains(string(line), c.config) {
				return fmt.Errorf("%q is running", line)
			}
		}
		return nil
	})
}

func (c *contest) stored(prefix string) (size int64) {
	options := minio.ListObjectsOptions{Prefix: prefix, Recursive: true}
	for object := range c.s3.Client.ListObjectsIter(c.t.Context(), c.s3.Bucket, options) {
		size += object.Size
	}
	return size >> 20
}

// newContest has a table of some 200 bytes a row.
func newContest(t *testing.T, settings ...string) *contest {
	s3 := s3test.Start(t, "127.0.0.1")
	settings = append(settings, "autovacuum=off")
	c := &contest{s3: s3, origin: newOrigin(t, pgtest.Pick(t, 0), desired.Storage{S3: &s3.S3}, settings...)}
	c.withChecksums(settings...)
	c.config = filepath.Join(c.Dir, "pgbackrest.conf")
	c.sql("CREATE TABLE orders (id bigint PRIMARY KEY, shop int, placed timestamptz, token text, note text)",
		"SELECT pg_drop_replication_slot('howdah__archive_main')")
	return c
}

// race has the times of one task.
type race struct {
	name         string
	ours, theirs figures.Samples
	// memory is the archiver's peak, and the others are what each program has stored, all in MiB.
	memory             int
	ourSize, theirSize int64
}

func (r *race) run(work func()) { r.memory = max(r.memory, peak(func() { timed(&r.ours, work) })) }

func (c *contest) backUp(r *race, wish operation.BackupType) {
	j := c.job
	j.Type = wish
	folder := j.Backup.Storages[0].Root + "/" + j.Archive + "/backups"
	before := c.stored(folder)
	c.warm("base")
	r.run(func() { c.mustRun(job.Backup, j) })
	r.ourSize = c.stored(folder) - before
}

func (c *contest) backUpWithPgBackRest(r *race, round int, kind string) {
	folder := fmt.Sprintf("pgbackrest%d/backup", round)
	before := c.stored(folder)
	c.warm("base")
	timed(&r.theirs, func() { c.pgbackrest("backup", "--type="+kind, "--no-archive-check") })
	r.theirSize = c.stored(folder) - before
}

func (c *contest) restore(r *race) {
	site, _ := newSite(c.t, c.BinDir)
	r.run(func() { c.mustRun(job.Seed, job.Job{Site: site, Source: c.source(desired.Target{})}) })
	_ = os.RemoveAll(site.DataDir)
}

// drain times each program until the first 200 segments from the slot start on are in the storage.
func (c *contest) drain(r *race) {
	first := ask(c.t, c.Server, "SELECT pg_walfile_name(restart_lsn) FROM pg_replication_slots")
	c.sql("SELECT pg_copy_physical_replication_slot('start', 'howdah__archive_main')")
	c.job.Archive = "drain-0"
	stop := func() {}
	c.warm("pg_wal")
	r.run(func() {
		stop = c.ship()
		const drained = "SELECT max(restart_lsn) - min(restart_lsn) > %d::int8 << 24 FROM pg_replication_slots"
		c.awaitSQL(fmt.Sprintf(drained, backlog-1))
	})
	stop()
	c.job.Archive = "abc-0"
	c.awaitSQL("SELECT NOT bool_or(active) FROM pg_replication_slots")
	c.sql("SELECT pg_drop_replication_slot('howdah__archive_main')")

	status := filepath.Join(c.DataDir, "pg_wal", "archive_status")
	names, _ := filepath.Glob(status + "/0*")
	for _, name := range names {
		segment, suffix := filepath.Base(name)[:24], ".done"
		number, _ := strconv.ParseUint(segment[16:], 16, 32)
		if segment >= first && segment[8:16] == first[8:16] && number <= backlog {
			suffix = ".ready"
		}
		if !strings.Contains(name, ".backup") {
			_ = os.Rename(name, filepath.Join(status, segment+suffix))
		}
	}
	c.sql("SELECT pg_stat_reset_shared('archiver')")
	c.warm("pg_wal")
	timed(&r.theirs, func() {
		command := "pgbackrest --config=" + c.config + " --stanza=shop archive-push %p"
		c.sql("ALTER SYSTEM SET archive_command = '"+command+"'", "SELECT pg_reload_conf()")
		c.awaitSQL(fmt.Sprintf("SELECT archived_count >= %d FROM pg_stat_archiver", backlog))
	})
	c.sql("ALTER SYSTEM RESET archive_command", "SELECT pg_reload_conf()")
	c.awaitPgBackRest()
}

func TestAgainstPgBackRest(t *testing.T) {
	c := newContest(t, "archive_mode=on", "max_wal_size=8GB")
	c.sql("SELECT pg_create_physical_replication_slot('start', true)")
	c.sql(fmt.Sprintf(fill, 1, int(11e6)), "VACUUM orders")
	tooLittleWAL := fmt.Sprintf(
		"SELECT pg_current_wal_lsn() - restart_lsn < %d::int8 << 24 FROM pg_replication_slots", backlog+1)
	for i := 0; ask(t, c.Server, tooLittleWAL) == "true"; i += 1e5 {
		c.sql("BEGIN; " + fmt.Sprintf("DELETE FROM orders WHERE id BETWEEN %d AND %d", i%1e7, i%1e7+1e5) + "; ROLLBACK")
	}
	c.sql("VACUUM orders", "CHECKPOINT")

	full, restore := &race{name: "Full backup"}, &race{name: "Restore"}
	wal := &race{name: "200 WAL segments"}
	adjacent := &race{name: "Incremental, 1% of the rows, side by side"}
	scattered := &race{name: "Incremental, 1% of the rows, at random"}
	for round := range *rounds {
		c.begin(round)
		c.backUp(full, operation.FullBackup)
		c.restore(restore)
		c.backUpWithPgBackRest(full, round, "full")
		dir := pgtest.TempDir(t)
		timed(&restore.theirs, func() { c.pgbackrest("restore", "--pg1-path="+dir) })
		_ = os.RemoveAll(dir)

		change := func(r *race, condition string) {
			c.sql("UPDATE orders SET shop = shop + 1 WHERE "+condition, "CHECKPOINT")
			c.backUp(r, operation.IncrementalBackup)
			c.backUpWithPgBackRest(r, round, "incr")
		}
		change(adjacent, fmt.Sprintf("id - %d BETWEEN 1 AND 110000", round*1e6))
		change(scattered, "random() < 0.01")
		c.sql("VACUUM orders", "CHECKPOINT")
		c.drain(wal)
	}
	fmt.Printf("A database of %s.\n\n", ask(t, c.Server, "pg_size_pretty(pg_database_size('postgres'))"))
	fmt.Println("| | Howdah: median (worst) | pgBackRest: median (worst) | Times faster | MiB stored | Peak MiB |")
	for _, r := range []*race{full, adjacent, scattered, restore, wal} {
		fmt.Printf("| %s | %s | %s | %.2f | %d, %d | %d |\n", r.name, r.ours.Summary(), r.theirs.Summary(),
			r.theirs.Median()/r.ours.Median(), r.ourSize, r.theirSize, r.memory)
	}
}

// TestGrowth needs some 50 GB of disk.
func TestGrowth(t *testing.T) {
	c := newContest(t, "max_wal_size=1GB")
	c.sql(fmt.Sprintf(fill, 1, int(11e6)), "VACUUM FREEZE orders")
	fmt.Println("| Data | Full backup | Incremental | Restore | Peak MiB |")
	for _, copies := range []int{0, 9} {
		// Copying the files is many times faster than filling more tables.
		for i := range copies {
			c.Exec(t, "template1", fmt.Sprintf("CREATE DATABASE copy%d TEMPLATE postgres STRATEGY file_copy", i))
		}
		var full, incremental, restore race
		c.job.Backup.Storages[0].Root = fmt.Sprint("growth", copies)
		c.backUp(&full, operation.FullBackup)
		c.backUp(&incremental, operation.IncrementalBackup)
		c.restore(&restore)
		size := ask(t, c.Server, "SELECT pg_size_pretty(sum(pg_database_size(oid))) FROM pg_database")
		fmt.Printf("| %s | %.1f s | %.1f s | %.1f s | %d, %d, %d |\n", size, full.ours.Median(),
			incremental.ours.Median(), restore.ours.Median(), full.memory, incremental.memory, restore.memory)
	}
}
