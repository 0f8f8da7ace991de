package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/store"
	"github.com/howdah-pg/howdah/pkg/ha"
)

func (a *Agent) storeTimeout() time.Duration { return max(a.state.FailureTimeout, 2*time.Second) }

func (a *Agent) readRecord(ctx context.Context, timeout time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	document, err := a.config.Store.Get(ctx, store.Record)
	var record *storedRecord
	if err == nil {
		record, err = decodeStoredRecord(document.Value)
	}
	a.post(func() {
		if !a.noteStore(err) {
			a.machine.ReadDone(clock.Now(), nil)
			return
		}
		a.version = document.Version
		a.claimCopiedRecord(record)
		a.machine.ReadDone(clock.Now(), &record.Record)
	})
}

// storedRecord is a record together with the home at which it was written.
type storedRecord struct {
	ha.Record
	Home desired.Home `json:"home,omitempty"`
}

// DecodeRecord reads a stored record. An absent one gives the zero record.
func DecodeRecord(value []byte) (*ha.Record, error) {
	record, err := decodeStoredRecord(value)
	if err != nil {
		return nil, err
	}
	return &record.Record, nil
}

func decodeStoredRecord(value []byte) (*storedRecord, error) {
	record := &storedRecord{}
	if len(value) == 0 {
		return record, nil
	}
	// A later format may have fields of another shape, and still gives its number.
	if err := json.Unmarshal(value, record); err != nil && record.Format <= ha.RecordFormat {
		return nil, fmt.Errorf("the record is damaged; delete it to have it rebuilt: %w", err)
	}
	if record.Format != ha.RecordFormat {
		return nil, fmt.Errorf("the record has format %d, and this agent reads %d", record.Format, ha.RecordFormat)
	}
	return record, nil
}

func (a *Agent) swapRecord(ctx context.Context, timeout time.Duration, version store.Version, record ha.Record) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	value, err := json.Marshal(storedRecord{record, a.config.Home()})
	if err == nil {
		version, err = a.config.Store.Swap(ctx, store.Record, version, value)
	}
	a.post(func() {
		result := ha.SwapUnknown
		if errors.Is(err, store.ErrRefused) {
			result = ha.SwapRefused
		} else if a.noteStore(err) {
			result, a.version = ha.SwapApplied, version
		}
		a.machine.SwapDone(clock.Now(), result)
	})
}

func (a *Agent) noteStore(err error) (ok bool) {
	if err == nil {
		a.storeAt = time.Now()
	} else if a.lanes.storeFailure != "" {
		// One outage gives many errors, and the first says enough.
		return false
	}
	a.noteFailure(&a.lanes.storeFailure, "The store does not answer", err)
	return err == nil
}
