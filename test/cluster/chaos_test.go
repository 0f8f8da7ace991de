package cluster

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/test/support/lab"
	"github.com/howdah-pg/howdah/test/support/pgtest"
	"github.com/howdah-pg/howdah/test/support/wait"
)

var (
	faultCount = flag.Int("faults", 15, "number of faults in TestChaos")
	seed       = flag.Uint64("seed", 2, "seed of TestChaos")
)

// fault breaks one member, given another.
type fault struct {
	name  string
	apply func(c *lab.Cluster, m, other *lab.Member)
}

func signal(text string, signal syscall.Signal) func(*lab.Cluster, *lab.Member, *lab.Member) {
	return func(_ *lab.Cluster, m, _ *lab.Member) { m.Signal(text, signal) }
}

// request does not wait, since the member may be in no state to answer.
func request(m *lab.Member, method, path, body string) {
	go func() { _, _, _ = m.Call(method, path, body) }()
}

func configure(patch string) func(*lab.Cluster, *lab.Member, *lab.Member) {
	return func(_ *lab.Cluster, m, _ *lab.Member) { request(m, http.MethodPatch, "/config", patch) }
}

var faults = []fault{
	{"kill PostgreSQL", signal(lab.Postmaster, syscall.SIGKILL)},
	{"kill the agent", signal(lab.Agent, syscall.SIGKILL)},
	{"kill the supervisor", signal(lab.Supervisor, syscall.SIGKILL)},
	{"terminate the agent", signal(lab.Agent, syscall.SIGTERM)},
	{"freeze the agent", signal(lab.Agent, syscall.SIGSTOP)},
	{"freeze PostgreSQL", signal("postgres", syscall.SIGSTOP)},
	{"freeze the WAL receiver", signal(lab.Receiver, syscall.SIGSTOP)},
	{"freeze the host", signal("", syscall.SIGSTOP)},
	{"kill everything", func(_ *lab.Cluster, m, _ *lab.Member) { m.KillAll() }},
	{"cut the power", func(_ *lab.Cluster, m, _ *lab.Member) { m.PowerOff() }},
	{"cut off from the store", func(_ *lab.Cluster, m, _ *lab.Member) { m.CutFromStore() }},
	{"cut one link, one way", func(_ *lab.Cluster, m, other *lab.Member) { m.Deafen(other.IP) }},
	{"cut off from the peers", cutFromPeers},
	{"cut off from all but clients", func(c *lab.Cluster, m, other *lab.Member) { cutFromPeers(c, m, other); m.CutFromStore() }},
	{"lose 30% of packets", func(_ *lab.Cluster, m, _ *lab.Member) { m.LosePackets(30) }},
	{"restart the store", func(c *lab.Cluster, _, _ *lab.Member) { c.Etcd.Restart() }},
	{"switch over", func(_ *lab.Cluster, m, other *lab.Member) {
		request(other, http.MethodPost, "/switchover", `{"leader": "`+m.Name+`"}`)
	}},
	{"change to strict", configure(`{"synchronous_mode_strict": true, "synchronous_node_count": 1}`)},
	{"change to two acks", configure(`{"synchronous_mode_strict": false, "synchronous_node_count": 2}`)},
	{"change to quorum", configure(`{"synchronous_mode_strict": false, "synchronous_node_count": 1}`)},
}

// losses destroy something, and so begin only on a whole cluster: the guarantee
// does not cover the loss of a commit's every copy.
var losses = []fault{
	{"replace the volume", func(_ *lab.Cluster, m, _ *lab.Member) { m.Wipe() }},
	{"wipe the store", func(c *lab.Cluster, _, _ *lab.Member) { c.Etcd.Wipe() }},
}

func cutFromPeers(c *lab.Cluster, m, _ *lab.Member) {
	for _, other := range c.Others(m) {
		m.Deafen(other.IP)
	}
}

// TestChaos applies rounds of overlapping faults under load. The seed fixes the
// faults, though not the timing of what they hit. With seeds 0, 1, 4, 5 and so on,
// the third member is an arbiter.
func TestChaos(t *testing.T) {
	t.Parallel()
	binDir := pgtest.Pick(t, *seed)
	c := lab.Start(t, lab.Options{BinDir: binDir, Members: 3, Arbiter: *seed%4 < 2})
	random, load := rand.New(rand.NewPCG(*seed, 0)), c.Load()
	leader, done, lost := c.AwaitWhole(), 0, 0
	defer func() {
		fmt.Printf("chaos: seed %d, PostgreSQL %d%s: %d faults, %d terms, %d acknowledged commits, %d lost commits, %d seconds with two writers\n",
			*seed, pgtest.Major(t, binDir), map[bool]string{true: " with an arbiter"}[c.Options.Arbiter], done, leader.Report().Term, load.Acknowledged(), lost, load.SecondsWithTwoWriters())
	}()
	for done < *faultCount {
		for i := range min(1+random.IntN(4), *faultCount-done) {
			f, target := faults[random.IntN(len(faults))], c.Members[random.IntN(len(c.Members))]
			if i == 0 && random.IntN(8) == 0 {
				f = losses[random.IntN(len(losses))]
			}
			if random.IntN(2) == 0 {
				target = presentLeader(c, leader)
			}
			done++
			t.Logf("%s fault %d: %s (%s)", time.Now().Format("15:04:05.000"), done, f.name, target.Name)
			f.apply(c, target, c.Others(target)[random.IntN(len(c.Members)-1)])
			// Within an election, around the detector's limit, or beyond it.
			time.Sleep(time.Duration(random.Float64() * float64([]time.Duration{200 * time.Millisecond, 2500 * time.Millisecond, 4 * time.Second}[random.IntN(3)])))
		}
		leader = heal(t, c)
		if lost = load.CountLost(); lost > 0 || load.SecondsWithTwoWriters() > 0 {
			t.Fatal("a guarantee was broken")
		}
	}
}

func presentLeader(c *lab.Cluster, last *lab.Member) *lab.Member {
	for _, m := range c.Others(last) {
		if m.Report().Leading != nil {
			return m
		}
	}
	return last
}

func heal(t *testing.T, c *lab.Cluster) (leader *lab.Member) {
	for _, m := range c.Members {
		m.Restore()
	}
	wait.For(t, "the cluster to heal", func() (err error) {
		// An agent that got SIGTERM may have exited only now.
		for _, m := range c.Members {
			m.Start()
		}
		leader, err = lab.Whole(c.Members)
		return err
	})
	return leader
}
