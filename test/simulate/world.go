// Package simulate drives the real package ha through faults, in simulated time.
// PostgreSQL, the store, disks and the network are models, and a seed decides all that happens.
// docs/simulator.md says what is modelled and what is checked.
package simulate

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// beginning is the first reading of the clock, which must be above zero.
	beginning = ha.Instant(time.Second)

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
	// ReceiverLingers lets WAL arrive after a fence has ended.
	ReceiverLingers Flaw = "the receiver lingers"
	// QuorumUnproved calls a quorum in force as soon as it has been written.
	QuorumUnproved Flaw = "the quorum is not proved"
	// DeadlineIgnored keeps the supervisor from killing at the deadline.
	DeadlineIgnored Flaw = "the deadline is ignored"
	// GuardIgnored keeps the supervisor from killing a primary that its guard gives up.
	GuardIgnored Flaw = "the guard is ignored"
	// AnyStandbyBacks lets the guard count standbys that are no voters.
	AnyStandbyBacks Flaw = "the guard counts any standby"
	// FenceUnflushed lets a fence count WAL that it has not made sure is on the disk.
	FenceUnflushed Flaw = "the fence does not flush"
)

// Result is the end of one run.
type Result struct {
	// Violation is empty if every guarantee held.
	Violation string
	Elections int
	// Faults names those that found something to harm, in their order.
	Faults []string
	// Effects counts what the faults brought about.
	Effects [effectKinds]int
	// Lost says by which requests the run lost acknowledged commits.
	Lost [requestKinds]bool
	// Story tells what happened, if it was asked for.
	Story string
}

// universe is what all sites of a run share.
type universe struct {
	random *rand.Rand
	flaw   Flaw
	now    ha.Instant
	queue  queue
	// calm is set once the faults have stopped, and over once all has healed.
	calm, over bool

	result Result
	story  *strings.Builder
}

// world is one cluster, with its store and its network.
type world struct {
	*universe

	nodes []*node
	store store
	// cut[a][b] drops what a sends to b.
	cut  [maxMembers][maxMembers]bool
	spec ha.Spec
	// copied is set if the data comes from a source.
	copied bool
	// room is the arbiter's, or zero if there is none.
	room ha.LSN
	// retention is how much WAL a server keeps for others, or zero if it keeps all.
	retention ha.LSN
	// archives says that what a leader has dropped can be had from an archive.
	archives bool
	// oldSupervisors have no guard.
	oldSupervisors bool

	judge  judge
	places [maxMembers]ha.Place

	// The rest is zero unless there are two sites.
	pair  *pair
	other *world
	label string
	// left ends with the last commit that was acknowledged before this site was demoted.
	left ha.History
	// published is the member to which the other site connects.
	published *node
	// followedUntil is the last term in which this was a standby cluster, or zero once it has been promoted.
	followedUntil ha.Term
}

func newWorld(u *universe, seed uint64) *world {
	w := &world{
		universe:       u,
		spec:           ha.Spec{FailureTimeout: failureTimeout, LeaseDuration: leaseDuration},
		places:         placesOf(seed),
		oldSupervisors: hasOldSupervisors(seed),
		judge:          judge{longestLease: map[ha.Term]time.Duration{}},
	}
	w.store.world = w
	return w
}

// Run simulates one seed.
func Run(seed uint64, flaw Flaw, tell bool) Result {
	w := newWorld(&universe{random: rand.New(rand.NewPCG(seed, 0)), flaw: flaw, now: beginning}, seed)
	if tell {
		w.story = &strings.Builder{}
	}
	if hasTwoSites(seed) {
		w.addSite(seed)
	}
	if seed >= FirstScripted {
		w.follow(scripts[seed%uint64(len(scripts))])
	} else {
		w.improvise(seed)
	}
	w.after(0, w.replicate)
	w.after(stormLength, w.heal)

	for w.result.Violation == "" && !w.over {
		next := w.queue.pop()
		w.now = next.at
		if next.agent != nil {
			next.agent.deliver(next.run)
		} else {
			next.run()
		}
	}
	if tell {
		w.result.Story = w.story.String()
	}
	return w.result
}

// improvise draws a cluster, and begins random faults on it.
func (w *world) improvise(seed uint64) {
	if seed%7 == 3 {
		w.spec.DrainTimeout = failureTimeout
	}
	w.choosePlot(seed)
	w.chooseMode()
	size := pick(w, 1, 2, 2, 3, 3, 3, 3, 3, 3, 5)
	if hasArbiter(seed) {
		w.chooseRoom()
		size = max(size, arbiterIndex+1)
	} else if w.oneIn(2) {
		w.retention = segmentSize * ha.LSN(8+w.random.IntN(40))
		w.archives = w.retention/segmentSize%2 == 0
	}
	w.resize(size)
	w.after(w.upTo(3*time.Second), w.storm)
}

func (w *world) tell(format string, args ...any) {
	if w.story != nil {
		fmt.Fprintf(w.story, "%8.3f  %s%s\n", time.Duration(w.now).Seconds(), w.label, fmt.Sprintf(format, args...))
	}
}

func (w *world) violate(format string, args ...any) {
	if w.result.Violation == "" {
		w.result.Violation = fmt.Sprintf(format, args...)
		w.tell("VIOLATION: %s", w.result.Violation)
	}
}

func (u *universe) upTo(limit time.Duration) time.Duration {
	return time.Duration(u.random.Int64N(int64(limit))) + 1
}

func (u *universe) oneIn(n int) bool { return u.random.IntN(n) == 0 }

// pick draws one of the choices.
func pick[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

// latency is mostly short, and during the storm now and then very long.
func (u *universe) latency(usual time.Duration) time.Duration {
	if !u.calm && u.oneIn(16) {
		return u.upTo(slowestLatency)
	}
	return u.upTo(usual)
}

func (u *universe) after(delay time.Duration, run func()) {
	u.queue.push(event{at: u.now.Add(delay), run: run})
}

func (w *world) named(name string) *node { return w.nodes[name[0]-'A'] }

// linked reports whether a connection between two hosts carries data.
func (w *world) linked(a, b *node) bool {
	return !a.off && !b.off && !w.cut[a.index][b.index] && !w.cut[b.index][a.index]
}
