// Package porttest finds ports for the servers that tests start.
package porttest

import (
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/howdah-pg/howdah/test/support/wait"
)

var given atomic.Int64

// The first time that package os handles a process, it tries out pidfds with a
// fork that ignores syscall.ForkLock. Have that over before any probe.
func init() {
	if self, err := os.FindProcess(os.Getpid()); err == nil {
		_ = self.Release()
	}
}

// Free gives a port of host that was free a moment ago. It is below those that
// outgoing connections take, and no other test of this process gets it.
func Free(t testing.TB, host string) int {
	t.Helper()
	var err error
	for range 1000 {
		port := 20000 + (os.Getpid()*500+int(given.Add(1)))%12000
		err = probe(net.JoinHostPort(host, strconv.Itoa(port)))
		if err == nil {
			return port
		}
	}
	t.Fatalf("no port is free: %v", err)
	return 0
}

// AwaitFree waits until a server that has stopped can have its address again.
func AwaitFree(t testing.TB, address string) {
	t.Helper()
	wait.Within(t, time.Minute, address+" to be free", func() error { return probe(address) })
}

// probe holds back forks: a child has a copy of every open socket until its
// program is loaded, and that keeps the port taken after Close.
func probe(address string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	return listener.Close()
}
