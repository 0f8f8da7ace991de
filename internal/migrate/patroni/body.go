package patroni

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"os"

	"github.com/howdah-pg/howdah/internal/sys/callers"
	"github.com/howdah-pg/howdah/internal/sys/input"
)

// receive reads the whole body of a change before the handler sees any of it. From
// then on the caller waits for the agent, and so its connection must be kept.
func receive(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, SizeLimit))
		_, tooLarge := errors.AsType[*http.MaxBytesError](err)
		switch {
		case tooLarge:
			http.Error(w, "the body must be at most 1 MiB", http.StatusRequestEntityTooLarge)
		case errors.Is(err, os.ErrDeadlineExceeded):
			http.Error(w, "the body did not arrive in time", http.StatusRequestTimeout)
		case err != nil:
			http.Error(w, "the body is incomplete", http.StatusBadRequest)
		case !callers.Hold(r):
			http.Error(w, "too many changes are under way; try again", http.StatusServiceUnavailable)
		default:
			r.Body = io.NopCloser(bytes.NewReader(data))
			next(w, r)
		}
	}
}

// readBody gives a JSON object, which may be absent or empty only if optional.
func readBody(r *http.Request, optional bool) (*section, error) {
	if !optional && r.ContentLength == 0 && r.Header.Get("Content-Length") == "" {
		return nil, refusal{http.StatusLengthRequired, "a body is required"}
	}
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	var tree Tree
	if optional && len(data) == 0 {
		return newSection("", tree), nil
	}
	err = decodeBody([]byte(input.Text(data)), &tree)
	if exceedsLimit(err) {
		return nil, refusal{http.StatusBadRequest, err.Error()}
	}
	if err != nil || len(tree) == 0 && !optional {
		return nil, refusal{http.StatusBadRequest, "the body must be a JSON object with at least one key"}
	}
	return newSection("", tree), nil
}

// decodeBody is DecodeJSON for what comes over the network.
func decodeBody(data []byte, into any) error {
	if err := input.NewReader(input.Body).CheckJSON(data); err != nil {
		return err
	}
	return DecodeJSON(data, into)
}

func exceedsLimit(err error) bool {
	_, exceeds := errors.AsType[*input.LimitError](err)
	return exceeds
}
