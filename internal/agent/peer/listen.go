package peer

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"io"
	"net"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/sys/callers"
)

const (
	tlsHandshake = 0x16
	// greetingLimit is how long a caller may take to show what it is.
	greetingLimit = 10 * time.Second
	// messageLimit is far above a record with nine members.
	messageLimit = 1 << 20
)

// SecureListener is a listener whose other callers must speak TLS, whenever
// Config gives any. Peers are told from them by the name that they ask for.
type SecureListener struct {
	net.Listener
	Config func() *tls.Config
}

// Listen takes the peers' connections out of a listener until ctx ends, and
// returns a listener with all the others.
func (n *Network) Listen(ctx context.Context, listener net.Listener) net.Listener {
	plain := &plainListener{Listener: listener, conns: make(chan net.Conn), done: ctx.Done()}
	context.AfterFunc(ctx, func() { listener.Close() })
	limited := callers.Limit(listener)
	go func() {
		for {
			conn, err := limited.Accept()
			if errors.Is(err, net.ErrClosed) {
				return
			}
			if err != nil {
				time.Sleep(100 * time.Millisecond)
				continue
			}
			go n.dispatch(ctx, conn, plain)
		}
	}()
	return plain
}

// dispatch looks at how a caller begins, and gives its connection to whoever serves that kind.
func (n *Network) dispatch(ctx context.Context, raw net.Conn, plain *plainListener) {
	reader := bufio.NewReaderSize(raw, 16)
	conn := peekedConn{raw, reader}
	_ = conn.SetDeadline(time.Now().Add(greetingLimit))
	var public *tls.Config
	if secure, ok := plain.Listener.(SecureListener); ok {
		public = secure.Config()
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	switch first, err := reader.Peek(1); {
	case err != nil:
	case first[0] == tlsHandshake:
		peer := true
		secured := tls.Server(conn,
			&tls.Config{GetConfigForClient: func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
				peer = public == nil || hello.ServerName == desired.PeerName
				if peer {
					return n.configFor(hello), nil
				}
				return public, nil
			}})
		if err := secured.Handshake(); err != nil {
			n.Log.WithError(err).Debug("Turned a caller away")
		} else if serve := n.Services[serviceOf(secured)]; peer && serve != nil {
			callers.Trust(secured)
			serve(secured)
		} else if peer {
			n.receive(secured)
		} else if plain.offer(secured) {
			return
		}
	case public == nil && plain.offer(mendRequest(conn)):
		return
	}
	conn.Close()
}

// receive lifts the limits on a caller with its first message, which a member
// sends as soon as it has connected.
func (n *Network) receive(conn *tls.Conn) {
	name := ""
	lines := bufio.NewScanner(conn)
	lines.Buffer(nil, messageLimit)
	for lines.Scan() {
		var envelope Envelope
		if json.Unmarshal(lines.Bytes(), &envelope) != nil || envelope.Format != Format {
			break
		}
		if name == "" {
			// A stranger must not take the place of the member that has its name.
			if !n.Admits(&envelope) {
				return
			}
			name = envelope.Member.Name
			_ = conn.SetDeadline(time.Time{})
			callers.Trust(conn)
			if old, found := n.inbound.Swap(name, conn); found {
				old.(*tls.Conn).NetConn().Close()
			}
		}
		n.Heard(&envelope)
	}
	if n.inbound.CompareAndDelete(name, conn) {
		n.Lost(name)
	}
}

type peekedConn struct {
	net.Conn
	reader io.Reader
}

func (c peekedConn) Read(data []byte) (int, error) { return c.reader.Read(data) }

// NetConn gives the connection below, as that of tls.Conn does.
func (c peekedConn) NetConn() net.Conn { return c.Conn }

type plainListener struct {
	net.Listener
	conns chan net.Conn
	done  <-chan struct{}
}

func (l *plainListener) offer(conn net.Conn) (taken bool) {
	_ = conn.SetDeadline(time.Time{})
	select {
	case l.conns <- conn:
		return true
	case <-l.done:
		return false
	}
}

func (l *plainListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.done:
		return nil, net.ErrClosed
	}
}
