package mirror

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

const (
	// cutOverLimit bounds the time for which a source is closed in vain, and cutOverRetry is the pause after that.
	cutOverLimit = 30 * time.Second
	cutOverRetry = time.Minute

	tooManyConnections = "53300"
	notPermitted       = "42501"
)

// closing sets both a limit and a default. The first does not bind a superuser, and any session can undo the second.
func closing(db database) string {
	alter := "ALTER DATABASE " + pgtext.Identifier(db.Name)
	return alter + " CONNECTION LIMIT 0; " + alter + " SET default_transaction_read_only = on"
}

func (s importState) reopening(db database) string {
	alter := "ALTER DATABASE " + pgtext.Identifier(db.Name)
	return fmt.Sprintf("%s CONNECTION LIMIT %d; %[1]s RESET default_transaction_read_only", alter, s.ConnectionLimit)
}

// cutOver closes the source to its clients, and makes the copy complete. If that fails, it opens the source again.
func (i *Import) cutOver(ctx context.Context) error {
	pairs, closeAll, err := i.openPairs(ctx)
	if err != nil {
		return err
	}
	defer closeAll()
	// A session whose statement is cancelled is lost, and no new one gets in.
	keeper, err := i.Source.open(ctx, i.databases[0].Name)
	if err != nil {
		return err
	}
	defer keeper.Close(ctx)
	i.tell("refreshing materialized views, before the cut-over")
	for _, p := range pairs {
		if err := p.prepareCutOver(ctx); err != nil {
			return err
		}
	}

	i.tell("cutting over")
	if err := i.note(ctx, func(s *importState) { s.Closing = true }); err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, cutOverLimit)
	defer cancel()
	if err := i.complete(limited, pairs, keeper); err != nil {
		return errors.Join(err, i.reopen(ctx, keeper))
	}
	// From here on the source stays closed, whatever fails: the mark may have been committed.
	err = i.note(ctx, func(s *importState) {
		s.Closing = true
		s.Complete = true
	})
	if err != nil {
		return err
	}
	i.tunnel.close()
	for _, p := range pairs {
		// This spares finish the opening of the source.
		if err := unpublishImport(ctx, p.source); err != nil {
			return err
		}
	}
	i.sourceIsClean = true
	return nil
}

// waitForStandbys begins a statement after which no failover may lose what has been written.
const waitForStandbys = "SET synchronous_commit = on; "

// prepareCutOver refreshes the views in the order in which the restore has made them, which suits their dependencies.
func (p pair) prepareCutOver(ctx context.Context) error {
	const views = "SELECT " + qualifiedName + " " + usersRelations + " AND c.relkind = 'm'"
	populated, err := columnOf[string](ctx, p.source, views+" AND c.relispopulated")
	if err != nil {
		return err
	}
	inOrder, err := columnOf[string](ctx, p.target, views+" ORDER BY c.oid")
	if err != nil {
		return err
	}
	for _, view := range inOrder {
		if err := p.repeat(ctx, refresh{View: view, Populated: slices.Contains(populated, view)}); err != nil {
			return err
		}
	}
	var load load
	if err := load.add(ctx, p.source); err != nil {
		return err
	}
	if load.carriedBytes > carriedLimit {
		return errors.New(tooMuchToCarry)
	}
	if err := p.carry(ctx); err != nil {
		return err
	}
	return p.awaitLast(ctx)
}

// awaitLast is awaitPresent for a source that may be quiet. The second mark is a message from beyond the end.
// A source before 15 would otherwise send none, and no keepalive, for up to 15 s.
func (p pair) awaitLast(ctx context.Context) error {
	if _, err := p.source.mark(ctx); err != nil {
		return err
	}
	end, err := p.source.flushed(ctx)
	if err != nil {
		return err
	}
	if _, err := p.source.mark(ctx); err != nil {
		return err
	}
	return awaitApplied(ctx, p.target, end)
}

func (i *Import) complete(ctx context.Context, pairs []pair, keeper session) error {
	own := []uint32{keeper.PgConn().PID()}
	for _, p := range pairs {
		own = append(own, p.source.PgConn().PID())
		if err := p.source.run(ctx, closing(p.database)); err != nil {
			return fmt.Errorf("close database %s: %w", p.Name, err)
		}
	}
	var group errgroup.Group
	for _, p := range pairs {
		group.Go(func() error {
			if err := endSessions(ctx, p.source, own); err != nil {
				return fmt.Errorf("database %s: %w", p.Name, err)
			}
			if err := p.awaitLast(ctx); err != nil {
				return fmt.Errorf("wait for the last changes to database %s: %w", p.Name, err)
			}
			if err := i.checkSource(ctx, p.database, p.source); err != nil {
				return err
			}
			return p.carry(ctx)
		})
	}
	return group.Wait()
}

// endSessions returns once nobody else is in the source's database, and no prepared transaction is left there.
func endSessions(ctx context.Context, source session, own []uint32) error {
	// Only these columns are visible whoever a session belongs to.
	const sessions = `SELECT pid, usename::text FROM pg_stat_activity
		WHERE datname = current_database() AND usesysid IS NOT NULL AND pid <> ALL ($1)
			AND pid NOT IN (SELECT active_pid FROM pg_replication_slots WHERE active)
		UNION ALL SELECT 0, owner || ' (a prepared transaction)' FROM pg_prepared_xacts
		WHERE database = current_database()`
	type client struct {
		PID  int32
		User string
	}
	for {
		clients, err := rowsOf[client](ctx, source, sessions, own)
		if err != nil || len(clients) == 0 {
			return err
		}
		var stubborn []string
		for _, c := range clients {
			_, err := source.Exec(ctx, "SELECT pg_terminate_backend(nullif($1::int, 0))", c.PID)
			if isRefusal(err, notPermitted) || c.PID == 0 {
				stubborn = append(stubborn, c.User)
			} else if err != nil {
				return err
			}
		}
		if len(stubborn) > 0 {
			return fmt.Errorf("the login cannot end the sessions of %s", report.List(stubborn))
		}
		if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
			return err
		}
	}
}

func (i *Import) reopen(ctx context.Context, keeper session) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cutOverLimit)
	defer cancel()
	for db, state := range i.states {
		if err := keeper.run(ctx, state.reopening(db)); err != nil {
			return fmt.Errorf("open database %s again: %w", db.Name, err)
		}
	}
	return nil
}

// reopenAfterCrash undoes a cut-over that its process has not lived to end. Its own login may be shut out,
// so this is done from another database. The source of a complete copy lets sessions in, and stays read-only.
func (i *Import) reopenAfterCrash(ctx context.Context) error {
	if len(i.databases) == 0 || !i.states[i.databases[0]].Closing {
		return nil
	}
	for db, state := range i.states {
		reopen := func(conn session) error {
			if i.isComplete() {
				return conn.run(ctx, "ALTER DATABASE "+pgtext.Identifier(db.Name)+" CONNECTION LIMIT -1")
			}
			return conn.run(ctx, state.reopening(db))
		}
		err := i.Source.visit(ctx, db.Name, reopen)
		if isRefusal(err, tooManyConnections) {
			err = i.Source.visit(ctx, "template1", reopen)
		}
		if err != nil {
			return err
		}
	}
	if i.isComplete() {
		return nil
	}
	return i.note(ctx, func(s *importState) { s.Closing = false })
}

// finish removes the import's objects. The first database goes last, since it has the mark.
func (i *Import) finish(ctx context.Context) error {
	for _, db := range slices.Backward(i.databases) {
		if !i.sourceIsClean {
			clean := func(conn session) error { return cleanAndClose(ctx, db, conn) }
			if err := i.Source.visit(ctx, db.Name, clean); err != nil {
				return err
			}
		}
		err := i.Target.visit(ctx, db.Name, func(conn session) error {
			if err := conn.run(ctx, waitForStandbys); err != nil {
				return err
			}
			if err := unsubscribe(ctx, conn); err != nil {
				return err
			}
			return unpublishImport(ctx, conn)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func cleanAndClose(ctx context.Context, db database, source session) error {
	if err := source.run(ctx, closing(db)); err != nil {
		return err
	}
	return unpublishImport(ctx, source)
}
