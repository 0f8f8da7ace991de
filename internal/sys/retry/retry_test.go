package retry

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var oneToFour = Backoff{First: time.Second, Longest: 4 * time.Second}

// stopwatch notes the second at which each attempt begins, on the test's own clock.
type stopwatch struct {
	began   time.Time
	seconds []int
}

func (s *stopwatch) note() {
	s.seconds = append(s.seconds, int(time.Since(s.began)/time.Second))
}

func (s *stopwatch) expect(t *testing.T, want ...int) {
	t.Helper()
	if !slices.Equal(s.seconds, want) {
		t.Errorf("the attempts began at %v s, want %v", s.seconds, want)
	}
}

func TestPausesDoubleUpToTheLongest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		attempts := stopwatch{began: time.Now()}
		err := Until(t.Context(), oneToFour, func() bool {
			attempts.note()
			return len(attempts.seconds) == 5
		})
		if err != nil {
			t.Error(err)
		}
		attempts.expect(t, 0, 1, 3, 7, 11)
	})
}

func TestGivingUpNamesTheLastFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		refused := errors.New("refused")
		err := Do(ctx, Every(time.Second), func() error { return refused })
		if !errors.Is(err, refused) || !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("got %v", err)
		}
	})
}

func TestARunThatLastedResetsThePause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		runs := stopwatch{began: time.Now()}
		Forever(ctx, oneToFour, func() {
			runs.note()
			switch len(runs.seconds) {
			case 3:
				time.Sleep(10 * time.Second)
			case 5:
				cancel()
			}
		})
		runs.expect(t, 0, 1, 3, 14, 16)
	})
}
