package standalone

import (
	"fmt"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
)

func TestStatesBecomeCallbacks(t *testing.T) {
	var c lifecycle
	for i, step := range []struct {
		role     report.Role
		started  string
		restarts int
		want     string
	}{
		{report.Stopped, "", 0, "[]"},
		{report.Starting, "1", 0, "[]"},
		{report.Standby, "1", 0, "[{on_start replica}]"},
		{report.Starting, "1", 0, "[]"},
		{report.Primary, "1", 0, "[{on_role_change primary}]"},
		{report.Primary, "1", 0, "[]"},
		{report.Stopped, "", 1, "[]"},
		{report.Primary, "2", 1, "[{on_restart primary}]"},
		{report.Stopped, "", 0, "[{on_stop primary}]"},
		{report.Standby, "3", 0, "[{on_role_change replica}]"},
		{report.Standby, "4", 0, "[{on_stop replica} {on_start replica}]"},
		{"", "", 0, "[{on_stop replica}]"},
	} {
		c.restarts = step.restarts
		if got := fmt.Sprint(c.advance(report.Member{Role: step.role, Started: step.started})); got != step.want {
			t.Errorf("step %d: got %s, want %s", i, got, step.want)
		}
	}
}
