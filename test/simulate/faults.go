package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// fault does harm to a node.
type fault struct {
	name string
	// begin reports whether it found anything to harm.
	begin func(n *node, length time.Duration) bool
	// end, if there is one, is called once that length has passed.
	end func(n *node)
}

var faults = []fault{
	{"PostgreSQL crashes", crashPostgres, nil},
	{"the agent crashes", crashAgent, (*node).boot},
	{"the agent restarts", restartAgent, nil},
	{"everything is killed", killEverything, (*node).boot},
	{"the power fails", failPower, (*node).boot},
	{"the agent is paused", pauseAgent, nil},
	{"PostgreSQL is paused", pausePostgres, nil},
	{"the host is paused", pauseHost, nil},
	{"the agent's query is slow", slowQuery, nil},
	{"a query holds up replay", holdReplay, nil},
	{"WAL arrives slowly", slowWAL, nil},
	{"the disk hangs", hangDisk, nil},
	{"the disk fills up", fillDisk, nil},
	{"its port is closed", closePort, nil},
	{"one link is cut, one way", cutLink, nil},
	{"it is cut off from its peers", always(func(n *node) { n.partition(false) }), (*node).reconnect},
	{"it is cut off from peers and store", always(func(n *node) { n.partition(true) }), (*node).reconnect},
	{"it loses the store", always(func(n *node) { n.storeCut = true }), func(n *node) { n.storeCut = false }},
	{"the store goes down", always(func(n *node) { n.store.down = true }), func(n *node) { n.store.down = false }},
	{"it is asked to leave", ask(func(a *agent) { a.machine.Leave(a.node.now) }), nil},
	{"it is asked to restart", ask(func(a *agent) { a.machine.Restart(a.node.now) }), nil},
	{"a switchover is asked for", ask(askForSwitchover), nil},
	{"the mode changes", always((*node).chooseMode), nil},
}

// rareFaults would drown the others if they were as common.
var rareFaults = []fault{
	{"the volume is replaced", replaceVolume, (*node).boot},
	{"the WAL is damaged", damageWAL, nil},
	{"it is given another cluster's data", plantForeignCluster, nil},
	{"it is promoted by hand", promoteByHand, nil},
	{"it is given a copy that went its own way", plantForeignHistory, (*node).boot},
	{"old WAL is removed", removeOldWAL, nil},
	{"the store is lost", loseStore, nil},
	{"the store is restored", restoreStore, nil},
	{"the size changes", changeSize, nil},
	{"the cluster is paused", always(func(n *node) { n.setPaused(true) }), func(n *node) { n.setPaused(false) }},
	{"its promotion is forced", ask(func(a *agent) { a.force(a.machine.Status().Record.Term) }), nil},
}

// notWithTwoSites are the faults that destroy data or override an election.
// The judge of two sites has no excuse for them.
var notWithTwoSites = []string{
	"the volume is replaced", "the WAL is damaged", "it is given another cluster's data", "it is promoted by hand",
	"it is given a copy that went its own way", "its promotion is forced",
}

// storm applies one fault after another, until the calm.
func (w *world) storm() {
	if w.calm {
		return
	}
	f := pick(w, faults...)
	if w.oneIn(5) {
		f = pick(w, rareFaults...)
	}
	if w.pair != nil && slices.Contains(notWithTwoSites, f.name) {
		w.after(0, w.storm)
		return
	}
	n := pick(w, w.nodes...)
	if leader := w.store.record.Leader.Name; leader != "" && w.oneIn(3) {
		n = w.named(leader)
	}
	length := w.upTo(pick(w, time.Second, 5*time.Second, 12*time.Second))
	w.tell("FAULT on %s: %s (%s)", n.name, f.name, length.Round(time.Millisecond))
	if !f.begin(n, length) {
		w.tell("that finds nothing to harm")
		w.after(0, w.storm)
		return
	}
	w.result.Faults = append(w.result.Faults, f.name)
	if f.end != nil {
		w.after(length, func() {
			w.tell("END on %s: %s", n.name, f.name)
			f.end(n)
		})
	}
	w.after(w.upTo(pick(w, 100*time.Millisecond, 2*time.Second, 6*time.Second)), w.storm)
}

func always(do func(*node)) func(*node, time.Duration) bool {
	return func(n *node, _ time.Duration) bool {
		do(n)
		return true
	}
}

// ask makes a request of a member's agent.
func ask(request func(*agent)) func(*node, time.Duration) bool {
	return func(n *node, _ time.Duration) bool {
		a := n.agent
		if a == nil {
			return false
		}
		a.after(0, func() { request(a) })
		return true
	}
}

func askForSwitchover(a *agent) {
	candidate := pick(a.node.world, "", a.node.name)
	a.machine.Ask(ha.Request{Term: a.machine.Status().Record.Term, Candidate: candidate})
}

func crashPostgres(n *node, _ time.Duration) bool {
	if n.pg.role == ha.RoleStopped {
		return false
	}
	primary := n.pg.role == ha.RolePrimary
	n.stopPostgres(ha.ShutdownCrashed)
	if primary && n.oneIn(2) {
		// The last records had not left the server's own buffers.
		n.loseUnflushed()
	}
	return true
}

func crashAgent(n *node, _ time.Duration) bool {
	ran := n.agent != nil
	n.killAgent()
	return ran
}

func restartAgent(n *node, length time.Duration) bool {
	if !crashAgent(n, length) {
		return false
	}
	n.boot()
	return true
}

func killEverything(n *node, _ time.Duration) bool {
	ran := n.agent != nil || n.pg.role != ha.RoleStopped
	n.killAll()
	return ran
}

func failPower(n *node, _ time.Duration) bool {
	wasOn := !n.off
	n.powerOff()
	return wasOn
}

func pauseAgent(n *node, length time.Duration) bool {
	a := n.agent
	if a == nil {
		return false
	}
	a.frozenUntil = n.now.Add(length)
	if n.oneIn(4) {
		a.delayAnswer(length)
	}
	return true
}

func pausePostgres(n *node, length time.Duration) bool {
	if n.pg.role == ha.RoleStopped {
		return false
	}
	n.pg.frozenUntil = n.now.Add(length)
	return true
}

func pauseHost(n *node, length time.Duration) bool {
	agentRan := pauseAgent(n, length)
	postgresRan := pausePostgres(n, length)
	n.pausedUntil = n.now.Add(length)
	return agentRan || postgresRan
}

func slowQuery(n *node, length time.Duration) bool {
	return n.agent != nil && n.agent.delayAnswer(length)
}

func holdReplay(n *node, length time.Duration) bool {
	if n.pg.role != ha.RoleStandby || n.arbiter() {
		return false
	}
	n.pg.replayHeldUntil = n.now.Add(length)
	return true
}

func slowWAL(n *node, length time.Duration) bool {
	if n.pg.writes() {
		return false
	}
	n.slowUntil = n.now.Add(length)
	return true
}

func closePort(n *node, length time.Duration) bool {
	n.portClosedUntil = n.now.Add(length)
	return true
}

func hangDisk(n *node, length time.Duration) bool {
	n.diskHungUntil = n.now.Add(length)
	return true
}

// fillDisk spares an arbiter, which has a limit of its own.
func fillDisk(n *node, length time.Duration) bool {
	if n.arbiter() {
		return false
	}
	n.diskFullAt = n.now.Add(n.upTo(length))
	n.diskLowUntil = n.now.Add(length)
	return true
}

func cutLink(n *node, length time.Duration) bool {
	other := pick(n.world, n.nodes...)
	if other == n {
		return false
	}
	n.tell("%s: cannot send to %s", n.name, other.name)
	n.cut[n.index][other.index] = true
	n.after(length, func() { n.cut[n.index][other.index] = false })
	return true
}

func changeSize(n *node, _ time.Duration) bool {
	size := len(n.spec.Members)
	next := min(max(size+pick(n.world, -2, -1, -1, 1, 1, 2), 1), maxMembers)
	if next == size {
		return false
	}
	n.resize(next)
	return true
}
