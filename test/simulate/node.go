package simulate

import (
	"fmt"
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
	// reinitialized is set from such a request until an arbiter has been emptied for it.
	reinitialized bool
	// off is a host without power, and retired one that should stay stopped.
	off, retired, storeCut bool
	// diskHungUntil holds up saves and tasks.
	diskHungUntil ha.Instant
	// pausedUntil holds up the supervisor.
	pausedUntil ha.Instant
	// Scripts set these.
	savesFail, supervisorDeaf bool
	// lostUntil keeps the host off until a primary has opened in that term or later.
	lostUntil ha.Term
	// comesAndGoes is set if the member was added, removed or restored, or had a
	// replaced volume filled from the source. The leader may learn of those late.
	comesAndGoes, replaced bool

	// restore is the restore in place that it is asked for, and staged its result.
	restore uint64
	staged  ha.History
	// restored is set once that result has replaced its data.
	restored bool

	volume ha.Volume
	pg     postgres
	agent  *agent
}

// agent is one run of the agent's process.
type agent struct {
	node    *node
	machine *ha.Machine
	// spec is what the world has last told it.
	spec        ha.Spec
	version     uint64
	startedAt   ha.Instant
	frozenUntil ha.Instant
	wakeAt      ha.Instant
	probing     string
	cancel      func()
	told        ha.ReasonCode
}

func (n *node) ownSpec() ha.Spec {
	spec := n.spec
	spec.Priority, spec.NeverLead, spec.Restore = n.priority, n.neverLead || n.retired, n.restore
	spec.Arbiter, spec.NeverVote = n.arbiter(), n.neverVote
	return spec
}

func (a *agent) takeSpec() {
	a.spec = a.node.ownSpec()
	a.machine.SetSpec(a.spec)
}

func (n *node) boot() {
	if n.judge.newest < n.lostUntil {
		n.after(time.Second, n.boot)
		return
	}
	if n.off = false; n.agent != nil || n.retired {
		return
	}
	n.tell("%s: the agent starts", n.name)
	a := &agent{node: n, startedAt: n.now, spec: n.ownSpec(), machine: ha.New(n.now, n.name, n.ownSpec(), n.volume, n.random.Uint64)}
	n.agent = a
	a.after(n.upTo(20*time.Millisecond), func() {})
	n.stage()
}

// killAgent closes its connections, which peers notice if they can be reached.
func (n *node) killAgent() {
	if n.agent == nil {
		return
	}
	if n.agent = nil; n.arbiter() {
		n.stopPostgres(ha.ShutdownCrashed)
	}
	for _, other := range n.nodes {
		if b := other.agent; b != nil && n.linked(n, other) {
			b.after(n.upTo(3*time.Millisecond), func() { b.machine.Lose(n.name) })
		}
	}
}

// after delivers an event to the agent, if it lives, once it is not frozen.
func (a *agent) after(delay time.Duration, event func()) {
	n := a.node
	n.after(delay, func() {
		switch {
		case n.agent != a:
		case n.now < a.frozenUntil:
			a.after(a.frozenUntil.Sub(n.now)+n.upTo(time.Millisecond), event)
		default:
			event()
			a.step()
		}
	})
}

func (n *node) diskLatency(usual time.Duration) time.Duration {
	return max(0, n.diskHungUntil.Sub(n.now)) + n.latency(usual)
}

func (a *agent) step() {
	n, m := a.node, a.machine
	m.Observe(n.now, n.observe())
	plan := m.Step(n.now)
	if reason := m.Reason(); n.story != nil && reason.Code != a.told {
		a.told = reason.Code
		n.tell("%s: term %d, %s %s", n.name, m.Status().Record.Term, n.pg.role, reason)
	}
	if plan.Kill {
		// A signal can be slow to take effect.
		a.after(n.latency(10*time.Millisecond), n.killPrimary)
	}
	// Poolers may be quick, slow or dead.
	if plan.Drain && n.random.IntN(2) == 0 {
		a.after(n.latency(10*time.Millisecond), m.Drained)
	}
	if plan.Cancel {
		a.cancel()
	}
	if plan.Read {
		n.store.read(a)
	}
	if plan.Swap != nil {
		n.store.swap(a, *plan.Swap)
	}
	if plan.Save != nil {
		volume := *plan.Save
		a.after(n.diskLatency(5*time.Millisecond), func() {
			if !n.savesFail {
				n.volume = volume
			}
			m.SaveDone(n.now, !n.savesFail)
		})
	}
	if plan.Task != nil {
		a.do(*plan.Task)
	}
	if deadline := plan.Lease; deadline != 0 {
		a.after(n.upTo(2*time.Millisecond), func() {
			running := n.pg.role != ha.RoleStopped && !n.supervisorDeaf
			if running {
				n.pg.deadline = deadline
			}
			m.LeaseDone(n.now, running)
		})
	}
	if plan.Confirm != nil {
		m.ConfirmDone(n.confirm(*plan.Confirm))
	}
	if plan.Announce {
		a.announce()
	}
	if a.probing != plan.Probe || plan.Announce {
		a.probe(plan.Probe)
	}
	if plan.Left {
		n.tell("%s: has left", n.name)
		n.killAgent()
		n.after(n.upTo(4*time.Second), n.boot)
	}
	if wake := plan.Wake; a.wakeAt <= n.now || wake < a.wakeAt {
		a.wakeAt = wake
		a.after(wake.Sub(n.now), func() {})
	}
}

func (a *agent) announce() {
	n := a.node
	for _, other := range n.nodes {
		if b := other.agent; b != nil && b != a && !n.cut[n.index][other.index] {
			message := a.machine.Message(other.name)
			b.after(n.latency(2*time.Millisecond), func() { b.machine.Hear(n.now, &message) })
		}
	}
}

func (a *agent) probe(name string) {
	if a.probing = name; name == "" {
		return
	}
	n, target := a.node, a.node.named(name)
	if n.linked(n, target) && !target.frozen() {
		target.probedBy(a.machine.Status().Member)
		primary := target.pg.role == ha.RolePrimary
		a.after(n.latency(5*time.Millisecond), func() { a.machine.Probed(n.now, name, primary) })
	}
}

// describe formats a record only if the story is being told.
type describe struct{ *ha.Record }

func (d describe) String() string {
	r := d.Record
	text := fmt.Sprintf("#%d term %d, leader %q", r.Sequence, r.Term, r.Leader.Name)
	if r.Electing() {
		text = fmt.Sprintf("#%d a claim of term %d (%s)", r.Sequence, r.Term, r.Cause)
	}
	text += fmt.Sprintf(", %s, %d of [", r.Mode, r.Quorum.Acks)
	for _, voter := range r.Quorum.Voters {
		text += voter.Name
	}
	text += fmt.Sprintf("], floor %s", r.Floor)
	if r.Paused {
		text += ", paused"
	}
	if r.Restored {
		text += ", restored"
	}
	return text
}
