// Package backup tests the archiver against real servers, without Kubernetes.
package backup

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/porttest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

// manualEnv holds the page on the format. The tests' user may not be allowed into the repository.
const manualEnv = "HOWDAH_TEST_MANUAL"

func TestMain(m *testing.M) {
	if manual, err := os.ReadFile("../../docs/backup-format.md"); err == nil {
		_ = os.Setenv(manualEnv, string(manual))
	}
	const programs = "github.com/howdah-pg/howdah/cmd/"
	pgtest.Main(m, programs+"agent", programs+"archiver", programs+"supervisor")
}

// origin is a primary that is backed up.
type origin struct {
	t *testing.T
	*pgtest.Server
	job job.Job

	mutex   sync.Mutex
	account report.Archive
}

func newOrigin(t *testing.T, binDir string, storage desired.Storage, settings ...string) *origin {
	o := &origin{t: t, Server: pgtest.Start(t, binDir, settings...)}
	storage.Name, storage.Root = "main", "a b/default/shop"
	o.job = job.Job{
		Site:     siteOf(t, o.Server),
		Backup:   desired.Backup{Storages: []desired.Storage{storage}},
		Archive:  "abc-0",
		Timeline: 1,
	}
	o.sql("CREATE TABLE t (id int PRIMARY KEY)",
		"SELECT pg_create_physical_replication_slot('"+layout.ArchiveSlot("main")+"', true)")
	return o
}

func (o *origin) sql(statements ...string) {
	o.t.Helper()
	o.Exec(o.t, "postgres", statements...)
}

// source is the origin's storage, as a new cluster would name it.
func (o *origin) source(target desired.Target) desired.Source {
	return desired.Source{Storage: &o.job.Backup.Storages[0], Target: target}
}

func ask(t *testing.T, server *pgtest.Server, sql string) (answer string) {
	t.Helper()
	conn, err := server.Connect(t.Context(), "postgres")
	if err == nil {
		err = conn.QueryRow(t.Context(), "SELECT ("+sql+")::text").Scan(&answer)
		conn.Close(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return answer
}

func run(ctx context.Context, kind job.Kind, j job.Job) (last report.Work, err error) {
	j.Kind = kind
	err = job.Run(ctx, pgtest.Program("archiver"), j, func(event job.Event) {
		if event.Work != nil {
			last = *event.Work
		}
	})
	return last, err
}

func seed(t *testing.T, site job.Site, source desired.Source) error {
	_, err := run(t.Context(), job.Seed, job.Job{Site: site, Source: source})
	return err
}

// ship archives until it is told to stop.
func (o *origin) ship() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var group sync.WaitGroup
	j := o.job
	j.Kind, o.account = job.Ship, report.Archive{}
	group.Go(func() {
		_ = job.Run(ctx, pgtest.Program("archiver"), j, func(event job.Event) {
			o.mutex.Lock()
			defer o.mutex.Unlock()
			o.account = *event.Archive
		})
	})
	stop = func() { cancel(); group.Wait() }
	o.t.Cleanup(stop)
	return stop
}

func (o *origin) await(what string, check func(report.Archive) bool) report.Archive {
	o.t.Helper()
	var account report.Archive
	wait.For(o.t, what, func() error {
		o.mutex.Lock()
		defer o.mutex.Unlock()
		account = o.account
		if !check(account) {
			return fmt.Errorf("the archiver says %+v, %+v", account, account.Survey)
		}
		return nil
	})
	return account
}

// archiveAll runs an archiver until all commits are in the storage, and it has been surveyed.
func (o *origin) archiveAll() report.Archive {
	o.t.Helper()
	defer o.ship()()
	now := time.Now()
	caughtUp := func(a report.Archive) bool { return a.Reached.After(now) && a.Survey != nil }
	return o.await("the archive to catch up", caughtUp)
}

func (o *origin) backUp() report.Backup {
	o.t.Helper()
	return o.backUpAs("")
}

func (o *origin) backUpAs(wish operation.BackupType) report.Backup {
	o.t.Helper()
	j := o.job
	j.Order = time.Now().String()
	j.Type = wish
	work, err := run(o.t.Context(), job.Backup, j)
	if err != nil {
		o.t.Fatal(err)
	}
	time.Sleep(time.Until(work.Backup.Ended))
	return *work.Backup
}

func (o *origin) catalog() archive.Catalog {
	o.t.Helper()
	storage, _ := archive.Open(o.job.Backup.Storages[0])
	catalog, err := storage.Archive(o.job.Archive).Catalog(o.t.Context())
	if err != nil {
		o.t.Fatal(err)
	}
	return catalog
}

// newServer describes one that has no data directory yet.
func newServer(t *testing.T, binDir string) *pgtest.Server {
	dir := pgtest.TempDir(t)
	port := porttest.Free(t, "127.0.0.1")
	return &pgtest.Server{BinDir: binDir, Dir: dir, DataDir: filepath.Join(dir, "data"), Port: port}
}

func siteOf(t *testing.T, server *pgtest.Server) job.Site {
	return job.Site{
		DataDir:   server.DataDir,
		RunDir:    server.Dir,
		Port:      server.Port,
		Superuser: pgtest.Superuser,
		Version:   pgtest.Major(t, server.BinDir),
	}
}

// loginTo describes a server as the source of a clone or an import.
func loginTo(server *pgtest.Server, name, password string) *desired.Server {
	return &desired.Server{
		Host:     "127.0.0.1",
		Port:     server.Port,
		Database: "postgres",
		SSLMode:  "disable",
		Login:    desired.Login{Name: name, Password: password},
	}
}

// newSite gives an empty data directory with a supervisor, and a server to open it with.
func newSite(t *testing.T, binDir string) (job.Site, *pgtest.Server) {
	server := newServer(t, binDir)
	if err := os.Mkdir(server.DataDir, 0o700); err != nil {
		t.Fatal(err)
	}
	supervisor := exec.Command(pgtest.Program("supervisor"), "serve", server.Dir, binDir)
	supervisor.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if err := supervisor.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = supervisor.Process.Kill()
		_ = supervisor.Wait()
	})
	wait.For(t, "the supervisor", func() error {
		_, err := os.Stat(filepath.Join(server.Dir, "supervisor.sock"))
		return err
	})
	return siteOf(t, server), server
}

// initdb prepares a site for an import.
func initdb(t *testing.T, server *pgtest.Server) {
	command := server.Command("initdb", "--pgdata", server.DataDir, "--username=postgres", "--no-sync",
		"--encoding=UTF8", "--locale=C")
	if out, err := command.CombinedOutput(); err != nil {
		t.Fatal(err, string(out))
	}
}

const rows = "SELECT coalesce(string_agg(id::text, '' ORDER BY id), '') FROM t"

// restore gives the rows of t once the copy has been promoted, or else the error.
func (o *origin) restore(target desired.Target) string {
	o.t.Helper()
	site, server := newSite(o.t, o.BinDir)
	defer os.RemoveAll(site.DataDir)
	if err := seed(o.t, site, o.source(target)); err != nil {
		return err.Error()
	}
	open(o.t, server)
	defer server.Stop()
	return ask(o.t, server, rows)
}

// open promotes a restored copy, which as a standby might never take a connection.
func open(t *testing.T, server *pgtest.Server) {
	t.Helper()
	signal := func(name string) string { return filepath.Join(server.DataDir, name+".signal") }
	if err := os.Rename(signal("standby"), signal("recovery")); err != nil {
		t.Fatal(err)
	}
	server.Launch(t, "hot_standby=off", "restore_command=false")
}

// restored gives a server that has been restored from the origin's storage, and takes writes.
func (o *origin) restored(target desired.Target) *pgtest.Server {
	o.t.Helper()
	site, server := newSite(o.t, o.BinDir)
	if err := seed(o.t, site, o.source(target)); err != nil {
		o.t.Fatal(err)
	}
	open(o.t, server)
	return server
}

func (o *origin) drill(query string) error {
	site, _ := newSite(o.t, o.BinDir)
	site.DataDir += "-drill"
	drill := desired.Drill{Storage: "main", Archive: o.job.Archive, Database: "postgres", Query: query}
	_, err := run(o.t.Context(), job.Drill, job.Job{Site: site, Backup: o.job.Backup, Drill: drill})
	return err
}

// withChecksums restarts a server with data checksums, as Howdah's own have.
func (o *origin) withChecksums(settings ...string) {
	o.t.Helper()
	if ask(o.t, o.Server, "current_setting('data_checksums')") == "on" {
		return
	}
	o.Stop()
	if out, err := o.Command("pg_checksums", "--enable", "--no-sync", o.DataDir).CombinedOutput(); err != nil {
		o.t.Fatal(err, string(out))
	}
	o.Launch(o.t, settings...)
}

// standby gives one that streams from the origin, and is backed up into the same archive.
func (o *origin) standby(settings ...string) *origin {
	o.t.Helper()
	s := &origin{t: o.t, Server: newServer(o.t, o.BinDir), job: o.job}
	s.job.Site = siteOf(o.t, s.Server)
	clone := o.Command("pg_basebackup", "--pgdata="+s.DataDir, "--dbname="+o.Conninfo(pgtest.Superuser, "postgres"),
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	if out, err := clone.CombinedOutput(); err != nil {
		o.t.Fatal(err, string(out))
	}
	s.Launch(o.t, settings...)
	s.sql("SELECT pg_create_physical_replication_slot('" + layout.ArchiveSlot("main") + "', true)")
	return s
}

// catchUp waits until a standby has replayed all that its primary has written.
func (o *origin) catchUp(primary *origin) {
	o.t.Helper()
	end := ask(o.t, primary.Server, "pg_current_wal_flush_lsn()")
	wait.For(o.t, "the standby to reach "+end, func() error {
		if ask(o.t, o.Server, "pg_last_wal_replay_lsn() >= '"+end+"'") != "true" {
			return os.ErrNotExist
		}
		return nil
	})
}

// contents gives all rows and sequences of all databases, as a digest of each one's dump.
func contents(t *testing.T, server *pgtest.Server) string {
	t.Helper()
	var digests []string
	const databases = "SELECT string_agg(datname, ' ' ORDER BY datname) FROM pg_database WHERE datallowconn"
	for _, database := range strings.Fields(ask(t, server, databases)) {
		dump, err := server.Command("pg_dump", "--dbname="+server.Conninfo(pgtest.Superuser, database)).Output()
		if err != nil {
			t.Fatal(database, err)
		}
		// A dump has a random key, and a sequence may have skipped some numbers.
		dump = regexp.MustCompile(`(?m)^(\\(un)?restrict|SELECT pg_catalog.setval).*$`).ReplaceAll(dump, nil)
		digests = append(digests, fmt.Sprintf("%s: %d bytes, %.6x", database, len(dump), sha256.Sum256(dump)))
	}
	return strings.Join(digests, "\n")
}

func expectSame(t *testing.T, got *pgtest.Server, want string) {
	t.Helper()
	if got := contents(t, got); got != want {
		t.Errorf("the copy has\n%s\nand the origin had\n%s", got, want)
	}
}
