package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"github.com/howdah-pg/howdah/internal/agent/peer"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/postgres/upgrade"
)

// messageLimit is how much Kubernetes keeps of what a container leaves behind.
const messageLimit = 4096

// programsOfPod gives none unless the pod has been made for a major upgrade.
func programsOfPod() []desired.Programs {
	version, _ := strconv.Atoi(os.Getenv(layout.EnvVersion))
	previous, _ := strconv.Atoi(os.Getenv(layout.EnvPreviousVersion))
	if previous == 0 {
		return nil
	}
	return []desired.Programs{{Version: previous, RunDir: layout.PreviousRunDir}, {Version: version}}
}

// CheckUpgrade rehearses one, and leaves its result where Kubernetes shows it to the operator.
func CheckUpgrade(ctx context.Context, leaderAddress string) error {
	check, err := checkUpgrade(ctx, leaderAddress)
	if err != nil {
		check.Obstacles = []string{err.Error()}
	}
	message, _ := json.Marshal(check) // no field can fail
	fmt.Println(string(message))
	for limit := 1000; len(message) > messageLimit; limit /= 2 {
		for _, texts := range [][]string{check.Obstacles, check.Warnings, check.NotOnline} {
			for i, text := range texts {
				texts[i] = fmt.Sprintf("%.*s", limit, text)
			}
		}
		message, _ = json.Marshal(check)
	}
	return os.WriteFile("/dev/termination-log", message, 0o600)
}

func checkUpgrade(ctx context.Context, leaderAddress string) (none report.UpgradeCheck, err error) {
	programs := programsOfPod()
	if programs == nil {
		return none, errors.New("this pod has not been made for the check of an upgrade")
	}
	encoded, err := os.ReadFile(filepath.Join(layout.AgentDir, layout.StateKey))
	if err != nil {
		return none, err
	}
	state, err := desired.Decode(encoded)
	if err != nil {
		return none, err
	}
	var network peer.Network
	if err := network.SetKeys(state.Internal); err != nil {
		return none, err
	}
	leader := upgrade.Source{Dial: network.Dialer(peer.Upgrade), Address: leaderAddress}
	survey, err := leader.Survey(ctx)
	if err != nil {
		return none, fmt.Errorf("ask the leader: %w", err)
	}
	tools := upgrade.Tools{
		Old:    supervisor.Client{RunDir: layout.PreviousRunDir},
		New:    supervisor.Client{RunDir: layout.RunDir},
		To:     programs[1].Version,
		Survey: survey,
		Desk:   layout.RunDir + "/check",
		Relay:  layout.BinDir + "/supervisor",
	}
	for _, client := range []supervisor.Client{tools.Old, tools.New} {
		if err := client.Await(ctx); err != nil {
			return none, err
		}
	}
	return upgrade.Rehearsal{Tools: tools, Dir: layout.DataDir + "/check", Schema: leader.Schema}.Check(ctx), nil
}
