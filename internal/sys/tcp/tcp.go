// Package tcp makes connections that notice a dead host.
package tcp

import (
	"errors"
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Impatient gives a dialer whose connections fail when a packet has gone
// unacknowledged for the given time, where TCP would retry for minutes.
func Impatient(silence time.Duration) *net.Dialer {
	return &net.Dialer{Timeout: silence, Control: func(_, _ string, socket syscall.RawConn) (err error) {
		controlErr := socket.Control(func(fd uintptr) {
			err = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(silence.Milliseconds()))
		})
		return errors.Join(controlErr, err)
	}}
}
