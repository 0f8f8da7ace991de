package logging

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/sys/disk"
)

// Identity is what every line of a member's programs carries. The agent knows it,
// and leaves it in a file for the others. Fields are only ever added, since a new
// agent writes for an old supervisor.
type Identity struct {
	Cluster string `json:"cluster"`
	Member  string `json:"member"`
	Term    uint64 `json:"term"`
}

const identityFile = "identity.json"

// Share leaves the identity in the run directory, for Follow.
func (i Identity) Share(runDir string) error {
	data, _ := json.Marshal(i) // no field can fail
	if err := disk.Replace(filepath.Join(runDir, identityFile), data); err != nil {
		return fmt.Errorf("tell the supervisor what to put in its log: %w", err)
	}
	return nil
}

var own atomic.Pointer[Identity]

// Identify sets the identity of this process's lines. It never blocks.
func Identify(identity Identity) { own.Store(&identity) }

// Follow gives this process's lines the identity that is shared at the time.
func Follow(runDir string) {
	logrus.AddHook(stamp(func() (shared *Identity) {
		data, _ := os.ReadFile(filepath.Join(runDir, identityFile))
		_ = json.Unmarshal(data, &shared)
		return shared
	}))
}

// stamp fills in what a line lacks of an identity, if there is one.
type stamp func() *Identity

func (stamp) Levels() []logrus.Level { return logrus.AllLevels }

func (s stamp) Fire(entry *logrus.Entry) error {
	if identity := s(); identity != nil {
		fields := logrus.Fields{"cluster": identity.Cluster, "member": identity.Member, "term": identity.Term}
		for key, value := range fields {
			if _, has := entry.Data[key]; !has {
				entry.Data[key] = value
			}
		}
	}
	return nil
}
