package simulate

import (
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// node is a host. Its volume and its PostgreSQL outlive its agent.
type node struct {
	*world
	index     int
	name      string
	priority  int
	neverLead bool
	neverVote bool

	// off is a host without power, and retired one that should stay stopped.
	off, retired bool
	storeCut     bool
	// diskHungUntil holds up saves, tasks and WAL.
	diskHungUntil ha.Instant
	// The disk is nearly full until diskLowUntil, and quite full from diskFullAt until then.
	diskFullAt, diskLowUntil ha.Instant
	// pausedUntil holds up the supervisor.
	pausedUntil ha.Instant
	// slowUntil lets a standby take less WAL than its primary writes.
	slowUntil ha.Instant
	// portClosedUntil keeps everybody from its PostgreSQL, and nobody from its agent.
	portClosedUntil ha.Instant
	// Scripts set these.
	savesFail, supervisorDeaf bool
	writeDelay                time.Duration
	// lostUntil keeps the host off until a primary has opened in that term or later.
	lostUntil ha.Term

	// reinitialized is set from such a request until an arbiter has been emptied for it.
	reinitialized bool
	// comesAndGoes is set if the member was added, removed or restored, or had its data
	// replaced by something other than a copy of the leader's. The leader may learn of those late.
	comesAndGoes bool
	// replaced is set once it has lost a volume.
	replaced bool

	// restore is the restore in place that it is asked for, and staged its result.
	restore uint64
	staged  ha.History

	volume ha.Volume
	data   directory
	pg     postgres
	// spool is nil unless the member is being repaired.
	spool *spool
	agent *agent
}

func (n *node) ownSpec() ha.Spec {
	spec := n.spec
	spec.Priority = n.priority
	spec.NeverLead = n.neverLead || n.retired
	spec.NeverVote = n.neverVote
	spec.Place = n.places[n.index]
	spec.Arbiter = n.arbiter()
	spec.Restore = n.restore
	spec.Archives = n.archives && !n.arbiter()
	return spec
}

// boot powers the host, and starts its agent unless that runs.
func (n *node) boot() {
	if n.judge.newest < n.lostUntil {
		n.after(time.Second, n.boot)
		return
	}
	n.off = false
	if n.agent != nil || n.retired {
		return
	}
	n.tell("%s: the agent starts", n.name)
	a := &agent{node: n, startedAt: n.now, spec: n.ownSpec()}
	a.machine = ha.New(n.now, n.name, a.spec, n.volume, n.random.Uint64)
	n.agent = a
	a.wake(n.upTo(20 * time.Millisecond))
	n.stage()
	if n.pair != nil || n.copied {
		a.after(0, a.keepLooking)
	}
}

// killAgent closes its connections, which peers notice if they can be reached.
func (n *node) killAgent() {
	if n.agent == nil {
		return
	}
	n.agent = nil
	n.stopAgentsReceiver()
	if n.arbiter() {
		n.stopPostgres(ha.ShutdownCrashed)
	}
	for _, other := range n.nodes {
		if b := other.agent; b != nil && n.linked(n, other) {
			b.after(n.upTo(3*time.Millisecond), func() { b.machine.Lose(n.name) })
		}
	}
}

func (n *node) killAll() {
	n.killAgent()
	n.stopPostgres(ha.ShutdownCrashed)
}

// powerOff kills everything without a word to the peers, and loses the kernel's cache.
func (n *node) powerOff() {
	n.off = true
	n.killAll()
	n.loseUnflushed()
}

func (n *node) portClosed() bool { return n.now < n.portClosedUntil }
func (n *node) diskHung() bool   { return n.now < n.diskHungUntil }
func (n *node) diskLow() bool    { return n.now < n.diskLowUntil }
func (n *node) diskFull() bool   { return n.diskLow() && n.now >= n.diskFullAt }

func (n *node) diskLatency(usual time.Duration) time.Duration {
	return max(0, n.diskHungUntil.Sub(n.now)) + n.latency(usual)
}

// partition cuts the host off from its peers, and from the store too if that is asked.
func (n *node) partition(fromStore bool) {
	n.setLinks(true)
	n.storeCut = fromStore
}

func (n *node) reconnect() {
	n.setLinks(false)
	n.storeCut = false
}

func (n *node) setLinks(cut bool) {
	for other := range maxMembers {
		n.cut[n.index][other] = cut
		n.cut[other][n.index] = cut
	}
}

// join mends the link between two hosts.
func (n *node) join(other *node) {
	n.cut[n.index][other.index] = false
	n.cut[other.index][n.index] = false
}
