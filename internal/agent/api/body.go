package api

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/sys/callers"
	"github.com/howdah-pg/howdah/internal/sys/input"
)

const (
	// bodyLimit bounds the body of a request, and of an answer that Client reads.
	bodyLimit = 1 << 20
	// faultLimit is how many faults of one body are named.
	faultLimit = 100
)

// Object is a JSON object of any shape. Its numbers are of the type json.Number.
type Object = map[string]any

// receive reads the whole body of a change before the handler sees any of it. From
// then on the caller waits for the agent, and so its connection must be kept.
func receive(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		data, err := io.ReadAll(http.MaxBytesReader(w, r.Body, bodyLimit))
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

var errNotAnObject = BadRequest("the body must be a JSON object with at least one key")

// requiredBody gives a JSON object with at least one key.
func requiredBody(r *http.Request) (*body, error) {
	if r.ContentLength == 0 && r.Header.Get("Content-Length") == "" {
		return nil, refusal{http.StatusLengthRequired, "a body is required"}
	}
	b, err := optionalBody(r)
	if err != nil {
		return nil, err
	}
	if len(b.object) == 0 {
		return nil, errNotAnObject
	}
	return b, nil
}

// optionalBody gives a JSON object, which may be absent or empty.
func optionalBody(r *http.Request) (*body, error) {
	data, err := io.ReadAll(r.Body)
	if err != nil {
		return nil, err
	}
	b := &body{read: map[string]bool{}, refused: map[string]bool{}}
	if len(data) == 0 {
		return b, nil
	}
	err = decodeJSON([]byte(input.Text(data)), &b.object)
	if _, exceedsLimit := errors.AsType[*input.LimitError](err); exceedsLimit {
		return nil, BadRequest(err.Error())
	}
	if err != nil {
		return nil, errNotAnObject
	}
	return b, nil
}

// decodeJSON reads what comes over the network, and keeps numbers as they were written.
func decodeJSON(data []byte, into any) error {
	if err := input.NewReader(input.Body).CheckJSON(data); err != nil {
		return err
	}
	// A Decoder alone would pass over whatever follows the first value.
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder.Decode(into)
}

// body reads the keys of a request as leniently as Patroni does. A getter records a bad
// value and returns a zero one, so that one answer can name every fault.
type body struct {
	object  Object
	read    map[string]bool
	refused map[string]bool
	faults  []string
}

// refuse keeps only the first fault of a key, since later ones follow from it.
func (b *body) refuse(key, why string) {
	if !b.refused[key] {
		b.refused[key] = true
		b.faults = append(b.faults, key+": invalid: "+why)
	}
}

// refuseUnread refuses every key that no getter has asked for.
func (b *body) refuseUnread(why string) {
	for _, key := range slices.Sorted(maps.Keys(b.object)) {
		if !b.read[key] {
			b.refuse(key, why)
		}
	}
}

func (b *body) text(key string) string {
	b.read[key] = true
	text, isScalar := scalarText(b.object[key])
	if !isScalar {
		b.refuse(key, "must be a single value, not a list or a mapping")
	}
	if strings.ContainsRune(text, 0) {
		b.refuse(key, "must not hold a NUL byte")
		return ""
	}
	return text
}

func (b *body) boolean(key string) bool {
	text := b.text(key)
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "on", "yes", "1":
		return true
	case "false", "off", "no", "0":
		return false
	}
	if b.object[key] != nil {
		b.refuse(key, fmt.Sprintf("must be true or false, not %q", text))
	}
	return false
}

// err names what was wrong with the keys that were read, or is nil.
func (b *body) err() error {
	faults := b.faults
	if len(faults) == 0 {
		return nil
	}
	if more := len(faults) - faultLimit; more > 0 {
		faults = append(faults[:faultLimit:faultLimit], fmt.Sprintf("and %d more", more))
	}
	return BadRequest(strings.Join(faults, "; "))
}

// scalarText spells a value of an Object as it was written. A null is the empty text.
func scalarText(value any) (text string, isScalar bool) {
	switch value.(type) {
	case nil:
		return "", true
	case Object, []any:
		return "", false
	}
	return fmt.Sprint(value), true
}
