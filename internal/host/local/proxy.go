package local

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// leaderLimit is how long a new connection waits for there to be a leader.
	leaderLimit   = 5 * time.Second
	watchInterval = 250 * time.Millisecond
)

// leaderPort stands in for the write Service.
type leaderPort struct {
	members []*member

	mutex sync.Mutex
	// leader is that of the latest term that was seen.
	leader *member
	term   ha.Term
	// tenure ends when another member leads, and the sessions with this one end with it. A leader
	// that was frozen would leave its clients waiting, and might answer them when it wakes.
	tenure    context.Context
	endTenure context.CancelFunc
}

// serve runs until the listener is closed.
func (p *leaderPort) serve(listener net.Listener) {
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
		go p.serveClient(client)
	}
}

// watch notices a new leader though no client connects, until ctx ends.
func (p *leaderPort) watch(ctx context.Context) {
	retry.Forever(ctx, retry.Every(watchInterval), func() { p.lookUp() })
}

// lookUp gives the leader and its tenure, or nil if there is none or it is of a past term.
func (p *leaderPort) lookUp() (*member, context.Context) {
	leader, reported := findLeader(p.members)
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if leader == nil || reported.Term < p.term {
		return nil, nil
	}
	if leader != p.leader {
		p.beginTenure(leader)
	}
	if p.term != 0 && reported.Term != p.term {
		logrus.Infof("%s leads in term %d", reported.Name, reported.Term)
	}
	p.term = reported.Term
	return leader, p.tenure
}

func (p *leaderPort) beginTenure(leader *member) {
	if p.leader != nil {
		p.endTenure()
	}
	p.leader = leader
	p.tenure, p.endTenure = context.WithCancel(context.Background())
}

// serveClient waits for a leader that takes the connection, and relays it to its end.
func (p *leaderPort) serveClient(client net.Conn) {
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), leaderLimit)
	defer cancel()
	// A client that gets no leader in time is hung up on.
	_ = retry.Until(ctx, retry.Every(20*time.Millisecond), func() bool {
		leader, tenure := p.lookUp()
		return leader != nil && relay(tenure, client, leader.orders.File.Address.Postgres)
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

// relay copies both ways until either side hangs up, or ctx ends.
func relay(ctx context.Context, client net.Conn, address string) (connected bool) {
	server, err := net.Dial("tcp", address)
	if err != nil {
		return false
	}
	stop := context.AfterFunc(ctx, func() { server.Close() })
	defer stop()
	go func() {
		_, _ = io.Copy(server, client)
		server.Close()
	}()
	_, _ = io.Copy(client, server)
	return true
}
