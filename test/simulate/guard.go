package simulate

import (
	"slices"
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// guard is the supervisor's, around the real ha.Guard. It draws no random numbers.
type guard struct {
	*ha.Guard
	node *node
	// probes gives the time at which each member last probed this server.
	probes []ha.Sender
	// lookedAt is the time of the last look, and quorum is the one that it found.
	lookedAt ha.Instant
	quorum   ha.Quorum
}

// hasOldSupervisors picks the seeds in which no supervisor has a guard, as after an upgrade.
func hasOldSupervisors(seed uint64) bool { return seed < FirstScripted && seed%11 == 5 }

// confirm starts or renews the guard of a running server, and reports whether it has one.
func (n *node) confirm(confirmation ha.Confirmation) bool {
	if n.oldSupervisors || n.pg.role == ha.RoleStopped {
		return false
	}
	if n.pg.guard == nil {
		g := &guard{Guard: ha.NewGuard(n.now, confirmation), node: n}
		n.pg.guard = g
		g.after(g.LookInterval(), g.look)
		g.after(ha.GuardTick, g.check)
	}
	n.pg.guard.Confirm(confirmation)
	return true
}

// after runs a step of the guard while its server lives, once the host is not paused.
func (g *guard) after(delay time.Duration, step func()) {
	n := g.node
	n.after(delay, func() {
		switch {
		case n.pg.guard != g:
		case n.now < n.pausedUntil:
			g.after(min(n.pausedUntil.Sub(n.now), ha.GuardTick), step)
		default:
			step()
		}
	})
}

func (g *guard) look() {
	if n := g.node; !n.frozen() {
		g.Saw(n.now, g.sighting())
		g.lookedAt = n.now
	}
	g.after(g.LookInterval(), g.look)
}

// sighting goes by the quorum that PostgreSQL was last given, whether or not that is in force yet.
func (g *guard) sighting() ha.Sighting {
	pg := &g.node.pg
	if pg.role != ha.RolePrimary {
		return ha.Sighting{}
	}
	quorum := pg.quorums[len(pg.quorums)-1]
	g.quorum = quorum
	sighting := ha.Sighting{Acks: quorum.Acks}
	for _, s := range pg.senders {
		sighting.Signs = append(sighting.Signs, g.sign(s.Sender))
	}
	for _, probe := range g.probes {
		sighting.Signs = append(sighting.Signs, g.sign(probe))
	}
	return sighting
}

func (g *guard) sign(last ha.Sender) ha.Sign {
	sign := ha.Sign{Mark: last.Member.Name + strconv.FormatInt(int64(last.Replied), 36)}
	if g.quorum.Has(last.Member) || g.node.flaw == AnyStandbyBacks {
		sign.Voter = last.Member.Name
	}
	return sign
}

func (g *guard) check() {
	n := g.node
	if left := g.Check(n.now).Sub(n.now); left > 0 {
		g.after(min(left, ha.GuardTick), g.check)
	} else if n.flaw != GuardIgnored {
		n.tell("%s: the guard kills the primary", n.name)
		n.judge.guardKills(n, g.Lease())
		n.stopPostgres(ha.ShutdownCrashed)
	}
}

// probedBy leaves the trace of a probe that was answered.
func (n *node) probedBy(member ha.Member) {
	if g := n.pg.guard; g != nil {
		g.probes = slices.DeleteFunc(g.probes, func(s ha.Sender) bool { return s.Member.Name == member.Name })
		g.probes = append(g.probes, ha.Sender{Member: member, Replied: n.now})
	}
}

// serving checks that a primary which answers readers was deposed no more than a lease ago.
func (j *judge) serving(n *node) {
	pg := &n.pg
	if pg.term >= j.newest {
		return
	}
	if _, overridden := j.books.overriding(pg.term); overridden {
		return
	}
	if pg.deposedAt == 0 {
		pg.deposedAt = n.now
	}
	lease := j.longestLease[pg.term]
	thawedAt := max(pg.frozenUntil, n.pausedUntil)
	limit := max(pg.deposedAt.Add(lease), thawedAt.Add(ha.GuardGrace))
	if n.oldSupervisors {
		// Only an agent stops it, and one that has just started or woken waits for a lease.
		if n.agent == nil {
			return
		}
		steadySince := max(n.agent.startedAt, n.agent.frozenUntil)
		limit = max(pg.deposedAt, steadySince).Add(lease + slowestLatency)
	}
	if n.now > limit.Add(ha.GuardTick) {
		since := n.now.Sub(pg.deposedAt)
		n.violate("stale reads: %s serves in term %d, %s after it was deposed", n.name, pg.term, since)
	}
}

// guardKills checks that the primary was of no use to writers: for most of a lease,
// too few of its voters have replied to acknowledge a commit.
func (j *judge) guardKills(n *node, lease time.Duration) {
	pg := &n.pg
	quorum := pg.guard.quorum
	replied := 0
	for _, sender := range pg.senders {
		recent := n.now.Sub(sender.Replied) < lease*3/4
		visible := sender.Replied <= pg.guard.lookedAt
		if quorum.Has(sender.Member) && recent && visible {
			replied++
		}
	}
	// A server that was paused could not show the guard its replies.
	paused := n.now.Sub(max(pg.frozenUntil, n.pausedUntil)) < lease
	if replied >= quorum.Acks && !paused {
		n.violate("false stop: the guard of %s kills a primary whose voters reply", n.name)
	}
}
