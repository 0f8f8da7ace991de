// Package needs skips the tests that this run, or this machine, has no means for.
package needs

import (
	"flag"
	"os/exec"
	"testing"
)

// Server skips a test under -short, with which make unit runs only what starts no server.
func Server(t testing.TB) {
	t.Helper()
	if testing.Short() {
		t.Skip("it starts a server")
	}
}

// Program finds a program that a test starts, by its path or in PATH. It skips the test
// under -short, and if the program is missing. Then it names what scripts/install calls it.
func Program(t testing.TB, program, install string) (path string) {
	t.Helper()
	Server(t)
	path, err := exec.LookPath(program)
	if err != nil {
		t.Skipf("%s is missing: run scripts/install %s", program, install)
	}
	return path
}

// Short is testing.Short for a TestMain, which is called before the flags have been parsed.
func Short() bool {
	flag.Parse()
	return testing.Short()
}
