// Package callers bounds what the callers of a port can cost: in connections, in
// memory and in time.
//
// A port that is full never turns a newcomer away, because the newcomer may be a
// health check or another member. It closes a connection that has kept it
// waiting instead.
package callers

import (
	"sync"
	"time"
)

const (
	// connectionLimit is how many connections a port keeps open. Those that have
	// been trusted do not count.
	connectionLimit = 256
	// byteLimit bounds the requests, finished or not, that have not been answered.
	byteLimit = 8 << 20
	// fairShare is what every connection can send at once within byteLimit.
	fairShare = byteLimit / connectionLimit
	// holdLimit is how many connections may be exempt from being closed.
	holdLimit = 32
	// grace is how long a connection is safe from newcomers. Without it, the end of
	// a burst would push out requests that have arrived and not been read yet.
	grace = 100 * time.Millisecond
)

// crowd is the account of one port's connections. It does no I/O: its methods
// return the connections that must be closed.
type crowd struct {
	mutex  sync.Mutex
	claims map[*conn]*claim
	// bytes and held are sums over the claims.
	bytes, held int
}

// claim is what one connection costs.
type claim struct {
	host string
	// since is when the connection was opened, or last answered.
	since time.Time
	// bytes have been read since then.
	bytes int
	held  bool
}

func newCrowd() *crowd { return &crowd{claims: map[*conn]*claim{}} }

// wait says how long a newcomer must wait before another may make room for it.
func (c *crowd) wait(now time.Time) time.Duration {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.claims) < connectionLimit {
		return 0
	}
	return c.claims[c.firstToGo(0)].since.Add(grace).Sub(now)
}

// join adds a connection. It returns the one that has made room for it, or nil.
func (c *crowd) join(newcomer *conn, host string, now time.Time) (evicted *conn) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if len(c.claims) >= connectionLimit {
		evicted = c.firstToGo(0)
		c.remove(evicted)
	}
	c.claims[newcomer] = &claim{host: host, since: now}
	return evicted
}

// received counts bytes that were read, and returns those that have made room for them.
func (c *crowd) received(reader *conn, bytes int) (evicted []*conn) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	own := c.claims[reader]
	if own == nil {
		return nil
	}
	own.bytes += bytes
	c.bytes += bytes
	for c.bytes > byteLimit {
		next := c.firstToGo(fairShare)
		if next == nil {
			// The excess is in requests that are held, and these end by themselves.
			break
		}
		c.remove(next)
		evicted = append(evicted, next)
	}
	return evicted
}

// hold exempts a connection from eviction until it is answered, if there is room.
func (c *crowd) hold(caller *conn) bool {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	own := c.claims[caller]
	if own == nil || c.held >= holdLimit {
		return false
	}
	if !own.held {
		own.held = true
		c.held++
	}
	return true
}

// answered begins a connection's claim afresh.
func (c *crowd) answered(caller *conn, now time.Time) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if own := c.claims[caller]; own != nil {
		c.remove(caller)
		c.claims[caller] = &claim{host: own.host, since: now}
	}
}

// leave takes a connection out of the account for good.
func (c *crowd) leave(caller *conn) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.remove(caller)
}

func (c *crowd) remove(caller *conn) {
	own := c.claims[caller]
	if own == nil {
		return
	}
	delete(c.claims, caller)
	c.bytes -= own.bytes
	if own.held {
		c.held--
	}
}

// firstToGo chooses among the connections that are not held and have sent at least
// leastBytes. It takes the oldest of the host that has most of them, so that one
// host's flood pushes out only its own connections.
func (c *crowd) firstToGo(leastBytes int) *conn {
	eligible := func(own *claim) bool { return !own.held && own.bytes >= leastBytes }
	perHost := map[string]int{}
	most := 0
	for _, own := range c.claims {
		if eligible(own) {
			perHost[own.host]++
			most = max(most, perHost[own.host])
		}
	}
	var oldest *conn
	for caller, own := range c.claims {
		if !eligible(own) || perHost[own.host] < most {
			continue
		}
		if oldest == nil || own.since.Before(c.claims[oldest].since) {
			oldest = caller
		}
	}
	return oldest
}
