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
	keepGoing = flag.Bool("keep-going", false, "list every seed that fails, and do not stop at the first")
)

// totals sums up many runs.
type totals struct {
	faults, elections int
	// applied counts the faults by name, and affected the seeds that had each effect.
	applied  map[string]int
	affected [effectKinds]int
	// lossy counts the seeds that lost commits by request, and lostBy does so for each request.
	lossy  int
	lostBy [requestKinds]int
	// failed is the lowest seed that had a violation.
	failed    uint64
	violation string
}

func (t *totals) add(seed uint64, result *Result) {
	t.faults += len(result.Faults)
	t.elections += result.Elections
	for _, name := range result.Faults {
		t.applied[name]++
	}
	for effect, count := range result.Effects {
		t.affected[effect] += min(count, 1)
	}
	if result.Lost != [requestKinds]bool{} {
		t.lossy++
	}
	for request, lost := range result.Lost {
		if lost {
			t.lostBy[request]++
		}
	}
	if result.Violation != "" && (t.violation == "" || seed < t.failed) {
		t.failed = seed
		t.violation = result.Violation
	}
}

func (t *totals) String() string {
	var losses []string
	for request, seeds := range t.lostBy {
		losses = append(losses, fmt.Sprintf("%d by %s", seeds, Request(request)))
	}
	return fmt.Sprintf("%d faults, %d elections, no violation; %d seeds lost commits by request: %s; "+
		"in %d the faults left no data that could lead",
		t.faults, t.elections, t.lossy, strings.Join(losses, ", "), t.affected[noDataLeft])
}

// search runs the seeds on all cores, until one fails.
func search(first, count uint64, flaw Flaw) *totals {
	defer debug.SetGCPercent(debug.SetGCPercent(400))
	total := totals{applied: map[string]int{}}
	var next atomic.Uint64
	var mutex sync.Mutex
	var group sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		group.Go(func() {
			for i := next.Add(1) - 1; i < count; i = next.Add(1) - 1 {
				result := Run(first+i, flaw, false)
				mutex.Lock()
				total.add(first+i, &result)
				mutex.Unlock()
				switch {
				case result.Violation == "":
				case *keepGoing:
					fmt.Printf("seed %d: %s\n", first+i, result.Violation)
				default:
					next.Store(count)
				}
			}
		})
	}
	group.Wait()
	return &total
}

// failWithStory ends the test if a seed had a violation.
func (t *totals) failWithStory(test *testing.T, flaw Flaw) {
	test.Helper()
	if t.violation == "" {
		return
	}
	story := strings.Split(Run(t.failed, flaw, true).Story, "\n")
	tail := strings.Join(story[max(0, len(story)-*storyTail):], "\n")
	test.Fatalf("seed %d: %s\n%s\nAgain: make simulate FIRST=%[1]d SEEDS=1", t.failed, t.violation, tail)
}

func TestSimulate(t *testing.T) {
	count := *seedCount
	if testing.Short() {
		count = min(count, 1000)
	}
	total := search(*firstSeed, count, Flaw(*flaw))
	total.failWithStory(t, Flaw(*flaw))
	fmt.Printf("simulate: %d seeds from %d, %s\n", count, *firstSeed, total)
}

func TestScripts(t *testing.T) {
	search(FirstScripted, 400, "").failWithStory(t, "")
}

func TestASeedAlwaysTellsTheSameStory(t *testing.T) {
	for seed := range uint64(20) {
		first, second := Run(seed, "", true), Run(seed, "", true)
		if first.Story != second.Story || first.Story == "" {
			t.Fatalf("seed %d gave two stories, or none", seed)
		}
	}
}
