package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// postgres models a server and its data directory, with the traps of the real one.
type postgres struct {
	systemID string
	// spoiled data has been half written, and must never start.
	spoiled  bool
	wal      ha.History
	shutdown ha.Shutdown
	// An arbiter's WAL begins at oldest, and acknowledges is set once a primary has counted on it.
	oldest       ha.LSN
	acknowledges bool

	role ha.Role
	// run rises with every start and stop, and voids what was scheduled before.
	run         int
	frozenUntil ha.Instant
	deadline    ha.Instant
	answered    ha.Instant
	guard       *guard

	// A standby's receiver connects to upstream as self.
	upstream  ha.Upstream
	self      ha.Member
	streaming bool
	// linger keeps a receiver going that should have been stopped.
	linger ha.Instant

	// A primary acknowledges a commit that satisfies any of its quorums: an old
	// one stays in force for a while after it has been replaced.
	term         ha.Term
	quorums      []ha.Quorum
	senders      []ha.Sender
	acknowledged ha.LSN
	// deposedAt is when it first served after a later primary had opened.
	deposedAt ha.Instant
}

func (n *node) frozen() bool { return n.now < n.pg.frozenUntil }

func (n *node) observe() ha.Postgres {
	n.enforceDeadline()
	pg := &n.pg
	if !n.frozen() {
		pg.answered = n.now
	}
	seen := ha.Postgres{Blank: pg.systemID == "", SystemID: pg.systemID, Role: pg.role, Shutdown: pg.shutdown}
	if seen.OldestWAL = n.recycled(); n.arbiter() {
		seen.End, seen.OldestWAL, seen.Room = pg.wal.End, pg.oldest, n.room
	}
	if pg.role == ha.RoleStopped {
		return seen
	}
	if pg.role == ha.RoleStandby && pg.wal.End.LSN > pg.oldest {
		seen.Replayed = pg.wal.End.LSN
	}
	seen.Upstream, seen.Streaming = pg.upstream, pg.streaming
	if pg.role == ha.RoleStandby || pg.role == ha.RolePrimary {
		seen.Answered, seen.End, seen.Senders, seen.Clonable = pg.answered, pg.wal.End, pg.senders, pg.role == ha.RolePrimary
	}
	return seen
}

// enforceDeadline acts before a thawed server can, which the real supervisor
// cannot promise if the whole machine was paused.
func (n *node) enforceDeadline() {
	if n.pg.role != ha.RoleStopped && n.now >= n.pg.deadline && n.flaw != DeadlineIgnored {
		n.tell("%s: the lease ends", n.name)
		n.stopPostgres(ha.ShutdownCrashed)
	}
}

func (n *node) stopPostgres(shutdown ha.Shutdown) {
	if pg := &n.pg; pg.role != ha.RoleStopped {
		n.tell("%s: PostgreSQL stops at %s", n.name, pg.wal.End)
		*pg = postgres{
			systemID: pg.systemID, spoiled: pg.spoiled, wal: pg.wal, shutdown: shutdown, role: ha.RoleStopped, run: pg.run + 1,
			oldest: pg.oldest, acknowledges: pg.acknowledges, self: pg.self,
		}
		n.nudge()
	}
}

func (n *node) killPrimary() {
	if n.pg.role == ha.RolePrimary || n.pg.role == ha.RolePromoting {
		n.stopPostgres(ha.ShutdownCrashed)
	}
}

// nudge makes the agent look at PostgreSQL soon.
func (n *node) nudge() {
	if n.agent != nil {
		n.agent.after(n.upTo(5*time.Millisecond), func() {})
	}
}

// later runs something in the server, unless that has stopped since.
func (n *node) later(delay time.Duration, do func()) {
	run := n.pg.run
	n.after(delay, func() {
		switch {
		case n.pg.run != run:
		case n.frozen():
			n.later(n.pg.frozenUntil.Sub(n.now), do)
		default:
			do()
			n.nudge()
		}
	})
}

func (n *node) startPostgres(role ha.Role, deadline ha.Instant) {
	if n.pg.spoiled || n.pg.systemID == "" && !n.arbiter() {
		n.violate("%s was started on data that is empty or half written", n.name)
	}
	n.pg.role, n.pg.shutdown, n.pg.deadline = role, ha.ShutdownCrashed, deadline
	n.pg.run++
}

// replicate lets every primary take a commit, and every standby take some WAL.
func (w *world) replicate() {
	for _, n := range w.nodes {
		if n.enforceDeadline(); n.pg.role == ha.RolePrimary && !n.frozen() && n.now >= n.diskHungUntil {
			n.pg.wal.End.LSN += 16
		}
	}
	for _, n := range w.nodes {
		n.receive(w.calm || !w.oneIn(3))
	}
	for _, n := range w.nodes {
		if n.pg.role == ha.RolePrimary && !n.frozen() {
			n.acknowledge()
			n.judge.serving(n)
		}
	}
	w.after(w.upTo(120*time.Millisecond), w.replicate)
}

func (n *node) receive(keepsUp bool) {
	pg := &n.pg
	if pg.linger != 0 && n.now > pg.linger {
		pg.upstream, pg.linger = ha.Upstream{}, 0
	}
	if pg.upstream.Name == "" || pg.role != ha.RoleStandby || n.frozen() {
		return
	}
	if pg.upstream.Name == ha.Source {
		if pg.streaming = true; keepsUp {
			pg.wal.End.LSN += 16
		}
		return
	}
	source := n.named(pg.upstream.Name)
	open := source.pg.role == ha.RolePrimary || source.pg.role == ha.RoleStandby
	pg.streaming = open && n.linked(n, source) && source.pg.systemID == pg.systemID && source.serves(pg.wal.End)
	if !pg.streaming || source.frozen() {
		return
	}
	if keepsUp && n.now >= n.diskHungUntil {
		pg.wal = source.pg.wal
	}
	if source.pg.role == ha.RolePrimary {
		sender := ha.Sender{Member: pg.self, CaughtUp: true, Flushed: pg.wal.End.LSN, Replied: n.now}
		if at := slices.IndexFunc(source.pg.senders, func(s ha.Sender) bool { return s.Member.Name == n.name }); at >= 0 {
			source.pg.senders[at] = sender
		} else {
			source.pg.senders = append(source.pg.senders, sender)
		}
	}
}

func (n *node) acknowledge() {
	pg := &n.pg
	for _, quorum := range pg.quorums {
		n.judge.relying(n, quorum)
		var flushed [maxMembers + 1]ha.LSN
		for i, sender := range pg.senders {
			if quorum.Has(sender.Member) {
				flushed[i] = sender.Flushed
			}
		}
		flushed[maxMembers] = pg.wal.End.LSN
		slices.Sort(flushed[:])
		if upTo := flushed[maxMembers-quorum.Acks]; upTo > pg.acknowledged {
			pg.acknowledged = upTo
			n.judge.acknowledged(n, ha.Position{Timeline: pg.wal.End.Timeline, LSN: upTo})
		}
	}
}
