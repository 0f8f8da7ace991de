// Package promtest gives tests Prometheus's own programs.
package promtest

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/test/support/needs"
)

// Program finds prometheus or promtool, or skips the test.
func Program(t testing.TB, name string) string {
	t.Helper()
	return needs.Program(t, name, "prometheus")
}

// Tool runs promtool, which must have no complaint.
func Tool(t testing.TB, input string, args ...string) {
	t.Helper()
	command := exec.Command(Program(t, "promtool"), args...)
	command.Stdin = strings.NewReader(input)
	if out, err := command.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

// Check has promtool judge what a scrape gave.
func Check(t testing.TB, metrics string) {
	t.Helper()
	Tool(t, metrics, "check", "metrics")
}
