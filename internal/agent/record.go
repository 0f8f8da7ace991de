package agent

import (
	"context"
	"errors"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// storeContact is what the last answer about the record has left.
type storeContact struct {
	// version is the record's, which the next swap must name.
	version store.Version
	at      time.Time
}

func (a *Agent) storeTimeout() time.Duration { return max(a.state.FailureTimeout, 2*time.Second) }

// watchStore wakes the machine, and the registration, at every change in the store.
func (a *Agent) watchStore(ctx context.Context) {
	changes := a.config.Store.Watch(ctx)
	for {
		select {
		case <-ctx.Done():
			return
		case <-changes:
			a.post(a.machine.StoreChanged)
			wake.Up(a.registrationDue)
		}
	}
}

func getRecord(ctx context.Context, from store.Store) (*store.RecordValue, store.Version, error) {
	document, err := from.Get(ctx, store.Record)
	if err != nil {
		return nil, "", err
	}
	record, err := store.DecodeRecord(document.Value)
	return record, document.Version, err
}

func putRecord(ctx context.Context, to store.Store, old store.Version, new store.RecordValue) (store.Version, error) {
	value, err := new.Encode()
	if err != nil {
		return "", err
	}
	return to.Swap(ctx, store.Record, old, value)
}

func (a *Agent) readRecord(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	record, version, err := getRecord(ctx, a.config.Store)
	a.post(func() {
		if err != nil {
			a.storeFailed(err)
			a.machine.ReadDone(clock.Now(), nil)
			return
		}
		a.storeAnswered(version)
		a.residence.claim(record, a.state.Holder)
		a.machine.ReadDone(clock.Now(), &record.Record)
	})
}

func (a *Agent) swapRecord(ctx context.Context, timeout time.Duration, old store.Version, record ha.Record) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	version, err := putRecord(ctx, a.config.Store, old, store.RecordValue{Record: record, Home: a.config.Home()})
	a.post(func() {
		switch {
		case err == nil:
			a.storeAnswered(version)
			a.machine.SwapDone(clock.Now(), ha.SwapApplied)
		case errors.Is(err, store.ErrRefused):
			a.machine.SwapDone(clock.Now(), ha.SwapRefused)
		default:
			a.storeFailed(err)
			a.machine.SwapDone(clock.Now(), ha.SwapUnknown)
		}
	})
}

func (a *Agent) storeAnswered(version store.Version) {
	a.lastStore = storeContact{version: version, at: time.Now()}
	a.failures.store = ""
}

// storeFailed keeps the first error of an outage. There will be many, and the first says enough.
func (a *Agent) storeFailed(err error) {
	if a.failures.store == "" {
		a.noteFailure(&a.failures.store, "The store does not answer", err)
	}
}
