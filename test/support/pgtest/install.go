// Package pgtest gives tests real PostgreSQL servers.
package pgtest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/test/support/needs"
)

// BinDirsEnv names the variable that lists the installations to test, as bin
// directories separated by colons, oldest first.
const BinDirsEnv = "HOWDAH_PG_BINDIRS"

// BinDirs lists the installations to test, oldest first, present or not.
func BinDirs() []string {
	if list := os.Getenv(BinDirsEnv); list != "" {
		return filepath.SplitList(list)
	}
	return []string{"/usr/lib/postgresql/15/bin", "/opt/howdah/pg18/bin"}
}

// Each runs a subtest, named like "pg15", for every installation.
func Each(t *testing.T, test func(t *testing.T, binDir string)) {
	t.Helper()
	needs.Server(t)
	for _, binDir := range BinDirs() {
		name := "missing"
		if installed(binDir) {
			name = fmt.Sprintf("pg%d", Major(t, binDir))
		}
		t.Run(name, func(t *testing.T) {
			require(t, binDir)
			test(t, binDir)
		})
	}
}

// Pick gives one of the installations, in turn by number.
func Pick(t testing.TB, number uint64) string {
	t.Helper()
	dirs := BinDirs()
	dir := dirs[number%uint64(len(dirs))]
	require(t, dir)
	return dir
}

// Newest gives the newest installation, for a test that needs only one.
func Newest(t testing.TB) string {
	t.Helper()
	return Pick(t, uint64(len(BinDirs())-1))
}

// Major gives an installation's major version.
func Major(t testing.TB, binDir string) int {
	t.Helper()
	out, err := exec.Command(filepath.Join(binDir, "postgres"), "--version").Output()
	if err != nil {
		t.Fatalf("ask %s for its version: %v", binDir, err)
	}
	var major int
	if _, err := fmt.Sscanf(strings.TrimPrefix(string(out), "postgres (PostgreSQL) "), "%d", &major); err != nil {
		t.Fatalf("read the version in %q: %v", out, err)
	}
	return major
}

func installed(binDir string) bool {
	_, err := os.Stat(filepath.Join(binDir, "postgres"))
	return err == nil
}

func require(t testing.TB, binDir string) {
	t.Helper()
	needs.Server(t)
	if !installed(binDir) {
		t.Skipf("%s/postgres is missing: install it, or set %s", binDir, BinDirsEnv)
	}
}
