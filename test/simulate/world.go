// Package simulate drives the real package ha through faults, in simulated time.
// PostgreSQL, the store, disks and the network are models. A seed fixes all.
package simulate

import (
	"container/heap"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	maxMembers     = 5
	failureTimeout = 2 * time.Second
	leaseDuration  = 4 * time.Second
	// stormLength is how long faults go on, and calmLimit how long the cluster
	// may then take to heal.
	stormLength = 20 * time.Second
	calmLimit   = 3 * time.Minute
	// slowestLatency is the longest that a message or a signal takes.
	slowestLatency = 1500 * time.Millisecond
)

// Flaw is a duty of the agent that the model can be told to neglect.
type Flaw string

// The flaws.
const (
	// ClaimIgnored lets a leader's write succeed though its term has been claimed.
	ClaimIgnored Flaw = "the claim shuts nobody out"
	// ReceiverLingers lets WAL arrive after a fence has reported.
	ReceiverLingers Flaw = "the receiver lingers"
	// QuorumUnproved calls a quorum in force as soon as it has been written.
	QuorumUnproved Flaw = "the quorum is not proved"
	// DeadlineIgnored keeps the supervisor from killing at the deadline.
	DeadlineIgnored Flaw = "the deadline is ignored"
	// GuardIgnored keeps the supervisor from killing a primary that its guard gives up.
	GuardIgnored Flaw = "the guard is ignored"
	// AnyStandbyBacks lets the guard count standbys that are no voters.
	AnyStandbyBacks Flaw = "the guard counts any standby"
)

// Result is the end of one run.
type Result struct {
	// Violation is empty if every guarantee held.
	Violation string
	Elections int
	Faults    int
	// Lost says by which requests the run lost acknowledged commits.
	Lost [requestKinds]bool
	// Story tells what happened, if it was asked for.
	Story string
}

type world struct {
	random *rand.Rand
	flaw   Flaw
	now    ha.Instant
	queue  queue
	serial uint64

	nodes []*node
	store store
	// cut[a][b] drops what a sends to b.
	cut  [maxMembers][maxMembers]bool
	spec ha.Spec
	calm bool
	// copied is set if the data comes from a source.
	copied bool
	// room is the arbiter's, or zero if there is none.
	room ha.LSN
	// oldSupervisors have no guard.
	oldSupervisors bool

	judge  judge
	result Result
	story  *strings.Builder
}

// Run simulates one seed.
func Run(seed uint64, flaw Flaw, tell bool) Result {
	return run(seed, flaw, tell, hasOldSupervisors(seed))
}

func run(seed uint64, flaw Flaw, tell, oldSupervisors bool) Result {
	w := &world{random: rand.New(rand.NewPCG(seed, 0)), flaw: flaw, now: ha.Instant(time.Second)}
	w.oldSupervisors = oldSupervisors
	if tell {
		w.story = &strings.Builder{}
	}
	w.store.world = w
	w.judge.longestLease = map[ha.Term]time.Duration{}
	w.spec = ha.Spec{FailureTimeout: failureTimeout, LeaseDuration: leaseDuration}
	if seed >= FirstScripted {
		w.follow(scripts[seed%uint64(len(scripts))])
		w.after(0, w.replicate)
	} else {
		if seed%7 == 3 {
			w.spec.DrainTimeout = failureTimeout
		}
		w.choosePlot(seed)
		w.chooseMode()
		size := []int{1, 2, 2, 3, 3, 3, 3, 3, 3, 5}[w.random.IntN(10)]
		if hasArbiter(seed) {
			w.chooseRoom()
			size = max(size, arbiterIndex+1)
		}
		w.resize(size)
		w.after(0, w.replicate)
		w.after(w.upTo(3*time.Second), w.storm)
	}
	w.after(stormLength, w.heal)

	for w.result.Violation == "" && !w.judge.satisfied {
		next := heap.Pop(&w.queue).(*event)
		w.now = next.at
		next.run()
	}
	if tell {
		w.result.Story = w.story.String()
	}
	return w.result
}

func (w *world) tell(format string, args ...any) {
	if w.story != nil {
		fmt.Fprintf(w.story, "%8.3f  %s\n", time.Duration(w.now).Seconds(), fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(format string, args ...any) {
	if w.result.Violation == "" {
		w.result.Violation = fmt.Sprintf(format, args...)
		w.tell("VIOLATION: %s", w.result.Violation)
	}
}

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.random.Int64N(int64(limit))) + 1
}

func (w *world) oneIn(n int) bool { return w.random.IntN(n) == 0 }

// latency is mostly short, and during the storm now and then very long.
func (w *world) latency(usual time.Duration) time.Duration {
	if !w.calm && w.oneIn(16) {
		return w.upTo(slowestLatency)
	}
	return w.upTo(usual)
}

func (w *world) after(delay time.Duration, run func()) {
	w.serial++
	heap.Push(&w.queue, &event{w.now.Add(delay), w.serial, run})
}

func (w *world) named(name string) *node { return w.nodes[name[0]-'A'] }

// linked reports whether a connection between two hosts carries data.
func (w *world) linked(a, b *node) bool {
	return !a.off && !b.off && !w.cut[a.index][b.index] && !w.cut[b.index][a.index]
}

type event struct {
	at     ha.Instant
	serial uint64
	run    func()
}

type queue []*event

func (q queue) Len() int      { return len(q) }
func (q queue) Swap(i, j int) { q[i], q[j] = q[j], q[i] }
func (q queue) Less(i, j int) bool {
	return q[i].at < q[j].at || q[i].at == q[j].at && q[i].serial < q[j].serial
}
func (q *queue) Push(e any) { *q = append(*q, e.(*event)) }
func (q *queue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
