package drain

import (
	"errors"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/howdah-pg/howdah/test/support/wait"
)

func TestASilentPoolerIsNotWaitedForAndAStrangerIsRefused(t *testing.T) {
	hub := &Hub{Changed: func() {}}
	hub.Tell("token", Signal{State: Open})
	agent := httptest.NewServer(hub)
	defer agent.Close()
	address, heard := agent.Listener.Addr().String(), make(chan Heard, 2)
	if err := Listen(t.Context(), address, "wrong", nil); !strings.Contains(err.Error(), "403") {
		t.Errorf("a wrong token gives %v", err)
	}

	// One pooler hangs on the first signal, and the other answers.
	stuck := make(chan Heard)
	go func() { _ = Listen(t.Context(), address, "token", func(h Heard) { stuck <- h; <-t.Context().Done() }) }()
	go func() { _ = Listen(t.Context(), address, "token", func(h Heard) { heard <- h }) }()
	<-stuck
	<-heard
	hub.Tell("token", Signal{State: Draining})
	await := func(want bool) {
		wait.For(t, "the hub", func() error {
			if hub.Drained() != want {
				return errors.New("it has not changed its mind")
			}
			return nil
		})
	}
	asked := <-heard
	await(false)
	asked.Answer(true)
	await(true)
}
