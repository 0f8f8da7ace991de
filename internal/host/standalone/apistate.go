package standalone

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"maps"

	"github.com/howdah-pg/howdah/internal/agent/api"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/store"
)

const apiStateKey store.Key = "notes"

// apiState is what the members share so that each can answer the HTTP API for all.
type apiState struct {
	Members map[string]api.MemberDetails `json:"members,omitempty"`
	// Switchover is a request that waits for its time.
	Switchover *api.Switchover `json:"switchover,omitempty"`
	// Accepted is the operation that the last such request became.
	Accepted *operation.Operation `json:"accepted,omitempty"`
}

func (m *member) ownDetails() api.MemberDetails {
	return api.MemberDetails{
		Tags:           m.current.Load().file.Tags,
		PendingRestart: m.pendingRestart.Load(),
		Restart:        m.scheduledRestart.Load(),
	}
}

// changeAPIState tries again if another member wrote first.
func (m *member) changeAPIState(ctx context.Context, edit func(*apiState)) error {
	for {
		next, err := m.apiState.Change(ctx, func(state apiState) (apiState, error) {
			edit(&state)
			return state, nil
		})
		if err == nil {
			m.lastAPIState.Store(&next)
		}
		if !errors.Is(err, store.ErrRefused) {
			return err
		}
	}
}

// refreshAPIState reads the shared state, and publishes this member's details if they have changed.
func (m *member) refreshAPIState(ctx context.Context) error {
	state, err := m.apiState.Get(ctx)
	if err != nil {
		return err
	}
	m.lastAPIState.Store(&state)
	details := m.ownDetails()
	stored, _ := json.Marshal(state.Members[m.file.Name])
	own, _ := json.Marshal(details)
	if bytes.Equal(own, stored) {
		return nil
	}
	return m.changeAPIState(ctx, func(state *apiState) {
		all := map[string]api.MemberDetails{}
		maps.Copy(all, state.Members)
		all[m.file.Name] = details
		state.Members = all
	})
}
