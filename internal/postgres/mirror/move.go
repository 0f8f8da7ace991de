package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// wishPoll adds to the writers' pause.
	wishPoll = 2 * time.Millisecond
	// checkpointInterval keeps the target's shutdown short, however long the source takes to make ready.
	checkpointInterval = 5 * time.Second
)

var errRoundOver = errors.New("the move was given up")

// tryMove returns errRoundOver if the leader has given the round up. One that succeeds ends with ctx.
func (m *Mirror) tryMove(ctx context.Context, round uint64) error {
	trying, giveUp := context.WithCancelCause(ctx)
	defer giveUp(nil)
	go func() {
		_ = m.awaitWish(trying, func(w Wish) bool { return w.Round != round })
		giveUp(errRoundOver)
	}()
	err := m.move(trying, round)
	switch {
	case isBroken(err):
		return err
	case err != nil && trying.Err() == nil:
		m.miss = "the last move failed: " + err.Error()
		m.Tell(ha.Mirror{Declined: round, Doing: m.miss})
	case err != nil:
		m.miss = "the last move was given up: " + err.Error()
	}
	<-trying.Done()
	return context.Cause(trying)
}

func (m *Mirror) awaitWish(ctx context.Context, holds func(Wish) bool) error {
	return retry.Until(ctx, retry.Every(wishPoll), func() bool { return holds(m.Wish()) })
}

func (m *Mirror) move(ctx context.Context, round uint64) error {
	// The source will take no new session once it has begun to close.
	pairs, closeAll, err := m.openPairs(ctx)
	if err != nil {
		return err
	}
	defer closeAll()
	if err := m.prepare(ctx, pairs); err != nil {
		return err
	}
	m.Tell(ha.Mirror{Prepared: round})
	checkpointing, stop := context.WithCancel(ctx)
	defer stop()
	go m.keepCheckpointing(checkpointing)
	if err := m.awaitWish(ctx, func(w Wish) bool { return w.Closed }); err != nil {
		return fmt.Errorf("wait for the clients to pause: %w", err)
	}
	stop()
	nextXID, err := seal(ctx, pairs)
	if err != nil {
		return err
	}
	// The source's shutdown would wait for the subscriptions to hang up.
	m.tunnel.close()
	m.Tell(ha.Mirror{Prepared: round, Sealed: round, NextXID: nextXID})
	return nil
}

// prepare does all that can be done while the source serves.
func (m *Mirror) prepare(ctx context.Context, pairs []pair) error {
	if m.Reversible {
		if _, err := Publish(ctx, m.Target); err != nil {
			return fmt.Errorf("prepare the way back: %w", err)
		}
	}
	for _, p := range pairs {
		if err := p.carry(ctx); err != nil {
			return err
		}
	}
	// A standby that connects anew takes the present segment from its start, while commits wait for it.
	if err := pairs[0].target.run(ctx, "SELECT pg_switch_wal(); CHECKPOINT"); err != nil {
		return err
	}
	for _, p := range pairs {
		if err := p.catchUp(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (m *Mirror) keepCheckpointing(ctx context.Context) {
	for retry.Sleep(ctx, checkpointInterval) == nil {
		// This only saves time.
		_ = m.Target.visit(ctx, maintenanceDatabase, func(conn session) error { return conn.run(ctx, "CHECKPOINT") })
	}
}

// seal gives the target all that the source has, and ends its subscriptions. It gives the id that the source's
// next transaction would get. If that still holds once the source has stopped, nothing has been written since.
func seal(ctx context.Context, pairs []pair) (nextXID uint64, err error) {
	end, nextXID, err := awaitQuiet(ctx, pairs[0].source)
	if err != nil {
		return 0, fmt.Errorf("wait for the last transactions: %w", err)
	}
	var group errgroup.Group
	for i, p := range pairs {
		group.Go(func() error {
			if i == 0 {
				if err := p.carryGlobals(ctx); err != nil {
					return err
				}
			}
			return p.seal(ctx, end)
		})
	}
	return nextXID, group.Wait()
}

// awaitQuiet gives a position that is beyond the commit of every transaction that has an id.
func awaitQuiet(ctx context.Context, source session) (end ha.LSN, nextXID uint64, err error) {
	for {
		first, err := source.mark(ctx)
		if err != nil {
			return 0, 0, err
		}
		oldestOpen, err := valueOf[uint64](ctx, source, "SELECT pg_snapshot_xmin(pg_current_snapshot())::text::int8")
		if err != nil {
			return 0, 0, err
		}
		second, err := source.mark(ctx)
		if err != nil {
			return 0, 0, err
		}
		if oldestOpen > first && second == first+1 {
			end, err = source.flushed(ctx)
			return end, second + 1, err
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return 0, 0, err
		}
	}
}

func (p pair) seal(ctx context.Context, end ha.LSN) error {
	if err := checkPublished(ctx, p.database, p.source); err != nil {
		return err
	}
	if err := p.checkOwners(ctx); err != nil {
		return err
	}
	if err := p.checkNothingLeftBehind(ctx); err != nil {
		return err
	}
	if p.subscribes {
		if err := awaitApplied(ctx, p.target, end); err != nil {
			return fmt.Errorf("wait for the last changes to database %s: %w", p.Name, err)
		}
		if err := p.target.run(ctx, disable); err != nil {
			return err
		}
	}
	if err := p.catchUpOnViews(ctx); err != nil {
		return err
	}
	return p.carry(ctx)
}

// checkNothingLeftBehind finds a slot or a subscription that was made at the last moment.
func (p pair) checkNothingLeftBehind(ctx context.Context) error {
	if p.Name != maintenanceDatabase {
		return nil
	}
	for _, r := range serverRules {
		names, err := columnOf[string](ctx, p.source, r.query)
		if err != nil {
			return err
		}
		if len(names) > 0 {
			return errors.New(r.complaint)
		}
	}
	return nil
}

// catchUpOnViews refreshes those that were refreshed at the last moment. If that is slow, the round is given up.
func (p pair) catchUpOnViews(ctx context.Context) error {
	refreshes, err := rowsOf[refresh](ctx, p.source, refreshesQuery)
	if err != nil {
		return err
	}
	for _, r := range refreshes {
		if err := p.repeat(ctx, r); err != nil {
			return err
		}
	}
	return nil
}
