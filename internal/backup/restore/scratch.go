package restore

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// scratch is a server that only this process can reach. It may run beside the
// member's own, and dies with this process.
type scratch struct {
	job.Site
	supervisor supervisor.Client
	// dir holds its socket and the files of its programs.
	dir string
	// limits are the control file's when it was started.
	limits map[string]int
	exited chan error
	kill   context.CancelFunc
	conn   *pgx.Conn
}

func supervisorOf(site job.Site) supervisor.Client {
	runDir := cmp.Or(site.Programs.RunDir, site.RunDir)
	return supervisor.Client{RunDir: runDir, DataDir: site.DataDir, BinDir: site.Programs.BinDir}
}

func newScratch(site job.Site) (*scratch, error) {
	s := &scratch{
		Site:       site,
		supervisor: supervisorOf(site),
		// A drill may run beside a restore in place.
		dir:  filepath.Join(site.RunDir, fmt.Sprintf("scratch%.2x", sha256.Sum256([]byte(site.DataDir)))),
		kill: func() {},
	}
	if err := os.RemoveAll(s.dir); err != nil {
		return nil, err
	}
	if err := os.Mkdir(s.dir, 0o700); err != nil {
		return nil, err
	}
	if err := s.write("hba", "local all all trust\n"); err != nil {
		return nil, err
	}
	return s, s.write("empty", "")
}

// runProgram runs one of PostgreSQL's programs. An error holds the end of its output.
func (s *scratch) runProgram(ctx context.Context, program string, args ...string) error {
	_, err := s.supervisor.RunAside(ctx, program, args...)
	return err
}

func (s *scratch) file(name string) string { return filepath.Join(s.dir, name) }

func (s *scratch) write(name, content string) error {
	return os.WriteFile(s.file(name), []byte(content), 0o600)
}

func (s *scratch) close() {
	s.kill()
	if s.exited != nil {
		<-s.exited
	}
	_ = os.RemoveAll(s.dir)
}

// inherited, as the value of a setting, leaves that to the files.
const inherited = "\x00"

// start gives settings on the command line, where they override ALTER SYSTEM.
func (s *scratch) start(ctx context.Context, settings map[string]string) error {
	control, err := wal.ReadControl(s.DataDir)
	if err != nil {
		return err
	}
	// PostgreSQL does not start with room for fewer than two segments.
	segmentMB := uint64(control.SegmentSize >> 20)
	values := map[string]string{
		// Nothing else can reach it.
		"config_file":             s.file("empty"),
		"hba_file":                s.file("hba"),
		"ident_file":              s.file("empty"),
		"data_directory":          s.DataDir,
		"listen_addresses":        "",
		"port":                    "5432",
		"unix_socket_directories": pgtext.Identifier(s.dir),
		"ssl":                     "off",

		// It takes little from a server that runs beside it. Whoever keeps its files flushes them at the end.
		"shared_preload_libraries": s.Preload,
		"shared_buffers":           "64MB",
		"max_wal_size":             fmt.Sprintf("%dMB", max(128, 2*segmentMB)),
		"min_wal_size":             fmt.Sprintf("%dMB", 2*segmentMB),
		"wal_keep_size":            "0",
		"fsync":                    "off",
		"autovacuum":               "off",

		// It reaches nothing else, and takes only the WAL that is put into pg_wal.
		"archive_mode":                    "off",
		"archive_cleanup_command":         "",
		"recovery_end_command":            "",
		"recovery_min_apply_delay":        "0",
		"max_logical_replication_workers": "0",
		"synchronous_standby_names":       "",
		"hot_standby":                     "on",
		"restore_command":                 "",
		"primary_conninfo":                "",
		"wal_retrieve_retry_interval":     "10ms",
		"recovery_prefetch":               "off",

		// If it fails, it exits, and the end of its output says why.
		"logging_collector":   "off",
		"log_destination":     "stderr",
		"log_min_messages":    "fatal",
		"log_line_prefix":     "",
		"restart_after_crash": "off",
	}
	for name, least := range control.Limits {
		values[name] = strconv.Itoa(least)
	}
	maps.Copy(values, settings)
	args := []string{"-D", s.DataDir}
	for name, value := range values {
		if value != inherited {
			args = append(args, "--"+name+"="+value)
		}
	}
	_ = os.Remove(filepath.Join(s.DataDir, "postmaster.pid"))
	exited := make(chan error, 1)
	ctx, s.kill = context.WithCancel(ctx)
	s.limits = control.Limits
	s.exited = exited
	s.conn = nil
	go func() {
		exited <- s.runProgram(ctx, "postgres", args...)
		close(exited)
	}()
	return nil
}

func (s *scratch) conninfo(database, options string) string {
	return pgtext.Conninfo(map[string]string{
		"host":     s.dir,
		"port":     "5432",
		"user":     s.Superuser,
		"dbname":   database,
		"passfile": s.file("empty"),
		"options":  options,
	})
}

// maintenance is the conninfo for PostgreSQL's programs, which keep its options
// for every database. One of those may be read-only, or have a timeout.
func (s *scratch) maintenance() string { return s.conninfo("template1", s.unlimited()) }

func (s *scratch) unlimited() string {
	var options []string
	for name, value := range pgtext.Unlimited(s.Version) {
		options = append(options, "--"+name+"="+value)
	}
	return strings.Join(options, " ")
}

func (s *scratch) connect(ctx context.Context, database string) (*pgx.Conn, error) {
	return job.Site{RunDir: s.dir, Port: 5432, Superuser: s.Superuser, Version: s.Version}.Connect(ctx, database)
}

var errExited = errors.New("PostgreSQL exited")

// opened reports whether conn can be used yet, and fails if it never will.
func (s *scratch) opened(ctx context.Context) (bool, error) {
	select {
	case err := <-s.exited:
		return false, errors.Join(errExited, err)
	default:
	}
	connected := s.conn != nil && !s.conn.IsClosed()
	if connected || !wal.Opened(s.DataDir) {
		return connected, ctx.Err()
	}
	var err error
	s.conn, err = s.connect(ctx, "template1")
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused && refusal.Code[:2] != "57" {
		return false, fmt.Errorf("the data must have the superuser %s: %w", s.Superuser, err)
	}
	return err == nil, ctx.Err()
}

func (s *scratch) awaitOpen(ctx context.Context) error {
	var failure error
	err := retry.Until(ctx, retry.Every(10*time.Millisecond), func() (open bool) {
		open, failure = s.opened(ctx)
		return open || failure != nil
	})
	return cmp.Or(failure, err)
}

// openRestored has a restored copy end its recovery, and waits until it takes writes.
func (s *scratch) openRestored(ctx context.Context) error {
	signal := func(name string) string { return filepath.Join(s.DataDir, name+".signal") }
	if err := os.Rename(signal("standby"), signal("recovery")); err != nil {
		return err
	}
	if err := s.start(ctx, map[string]string{"hot_standby": "off", "restore_command": "exit 1"}); err != nil {
		return err
	}
	return s.awaitOpen(ctx)
}

// limitsRaised reports whether the WAL has raised a limit, which may stop a standby.
func (s *scratch) limitsRaised() bool {
	control, _ := wal.ReadControl(s.DataDir)
	for name, least := range control.Limits {
		if least > s.limits[name] {
			return true
		}
	}
	return false
}

func (s *scratch) stop(ctx context.Context) error {
	if err := s.runProgram(ctx, "pg_ctl", "stop", "--pgdata="+s.DataDir, "--mode=fast", "--no-wait"); err != nil {
		return err
	}
	return <-s.exited
}
