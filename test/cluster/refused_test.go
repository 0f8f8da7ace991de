package cluster

import (
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/internal/cli"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

func awaitRejection(m *lab.Member, words string) {
	m.AwaitReport("the refusal: "+words, func(r report.Member) bool { return strings.Contains(r.Rejected, words) })
}

func TestALibraryThatIsNotInstalledLocksNobodyOut(t *testing.T) {
	each(t, lab.Options{Members: 2}, func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
		for _, name := range []string{"session_preload_libraries", "local_preload_libraries"} {
			setParameters(leader, `"`+name+`": "missing"`)
			awaitRejection(leader, "missing of "+name+" is not installed")
			if got := leader.SQL("SHOW " + name); got != "" {
				t.Errorf("%s is %q", name, got)
			}
			setParameters(leader, `"`+name+`": null`)
		}
		setParameters(leader, `"session_preload_libraries": "$libdir/auto_explain, \"pg_stat_statements\""`)
		leader.AwaitSQL("SHOW auto_explain.log_format", "text")

		t.Log("a rolling restart stops at the first member that does not start")
		setParameters(leader, `"shared_preload_libraries": "missing"`)
		for _, m := range c.Members {
			m.AwaitReport("a pending restart", func(r report.Member) bool { return len(r.PendingRestart) > 0 })
		}
		started := leader.Report().Started
		for _, want := range []string{"did not start", "nothing was restarted"} {
			c.AwaitWhole()
			said, err := howdah(t, leader, func(target cli.Target, terminal *cli.Terminal) error {
				terminal.Yes = true
				return cli.Restart(t.Context(), target, terminal, "")
			})
			if err == nil || !strings.Contains(err.Error(), want) || leader.Report().Started != started {
				t.Fatalf("got %v, want %q and the leader left alone\n%s", err, want, said)
			}
		}
	})
}

func TestANewClusterKeepsItsRulesWhenItsParametersFail(t *testing.T) {
	t.Parallel()
	pgtest.Each(t, func(t *testing.T, binDir string) {
		c := lab.Start(t, lab.Options{
			BinDir:   binDir,
			Members:  1,
			Settings: "postgresql: {parameters: {superuser_reserved_connections: 200}}",
		})
		only := c.Members[0]
		awaitRejection(only, "superuser_reserved_connections")
		only.AwaitSQL("SELECT count(*) FROM pg_hba_file_rules WHERE user_name = '{all}' AND address = 'all'", "1")
		only.AwaitReport("its rules", func(r report.Member) bool { return !r.WithoutRules })
	})
}
