package pooler

import (
	"errors"
	"testing"

	"github.com/howdah-pg/howdah/test/support/wait"
)

// The pool's connections to the server are open already, so only PgBouncer can refuse the user.
func TestAUserThatIsTakenOutGetsNoPooledConnection(t *testing.T) {
	s := newScene(t)
	verifiers := s.state.Verifiers
	s.state.Verifiers = nil
	s.sidecar.SetDesired(s.state)
	wait.For(t, "the login to be refused", func() error {
		conn, err := s.connect("first")
		if err == nil {
			conn.Close(t.Context())
			return errors.New("it is accepted")
		}
		return nil
	})

	s.state.Verifiers = verifiers
	s.sidecar.SetDesired(s.state)
	s.awaitServer("first", 0)
}
