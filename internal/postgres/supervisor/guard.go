package supervisor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// guard runs an ha.Guard for one postmaster. The supervisor's mutex covers it.
type guard struct {
	*ha.Guard
	guardQuery GuardQuery
	stop       context.CancelFunc
}

// confirm passes the agent's word to the guard of the running or the next
// postmaster, and starts that guard if there is none.
func (s *supervisor) confirm(req request) error {
	if req.Confirmation == nil || req.GuardQuery == nil || len(req.GuardQuery.Parameters) == 0 {
		return errors.New("a guard needs a confirmation, and a way to log in")
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.guard == nil {
		ctx, stop := context.WithCancel(context.Background())
		s.guard = &guard{Guard: ha.NewGuard(clock.Now(), *req.Confirmation), stop: stop}
		go s.keepPolling(ctx, s.guard)
		go s.keepChecking(ctx, s.guard)
	}
	s.guard.Confirm(*req.Confirmation)
	s.guard.guardQuery = *req.GuardQuery
	return nil
}

// dismissGuard ends the guard of a postmaster that has exited. The caller holds s.mutex.
func (s *supervisor) dismissGuard() {
	if s.guard != nil {
		s.guard.stop()
	}
	s.guard = nil
	s.state.Blind = false
}

// keepChecking is apart from keepPolling, so that a server that hangs cannot hold it up.
func (s *supervisor) keepChecking(ctx context.Context, g *guard) {
	pause := ha.GuardTick
	for retry.Sleep(ctx, pause) == nil {
		pause = s.checkGuard(g)
	}
}

// checkGuard kills the primary if its time has come, and says when to check again.
func (s *supervisor) checkGuard(g *guard) time.Duration {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	now := clock.Now()
	// On a busy machine it takes a while to find and end every process.
	margin := min(g.Lease()/20, ha.GuardTick)
	if left := g.Check(now).Sub(now) - margin; left > 0 {
		return min(left, ha.GuardTick)
	}
	if s.guard == g && s.state.PID != 0 {
		s.killAtOnce()
		g.stop()
		go logrus.Warnf("Killed PostgreSQL, because another member may lead by now: "+
			"for %s neither its voters nor its agent confirmed that it is the primary", g.Lease())
	}
	return ha.GuardTick
}

// keepPolling keeps one connection open, which no flood of clients can take away.
// It waits before the first look, so as to take nothing from a promotion.
func (s *supervisor) keepPolling(ctx context.Context, g *guard) {
	var standbys standbyPoller
	defer standbys.close()
	answeredAt := clock.Now()
	for {
		s.mutex.Lock()
		guardQuery := g.guardQuery
		interval := g.LookInterval()
		lease := g.Lease()
		s.mutex.Unlock()
		if retry.Sleep(ctx, interval) != nil {
			return
		}

		began := clock.Now()
		sighting, err := standbys.look(guardQuery, time.Now().Add(lease/2))
		// A server that does not answer at all gets no benefit of the doubt.
		refused := err != nil && !errors.Is(err, os.ErrDeadlineExceeded)
		s.mutex.Lock()
		if err == nil {
			g.Saw(began, sighting)
			answeredAt = began
		} else if refused {
			g.Refused(began)
		}
		s.mutex.Unlock()

		if err == nil || refused && began.Sub(answeredAt) > lease {
			s.setBlindness(g, err)
		}
	}
}

// setBlindness tells the agent whether the guard's looks keep being turned away.
func (s *supervisor) setBlindness(g *guard, refusal error) {
	blind := refusal != nil
	if state, _ := s.current(); state.Blind == blind || state.PID == 0 {
		return
	}
	s.update(func() { s.state.Blind = blind && s.guard == g })
	if blind {
		logrus.WithError(refusal).Warn("The supervisor cannot see whether the primary's voters answer")
	}
}

// standbyPoller asks PostgreSQL about its standbys, and logs in again when it must.
type standbyPoller struct{ session *session }

func (l *standbyPoller) look(guardQuery GuardQuery, deadline time.Time) (ha.Sighting, error) {
	if l.session != nil {
		// A session that someone has ended is no refusal yet.
		if sighting, err := l.ask(guardQuery.Query, deadline); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return sighting, err
		}
	}
	session, err := logIn(guardQuery, deadline)
	if err != nil {
		return ha.Sighting{}, fmt.Errorf("log in to PostgreSQL: %w", err)
	}
	l.session = session
	return l.ask(guardQuery.Query, deadline)
}

func (l *standbyPoller) ask(query string, deadline time.Time) (ha.Sighting, error) {
	rows, err := l.session.query(query, deadline)
	if err != nil {
		l.close()
		return ha.Sighting{}, fmt.Errorf("ask PostgreSQL about its standbys: %w", err)
	}
	var sighting ha.Sighting
	for _, row := range rows {
		if len(row) != 3 {
			return ha.Sighting{}, fmt.Errorf("the guard's query gives %d columns, not 3", len(row))
		}
		sighting.Acks, err = strconv.Atoi(row[0])
		if err != nil {
			return ha.Sighting{}, fmt.Errorf("read the number of voters that commits wait for: %w", err)
		}
		sighting.Signs = append(sighting.Signs, ha.Sign{Voter: row[1], Mark: row[2]})
	}
	return sighting, nil
}

func (l *standbyPoller) close() {
	if l.session != nil {
		l.session.close()
	}
	l.session = nil
}
