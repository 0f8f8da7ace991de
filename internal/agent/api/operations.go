package api

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/operation"
)

const (
	// requestLimit is how long a caller waits for its operation.
	requestLimit = time.Minute
	// LateLimit is how long after its time a scheduled operation is still begun.
	LateLimit = time.Minute
)

// newOperation gives each call an operation of its own.
func newOperation(parameters operation.Parameters) operation.Operation {
	return operation.New(operation.ID("api="+rand.Text()), parameters)
}

// outliveCaller gives a context that a caller's hanging up does not end. Otherwise it would be
// left to chance whether an interrupted command has made its change.
func outliveCaller(ctx context.Context, limit time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), limit)
}

// parseSchedule takes a time in the future, in the forms of ISO 8601.
func parseSchedule(text string) (time.Time, error) {
	// A space may stand between the date and the time, and another before the zone.
	text = strings.Replace(text, " ", "T", 1)
	text = strings.Replace(text, " ", "", 1)
	for _, clock := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04"} {
		if _, err := time.Parse(clock, text); err == nil {
			return time.Time{}, BadRequest("the scheduled time needs a time zone")
		}
		for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
			at, err := time.Parse(clock+zone, text)
			if err != nil {
				continue
			}
			if at.Before(time.Now()) {
				return at, refusal{http.StatusUnprocessableEntity, "the scheduled time is in the past"}
			}
			return at, nil
		}
	}
	const form = "the scheduled time must be written as in 2030-01-31T02:00:00+01:00"
	return time.Time{}, refusal{http.StatusUnprocessableEntity, form}
}
