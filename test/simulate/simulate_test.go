package simulate

import (
	"flag"
	"fmt"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

var (
	firstSeed = flag.Uint64("first", 0, "first seed to simulate")
	seedCount = flag.Uint64("seeds", 2000, "number of seeds to simulate")
	flaw      = flag.String("flaw", "", "duty for the model to neglect")
	storyTail = flag.Int("story", 120, "lines of a failure's story to print")
)

// search runs the seeds on all cores, and gives the lowest that fails.
func search(first, count uint64, flaw Flaw) (failed uint64, total Result) {
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	var next atomic.Uint64
	var mutex sync.Mutex
	var group sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() {
			for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
				result := Run(first+i, flaw, false)
				mutex.Lock()
				total.Elections, total.Faults = total.Elections+result.Elections, total.Faults+result.Faults
				if result.Violation != "" && (total.Violation == "" || first+i < failed) {
					failed, total.Violation = first+i, result.Violation
					next.Store(count)
				}
				mutex.Unlock()
			}
		})
	}
	group.Wait()
	return failed, total
}

func TestSimulate(t *testing.T) {
	seed, total := search(*firstSeed, *seedCount, Flaw(*flaw))
	if total.Violation != "" {
		story := strings.Split(Run(seed, Flaw(*flaw), true).Story, "\n")
		t.Fatalf("seed %d: %s\n%s\nAgain: make simulate FIRST=%[1]d SEEDS=1", seed, total.Violation, strings.Join(story[max(0, len(story)-*storyTail):], "\n"))
	}
	fmt.Printf("simulate: %d seeds from %d, %d faults, %d elections, no violation\n", *seedCount, *firstSeed, total.Faults, total.Elections)
}

func TestScripts(t *testing.T) {
	if seed, total := search(FirstScripted, 400, ""); total.Violation != "" {
		t.Errorf("seed %d: %s", seed, total.Violation)
	}
}

// TestSeedsThatFoundBugs holds only while the model draws its numbers as it did.
// That takes supervisors without a guard.
func TestSeedsThatFoundBugs(t *testing.T) {
	for seed, bug := range map[uint64]string{
		118:    "a restart that was asked for during an election kept the member from winning",
		29269:  "a stale word from the founder let a second initdb run",
		36:     "the source's WAL passed for a sign of life of a standby cluster's leader",
		3938:   "a founder that crashed in its first election stayed dirty",
		337084: "a member that may not lead was forced to, and then held the only copy",
		467147: "a leader that resigned as a standby, and could not claim, never left",
		482139: "a full arbiter dropped its WAL while a write that named it was under way",
		887401: "a forced election on a restored record took a timeline that was in use",
		142132: "the judge held a leader to a volume that was replaced out of its sight",
		185483: "a forced election on a restored record passed for a safe one",
		93025:  "a restore did not wait for a voter that had left the spec with the last commits",
		81089:  "a restore that could not go on superseded the forced election that would have let it",
	} {
		if violation := run(seed, "", false, true).Violation; violation != "" {
			t.Errorf("seed %d, where %s: %s", seed, bug, violation)
		}
	}
}

func TestASeedAlwaysTellsTheSameStory(t *testing.T) {
	for seed := range uint64(20) {
		if a, b := Run(seed, "", true), Run(seed, "", true); a != b || a.Story == "" {
			t.Fatalf("seed %d gave two stories, or none", seed)
		}
	}
}
