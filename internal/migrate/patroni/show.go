package patroni

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"
)

// showLimit is how long a reader of the settings waits for its turn and for the store.
const showLimit = 5 * time.Second

// audience says how much of the settings a caller gets.
type audience int

const (
	anybody audience = iota
	writers
)

// showcase makes the answers to GET /config. Decoded settings take many times their
// size, and anybody may ask for them and then not take the answer. So one answer is
// made at a time, and answers that are alike share their memory.
type showcase struct {
	// turn holds a token while an answer is made, and guards last.
	turn chan struct{}
	last map[audience][]byte
}

func newShowcase() *showcase {
	return &showcase{turn: make(chan struct{}, 1), last: map[audience][]byte{}}
}

func (s *showcase) answer(ctx context.Context, host Host, to audience) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, showLimit)
	defer cancel()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for other readers of the settings: %w", ctx.Err())
	}
	tree, err := host.Settings(ctx)
	if err != nil {
		return nil, err
	}
	if to != writers {
		tree = withoutSecrets(tree)
	}
	var encoded bytes.Buffer
	if err := json.NewEncoder(&encoded).Encode(tree); err != nil {
		return nil, fmt.Errorf("encode the settings: %w", err)
	}
	if !bytes.Equal(encoded.Bytes(), s.last[to]) {
		s.last[to] = encoded.Bytes()
	}
	return s.last[to], nil
}

// showSettings keeps the secrets among them from a caller who may not write.
func (api API) showSettings(w http.ResponseWriter, r *http.Request) {
	to := anybody
	if api.refuseWriter(r) == nil {
		to = writers
	}
	answer, err := api.showcase.answer(r.Context(), api.Host, to)
	if err != nil {
		fail(w, err)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(answer)
}
