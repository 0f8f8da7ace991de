package lab

import (
	"context"
	"testing"

	"github.com/howdah-pg/howdah/test/support/wait"
	"github.com/howdah-pg/howdah/test/support/writer"
)

// Load is a client that writes to every member with data.
type Load struct {
	*writer.Writer
	t testing.TB
}

// Load starts a client that lasts as long as the test.
func (c *Cluster) Load() Load {
	c.t.Helper()
	var uris []string
	for _, m := range c.Members {
		if !m.Arbiter {
			uris = append(uris, m.URI())
		}
	}
	return StartLoad(c.t, uris...)
}

// StartLoad starts a client that lasts as long as the test, and sees it commit.
func StartLoad(t testing.TB, uris ...string) Load {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), wait.Patience)
	defer cancel()
	w, err := writer.Start(ctx, uris...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(w.Stop)
	load := Load{w, t}
	load.AwaitCommits()
	return load
}

// AwaitCommits waits until more commits are acknowledged than can be in flight.
func (l Load) AwaitCommits() {
	l.t.Helper()
	ctx, cancel := context.WithTimeout(l.t.Context(), wait.Patience)
	defer cancel()
	if err := l.Await(ctx, 10); err != nil {
		l.t.Fatal(err)
	}
}

// CountLost waits for commits, and counts the acknowledged ones that are gone.
func (l Load) CountLost() int {
	l.t.Helper()
	l.AwaitCommits()
	ctx, cancel := context.WithTimeout(l.t.Context(), wait.Patience)
	defer cancel()
	lost, err := l.Lost(ctx)
	if err != nil {
		l.t.Fatal(err)
	}
	return lost
}

// Verify fails the test unless commits go through, none is lost, and no two
// members have acknowledged at once.
func (l Load) Verify() {
	l.t.Helper()
	if lost, split := l.CountLost(), l.SecondsWithTwoWriters(); lost > 0 || split > 0 {
		l.t.Fatalf("%d of %d acknowledged commits are lost, and there were two writers for %d s", lost,
			l.Acknowledged(), split)
	}
}
