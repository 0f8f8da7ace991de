package cluster

import (
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

const strict = "synchronous_mode: true, synchronous_mode_strict: true"

func awaitOnlyVoter(leader, voter *lab.Member) {
	leader.AwaitReport(voter.Name+" as its only voter", func(r report.Member) bool {
		return r.Role == report.Primary && r.Leading.Commits &&
			!slices.ContainsFunc(r.Leading.Standbys, func(s report.Replica) bool {
				return s.Voter != (s.Name == voter.Name)
			})
	})
}

func TestAnArbiterGivesTheStandbyWhatItMissed(t *testing.T) {
	each(
		t,
		lab.Options{Members: 3, Arbiter: true, Settings: strict},
		func(t *testing.T, c *lab.Cluster, leader *lab.Member) {
			load, arbiter := c.Load(), c.Members[2]
			standby := c.Others(leader, arbiter)[0]
			if code, _, _ := arbiter.Call(http.MethodGet, "/replica", ""); code != http.StatusServiceUnavailable {
				t.Errorf("the arbiter answers /replica with %d", code)
			}
			standby.PowerOff()
			awaitOnlyVoter(leader, arbiter)
			load.AwaitCommits()

			// The standby misses a record that spans segments, a new timeline and a switch of segments.
			leader.SQL("SELECT pg_logical_emit_message(true, 'test', repeat('x', 20000000))")
			term := leader.Report().Term
			leader.Signal(lab.Postmaster, syscall.SIGKILL)
			awaitTermAfter(leader, term)
			awaitOnlyVoter(leader, arbiter)
			leader.SQL("SELECT pg_switch_wal()")
			load.AwaitCommits()

			leader.PowerOff()
			arbiter.KillAll()
			arbiter.Start()
			standby.Restore()
			standby.AwaitReport("that it leads", func(r report.Member) bool { return r.Role == report.Primary })
			load.Verify()

			leader.Wipe()
			leader.Restore()
			c.AwaitWhole()
			wait.For(t, "the arbiter to trim", func() error {
				if files, err := filepath.Glob(arbiter.DataDir + ".howdah/arbiter/0*"); err != nil || len(files) != 1 {
					return fmt.Errorf("it has %v (%w)", files, err)
				}
				return nil
			})
			switchOver(standby, leader)
			load.Verify()
		},
	)
}

func TestAFullArbiterKeepsItsWALForAsLongAsItIsAVoter(t *testing.T) {
	t.Parallel()
	c := lab.New(t, lab.Options{BinDir: pgtest.Newest(t), Members: 3, Arbiter: true, Settings: strict})
	arbiter := c.Members[2]
	mountVolume(t, arbiter, func(dir string) string { return "mount -t tmpfs -o size=72m tmpfs " + dir })
	for _, m := range c.Members {
		m.Start()
	}
	leader := c.AwaitWhole()
	load := c.Load()
	standby := c.Others(leader, arbiter)[0]
	volume := arbiter.Report().Volume
	standby.PowerOff()
	awaitOnlyVoter(leader, arbiter)
	// The arbiter fills up in the middle of this record, and is left with none of it.
	leader.SQL("SET synchronous_commit = local; SELECT pg_logical_emit_message(true, 'test', repeat('x', 76000000))")
	awaitReason(arbiter, ha.ReasonArbiterFull)
	awaitReason(leader, ha.ReasonWaitingForStandbys)
	wait.Throughout(t, 2*ha.ReplyInterval, "the arbiter to keep its WAL", func() error {
		if r := arbiter.Report(); r.Name != "" && (r.Volume != volume || r.Reason != string(ha.ReasonArbiterFull)) {
			return fmt.Errorf("it reports %+v", r)
		}
		return nil
	})

	leader.Must(http.MethodPatch, "/config", `{"synchronous_mode_strict": false}`)
	awaitQuorum(leader, ha.ModeQuorum, 0)
	arbiter.AwaitReport("a fresh start without a vote", func(r report.Member) bool {
		return r.Volume != volume && r.Reason == string(ha.ReasonArbiterWaiting)
	})
	standby.Restore()
	c.AwaitWhole().PowerOff()
	load.Verify()
}
