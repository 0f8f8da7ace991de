package peer

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"

	"github.com/howdah-pg/howdah/internal/sys/tcp"
)

// Service is what a member asks for in its TLS handshake, when it comes to fetch something.
type Service string

// The services.
const (
	WAL     Service = "howdah-wal"
	Upgrade Service = "howdah-upgrade"
	Session Service = "howdah-session"
)

// Dialer gives a function that connects to another member's service, and fails if that member has none.
func (n *Network) Dialer(service Service) func(ctx context.Context, address string) (net.Conn, error) {
	return func(ctx context.Context, address string) (net.Conn, error) {
		dialer := tls.Dialer{NetDialer: tcp.Impatient(greetingLimit), Config: n.tls.Load().Clone()}
		dialer.Config.NextProtos = []string{string(service)}
		conn, err := dialer.DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		if serviceOf(conn.(*tls.Conn)) != service {
			conn.Close()
			return nil, fmt.Errorf("that agent does not offer %s", service)
		}
		return conn, nil
	}
}

func serviceOf(conn *tls.Conn) Service { return Service(conn.ConnectionState().NegotiatedProtocol) }

// configFor gives the configuration with which a peer is answered.
func (n *Network) configFor(hello *tls.ClientHelloInfo) *tls.Config {
	config := n.tls.Load()
	for _, protocol := range hello.SupportedProtos {
		if n.Services[Service(protocol)] != nil {
			config = config.Clone()
			config.NextProtos = []string{protocol}
		}
	}
	return config
}
