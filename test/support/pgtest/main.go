package pgtest

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/test/support/needs"
)

const (
	programsEnv = "HOWDAH_TEST_PROGRAMS"
	// nobody has a passwd entry on every system, which initdb needs.
	nobody = 65534
)

// Main is a TestMain for packages whose code runs PostgreSQL, which refuses
// root. Started as root, it runs the tests in a copy of the test binary as the
// user nobody, in the same working directory.
//
// That user may be unable to reach Go's caches, so the programs that the tests
// need are named here by import path, built first, and found with Program.
func Main(m *testing.M, programs ...string) {
	if os.Getenv(programsEnv) != "" || needs.Short() {
		os.Exit(m.Run())
	}
	code, err := prepareAndRun(m, programs)
	if err != nil {
		fmt.Fprintln(os.Stderr, "pgtest:", err)
		code = 1
	}
	os.Exit(code)
}

// Program gives the path of a program that Main built, such as "supervisor".
func Program(name string) string {
	return filepath.Join(os.Getenv(programsEnv), name)
}

func prepareAndRun(m *testing.M, programs []string) (int, error) {
	dir, err := os.MkdirTemp("", "pgtest")
	if err != nil {
		return 0, err
	}
	defer os.RemoveAll(dir)
	if len(programs) > 0 {
		build := exec.Command("go", append([]string{"build", "-o", dir + "/"}, programs...)...)
		if out, err := build.CombinedOutput(); err != nil {
			return 0, fmt.Errorf("build %v: %w\n%s", programs, err, out)
		}
	}
	if err := os.Setenv(programsEnv, dir); err != nil {
		return 0, err
	}
	if os.Geteuid() != 0 {
		return m.Run(), nil
	}
	return runUnprivileged(dir)
}

func runUnprivileged(dir string) (int, error) {
	binary := filepath.Join(dir, filepath.Base(os.Args[0]))
	if err := copyFile("/proc/self/exe", binary, 0o755); err != nil {
		return 0, err
	}
	if err := os.Chown(dir, nobody, nobody); err != nil {
		return 0, err
	}
	// The go command names files in a directory that only root can enter.
	var args []string
	var coverProfile string
	for _, arg := range os.Args[1:] {
		switch flag, value, _ := strings.Cut(arg, "="); flag {
		case "-test.testlogfile", "-test.gocoverdir":
		case "-test.coverprofile":
			coverProfile = value
			args = append(args, flag+"="+filepath.Join(dir, "cover"))
		default:
			args = append(args, arg)
		}
	}
	cmd := exec.Command(binary, args...)
	cmd.Env = append(os.Environ(), "HOME="+dir, "USER=nobody", "LOGNAME=nobody")
	cmd.Stdin = os.Stdin
	cmd.Stdout = os.Stdout
	cmd.Stderr = os.Stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: unprivileged(), Pdeathsig: syscall.SIGKILL}

	// Pdeathsig follows the thread that forked.
	runtime.LockOSThread()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT)
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("run the tests as nobody: %w", err)
	}
	go func() {
		for s := range signals {
			_ = cmd.Process.Signal(s)
		}
	}()
	if err := cmd.Wait(); err != nil && cmd.ProcessState.ExitCode() < 0 {
		return 0, err
	}
	if coverProfile != "" {
		return cmd.ProcessState.ExitCode(), copyFile(filepath.Join(dir, "cover"), coverProfile, 0o644)
	}
	return cmd.ProcessState.ExitCode(), nil
}

// unprivileged is nil unless this process is root.
func unprivileged() *syscall.Credential {
	if os.Geteuid() != 0 {
		return nil
	}
	return &syscall.Credential{Uid: nobody, Gid: nobody}
}

func copyFile(from, to string, mode os.FileMode) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, mode)
}
