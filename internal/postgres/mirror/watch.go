package mirror

import (
	"context"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/retry"
)

const (
	watchInterval = 2 * time.Second
	// stuckAfter is how often a subscription's worker may fail at one place.
	stuckAfter = 10
)

// CheckPublished returns a BrokenError if DDL has ended what Publish began.
func CheckPublished(ctx context.Context, server Server) error {
	return server.visitAll(ctx, func(db database, conn session) error { return checkPublished(ctx, db, conn) })
}

func checkPublished(ctx context.Context, db database, conn session) error {
	published, err := valueOf[bool](ctx, conn, publishedQuery)
	if err != nil || published {
		return err
	}
	installed, err := valueOf[bool](ctx, conn, installedQuery)
	if err != nil {
		return err
	}
	if !installed {
		return broken("the database %s is new, or has lost the schema %s", db.Name, name)
	}
	const firstChange = "SELECT coalesce((SELECT command FROM howdah_mirror.changes ORDER BY id LIMIT 1), 'unknown')"
	command, err := valueOf[string](ctx, conn, firstChange)
	if err != nil {
		return err
	}
	return broken("DDL has run in database %s (%s)", db.Name, command)
}

// watch returns when check fails, or a subscription is stuck.
func (l *Link) watch(ctx context.Context, interval time.Duration, check func(context.Context) error) error {
	// lastAdvance has each subscription's state when it was first seen at its present place.
	lastAdvance := map[database]subscription{}
	for {
		if err := retry.Sleep(ctx, interval); err != nil {
			return err
		}
		if err := check(ctx); err != nil {
			return err
		}
		for _, db := range l.subscribers {
			check := func(conn session) error { return checkAdvance(ctx, db, conn, lastAdvance) }
			if err := l.Target.visit(ctx, db.Name, check); err != nil {
				return err
			}
		}
	}
}

// checkUnlessMoving does not mind a source that turns logins away for a move.
func (m *Mirror) checkUnlessMoving(ctx context.Context) error {
	err := m.check(ctx)
	if m.Wish().Round != 0 && !isBroken(err) {
		return nil
	}
	return err
}

// check keeps no session, which would keep its database from being copied or renamed.
func (m *Mirror) check(ctx context.Context) error {
	if err := CheckPublished(ctx, m.Source); err != nil {
		return err
	}
	p, err := m.openPair(ctx, database{Name: maintenanceDatabase})
	if err != nil {
		return err
	}
	defer p.close(ctx)
	if _, err := p.checkGlobals(ctx); err != nil {
		return err
	}
	return checkSlots(ctx, p.source, m.subscribers...)
}

func checkSlots(ctx context.Context, source session, subscribers ...database) error {
	// Before 13 there is no such column, and no slot loses its WAL.
	const query = `SELECT slot_name::text FROM pg_replication_slots s
		WHERE to_jsonb(s) ->> 'wal_status' IS DISTINCT FROM 'lost'`
	slots, err := columnOf[string](ctx, source, query)
	if err != nil {
		return err
	}
	for _, db := range subscribers {
		if !slices.Contains(slots, db.Slot) {
			return broken("the slot for database %s is gone, or has fallen behind by more than "+
				"max_slot_wal_keep_size", db.Name)
		}
	}
	return nil
}

func checkAdvance(ctx context.Context, db database, conn session, lastAdvance map[database]subscription) error {
	now, err := findSubscription(ctx, conn)
	if err != nil {
		return err
	}
	last, known := lastAdvance[db]
	if !known || now.Applied != last.Applied {
		lastAdvance[db] = now
		return nil
	}
	if now.Errors-last.Errors >= stuckAfter {
		return brokenForGood("a change to database %s cannot be applied; the log of the copy says why", db.Name)
	}
	return nil
}
