package api

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/howdah-pg/howdah/internal/store"
)

// refusal is an error with the code to answer it with.
type refusal struct {
	code int
	why  string
}

func (r refusal) Error() string { return r.why }

// BadRequest gives an error that is answered with the code 400.
func BadRequest(why string) error { return refusal{http.StatusBadRequest, why} }

// Conflict gives an error that is answered with the code 409.
func Conflict(why string) error { return refusal{http.StatusConflict, why} }

// reply is the answer to a write that has succeeded.
type reply struct {
	code int
	text string
}

func done(text string) reply { return reply{http.StatusOK, text} }

func accepted(text string) reply { return reply{http.StatusAccepted, text} }

// replying makes a handler of a function that gives a sentence or an error.
func replying(handle func(*http.Request) (reply, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		answer, err := handle(r)
		if err != nil {
			fail(w, err)
			return
		}
		writeText(w, answer.code, answer.text)
	}
}

func respond[T any](w http.ResponseWriter, body T, err error) {
	if err != nil {
		fail(w, err)
		return
	}
	writeJSON(w, http.StatusOK, body)
}

func fail(w http.ResponseWriter, err error) {
	http.Error(w, err.Error(), codeOf(err))
}

func codeOf(err error) int {
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.code
	}
	if errors.Is(err, store.ErrRefused) {
		return http.StatusConflict
	}
	return http.StatusServiceUnavailable
}

func writeText(w http.ResponseWriter, code int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = w.Write([]byte(text))
}

func writeJSON[T any](w http.ResponseWriter, code int, body T) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(body)
}
