// Package lab runs real members on hosts that are network namespaces, and breaks
// them. It needs root, and touches nothing outside the namespaces that it makes.
package lab

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/test/support/needs"
)

const programsEnv = "HOWDAH_LAB_PROGRAMS"

// Main is a TestMain. It builds the programs, and runs the tests in namespaces
// of their own, where every process, link and mount ends with them.
//
// No module can be fetched in there. So a script that a test runs, and that builds other
// source than this, is named here too, and is run beforehand.
func Main(m *testing.M, scripts ...string) {
	if os.Getenv(programsEnv) != "" || os.Geteuid() != 0 || needs.Short() {
		os.Exit(m.Run())
	}
	for _, script := range scripts {
		// Only the tests that need the script fail with it.
		if out, err := exec.Command(script).CombinedOutput(); err != nil {
			fmt.Fprintf(os.Stderr, "lab: %s: %v\n%s", script, err, out)
		}
	}
	code, err := runIsolated()
	if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
	}
	os.Exit(code)
}

func runIsolated() (int, error) {
	dir, err := os.MkdirTemp("", "lab")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-o", dir+"/", "github.com/howdah-pg/howdah/cmd/agent",
		"github.com/howdah-pg/howdah/cmd/supervisor", "github.com/howdah-pg/howdah/cmd/archiver")
	if out, err := build.CombinedOutput(); err != nil {
		return 1, fmt.Errorf("build the programs: %w\n%s", err, out)
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return 1, err
	}
	// The shell stays as PID 1, to reap orphans.
	tests := exec.Command(
		"unshare",
		append([]string{"--net", "--ipc", "--pid", "--mount-proc", "--kill-child", "sh", "-c",
			`ip link set lo up && mount -t tmpfs tmpfs /dev/shm && "$@"; exit $?`, "sh"}, os.Args...)...)
	tests.Env = append(os.Environ(), programsEnv+"="+dir, "TMPDIR="+dir, "PATH="+os.Getenv("PATH")+":/usr/sbin:/sbin")
	tests.Stdout = os.Stdout
	tests.Stderr = os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	if err := tests.Run(); !errors.As(err, new(*exec.ExitError)) && err != nil {
		return 1, err
	}
	return tests.ProcessState.ExitCode(), nil
}
