//go:build bench

package backup

import (
	"context"
	"fmt"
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
	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/s3test"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const (
	rounds  = 3
	backlog = 200
	// Half of each row repeats, and half is random.
	fill = `INSERT INTO orders SELECT i, i %% 1000, now() - i * interval '1 s', md5(i::text),
			'Order of customer ' || i %% 50000 || ', to be sent by the usual carrier to the usual place'
		FROM generate_series(%d, %d) i`
)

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

func TestAgainstPgBackRest(t *testing.T) {
	s3 := s3test.Start(t, "127.0.0.1")
	settings := []string{"archive_mode=on", "max_wal_size=8GB", "autovacuum=off"}
	c := &contest{s3: s3, origin: newOrigin(t, pgtest.Pick(t, 0), desired.Storage{S3: &s3.S3}, settings...)}
	c.config = filepath.Join(c.Dir, "pgbackrest.conf")
	c.Stop()
	if out, err := c.Command("pg_checksums", "--enable", "--no-sync", c.DataDir).CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
	c.Launch(t, settings...)
	c.sql("CREATE TABLE orders (id bigint PRIMARY KEY, shop int, placed timestamptz, token text, note text)",
		"SELECT pg_drop_replication_slot('howdah__archive_main')",
		"SELECT pg_create_physical_replication_slot('start', true)")
	var ours, theirs [3]figures.Samples
	memory := map[string]int{}
	both := func(size string) {
		memory["backup of "+size] = peak(func() { timed(&ours[0], func() { c.mustRun(job.Backup, c.job) }) })
		site, _ := newSite(t, c.BinDir)
		source := desired.Source{Storage: &c.job.Backup.Storages[0]}
		restore := func() { c.mustRun(job.Seed, job.Job{Site: site, Source: source}) }
		memory["restore of "+size] = peak(func() { timed(&ours[1], restore) })
		_ = os.RemoveAll(site.DataDir)
	}
	c.sql(fmt.Sprintf(fill, 1, int(1e6)), "VACUUM orders")
	both("200 MB")
	ours = [3]figures.Samples{}
	c.sql(fmt.Sprintf(fill, int(1e6+1), int(11e6)), "VACUUM orders")
	tooLittleWAL := fmt.Sprintf(
		"SELECT pg_current_wal_lsn() - restart_lsn < %d::int8 << 24 FROM pg_replication_slots", backlog+1)
	for i := 0; ask(t, c.Server, tooLittleWAL) == "true"; i += 1e5 {
		c.sql("BEGIN; " + fmt.Sprintf("DELETE FROM orders WHERE id BETWEEN %d AND %d", i%1e7, i%1e7+1e5) + "; ROLLBACK")
	}
	c.sql("CHECKPOINT")
	first := ask(t, c.Server, "SELECT pg_walfile_name(restart_lsn) FROM pg_replication_slots")
	status := filepath.Join(c.DataDir, "pg_wal", "archive_status")

	for round := range rounds {
		c.begin(round)
		both("2 GB")
		timed(&theirs[0], func() { c.pgbackrest("backup", "--type=full", "--no-archive-check") })
		dir := pgtest.TempDir(t)
		timed(&theirs[1], func() { c.pgbackrest("restore", "--pg1-path="+dir) })
		_ = os.RemoveAll(dir)

		// Each is timed until the first 200 segments are in the storage.
		c.sql("SELECT pg_copy_physical_replication_slot('start', 'howdah__archive_main')")
		c.job.Archive = "drain-0"
		stop := func() {}
		memory["drain"] = peak(func() {
			timed(&ours[2], func() {
				stop = c.ship()
				const drained = "SELECT max(restart_lsn) - min(restart_lsn) > %d::int8 << 24 FROM pg_replication_slots"
				c.awaitSQL(fmt.Sprintf(drained, backlog-1))
			})
		})
		stop()
		c.job.Archive = "abc-0"
		c.awaitSQL("SELECT NOT bool_or(active) FROM pg_replication_slots")
		c.sql("SELECT pg_drop_replication_slot('howdah__archive_main')")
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
		timed(&theirs[2], func() {
			command := "pgbackrest --config=" + c.config + " --stanza=shop archive-push %p"
			c.sql("ALTER SYSTEM SET archive_command = '"+command+"'", "SELECT pg_reload_conf()")
			c.awaitSQL(fmt.Sprintf("SELECT archived_count >= %d FROM pg_stat_archiver", backlog))
		})
		c.sql("ALTER SYSTEM RESET archive_command", "SELECT pg_reload_conf()")
		c.awaitPgBackRest()
	}
	fmt.Printf("A database of %s.\n\n", ask(t, c.Server, "pg_size_pretty(pg_database_size('postgres'))"))
	fmt.Println("| | Howdah: median (worst) | pgBackRest: median (worst) | Times faster |\n|---|---|---|---|")
	for i, name := range []string{"Backup", "Restore", "200 WAL segments"} {
		ratio := theirs[i].Median() / ours[i].Median()
		fmt.Printf("| %s | %s | %s | %.2f |\n", name, ours[i].Summary(), theirs[i].Summary(), ratio)
	}
	fmt.Printf("\nA backup takes %d MiB in the storage, and pgBackRest's %d MiB. Peak memory in MiB: %v\n",
		c.stored("howdah0/abc-0/backups"), c.stored("pgbackrest0/backup"), memory)
}
