package postgres

import (
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestAServerThatWritersMayReachAdmitsThemOnlyAsAPrimary(t *testing.T) {
	primary := assignedRole{Primary: true}
	follower := assignedRole{Upstream: ha.Upstream{Name: "other"}}
	for name, c := range map[string]struct {
		expected, running, writes bool
		role                      assignedRole
		admits                    bool
	}{
		"a standby that is about to start": {expected: true, role: follower},
		"a fenced standby":                 {expected: true, running: true},
		"a standby that is being promoted": {expected: true, running: true, role: primary},
		"a primary":                        {expected: true, running: true, writes: true, role: primary, admits: true},
		"a primary that is about to start": {expected: true, role: primary, admits: true},
		"a standby that no writer reaches": {running: true, role: follower, admits: true},
		"the leader of a standby cluster": {
			expected: true, running: true, role: assignedRole{Follows: true}, admits: true,
		},
	} {
		s := &Server{Config: Config{ExpectsWriters: func() bool { return c.expected }}, assigned: c.role}
		s.seen.sample.primary = c.writes
		if c.running {
			s.seen.process.PID = 1
		}
		rules := s.currentConfiguration().renderHBA()
		if admits := !strings.Contains(rules, "\nhost all all all reject\n"); admits != c.admits {
			t.Errorf("%s has the rules:\n%s", name, rules)
		}
	}
}
