package local

import (
	"fmt"
	"net/netip"

	"golang.org/x/sys/unix"
)

// reservedPorts are sockets that are bound and do not listen. The kernel gives their ports to
// nobody who asks for a free one, yet a server that names its port may listen on it. So a
// port stays a member's while PostgreSQL is being made, copied or restarted.
type reservedPorts struct {
	sockets   []int
	addresses []string
}

func reservePorts(count int) (*reservedPorts, error) {
	ports := &reservedPorts{}
	for range count {
		if err := ports.reserveOne(); err != nil {
			ports.release()
			return nil, fmt.Errorf("reserve a port of %s: %w", host, err)
		}
	}
	return ports, nil
}

func (p *reservedPorts) reserveOne() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	p.sockets = append(p.sockets, socket)
	if err := unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1); err != nil {
		return err
	}
	if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: netip.MustParseAddr(host).As4()}); err != nil {
		return err
	}
	bound, err := unix.Getsockname(socket)
	if err != nil {
		return err
	}
	p.addresses = append(p.addresses, fmt.Sprintf("%s:%d", host, bound.(*unix.SockaddrInet4).Port))
	return nil
}

func (p *reservedPorts) release() {
	for _, socket := range p.sockets {
		_ = unix.Close(socket) // nothing was written to it
	}
}
