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
	// handingOver is set while the last leader may still finish transactions.
	handingOver bool
}

// course decides what PgBouncer should do. It does no I/O.
type course struct {
	leadership
	signal drain.Signal
	// served is the last term to whose leader clients were sent, and cut the last
	// for which earlier connections were dropped.
	served, cut ha.Term
	heldSince   time.Time
}

// order is the state in which PgBouncer should be.
type order struct {
	address string
	// hold is the time until which new transactions wait, if they do.
	hold time.Time
	// cut, if not zero, is the term before whose leader all connections are dropped.
	cut ha.Term
}

func (c *course) decide(now time.Time, drainTimeout time.Duration) order {
	next, term, current := order{address: c.address.Postgres}, c.term, c.signal.Term >= c.term && c.signal.State != ""
	open := current && c.signal.State == drain.Open
	if open {
		next.address, term = c.signal.Postgres, c.signal.Term
	}
	// At the start there is nothing to drop, and the leader's agent may be down.
	if c.served == 0 {
		c.served, c.cut = term, term
	}
	if c.cut < term && (open || !c.handingOver) {
		next.cut = term
	}
	if open || !current && c.served >= term {
		c.served, c.heldSince = term, time.Time{}
		return next
	}
	if c.heldSince.IsZero() {
		c.heldSince = now
	}
	limit := holdLimit
	if current && c.signal.State == drain.Draining {
		limit = drainTimeout + drainSlack
	}
	if until := c.heldSince.Add(limit); now.Before(until) {
		next.hold = until
	}
	return next
}
