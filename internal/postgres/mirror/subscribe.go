package mirror

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const ownSubscription = `FROM pg_subscription s WHERE subname = 'howdah_mirror'
	AND subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())`

// subscription is the state of a database's.
type subscription struct {
	Origin  string
	Enabled bool
	// Applied is the end of the last commit that it has applied, and Errors counts its workers that have failed.
	Applied ha.LSN
	Errors  int64
}

// findSubscription gives the zero value if there is none.
func findSubscription(ctx context.Context, conn session) (subscription, error) {
	const query = `SELECT 'pg_' || oid, subenabled,
			coalesce(pg_replication_origin_progress('pg_' || oid, false) - '0/0', 0)::int8,
			(SELECT apply_error_count FROM pg_stat_subscription_stats WHERE subid = s.oid) ` + ownSubscription
	found, err := rowsOf[subscription](ctx, conn, query)
	if err != nil || len(found) == 0 {
		return subscription{}, err
	}
	return found[0], nil
}

// subscribe has a database of the copy take the changes that its source has committed after l.From.
func (l *Link) subscribe(ctx context.Context, db database, conn session) error {
	found, err := findSubscription(ctx, conn)
	if err != nil || found.Enabled {
		return err
	}
	if found.Origin == "" {
		if err := l.makeSubscription(ctx, db, conn); err != nil {
			return fmt.Errorf("subscribe: %w", err)
		}
		return l.subscribe(ctx, db, conn)
	}
	if found.Applied < l.From {
		if err := l.checkSlotBeginsInTime(ctx, db); err != nil {
			return err
		}
		// The source skips each transaction whose commit lies before this, which are those that the copy has.
		const advance = "SELECT pg_replication_origin_advance($1, $2::text::pg_lsn)"
		if _, err := conn.Exec(ctx, advance, found.Origin, l.From.String()); err != nil {
			return err
		}
	}
	return conn.run(ctx, "ALTER SUBSCRIPTION howdah_mirror ENABLE")
}

// checkSlotBeginsInTime is needed because a slot that is asked for earlier changes than it has gives no error.
func (l *Link) checkSlotBeginsInTime(ctx context.Context, db database) error {
	const query = "SELECT (confirmed_flush_lsn - '0/0')::int8 FROM pg_replication_slots WHERE slot_name = $1"
	return l.Source.visit(ctx, maintenanceDatabase, func(conn session) error {
		begins, err := valueOf[ha.LSN](ctx, conn, query, db.Slot)
		if err == nil && begins > l.From {
			return broken("the slot %s begins at %s, and the copy ends at %s", db.Slot, begins, l.From)
		}
		return err
	})
}

const forcesRowSecurity = "EXISTS (SELECT FROM pg_class WHERE relforcerowsecurity)"

func (l *Link) makeSubscription(ctx context.Context, db database, conn session) error {
	options := "create_slot = false, copy_data = false, enabled = false, streaming = off, " +
		"slot_name = " + pgtext.Literal(db.Slot) + ", synchronous_commit = " + pgtext.Literal(l.durability)
	// From 16 on, changes are applied as each table's owner, unless row security would forbid that.
	ownersAreBound, err := valueOf[bool](ctx, conn, "SELECT "+forcesRowSecurity)
	if err != nil {
		return err
	}
	if ownersAreBound && conn.version() >= 16 {
		options += ", run_as_owner = true"
	}
	conninfo := pgtext.Literal(l.tunnel.conninfo(db, conn.Config().User))
	return conn.run(ctx, fmt.Sprintf(
		"CREATE SUBSCRIPTION howdah_mirror CONNECTION %s PUBLICATION %s WITH (%s)", conninfo, l.publication, options))
}

const disable = "ALTER SUBSCRIPTION howdah_mirror DISABLE"

// Unsubscribe drops the subscriptions that came with a backup from the time of an earlier upgrade.
// A copy would take their position for its own.
func Unsubscribe(ctx context.Context, server Server) error {
	return server.visitAll(ctx, func(_ database, conn session) error { return unsubscribe(ctx, conn) })
}

// unsubscribe does not ask the source, which may be gone.
func unsubscribe(ctx context.Context, conn session) error {
	found, err := findSubscription(ctx, conn)
	if err != nil || found.Origin == "" {
		return err
	}
	return conn.run(ctx,
		disable+"; ALTER SUBSCRIPTION howdah_mirror SET (slot_name = NONE); DROP SUBSCRIPTION howdah_mirror")
}

// awaitApplied returns once a database of the copy has every transaction whose commit lies before a position.
//
// Its worker takes one message at a time. So that is so once it has seen a keepalive from that position,
// or any message from beyond it.
func awaitApplied(ctx context.Context, conn session, before ha.LSN) error {
	const query = `SELECT latest_end_lsn >= $1::text::pg_lsn OR received_lsn > $1::text::pg_lsn
		FROM pg_stat_subscription WHERE subid = (SELECT oid ` + ownSubscription + `) AND received_lsn IS NOT NULL`
	began := time.Now()
	for {
		applied, err := valueOf[*bool](ctx, conn, query, before.String())
		if err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		if applied != nil && *applied {
			return nil
		}
		if err := retry.Sleep(ctx, min(2*time.Millisecond+time.Since(began)/20, time.Second)); err != nil {
			return err
		}
	}
}
