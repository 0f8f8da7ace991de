package pooler

import (
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/pooler/drain"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// holdLimit is how long clients are held for a leader. It is under bouncer.LongestPause.
	holdLimit = 30 * time.Second
	// drainSlack is how long past its own timeout a leader may still say that it drains.
	drainSlack = 3 * time.Second
)

// leadership is what the store says.
type leadership struct {
	term ha.Term
	// address is the leader's, or during an election the last one's.
	address report.Address
	// electing is set while the record names no leader.
	electing bool
	// handingOver is set while the last leader may still finish transactions.
	handingOver bool
}

// routing decides where PgBouncer sends clients, and when it holds them. It does no I/O.
type routing struct {
	leadership
	// signal is the last that a leader's agent has sent.
	signal drain.Signal
	// served is the last term to whose leader clients were sent.
	served ha.Term
	// droppedBefore is the last term for which the connections to earlier leaders were dropped.
	droppedBefore ha.Term
	heldSince     time.Time
}

// route is the state in which PgBouncer should be.
type route struct {
	address string
	// holdUntil is the time until which new transactions wait, if they do.
	holdUntil time.Time
	// dropBefore, if not zero, asks for all connections to be dropped before the leader of that term gets any.
	dropBefore ha.Term
}

func (r route) holds() bool { return !r.holdUntil.IsZero() }

// drainsLiveLeader tells whether the leader has asked for the pause, and no later term has begun.
func (r *routing) drainsLiveLeader() bool {
	return r.signal.State == drain.Draining && r.droppedBefore >= r.term
}

func (r *routing) decide(now time.Time, drainTimeout time.Duration) route {
	next := route{address: r.address.Postgres}
	term := r.term
	// A signal of an earlier term than the record's comes from a deposed leader, and does not count.
	signalCounts := r.signal.State != "" && r.signal.Term >= r.term
	open := signalCounts && r.signal.State == drain.Open
	if open {
		next.address, term = r.signal.Postgres, r.signal.Term
	}
	// A sidecar that has just started has no connections to drop. It serves the record's
	// leader without waiting for a signal, since that leader's agent may be down.
	if r.served == 0 {
		r.served, r.droppedBefore = term, term
		if r.electing {
			r.served = term - 1
		}
	}
	oldLeaderIsDone := open || !r.handingOver
	if r.droppedBefore < term && oldLeaderIsDone {
		next.dropBefore = term
	}
	sameLeaderIsSilent := !signalCounts && r.served >= term
	if open || sameLeaderIsSilent {
		r.served, r.heldSince = term, time.Time{}
		return next
	}
	// An upgrade takes as long as its schema needs, and its leader is there to say that it goes on.
	if r.heldSince.IsZero() || signalCounts && r.signal.Upgrading {
		r.heldSince = now
	}
	limit := holdLimit
	if signalCounts && r.signal.State == drain.Draining {
		limit = drainTimeout + drainSlack
	}
	if until := r.heldSince.Add(limit); now.Before(until) {
		next.holdUntil = until
		return next
	}
	// The server may be a standby by now, which would answer writes as read-only.
	if r.electing || signalCounts && r.signal.State == drain.Closed {
		next.address = nowhere
	}
	return next
}
