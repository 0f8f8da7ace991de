package drain

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/howdah-pg/howdah/internal/sys/tcp"
)

// Heard is a signal with the way to answer it.
type Heard struct {
	Signal
	line io.Writer
}

// Answer replies to the signal. A reply that is lost only makes the leader wait.
func (h Heard) Answer(drained bool) { _ = json.NewEncoder(h.line).Encode(Reply{h.Round, drained}) }

// Listen passes on the signals of the agent at an address until its connection fails.
// It tells the agent at once that one of Draining was heard.
func Listen(ctx context.Context, address, token string, heard func(Heard)) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+Route, nil)
	if err != nil {
		return err
	}
	request.Header = http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}, "Authorization": {"Bearer " + token}}
	dialer := tcp.Impatient(silence)
	dialer.KeepAlive = time.Second
	transport := &http.Transport{DialContext: dialer.DialContext, ResponseHeaderTimeout: silence}
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		return fmt.Errorf("reach the leader's agent: %w", err)
	}
	defer response.Body.Close()
	line, upgraded := response.Body.(io.ReadWriteCloser)
	if !upgraded {
		return fmt.Errorf("the leader's agent answers %s", response.Status)
	}
	defer context.AfterFunc(ctx, func() { line.Close() })()
	for signals := json.NewDecoder(line); ; {
		var signal Signal
		if err := signals.Decode(&signal); err != nil {
			return fmt.Errorf("hear the leader's agent: %w", err)
		}
		if signal.State == Draining {
			Heard{signal, line}.Answer(false)
		}
		heard(Heard{signal, line})
	}
}
