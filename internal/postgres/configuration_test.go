package postgres

import (
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/pkg/ha"
)

func expectLines(t *testing.T, config configuration, lines ...string) {
	t.Helper()
	text := config.render()
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("%s is not in\n%s", line, text)
		}
	}
}

func TestAFencedStandbyHasNoSourceOfWALWhateverTheUserSets(t *testing.T) {
	config := configuration{settings: settings{Parameters: map[string]string{"Restore_Command": "cp /wal/%f %p"}}}
	expectLines(t, config, "restore_command = ''", "primary_conninfo = ''")
	if _, has := config.supportFiles()[termCredential(0)]; has {
		t.Error("it has a credential for a leader")
	}
}

func TestOnlyAStandbyKeepsTheLimitsOfItsPrimary(t *testing.T) {
	config := configuration{settings: settings{Parameters: map[string]string{"max_connections": "50"}}}
	config.data.control.Limits = map[string]int{"max_connections": 200}
	expectLines(t, config, "max_connections = '200'")
	config.role = primaryRole(ha.Quorum{})
	expectLines(t, config, "max_connections = '50'")
}

func TestCommitsWaitUnlessAPrimaryHasBeenToldThatTheyNeedNot(t *testing.T) {
	const nobody = `"no standby has this name"`
	voters := []ha.Member{{Name: "db-1", Volume: "v"}}
	for name, c := range map[string]struct {
		role assignedRole
		want string
	}{
		"a standby":       {assignedRole{}, "ANY 1 (" + nobody + ")"},
		"a lone primary":  {primaryRole(ha.Quorum{}), ""},
		"no voters":       {primaryRole(ha.Quorum{Acks: 1}), "ANY 1 (" + nobody + ")"},
		"too few voters":  {primaryRole(ha.Quorum{Voters: voters, Acks: 2}), `ANY 2 ("db_1_v", ` + nobody + ")"},
		"a proper quorum": {primaryRole(ha.Quorum{Voters: voters, Acks: 1}), `ANY 1 ("db_1_v")`},
	} {
		if got := c.role.standbyNames(); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestTheWeakestQuorumIsRememberedUntilANewOneIsProved(t *testing.T) {
	role := primaryRole(ha.Quorum{}).movingTo(ha.Quorum{Acks: 1}).movingTo(ha.Quorum{Acks: 2})
	if role.Weakest != 0 {
		t.Errorf("commits may still pass alone, and the weakest is %d", role.Weakest)
	}
}
