package pgtest

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/test/support/porttest"
)

// Superuser is the role that a Server starts with.
const Superuser = "postgres"

// Server is a throwaway primary. It trusts its socket, and asks for a password
// on 127.0.0.1.
type Server struct {
	BinDir string
	// Dir holds the socket, the log and DataDir.
	Dir, DataDir string
	Port         int
	// Stop shuts it down cleanly.
	Stop func()
}

// Start makes a server that lasts as long as the test. Each setting is a
// name=value. It works for root too, without Main.
func Start(t testing.TB, binDir string, settings ...string) *Server {
	t.Helper()
	dir := TempDir(t)
	s := &Server{BinDir: binDir, Dir: dir, DataDir: filepath.Join(dir, "data"), Port: porttest.Free(t, "127.0.0.1")}
	initdb := s.Command("initdb", "--pgdata", s.DataDir, "--username", Superuser, "--no-sync",
		"--encoding=UTF8", "--locale=C", "--auth-local=trust", "--auth-host=scram-sha-256")
	if out, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}

	s.Launch(t, settings...)
	return s
}

// Launch starts a server that is not running, on the data that is there.
func (s *Server) Launch(t testing.TB, settings ...string) {
	t.Helper()
	dir := s.Dir
	args := []string{
		"-D",
		s.DataDir,
		"-k",
		dir,
		"-h",
		"127.0.0.1",
		"-p",
		strconv.Itoa(s.Port),
		"-F",
		"-c",
		"shared_buffers=32MB",
	}
	for _, setting := range settings {
		args = append(args, "-c", setting)
	}
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	postgres := s.Command("postgres", args...)
	postgres.Stdout, postgres.Stderr = log, log
	postgres.SysProcAttr.Pdeathsig = syscall.SIGQUIT
	if err := postgres.Start(); err != nil {
		t.Fatal(err)
	}
	exited := make(chan struct{})
	go func() {
		_ = postgres.Wait()
		close(exited)
	}()
	t.Cleanup(func() {
		_ = postgres.Process.Signal(syscall.SIGQUIT)
		<-exited
	})
	s.Stop = func() {
		_ = postgres.Process.Signal(syscall.SIGINT)
		<-exited
	}
	s.awaitOpen(t, exited)
}

func (s *Server) awaitOpen(t testing.TB, exited <-chan struct{}) {
	t.Helper()
	deadline := time.After(2 * time.Minute)
	for {
		conn, err := s.Connect(t.Context(), "postgres")
		if err == nil {
			_ = conn.Close(t.Context())
			return
		}
		select {
		case <-exited:
			t.Fatalf("PostgreSQL exited:\n%s", s.Log(t))
		case <-deadline:
			t.Fatalf("PostgreSQL did not open: %v\n%s", err, s.Log(t))
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// Command prepares one of the installation's programs, to run as the server's user.
func (s *Server) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(s.BinDir, program), args...)
	cmd.Dir = s.Dir
	cmd.Env = append(os.Environ(), "HOME="+s.Dir)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: unprivileged()}
	return cmd
}

// Conninfo logs a role in over the socket.
func (s *Server) Conninfo(user, database string) string {
	return pgtext.Conninfo(
		map[string]string{"host": s.Dir, "port": strconv.Itoa(s.Port), "user": user, "dbname": database},
	)
}

// Connect logs in as the superuser. The caller closes the connection.
func (s *Server) Connect(ctx context.Context, database string) (*pgx.Conn, error) {
	return pgx.Connect(ctx, s.Conninfo(Superuser, database))
}

// Conn gives a superuser's connection that lasts as long as the test.
func (s *Server) Conn(t testing.TB, database string) *pgx.Conn {
	t.Helper()
	conn, err := s.Connect(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

// Exec runs statements as the superuser, each by itself, and stops the test at an error.
func (s *Server) Exec(t testing.TB, database string, statements ...string) {
	t.Helper()
	conn, err := s.Connect(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	for _, statement := range statements {
		if _, err := conn.Exec(t.Context(), statement); err != nil {
			t.Fatalf("%s: %v", statement, err)
		}
	}
}

// Log gives all that the server has logged.
func (s *Server) Log(t testing.TB) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(s.Dir, "log"))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// TempDir is like t.TempDir, but belongs to the user that PostgreSQL runs as
// and has a path short enough for a socket.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "pg")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	if os.Geteuid() == 0 {
		if err := os.Chown(dir, nobody, nobody); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}
