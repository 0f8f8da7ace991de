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

// importWatchInterval is longer than an upgrade's, since each look reads the source's catalogs.
const importWatchInterval = 5 * time.Second

// Import keeps the dumps of an online import up to date, and ends that when it is told to.
type Import struct {
	Link
	// CutOver reports whether the user has asked for the end.
	CutOver func() bool
	// Claims is told what the import keeps at its source.
	Claims func(id string, databases []string)

	// states has that of each database that is still being imported.
	states map[database]importState
	// miss is why the last cut-over was given up, and retryAt when the next may begin.
	miss    string
	retryAt time.Time
	// sourceIsClean says that a cut-over has removed all from there.
	sourceIsClean bool
}

// Run returns nil once the target has everything. It is to be run again after any error but a BrokenError.
func (i *Import) Run(ctx context.Context) error {
	i.scope = importScope
	if err := i.survey(ctx); err != nil {
		return err
	}
	if i.sourceIsClean {
		return i.finish(ctx)
	}
	i.tellClaim()
	if err := i.reopenAfterCrash(ctx); err != nil {
		return err
	}
	if i.isComplete() {
		return i.finish(ctx)
	}
	err := i.follow(ctx)
	if err == nil {
		return i.finish(ctx)
	}
	if isBroken(err) {
		// The slots would otherwise fill the source's disk.
		if err := i.withdraw(ctx); err != nil {
			return fmt.Errorf("the import cannot go on, and its slots are yet to be dropped: %w", err)
		}
	}
	return err
}

func (i *Import) survey(ctx context.Context) error {
	i.databases = nil
	i.subscribers = nil
	i.states = map[database]importState{}
	var workers int
	err := i.Target.visitAll(ctx, func(db database, conn session) error {
		state, err := readImportState(ctx, conn)
		if err != nil || state.ID == "" {
			return err
		}
		db.Slot = state.Slot
		i.states[db] = state
		i.databases = append(i.databases, db)
		// A slot that nobody reads would keep all WAL, so even a database without tables subscribes.
		i.subscribers = append(i.subscribers, db)
		workers, err = valueOf[int](ctx, conn, `SELECT least(current_setting('max_logical_replication_workers')::int,
			current_setting('max_worker_processes')::int - $1)`, otherWorkers)
		return err
	})
	if count := len(i.subscribers); err == nil && count > workers {
		return fmt.Errorf("%d databases are imported, so max_logical_replication_workers must be at least that, "+
			"and max_worker_processes at least %d", count, count+otherWorkers)
	}
	return err
}

func (i *Import) tellClaim() {
	var id string
	var names []string
	for _, db := range i.databases {
		id = i.states[db].ID
		names = append(names, db.Name)
	}
	i.Claims(id, names)
}

func (i *Import) isComplete() bool { return len(i.databases) == 0 || i.states[i.databases[0]].Complete }

// note changes the state of the first database, so that no failover loses the change.
func (i *Import) note(ctx context.Context, change func(*importState)) error {
	first := i.databases[0]
	state := i.states[first]
	change(&state)
	return i.Target.visit(ctx, first.Name, func(conn session) error {
		return conn.run(ctx, waitForStandbys+state.comment())
	})
}

// follow returns nil once the cut-over has made the copy complete.
func (i *Import) follow(ctx context.Context) error {
	if err := i.check(ctx); err != nil {
		return err
	}
	if err := i.connect(ctx); err != nil {
		return err
	}
	defer i.tunnel.close()
	if err := i.awaitCutOver(ctx); err != nil {
		return err
	}
	err := i.cutOver(ctx)
	if err != nil {
		i.miss = "the last cut-over was given up: " + err.Error()
		i.retryAt = time.Now().Add(cutOverRetry)
	}
	return err
}

var errCutOverDue = errors.New("the cut-over is due")

// awaitCutOver returns nil when the copy has been compared and keeps up, and the user has asked.
func (i *Import) awaitCutOver(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return i.watch(ctx, importWatchInterval, i.check) })
	group.Go(func() error {
		if err := i.compareAll(ctx, i.check); err != nil {
			return err
		}
		for {
			ready, err := i.keepsUp(ctx, pair.awaitPresent)
			if err != nil {
				return err
			}
			if ready && i.CutOver() && time.Now().After(i.retryAt) {
				return errCutOverDue
			}
			if ready {
				i.Tell(ha.Mirror{Ready: true, Doing: i.miss})
			}
			if err := retry.Sleep(ctx, watchInterval); err != nil {
				return err
			}
		}
	})
	if err := group.Wait(); !errors.Is(err, errCutOverDue) {
		return err
	}
	return nil
}

func (i *Import) check(ctx context.Context) error {
	for _, db := range i.databases {
		check := func(conn session) error { return i.checkSource(ctx, db, conn) }
		if err := i.Source.visit(ctx, db.Name, check); err != nil {
			return err
		}
	}
	return nil
}

func (i *Import) checkSource(ctx context.Context, db database, source session) error {
	own := i.states[db]
	present, err := readImportState(ctx, source)
	if err != nil {
		return err
	}
	if present.ID != own.ID {
		return brokenForGood("the publication in database %s is gone, or is another import's; "+
			"DDL, a change of roles or a difference may have ended this one earlier", db.Name)
	}
	now, err := fingerprint(ctx, source)
	if err != nil {
		return err
	}
	if now != own.Fingerprint {
		return brokenForGood("definitions in database %s, or the roles, have changed since the dump", db.Name)
	}
	return checkSlots(ctx, source, db)
}

func (i *Import) withdraw(ctx context.Context) error {
	for db, state := range i.states {
		if err := i.Target.visit(ctx, db.Name, func(conn session) error { return unsubscribe(ctx, conn) }); err != nil {
			return err
		}
		if err := WithdrawImport(ctx, i.Source, []string{db.Name}, state.ID); err != nil {
			return err
		}
	}
	return nil
}
