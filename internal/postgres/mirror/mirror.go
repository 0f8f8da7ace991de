package mirror

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// closeBehind is how long a copy may take to catch up, and still be ready for the writers.
	closeBehind = 500 * time.Millisecond
	// farBehind is when a wait for that is told of.
	farBehind = 5 * time.Second
	idlePause = 200 * time.Millisecond
)

// Mirror keeps Target up to date with Source, of which it is a copy.
type Mirror struct {
	Source, Target Server
	// From is the end of the source's WAL that the copy has.
	From ha.LSN
	// SocketDir is one that the target's processes can reach.
	SocketDir string
	// Reversible has the target publish before the writers move to it.
	Reversible bool
	// Warm is run once, when changes have begun to arrive.
	Warm func(context.Context) error
	// Wish tells what the source's leader wants now, and Tell takes each change of the progress.
	Wish func() Wish
	Tell func(ha.Mirror)

	databases, subscribers []database
	tunnel                 *tunnel
	// These last from one Run to the next.
	warmed   bool
	compared map[database]bool
	// miss is why the last move did not come about.
	miss string
}

// Wish is the source's part in a move of the writers.
type Wish struct {
	// Wanted says that the writers are to move as soon as they can.
	Wanted bool
	// Round is zero unless a move is being tried.
	Round uint64
	// Closed says that its clients are gone.
	Closed bool
}

func isBroken(err error) bool {
	_, is := errors.AsType[*BrokenError](err)
	return is
}

func (m *Mirror) tell(format string, args ...any) {
	m.Tell(ha.Mirror{Doing: fmt.Sprintf(format, args...)})
}

// Run returns nil after a move that was given up. It is to be run again unless its error is a BrokenError.
func (m *Mirror) Run(ctx context.Context) (err error) {
	if err := m.survey(ctx); err != nil {
		return err
	}
	if err := m.check(ctx); err != nil {
		return err
	}
	// These are from a move that was given up, or from the time in which the target was the source.
	if err := dropSlots(ctx, m.Target); err != nil {
		return err
	}
	m.tunnel, err = openTunnel(ctx, m.SocketDir, m.Source, m.subscribers)
	if err != nil {
		return err
	}
	defer m.tunnel.close()
	for _, db := range m.subscribers {
		subscribe := func(conn session) error { return m.subscribe(ctx, db, conn) }
		if err := m.Target.visit(ctx, db.Name, subscribe); err != nil {
			return err
		}
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.watch(ctx) })
	group.Go(func() error { return m.advance(ctx) })
	err = group.Wait()
	if errors.Is(err, errRoundOver) {
		return nil
	}
	return err
}

func (m *Mirror) survey(ctx context.Context) error {
	m.databases = nil
	m.subscribers = nil
	return m.Target.visitAll(ctx, func(db database, conn session) error {
		m.databases = append(m.databases, db)
		hasTables, err := conn.hasTables(ctx)
		if hasTables {
			m.subscribers = append(m.subscribers, db)
		}
		return err
	})
}

// advance takes the copy to the point at which the writers can move, and keeps it there.
func (m *Mirror) advance(ctx context.Context) error {
	if !m.warmed && m.Warm != nil {
		m.tell("gathering statistics")
		if err := m.Warm(ctx); err != nil {
			return err
		}
	}
	m.warmed = true
	if err := m.compareAll(ctx); err != nil {
		return err
	}
	for {
		if err := m.keepReady(ctx); err != nil {
			return err
		}
		for range watchInterval / idlePause {
			if round := m.Wish().Round; round != 0 {
				return m.tryMove(ctx, round)
			}
			if err := retry.Sleep(ctx, idlePause); err != nil {
				return err
			}
		}
	}
}

func (m *Mirror) compareAll(ctx context.Context) error {
	if m.compared == nil {
		m.compared = map[database]bool{}
	}
	for _, db := range m.subscribers {
		if m.compared[db] {
			continue
		}
		// The source's snapshot holds back vacuum, and should not do so while the copy catches up.
		m.tell("catching up")
		if _, err := m.catchUp(ctx, db); err != nil {
			return err
		}
		if err := m.compare(ctx, db); err != nil {
			return err
		}
		m.compared[db] = true
	}
	return nil
}

// catchUp says how long that took, once the sessions were open.
func (m *Mirror) catchUp(ctx context.Context, db database) (time.Duration, error) {
	p, err := m.openPair(ctx, db)
	if err != nil {
		return 0, err
	}
	defer p.close(ctx)
	began := time.Now()
	err = p.catchUp(ctx)
	return time.Since(began), err
}

// keepReady finds out whether the writers could move now.
func (m *Mirror) keepReady(ctx context.Context) error {
	slow := time.AfterFunc(farBehind, func() { m.tell("catching up") })
	defer slow.Stop()
	var longest time.Duration
	for _, db := range m.databases {
		took, err := m.catchUp(ctx, db)
		if err != nil {
			return err
		}
		longest = max(longest, took)
	}
	slow.Stop()
	if longest > closeBehind {
		m.tell("catching up")
		return nil
	}
	if !m.Wish().Wanted {
		m.Tell(ha.Mirror{Ready: true, Doing: m.miss})
		return nil
	}
	obstacles, err := Obstacles(ctx, m.Source)
	if err != nil {
		return err
	}
	if len(obstacles) > 0 {
		m.tell("the writers cannot move, since %s", strings.Join(obstacles, "; "))
		return nil
	}
	m.Tell(ha.Mirror{Ready: true, Cleared: true, Doing: m.miss})
	return nil
}
