package syncer

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/test/support/pgtest"
)

// onNewest runs a test once, as a superuser.
func onNewest(t *testing.T) *bench {
	t.Parallel()
	return newBench(t, pgtest.Newest(t), true)
}

// findings are those of a pass that must succeed.
func (b *bench) findings(spec users.Spec) Findings {
	b.t.Helper()
	result, err := b.Sync(b.t.Context(), spec)
	if err != nil || len(result.Failures) > 0 {
		b.t.Fatal(result.Failures, err)
	}
	return result.Findings
}

// same wants a list to print as given.
func (b *bench) same(got any, want string) {
	b.t.Helper()
	if fmt.Sprint(got) != want {
		b.t.Errorf("got %v, want %s", got, want)
	}
}

// byHand runs statements as the administrator.
func (b *bench) byHand(database string, statements ...string) {
	b.t.Helper()
	for _, statement := range statements {
		b.expect(b.Config.User, database, statement, "")
	}
}

// flakyMemory can be cut off, and put back to an earlier state.
type flakyMemory struct {
	ledger []byte
	// saves is how many more it takes, if limited is set.
	saves   int
	limited bool
}

var errOutage = errors.New("the store is down")

func (m *flakyMemory) Load(context.Context) ([]byte, error) { return m.ledger, nil }

func (m *flakyMemory) Save(_ context.Context, ledger []byte) error {
	if m.limited && m.saves == 0 {
		return errOutage
	}
	m.saves--
	m.ledger = ledger
	return nil
}
