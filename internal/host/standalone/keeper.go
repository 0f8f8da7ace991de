package standalone

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/howdah-pg/howdah/internal/agent"
	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/book"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

const (
	bookKey store.Key = "backups"
	// The member is looked at every busyPace while the book has work under way, and otherwise every idlePace.
	busyPace = 250 * time.Millisecond
	idlePace = 2 * time.Second
)

// keeper does for backups what the operator does on Kubernetes, through the book that
// all members share. It stands between the member's configuration and its agent.
type keeper struct {
	config agent.Config
	shared shared[book.Book]
	agent  *agent.Agent
	// last is the book as it was last read or written. Nobody changes it.
	last atomic.Pointer[book.Book]
	due  chan struct{}

	// mutex guards the rest, and puts the calls of SetDesired in order.
	mutex sync.Mutex
	// base is the state that the configuration gives, and applied that with the book's orders.
	base, applied desired.State
	// plan is nil unless the configuration asks for backups.
	plan *book.Plan
}

// newKeeper reads the book before the agent starts, which would otherwise throw a staged restore away.
func newKeeper(ctx context.Context, config agent.Config, base desired.State, plan *book.Plan) *keeper {
	k := &keeper{config: config, base: base, plan: plan, due: make(chan struct{}, 1)}
	k.shared = newShared(config, &store.Pace{}, bookKey, func() (book.Book, error) { return book.Book{}, nil })
	// A copy may be old, and a restore that has been withdrawn since must not begin again.
	k.shared.revive = func(old book.Book) book.Book {
		old.CancelRestore(time.Now().UTC())
		return old
	}
	kept, _ := k.shared.kept()
	k.last.Store(new(k.shared.revive(kept)))
	if plan != nil {
		ctx, cancel := context.WithTimeout(ctx, startLimit)
		defer cancel()
		_ = k.read(ctx) // run tries again
	}
	k.applied = k.steered()
	return k
}

// steered gives the state for the agent. The caller holds the mutex.
func (k *keeper) steered() desired.State {
	state := k.base
	k.last.Load().Steer(&state, k.plan)
	return state
}

// configure takes a new configuration.
func (k *keeper) configure(base desired.State, plan *book.Plan) error {
	k.mutex.Lock()
	k.base, k.plan = base, plan
	k.mutex.Unlock()
	wake.Up(k.due)
	return k.apply()
}

func (k *keeper) apply() error {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	next := k.steered()
	if reflect.DeepEqual(next, k.applied) {
		return nil
	}
	if err := k.agent.SetDesired(next); err != nil {
		return err
	}
	k.applied = next
	return nil
}

// read leaves the store as it is if that has no book yet.
func (k *keeper) read(ctx context.Context) error {
	document, err := readDocument(ctx, k.shared.store, k.shared.pace, bookKey)
	if err != nil {
		return err
	}
	value, err := k.shared.valueOf(document)
	if err != nil {
		return err
	}
	if len(document.Value) > 0 {
		k.shared.keepCopy(document.Value)
	}
	k.last.Store(&value)
	return nil
}

// change tries again if another member wrote first.
func (k *keeper) change(ctx context.Context, edit func(*book.Book) error) error {
	for {
		next, err := k.shared.Change(ctx, func(b book.Book) (book.Book, error) {
			err := edit(&b)
			return b, err
		})
		if err == nil {
			k.last.Store(&next)
			wake.Up(k.due)
		}
		if !errors.Is(err, store.ErrRefused) {
			return err
		}
	}
}

// view gives no storages and no plan if the member's configuration asks for no backups.
func (k *keeper) view() book.View {
	v := book.View{Now: time.Now().UTC(), Cluster: k.agent.Cluster()}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	if k.plan == nil {
		return v
	}
	v.Plan = *k.plan
	for _, storage := range k.base.Backup.Storages {
		v.Storages = append(v.Storages, storage.Name)
	}
	return v
}

// run returns when ctx has ended, and any drill with it.
func (k *keeper) run(ctx context.Context) {
	changes := k.config.Store.Watch(ctx)
	drills := driller{keeper: k}
	defer drills.stop()
	var readAt time.Time
	lastFailure := ""
	for {
		var err error
		if time.Since(readAt) >= refreshInterval {
			err = k.read(ctx)
			readAt = time.Now()
		}
		if err == nil {
			err = k.advance(ctx)
		}
		err = errors.Join(err, k.apply())
		if err != nil {
			readAt = time.Time{}
			if err.Error() != lastFailure && ctx.Err() == nil && k.isOn() {
				k.config.Log.WithError(err).Warn("Could not keep the book of backups, so none is begun")
			}
			lastFailure = err.Error()
		}
		drills.follow(ctx, k.last.Load().Drill)
		select {
		case <-ctx.Done():
			return
		case <-changes:
			time.Sleep(electionGrace)
			readAt = time.Time{}
		case <-k.due:
		case <-time.After(k.pace()):
		}
	}
}

func (k *keeper) isOn() bool {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	return k.plan != nil
}

func (k *keeper) pace() time.Duration {
	underWay := func(e book.Entry) bool { return !e.Operation.Ended() }
	switch {
	case slices.ContainsFunc(k.last.Load().Entries, underWay):
		return busyPace
	case k.isOn():
		return idlePace
	}
	return refreshInterval
}

// advance writes only if the member has something to change in the book as it last saw it.
func (k *keeper) advance(ctx context.Context) error {
	v := k.view()
	if v.Cluster.Self.Name == "" {
		// The agent has stopped.
		return nil
	}
	before, _ := json.Marshal(k.last.Load()) // no field can fail
	var trial book.Book
	if err := json.Unmarshal(before, &trial); err != nil {
		return err
	}
	trial.Advance(v)
	if after, _ := json.Marshal(trial); bytes.Equal(before, after) {
		return nil
	}
	return k.change(ctx, func(b *book.Book) error {
		b.Advance(k.view())
		return nil
	})
}

// Book implements api.Backups.
func (k *keeper) Book() book.Book { return *k.last.Load() }

// Storages implements api.Backups.
func (k *keeper) Storages() []string { return k.view().Storages }

// Ask implements api.Backups.
func (k *keeper) Ask(ctx context.Context, o operation.Operation) error {
	return k.change(ctx, func(b *book.Book) (err error) {
		switch p := o.Parameters.(type) {
		case operation.Backup:
			err = b.AskBackup(o.ID, p)
		case operation.Restore:
			err = b.AskRestore(o.ID, p, k.view())
		}
		if err != nil {
			return api.Conflict(err.Error())
		}
		return nil
	})
}

// CancelRestore implements api.Backups.
func (k *keeper) CancelRestore(ctx context.Context) error {
	return k.change(ctx, func(b *book.Book) error {
		if !b.CancelRestore(time.Now().UTC()) {
			return api.Conflict("no restore is under way")
		}
		return nil
	})
}
