package local

import (
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

// leaderLimit is how long a new connection waits for there to be a leader.
const leaderLimit = 5 * time.Second

// forward stands in for the write Service, until the listener is closed.
func forward(listener net.Listener, members []*member) {
	for {
		client, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Anybody can connect, and so use up the descriptors for a while.
			time.Sleep(100 * time.Millisecond)
			continue
		}
		go serveClient(client, members)
	}
}

// serveClient waits for a leader that takes the connection, and relays it to its end.
func serveClient(client net.Conn, members []*member) {
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), leaderLimit)
	defer cancel()
	// A client that gets no leader in time is hung up on.
	_ = retry.Until(ctx, retry.Every(20*time.Millisecond), func() bool {
		leader, _ := findLeader(members)
		return leader != nil && relay(client, leader.orders.File.Address.Postgres)
	})
}

// findLeader takes the first to answer as the primary, so that a frozen member
// holds nobody up.
func findLeader(members []*member) (*member, report.Member) {
	type answer struct {
		*member
		report.Member
	}
	answers := make(chan answer, len(members))
	for _, m := range members {
		go func() { answers <- answer{m, m.report()} }()
	}
	for range members {
		if a := <-answers; a.Role == report.Primary {
			return a.member, a.Member
		}
	}
	return nil, report.Member{}
}

func relay(client net.Conn, address string) (connected bool) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
	return true
}
