// Package wait lets tests wait on conditions, with a deadline.
package wait

import (
	"testing"
	"time"
)

// Patience is far above what anything should take, even on a busy machine.
const Patience = 2 * time.Minute

// For repeats check until it returns nil, and fails the test after Patience.
func For(t testing.TB, what string, check func() error) {
	t.Helper()
	Within(t, Patience, what, check)
}

// Within repeats check until it returns nil, and fails the test after limit.
func Within(t testing.TB, limit time.Duration, what string, check func() error) {
	t.Helper()
	for began := time.Now(); ; time.Sleep(min(10*time.Millisecond+time.Since(began)/20, 500*time.Millisecond)) {
		err := check()
		if err == nil {
			return
		}
		if time.Since(began) > limit {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

// Throughout fails the test as soon as check does, for the given time.
func Throughout(t testing.TB, duration time.Duration, what string, check func() error) {
	t.Helper()
	for end := time.Now().Add(duration); time.Now().Before(end); time.Sleep(100 * time.Millisecond) {
		if err := check(); err != nil {
			t.Fatalf("expecting %s: %v", what, err)
		}
	}
}
