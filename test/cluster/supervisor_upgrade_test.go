package cluster

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// buildRelease builds the last release once, and prints where its programs are.
const buildRelease = "../../scripts/released"

// startReleased starts a member with the agent and the supervisor of the last release.
func startReleased(t *testing.T, m *lab.Member) {
	t.Helper()
	build := exec.Command(buildRelease)
	build.Stderr = os.Stderr
	built, err := build.Output()
	if err != nil {
		t.Fatalf("build the last release: %v", err)
	}
	// The member's user may not be allowed into the repository.
	for _, name := range []string{"agent", "supervisor"} {
		program, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(built)), name))
		if err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(filepath.Join(m.Dir, name), program, 0o755); err != nil {
			t.Fatal(err)
		}
	}
	m.Spawn(filepath.Join(m.Dir, "agent"), "run", m.File())
}

func TestANewAgentWorksWithTheReleasedSupervisorAndNamesIt(t *testing.T) {
	// It is not parallel, since a program that is being written cannot be run while another test forks.
	c := lab.New(t, lab.Options{BinDir: pgtest.Newest(t), Members: 2, Settings: quick})
	for _, m := range c.Members {
		startReleased(t, m)
	}
	leader := c.AwaitWhole()
	load := c.Load()
	reader := connect(t, leader)
	standby := c.Others(leader)[0]
	outdated := func(r report.Member) bool { return hasNotice(r, report.SupervisorOutdated) }
	for _, m := range []*lab.Member{standby, leader} {
		killAgent(m)
		m.Start()
		m.AwaitReport("its outdated supervisor", outdated)
		c.AwaitWhole()
	}
	killAgent(leader)
	servesOn(t, reader, "without its agent")
	leader.Start()
	c.AwaitWhole()

	// The agent stops the old primary, and the other old supervisor lets its server be promoted.
	awaitLastRead(t, reader, cutOff(c, leader))
	load.Verify()

	leader.Heal()
	leader.Stop()
	leader.Start()
	c.AwaitWhole()
	if outdated(leader.Report()) || !outdated(standby.Report()) {
		t.Errorf("only %s still has the old supervisor, but the notices are %v and %v",
			standby.Name, leader.Report().Notices, standby.Report().Notices)
	}
}
