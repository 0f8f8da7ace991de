package simulate

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var ruleSeeds = flag.Int("rule-seeds", 0, "seeds in which the removal of each rule must be caught; 0 only checks that each can be removed")

// rule is a safety rule, and how to do without it: by an edit of package ha, or
// by a flaw of the model.
type rule struct {
	name, file, old, new string
	flaw                 Flaw
	// first is the seed to begin with.
	first uint64
}

var rules = []rule{
	{name: "the claim comes before the fence", flaw: ClaimIgnored},
	{name: "the receiver is stopped before the report", flaw: ReceiverLingers},
	{name: "in force is proved", flaw: QuorumUnproved},
	{name: "the supervisor kills at the deadline", flaw: DeadlineIgnored},
	{name: "the term is saved before the report", first: FirstScripted, file: "volume.go", old: " && saved.Record.Term == m.record.Term", new: ""},
	{name: "enough voters report", file: "record.go", old: "len(q.Voters)-q.Acks+1", new: "len(q.Voters)-q.Acks"},
	{name: "a report holds for its term only", file: "tally.go", old: "if m.inTerm(p) && p.Report != nil", new: "if p.Report != nil"},
	{name: "the winner has the most WAL", file: "tally.go", old: " && !t.required.After(held.End)", new: ""},
	{name: "the winner contains the floor", file: "tally.go", old: "held.Contains(t.floor) && ", new: ""},
	{name: "tightening raises the floor", file: "voters.go", old: "case m.flushedBy(target, t.marker) && !r.Quorum.Equal(target):", new: "case !r.Quorum.Equal(target):\n t.marker = 0"},
	{name: "a clean restart raises the floor", file: "lead.go", old: "next.Floor = t.report.End", new: ""},
	{name: "loosening goes to the record first", file: "voters.go", old: "case !next.Quorum.Equal(r.Quorum) ||", new: "case inForce && !next.Quorum.Equal(r.Quorum) ||"},
	{name: "tightening goes to PostgreSQL first", file: "voters.go", old: "case target.Acks == 0:", new: "case true:"},
	{name: "only an answered swap counts", file: "store.go", old: "s.wanted, m.term.floorRaised = false, true, false", new: "s.wanted, s.settled = false, true, true"},
	{name: "timelines are reserved", file: "elect.go", old: "next.Timeline++", new: "next.Timeline = held.End.Timeline + 1"},
	{name: "a new volume inherits no vote", file: "machine.go", old: "Member{m.name, m.volume.ID}", new: "Member{m.name, m.name}"},
	{name: "dirty data never starts", file: "machine.go", old: `if volume.Data == "" {`, new: `if volume.Data == "" || volume.Data == DataDirty {`},
	{name: "a standby past the fork is rewound", file: "follow.go", old: "case !r.admits(t.report.End):", new: "case false:"},
	{name: "initdb waits for members that may hold data", file: "bootstrap.go", old: "len(holders) > 0", new: "false"},
	{name: "a lost record is rebuilt from all members", first: FirstScripted, file: "claim.go", old: "restored.Restored = true", new: ""},
	{name: "an async winner waits out the lease", file: "tally.go", old: " && m.due(m.term.since.Add(r.LeaseDuration))", new: ""},
	{name: "the deadline is armed before async", first: FirstScripted, file: "voters.go", old: "!next.leased() || r.leased() || m.armed()", new: "true"},
	{name: "an arbiter votes once it has what data members lack", file: "arbiter.go", old: "m.pg.OldestWAL <= source.Keep && ", new: ""},
	{name: "an arbiter trims what all data members have", file: "arbiter.go", old: "min(source.Keep, m.pg.End.LSN)", new: "m.pg.End.LSN"},
	{name: "a full arbiter leaves the voters first", file: "arbiter.go", old: "case m.dismissedBy(source),", new: "case m.full(),"},
	{name: "in async all peers confirm", first: FirstScripted, file: "lease.go", old: "	return all\n", new: "	for _, p := range m.peers {\n all = max(all, p.confirmedAt)\n}\n return all\n"},
	{name: "the guard stops a deposed primary", flaw: GuardIgnored},
	{name: "only voters back a primary", first: FirstScripted, flaw: AnyStandbyBacks},
	{name: "an old reply is no sign", file: "guard.go", old: "if !known {", new: "if _ = known; true {"},
	{
		name: "voters back a primary that has no agent", first: FirstScripted,
		file: "guard.go", old: "len(heard) >= sighting.Acks", new: "false",
	},
	{
		name: "voters that may have changed confirm nothing", first: FirstScripted,
		file: "vouch.go", old: "votersKnown := m.store.settled", new: "votersKnown := true",
	},
}

// TestEachRuleIsNeeded shows that the simulator can fail.
func TestEachRuleIsNeeded(t *testing.T) {
	for _, r := range rules {
		t.Run(r.name, func(t *testing.T) {
			args := []string{"test", "-vet=off", "-count=1", "-run=TestSimulate$"}
			if r.file != "" {
				args = append(args, "-overlay="+overlay(t, r))
			}
			if *ruleSeeds == 0 {
				return
			}
			out, _ := exec.Command("go", append(args, ".", fmt.Sprint("-seeds=", *ruleSeeds), fmt.Sprint("-first=", r.first), "-story=0", "-flaw="+string(r.flaw))...).CombinedOutput()
			caught := regexp.MustCompile(`seed \d+: .*`).Find(out)
			if caught == nil {
				t.Fatalf("its removal was not caught:\n%s", out)
			}
			var seed uint64
			if _, _ = fmt.Sscanf(string(caught), "seed %d", &seed); Run(seed, "", false).Violation != "" {
				t.Fatalf("seed %d fails with the rule as well", seed)
			}
			fmt.Printf("without %q: %s\n", r.name, caught)
		})
	}
}

// overlay tells the compiler to use an edited copy of one file.
func overlay(t *testing.T, r rule) string {
	path, _ := filepath.Abs("../../pkg/ha/" + r.file)
	source, err := os.ReadFile(path)
	if count := strings.Count(string(source), r.old); count != 1 {
		t.Fatalf("%s holds %q %d times, not once (%v)", r.file, r.old, count, err)
	}
	edited, list := filepath.Join(t.TempDir(), r.file), filepath.Join(t.TempDir(), "overlay.json")
	data, _ := json.Marshal(map[string]map[string]string{"Replace": {path: edited}})
	for name, content := range map[string][]byte{edited: []byte(strings.Replace(string(source), r.old, r.new, 1)), list: data} {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return list
}
