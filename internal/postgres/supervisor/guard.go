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
	"github.com/howdah-pg/howdah/pkg/ha"
)

// guard runs an ha.Guard for one postmaster. The supervisor's mutex covers it.
type guard struct {
	*ha.Guard
	lookout Lookout
	stop    context.CancelFunc
}

// confirm passes the agent's word to the guard of the running or the next
// postmaster, and starts that guard if there is none.
func (s *supervisor) confirm(req request) error {
	if req.Confirmation == nil || req.Lookout == nil || len(req.Lookout.Parameters) == 0 {
		return errors.New("a guard needs a confirmation, and a way to log in")
	}
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.guard == nil {
		ctx, stop := context.WithCancel(context.Background())
		s.guard = &guard{Guard: ha.NewGuard(clock.Now(), *req.Confirmation), stop: stop}
		go s.keepLooking(ctx, s.guard)
		go s.keepChecking(ctx, s.guard)
	}
	s.guard.Confirm(*req.Confirmation)
	s.guard.lookout = *req.Lookout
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

// keepChecking is apart from keepLooking, so that a server that hangs cannot hold it up.
func (s *supervisor) keepChecking(ctx context.Context, g *guard) {
	for pause := ha.GuardTick; sleep(ctx, pause); {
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

// keepLooking keeps one connection open, which no flood of clients can take away.
// It waits before the first look, so as to take nothing from a promotion.
func (s *supervisor) keepLooking(ctx context.Context, g *guard) {
	var eyes looker
	defer eyes.close()
	for answeredAt := clock.Now(); ; {
		s.mutex.Lock()
		lookout, interval, lease := g.lookout, g.LookInterval(), g.Lease()
		s.mutex.Unlock()
		if !sleep(ctx, interval) {
			return
		}

		began := clock.Now()
		sighting, err := eyes.look(lookout, time.Now().Add(lease/2))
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

// looker asks PostgreSQL about its standbys, and logs in again when it must.
type looker struct{ session *session }

func (l *looker) look(lookout Lookout, deadline time.Time) (ha.Sighting, error) {
	if l.session != nil {
		// A session that someone has ended is no refusal yet.
		if sighting, err := l.ask(lookout.Query, deadline); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return sighting, err
		}
	}
	session, err := logIn(lookout, deadline)
	if err != nil {
		return ha.Sighting{}, fmt.Errorf("log in to PostgreSQL: %w", err)
	}
	l.session = session
	return l.ask(lookout.Query, deadline)
}

func (l *looker) ask(query string, deadline time.Time) (ha.Sighting, error) {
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
		if sighting.Acks, err = strconv.Atoi(row[0]); err != nil {
			return ha.Sighting{}, fmt.Errorf("read the number of voters that commits wait for: %w", err)
		}
		sighting.Signs = append(sighting.Signs, ha.Sign{Voter: row[1], Mark: row[2]})
	}
	return sighting, nil
}

func (l *looker) close() {
	if l.session != nil {
		l.session.close()
	}
	l.session = nil
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, pause time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(pause):
		return true
	}
}
