// Package retry has the loops that try something again, each of which ends with its context.
package retry

import (
	"context"
	"fmt"
	"time"
)

// Backoff gives the pauses between attempts. The first lasts First, and each later
// one twice as long as the one before it, up to Longest.
type Backoff struct {
	First   time.Duration
	Longest time.Duration

	last time.Duration
}

// Every gives pauses that all have the same length.
func Every(pause time.Duration) Backoff {
	return Backoff{First: pause, Longest: pause}
}

// Next gives the length of the next pause.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Longest)
	return b.last
}

// Reset makes the next pause the first again.
func (b *Backoff) Reset() {
	b.last = 0
}

// Sleep waits for a time. If ctx ends first, it returns the context's error.
func Sleep(ctx context.Context, pause time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(pause):
		return nil
	}
}

// Until asks done at once, and again after each pause, until it says yes.
// If ctx ends first, Until returns the context's error.
func Until(ctx context.Context, backoff Backoff, done func() bool) error {
	for !done() {
		if err := Sleep(ctx, backoff.Next()); err != nil {
			return err
		}
	}
	return nil
}

// Do calls attempt until it succeeds. If ctx ends first, the error wraps both the
// context's error and that of the last attempt.
func Do(ctx context.Context, backoff Backoff, attempt func() error) error {
	var failure error
	err := Until(ctx, backoff, func() bool {
		failure = attempt()
		return failure == nil
	})
	if err != nil {
		return fmt.Errorf("%w (%w)", failure, err)
	}
	return nil
}

// Forever calls run again whenever it returns, until ctx ends. It is for work that is meant
// to last, such as a watch. A run that outlasts the longest pause has worked, so the pause
// after it is the first one again.
func Forever(ctx context.Context, backoff Backoff, run func()) {
	for {
		began := time.Now()
		run()
		if time.Since(began) > backoff.Longest {
			backoff.Reset()
		}
		if Sleep(ctx, backoff.Next()) != nil {
			return
		}
	}
}
