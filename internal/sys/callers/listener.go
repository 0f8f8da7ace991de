package callers

import (
	"net"
	"sync/atomic"
	"time"
)

// writeLimit is how long a caller may leave a piece of its answer unread.
const writeLimit = 10 * time.Second

// Limit gives a listener whose connections are bounded in number and in the bytes
// that they have sent and not had answered.
func Limit(inner net.Listener) net.Listener {
	return &listener{Listener: inner, crowd: newCrowd()}
}

type listener struct {
	net.Listener
	crowd *crowd
}

func (l *listener) Accept() (net.Conn, error) {
	raw, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	time.Sleep(l.crowd.wait(time.Now()))
	host, _, _ := net.SplitHostPort(raw.RemoteAddr().String())
	newcomer := &conn{Conn: raw, crowd: l.crowd}
	if evicted := l.crowd.join(newcomer, host, time.Now()); evicted != nil {
		evicted.Close()
	}
	return newcomer, nil
}

// conn reports to its crowd.
type conn struct {
	net.Conn
	crowd *crowd
	// untimed is set by LiftDeadlines.
	untimed atomic.Bool
}

func (c *conn) Read(data []byte) (int, error) {
	count, err := c.Conn.Read(data)
	for _, evicted := range c.crowd.received(c, count) {
		evicted.Close()
	}
	return count, err
}

// Write has a deadline of its own. One for the whole answer would also cut off a
// request that rightly takes long, such as a restart.
func (c *conn) Write(data []byte) (int, error) {
	if c.untimed.Load() {
		return c.Conn.Write(data)
	}
	if err := c.SetWriteDeadline(time.Now().Add(writeLimit)); err != nil {
		return 0, err
	}
	return c.Conn.Write(data)
}

func (c *conn) Close() error {
	c.crowd.leave(c)
	return c.Conn.Close()
}

// Trust lifts the limits from a connection whose caller has proved who it is.
func Trust(wrapped net.Conn) {
	if caller := unwrap(wrapped); caller != nil {
		caller.crowd.leave(caller)
	}
}

// LiftDeadlines is for a trusted caller that may rightly be silent, or leave its answer unread, for any time.
func LiftDeadlines(wrapped net.Conn) {
	if caller := unwrap(wrapped); caller != nil {
		caller.untimed.Store(true)
	}
	_ = wrapped.SetDeadline(time.Time{}) // this fails only if the connection is closed
}

// unwrap looks through layers such as TLS. It gives nil for a connection that did
// not come from Limit.
func unwrap(wrapped net.Conn) *conn {
	switch layer := wrapped.(type) {
	case *conn:
		return layer
	case interface{ NetConn() net.Conn }:
		return unwrap(layer.NetConn())
	}
	return nil
}
