package simulate

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

var ruleSeeds = flag.Int("rule-seeds", 50_000, "seeds within which the removal of each rule must be caught")

// rule is a safety rule, and how to do without it: by edits of package ha, or by a
// flaw of the model. docs/protocol.md gives the reason for each.
type rule struct {
	name string
	// story plays the step that the rule guards, and must fail once the edits are made.
	story string
	edits []edit
	flaw  Flaw
	// scripted says that a script lines up the faults that need this rule, which chance seldom does.
	scripted bool
}

var rules = []rule{
	// The election.
	{
		name:     "the claim comes before the fence",
		story:    "safety/claim-before-fence",
		flaw:     ClaimIgnored,
		scripted: true,
	},
	{
		name:  "the receiver is stopped before the ballot",
		story: "safety/receiver-stops-before-ballot",
		flaw:  ReceiverLingers,
	},
	{
		name:  "the fence flushes what it counts",
		story: "steps/fence",
		flaw:  FenceUnflushed,
	},
	{
		name:     "the term is saved before the ballot",
		story:    "safety/term-saved-before-ballot",
		edits:    []edit{{"volume.go", " && v.disk.saved.Record.Term == v.record.Term", ""}},
		scripted: true,
	},
	{
		name:  "enough voters cast a ballot",
		story: "safety/enough-voters-cast-ballot",
		edits: []edit{{"record.go", "len(q.Voters)-q.Acks+1", "len(q.Voters)-q.Acks"}},
	},
	{
		name:     "a ballot holds for its term only",
		story:    "safety/ballot-holds-for-one-term",
		edits:    []edit{{"tally.go", "status.Record.Term == record.Term && ", ""}},
		scripted: true,
	},
	{
		name:  "the winner has the required WAL",
		story: "safety/winner-has-most-wal",
		edits: []edit{{"tally.go", " && !t.required.After(b.end)", ""}},
	},
	{
		name:  "the winner contains the floor",
		story: "safety/winner-contains-floor",
		edits: []edit{{"tally.go", "b.wal().Contains(t.floor) && ", ""}},
	},
	{
		// A judge that believed the record would take each such loss for a forced promotion.
		name:  "only a forced election may lose commits",
		story: "safety/winner-has-most-wal",
		edits: []edit{
			{"tally.go", "return b.wal().Contains(t.floor) && !t.required.After(b.end)", "return true"},
			{"candidates.go", "if count.forced {", "if true {"},
		},
	},
	{
		// Such a judge would excuse these losses too.
		name:  "only the spec chooses async",
		story: "safety/async-only-on-request",
		edits: []edit{{"candidates.go", "next.Lineage = held", "next.Lineage = held\nnext.Mode = ModeAsync"}},
	},
	{
		name:  "only reserved timelines count",
		story: "safety/promoted-by-hand-counts-to-fork",
		edits: []edit{{"tally.go", "record.reservedEnd(b.wal())", "b.wal().End"}},
	},
	{
		name:  "WAL is fetched from a member that still has it",
		story: "bugs/fetch-from-member-without-wal",
		edits: []edit{{"candidates.go", "b.OldestWAL <= p.LSN", "(!b.Arbiter || b.OldestWAL <= p.LSN)"}},
	},
	{
		name:  "restored data that cannot lead is given up",
		story: "bugs/restored-data-does-not-start",
		edits: []edit{{"restore.go", " || r.restoredDataCannotLead()", ""}},
	},
	{
		name:  "timelines are reserved",
		story: "safety/timelines-are-reserved",
		edits: []edit{{"candidates.go", "e.freshTimeline(count.threshold)", "held.End.Timeline + 1"}},
	},
	{
		name:  "a clean restart raises the floor",
		story: "safety/clean-restart-raises-floor",
		edits: []edit{{"lead.go", "next.Floor = l.term.fence.wal.End", ""}},
	},
	{
		name:     "a lost record is rebuilt from all members",
		story:    "safety/lost-record-rebuilt-from-all",
		edits:    []edit{{"claim.go", "restored.Restored = true", ""}},
		scripted: true,
	},

	// The change of voters.
	{
		name:  "in force is proved",
		story: "safety/in-force-is-proved",
		flaw:  QuorumUnproved,
	},
	{
		name:  "loosening goes to the record first",
		story: "safety/loosen-record-first",
		edits: []edit{{"quorum_change.go", "if recordTooTight ||", "if inForce && recordTooTight ||"}},
	},
	{
		name:  "tightening goes to PostgreSQL first",
		story: "safety/tighten-postgres-first",
		edits: []edit{{"quorum_change.go", "case c.target.Acks == 0:", "case true:"}},
	},
	{
		name:  "tightening raises the floor",
		story: "safety/tightening-raises-floor",
		edits: []edit{
			{"quorum_change.go", " && c.markerFlushed()", ""},
			{"quorum_change.go", "Position{next.Timeline, c.enforced.marker}", "Position{}"},
		},
	},
	{
		name:  "only an answered swap counts",
		story: "safety/only-answered-swap-counts",
		edits: []edit{
			{"store.go", "s.fresh = false", "s.fresh = false\ns.settled = true"},
			{"store.go", "m.leader.writeFailed()", ""},
		},
	},

	// Volumes and data.
	{
		name:     "a new volume inherits no vote",
		story:    "safety/new-volume-inherits-no-vote",
		edits:    []edit{{"view.go", "Member{v.name, v.volume.ID}", "Member{v.name, v.name}"}},
		scripted: true,
	},
	{
		name:  "dirty data never starts",
		story: "safety/dirty-data-never-starts",
		edits: []edit{{"machine.go", `if volume.Data == "" {`, `if volume.Data == "" || volume.Data == DataDirty {`}},
	},
	{
		name:  "a standby past the fork is rewound",
		story: "safety/standby-past-fork-is-rewound",
		edits: []edit{{"follow.go", "case pastTheFork:", "case pastTheFork && false:"}},
	},
	{
		name:     "initdb waits for members that may hold data",
		story:    "safety/initdb-waits-for-data",
		edits:    []edit{{"bootstrap.go", "len(holders) > 0", "false"}},
		scripted: true,
	},

	// Spools.
	{
		name:  "a spool votes only if it has what the other data members lack",
		story: "safety/spool-covers-other-members",
		edits: []edit{{"spool.go", "first = min(first, f.knownHolds(p))", "continue"}},
	},
	{
		name:     "a member under repair casts its spool's ballot",
		story:    "safety/spool-casts-ballot",
		edits:    []edit{{"work.go", "Task{Kind: TaskFence, OfSpool: true}", "Task{Kind: TaskFence}"}},
		scripted: true,
	},

	// Async mode.
	{
		name:  "the supervisor kills at the deadline",
		story: "safety/supervisor-kills-at-deadline",
		flaw:  DeadlineIgnored,
	},
	{
		name:  "an async winner waits out the lease",
		story: "safety/async-winner-waits-out-lease",
		edits: []edit{{"tally.go", " && e.now >= leaseEnd", ""}},
	},
	{
		name:     "the deadline is armed before async",
		story:    "safety/deadline-armed-before-async",
		edits:    []edit{{"quorum_change.go", "beginsToRelyOnTime && !c.armed", "beginsToRelyOnTime && false"}},
		scripted: true,
	},
	{
		name:     "in async all peers confirm",
		story:    "safety/async-all-peers-confirm",
		edits:    []edit{{"lease.go", "return earliest", "return max(earliest, v.echoedByAnyAt())"}},
		scripted: true,
	},

	// The guard.
	{
		name:     "the guard stops a deposed primary",
		story:    "safety/guard-stops-deposed-primary",
		flaw:     GuardIgnored,
		scripted: true,
	},
	{
		name:     "only voters back a primary",
		story:    "safety/only-voters-back-primary",
		flaw:     AnyStandbyBacks,
		scripted: true,
	},
	{
		name:     "an old reply is no sign",
		story:    "safety/old-reply-is-no-sign",
		edits:    []edit{{"guard.go", "if !known {", "if !known || true {"}},
		scripted: true,
	},
	{
		name:     "voters back a primary that has no agent",
		story:    "safety/voters-back-primary-without-agent",
		edits:    []edit{{"guard.go", "len(heard) >= sighting.Acks", "false"}},
		scripted: true,
	},
	{
		name:     "voters that may have changed confirm nothing",
		story:    "safety/changed-voters-confirm-nothing",
		edits:    []edit{{"confirm.go", "votersKnown := v.store.settled", "votersKnown := true"}},
		scripted: true,
	},

	// Two sites.
	{
		name:  "a promotion waits for the source's farewell",
		story: "safety/promotion-waits-for-farewell",
		edits: []edit{{"promotion.go", "s.record.Waived || s.record.Unprovable", "true"}},
	},
	{
		name:  "a cluster's own farewell is no proof",
		story: "safety/own-farewell-is-no-proof",
		edits: []edit{{"promotion.go", " && !v.record.wrote(farewell)", ""}},
	},
	{
		name:  "a demoted cluster acknowledges nothing",
		story: "safety/demoted-cluster-acknowledges-nothing",
		edits: []edit{{"lead.go", "task.Quorum = nobody", ""}},
	},
	{
		name:  "the winner holds the farewell",
		story: "safety/winner-holds-farewell",
		edits: []edit{{"promotion.go", "next.Handover = handover", ""}},
	},
	{
		name:  "diverged WAL is kept before a rewind",
		story: "safety/diverged-wal-is-kept",
		edits: []edit{{"rejoin.go", "!isKept && !isKeptByAnother:", "!isKept && !isKeptByAnother && false:"}},
	},
	// Arbiters.
	{
		name:  "an arbiter votes once it has what data members lack",
		story: "safety/arbiter-votes-once-complete",
		edits: []edit{{"arbiter.go", "a.pg.OldestWAL <= leader.Keep && ", ""}},
	},
	{
		name:  "an arbiter trims what all data members have",
		story: "safety/arbiter-trims-what-all-have",
		edits: []edit{{"arbiter.go", "min(leader.Keep, a.pg.End.LSN)", "a.pg.End.LSN"}},
	},
	{
		name:  "a full arbiter leaves the voters first",
		story: "safety/full-arbiter-leaves-voters-first",
		edits: []edit{{"arbiter.go", "case a.dismissedBy(leader) ||", "case a.full() ||"}},
	},
}

// TestEachRuleCanBeRemoved fails as soon as an edit no longer matches its source.
func TestEachRuleCanBeRemoved(t *testing.T) {
	if _, err := mutatedSources(rules); err != nil {
		t.Fatal(err)
	}
}

func TestEachRuleIsExplained(t *testing.T) {
	manual, err := os.ReadFile("../../docs/protocol.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, r := range rules {
		story := "testdata/stories/" + r.story + ".txt"
		if _, err := os.Stat(filepath.Join(haDirectory, story)); err != nil {
			t.Errorf("rule %q: %v", r.name, err)
		}
		link := fmt.Sprintf("[%s](../pkg/ha/%s)", r.name, story)
		if !strings.Contains(strings.ToLower(string(manual)), strings.ToLower(link)) {
			t.Errorf("docs/protocol.md lacks %s", link)
		}
	}
}

// TestEachRuleIsNeeded shows that the simulator and the stories can fail.
func TestEachRuleIsNeeded(t *testing.T) {
	if testing.Short() {
		t.Skip("it compiles package ha again, and runs thousands of seeds")
	}
	simulator := buildMutants(t, rules, ".")
	stories := buildMutants(t, rules, haDirectory)
	if output, passed := stories.runWithout(t, "", "-test.run=^TestStories$"); !passed {
		t.Fatalf("the stories fail with every rule in place:\n%s", output)
	}
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			// A flaw is one of the simulator's model, which the stories do not use.
			if len(r.edits) > 0 {
				requireFailingStory(t, stories, r)
			}
			requireFailingSeed(t, simulator, r)
		})
	}
}

// requireFailingStory wants a failed expectation. A mere change of the output could be
// rewritten away by whoever removes the rule.
func requireFailingStory(t *testing.T, stories mutants, r rule) {
	output, _ := stories.runWithout(t, r.name, "-test.run=^TestStories$/"+r.story+"$")
	if !strings.Contains(output, r.story+".txt: line ") {
		t.Errorf("no expectation of the story %s fails without it:\n%s", r.story, output)
	}
}

var failingSeed = regexp.MustCompile(`seed (\d+): .*`)

func requireFailingSeed(t *testing.T, simulator mutants, r rule) {
	var first uint64
	if r.scripted {
		first = FirstScripted
	}
	output, _ := simulator.runWithout(t, r.name, "-test.run=^TestSimulate$", "-story=0",
		fmt.Sprint("-first=", first), fmt.Sprint("-seeds=", *ruleSeeds), "-flaw="+string(r.flaw))
	caught := failingSeed.FindStringSubmatch(output)
	if caught == nil {
		t.Fatalf("no seed caught its removal:\n%s", output)
	}
	seed, err := strconv.ParseUint(caught[1], 10, 64)
	if err != nil {
		t.Fatal(err)
	}
	if violation := Run(seed, "", false).Violation; violation != "" {
		t.Fatalf("seed %d fails with the rule as well: %s", seed, violation)
	}
	t.Logf("without it, %s", caught[0])
}
