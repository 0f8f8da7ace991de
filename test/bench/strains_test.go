//go:build bench

package bench

import (
	"flag"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/test/support/figures"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/strain"
)

var (
	strainMembers = flag.Int("members", 3, "members of each cluster in TestStrains")
	// Patroni's rounds take most of the time, and fewer of them can only make its worst one better.
	patroniRuns = flag.Int("patroni-runs", 5, "most rounds of Patroni under each strain")
)

const (
	backlog          = 256 << 20
	loadedBefore     = 64 << 20
	checkpointLength = 25 * time.Second
)

// stage is a whole cluster, before the round with the given number.
type stage struct {
	*lab.Cluster
	leader *lab.Member
	round  int
}

// benchStrain is a strain as the benchmark applies it.
type benchStrain struct {
	// name selects it, and title is for the table.
	name, title string
	// parameters are those of PostgreSQL that it needs.
	parameters string
	// behind is how many standbys it leaves with WAL to replay.
	behind int
	// choose is nil for the calm rounds.
	choose func(stage) strain.Strain
}

// everyStandby is more than any cluster has.
const everyStandby = 100

// benchStrains begins with the calm rounds, with which the others are compared.
var benchStrains = []benchStrain{
	{name: "calm", title: "None"},
	{name: "readers", title: "Conflicting readers", behind: everyStandby, choose: readersEverywhere},
	{name: "laggard", title: "One laggard", behind: 1, choose: heirLags},
	{name: "checkpoint", title: "A slow checkpoint", choose: func(s stage) strain.Strain {
		return strain.SlowCheckpoint(checkpointLength, s.leader, s.Members...)
	}},
	{name: "connections", title: "Full connections", choose: func(s stage) strain.Strain {
		return strain.FullConnections(strain.Ordinary, s.leader, s.Members...)
	}},
	{name: "superuser", title: "Full connections, as the superuser", choose: func(s stage) strain.Strain {
		return strain.FullConnections(strain.Superuser, s.leader, s.Members...)
	}},
	{name: "batch", title: "An open batch", choose: func(s stage) strain.Strain {
		return strain.OpenBatch(s.leader, s.Standbys(s.leader)...)
	}},
	{name: "bulk", title: "A bulk load", behind: everyStandby, choose: func(s stage) strain.Strain {
		return strain.BulkLoad(loadedBefore, s.leader)
	}},
	{name: "consumer", title: "A stalled consumer", parameters: "wal_level: logical",
		choose: func(s stage) strain.Strain { return strain.StalledConsumer(s.leader) }},
}

// readersEverywhere takes the two conflicts in turn.
func readersEverywhere(s stage) strain.Strain {
	conflict := []strain.Conflict{strain.Vacuum, strain.Lock}[s.round%2]
	return strain.ConflictingReaders(conflict, s.leader, s.Standbys(s.leader)...)
}

// heirLags picks the standby that a calm cluster would promote: a synchronous one, and of those the first.
func heirLags(s stage) strain.Strain {
	address := s.leader.SQL("SELECT host(client_addr) FROM pg_stat_replication WHERE application_name LIKE 'm%' " +
		"ORDER BY sync_state NOT IN ('sync', 'quorum'), client_addr LIMIT 1")
	heir := s.Members[slices.IndexFunc(s.Members, func(m *lab.Member) bool { return m.IP == address })]
	return strain.FrozenLaggard(backlog, s.leader, heir, s.Others(s.leader, heir)...)
}

// strainFaults have the names that select them.
var strainFaults = []struct {
	name string
	fault
}{{"crash", killed}, {"switchover", switchover}, {"host", hostLost}}

// TestStrains measures the outages of busy clusters. Its subtests are named strain/fault/system.
func TestStrains(t *testing.T) {
	var rows []*figures.StrainRow
	var calm map[string]*figures.StrainRow
	for _, b := range benchStrains {
		byFault := map[string]*figures.StrainRow{}
		for _, f := range strainFaults {
			byFault[f.name] = &figures.StrainRow{
				Strain:       b.title,
				Fault:        f.fault.name,
				Calm:         calm[f.name],
				TimesShorter: f.target,
				AllBehind:    b.behind >= *strainMembers-1,
			}
			rows = append(rows, byFault[f.name])
		}
		if b.choose == nil {
			calm = byFault
		}
		t.Run(b.name, func(t *testing.T) {
			for _, f := range strainFaults {
				t.Run(f.name, func(t *testing.T) { b.measure(t, f.fault, byFault[f.name]) })
			}
		})
	}
	fmt.Print(figures.StrainTable(rows))
}

// measure has the systems take turns, so that a change in the machine's speed meets both.
func (b benchStrain) measure(t *testing.T, f fault, row *figures.StrainRow) {
	results := map[string]*figures.Rounds{howdah.name: &row.Howdah, patroni.name: &row.Patroni}
	for number := range *runs {
		for _, s := range systems() {
			hasHadItsRounds := s.name == patroni.name && b.choose != nil && number >= *patroniRuns
			if hasHadItsRounds {
				continue
			}
			t.Run(s.name, func(t *testing.T) {
				round := s.strainedRound(t, b, f, number)
				*results[s.name] = append(*results[s.name], round)
				t.Logf("%s, with %.2f s predicted and %d commits lost", round, round.Predicted.Seconds(), round.Lost)
				if s.name == howdah.name && round.Lost > 0 {
					t.Error("acknowledged commits are lost")
				}
			})
		}
	}
}
