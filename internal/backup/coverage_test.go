package backup

import (
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

func TestCoverageNeverClaimsACommitThatIsNotArchived(t *testing.T) {
	for seed := range uint64(50) {
		random, now := rand.New(rand.NewPCG(seed, 0)), time.Unix(0, 0)
		var c coverage
		var commits []sample
		var lsn, archived ha.LSN
		for range 3000 {
			now, lsn = now.Add(time.Second), lsn+ha.LSN(random.IntN(3))
			if random.IntN(2+int(seed)) < 2 {
				lsn++
				commits = append(commits, sample{at: now, lsn: lsn})
			}
			c.add(sample{now, lsn, strconv.Itoa(len(commits))})
			if random.IntN(1+int(seed%3)*1000) == 0 {
				archived += ha.LSN(random.IntN(int(lsn-archived) + 1))
			}
			c.archived(archived)
			for _, commit := range commits {
				if commit.lsn > archived && !commit.at.After(c.reached) {
					t.Fatalf("seed %d: %v is claimed", seed, commit)
				}
			}
		}
		c.archived(lsn)
		c.add(sample{now.Add(time.Hour), lsn + 5, strconv.Itoa(len(commits))})
		if !c.reached.After(now) {
			t.Errorf("seed %d: a quiet hour is not covered", seed)
		}
	}
}
