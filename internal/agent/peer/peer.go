// Package peer carries the members' messages to each other: lines of JSON over
// mutual TLS, on the port that also serves plain HTTP.
//
// Each member keeps one connection to each other member, on which it only
// writes. Only the latest message matters, so none is ever queued or sent again.
package peer

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/tcp"
	"github.com/howdah-pg/howdah/internal/sys/trouble"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Format is the version of an Envelope. Fields are only ever added.
const Format = 1

// silence is how long a peer may leave a packet unacknowledged before a new
// connection is tried. TCP's own backoff would outlast the fault.
const silence = 1500 * time.Millisecond

// Envelope is a message with what its reader needs to know besides.
type Envelope struct {
	Format int `json:"format"`
	ha.Message
	Home     desired.Home   `json:"home,omitempty"`
	Address  report.Address `json:"address"`
	Replayed ha.LSN         `json:"replayed,omitempty"`
}

// Network is one member's end of all connections.
type Network struct {
	// Admits is asked about the first message of each connection, which is closed if it says no.
	Admits func(*Envelope) bool
	// Heard is called for each message, and Lost when a member's connection ends.
	Heard func(*Envelope)
	Lost  func(name string)
	// Services are each given the connection of a member that comes for that one.
	Services map[Service]func(net.Conn)
	Log      *logrus.Entry

	tls   atomic.Pointer[tls.Config]
	links map[string]*link
	// inbound maps each name to its latest connection.
	inbound sync.Map
}

// SetKeys replaces the certificate and the CA for new connections.
func (n *Network) SetKeys(keys desired.KeyPair) error {
	certificate, err := tls.X509KeyPair([]byte(keys.Cert), []byte(keys.Key))
	if err != nil {
		return fmt.Errorf("read the internal certificate: %w", err)
	}
	authority := x509.NewCertPool()
	if !authority.AppendCertsFromPEM([]byte(keys.CA)) {
		return errors.New("the internal CA holds no certificate")
	}
	n.tls.Store(&tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{certificate}, SessionTicketsDisabled: true,
		RootCAs: authority, ServerName: desired.PeerName,
		ClientCAs: authority, ClientAuth: tls.RequireAndVerifyClientCert,
	})
	return nil
}

type link struct {
	address string
	next    chan *Envelope
	stop    context.CancelFunc
}

// Send gives each named address its message, and drops the links to all others.
// It never blocks, and must not be called twice at once.
func (n *Network) Send(ctx context.Context, addresses map[string]report.Address, message func(to string) *Envelope) {
	if n.links == nil {
		n.links = map[string]*link{}
	}
	for name, l := range n.links {
		if addresses[name].API != l.address {
			n.Redial(name)
		}
	}
	for name, address := range addresses {
		l := n.links[name]
		if l == nil {
			linkCtx, stop := context.WithCancel(ctx)
			l = &link{address: address.API, next: make(chan *Envelope, 1), stop: stop}
			n.links[name] = l
			go n.keepSending(linkCtx, l)
		}
		select {
		case <-l.next:
		default:
		}
		l.next <- message(name)
	}
}

// Redial drops the link to a member that has restarted, without waiting for TCP
// to find that out. It must not be called at the same time as Send.
func (n *Network) Redial(name string) {
	if l := n.links[name]; l != nil {
		l.stop()
		delete(n.links, name)
	}
}

func (n *Network) keepSending(ctx context.Context, l *link) {
	var conn net.Conn
	var gone chan struct{}
	var dials trouble.Tracker
	for {
		var envelope *Envelope
		select {
		case <-ctx.Done():
			return
		case envelope = <-l.next:
		}
		select {
		case <-gone:
			conn = nil
		default:
		}
		if conn == nil {
			dialer := tls.Dialer{NetDialer: tcp.Impatient(silence), Config: n.tls.Load()}
			fresh, err := dialer.DialContext(ctx, "tcp", l.address)
			dials.Log(n.Log.WithField("peer", l.address), "Could not reach another member's agent", err)
			if err != nil {
				continue
			}
			conn, gone = fresh, make(chan struct{})
			go watchEnd(ctx, conn, gone)
			select {
			case envelope = <-l.next:
			default:
			}
		}
		envelope.Format = Format
		if json.NewEncoder(conn).Encode(envelope) != nil {
			conn.Close()
			conn = nil
		}
	}
}

// watchEnd notices a peer's exit before a message is lost to it.
func watchEnd(ctx context.Context, conn net.Conn, gone chan<- struct{}) {
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	_, _ = conn.Read(make([]byte, 1))
	close(gone)
	conn.Close()
}
