package mirror

import (
	"context"
	"errors"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const idlePause = 200 * time.Millisecond

// upgradeScope lets a copy that fails over lose changes, since that ends the mirror in any case.
var upgradeScope = scope{publication: name, relations: usersRelations, durability: "off"}

// Mirror keeps the other side of an online upgrade up to date.
type Mirror struct {
	Link
	// Reversible has the target publish before the writers move to it.
	Reversible bool
	// Warm is run once, when changes have begun to arrive.
	Warm func(context.Context) error
	// Wish tells what the source's leader wants now.
	Wish func() Wish

	// warmed lasts from one Run to the next.
	warmed bool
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

// Run returns nil after a move that was given up. It is to be run again unless its error is a BrokenError.
func (m *Mirror) Run(ctx context.Context) error {
	m.scope = upgradeScope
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
	if err := m.connect(ctx); err != nil {
		return err
	}
	defer m.tunnel.close()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return m.watch(ctx, watchInterval, m.checkUnlessMoving) })
	group.Go(func() error { return m.advance(ctx) })
	err := group.Wait()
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
	if err := m.compareAll(ctx, m.check); err != nil {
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

// keepReady finds out whether the writers could move now.
func (m *Mirror) keepReady(ctx context.Context) error {
	ready, err := m.keepsUp(ctx, pair.catchUp)
	if err != nil || !ready {
		return err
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
