package lab

import (
	"fmt"
	"os"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestAProgramIsListedOnceSpawnedAndHoldsNothingOnceKilled(t *testing.T) {
	h := NewNetwork(t).AddHost()
	for round := range 100 {
		h.Spawn("sleep", "1000")
		pids := h.Processes("sleep")
		if len(pids) != 1 {
			t.Fatalf("round %d lists %v", round, pids)
		}
		h.Kill("sleep")
		if files, _ := os.ReadDir(fmt.Sprintf("/proc/%d/fd", pids[0])); len(files) > 0 {
			t.Fatalf("in round %d it still has %d files open", round, len(files))
		}
	}
}
