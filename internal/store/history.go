package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// electionFormat is the version of an Election.
	electionFormat = 1
	// keptElections bounds the history.
	keptElections = 100
)

// Election is one entry of what is stored under History. Type report.Election says what each field means.
type Election struct {
	Format      int           `json:"format"`
	Term        ha.Term       `json:"term"`
	Time        time.Time     `json:"time"`
	Cause       string        `json:"cause"`
	From        string        `json:"from"`
	To          string        `json:"to"`
	Fork        ha.Position   `json:"fork"`
	Timeline    ha.Timeline   `json:"timeline"`
	Epoch       uint64        `json:"epoch,omitempty"`
	MayHaveLost string        `json:"mayHaveLost,omitempty"`
	RestoredTo  string        `json:"restoredTo,omitempty"`
	Emptied     string        `json:"emptied,omitempty"`
	Detect      time.Duration `json:"detect"`
	Fence       time.Duration `json:"fence"`
	Choose      time.Duration `json:"choose"`
	Promote     time.Duration `json:"promote"`
}

// Elections is a cluster's history, oldest first.
type Elections []Election

// ReadHistory gives the history, and the version with which to replace it.
func ReadHistory(ctx context.Context, from Store) (Elections, Version, error) {
	document, err := from.Get(ctx, History)
	if err != nil {
		return nil, "", fmt.Errorf("read the history: %w", err)
	}
	history, err := decodeHistory(document.Value)
	if err != nil {
		return nil, "", fmt.Errorf("read the history: %w", err)
	}
	return history, document.Version, nil
}

// decodeHistory refuses a later format, which would lose fields if it were written back.
func decodeHistory(value []byte) (Elections, error) {
	if len(value) == 0 {
		return nil, nil
	}
	var history Elections
	err := json.Unmarshal(value, &history)
	for _, election := range history {
		if election.Format > electionFormat {
			return nil, fmt.Errorf("it has format %d, and this agent reads %d", election.Format, electionFormat)
		}
	}
	return history, err
}

// Has reports whether an election is in the history, as it is after a write whose answer was lost.
func (h Elections) Has(election Election) bool {
	return slices.ContainsFunc(h, func(kept Election) bool { return kept.Time.Equal(election.Time) })
}

// EncodeWith gives the bytes to store when an election is added. The oldest make room for it.
func (h Elections) EncodeWith(election Election) ([]byte, error) {
	election.Format = electionFormat
	all := append(slices.Clone(h), election)
	surplus := max(0, len(all)-keptElections)
	return json.Marshal(all[surplus:])
}
