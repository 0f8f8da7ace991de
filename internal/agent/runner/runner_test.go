package runner

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// host is what outlasts an agent: the ledger's file, and a cluster that changes its leader
// whenever it is told to. Unlike a real one, it does not compare terms first.
type host struct {
	t    *testing.T
	path string

	mutex       sync.Mutex
	term        ha.Term
	switchovers int
	refusal     error
	// calls counts those that the runner makes. The agent dies at the one numbered diesAt.
	calls, diesAt int
}

var errDead = errors.New("the agent is dead")

func newHost(t *testing.T) *host {
	return &host{t: t, path: filepath.Join(t.TempDir(), "operations.json"), term: 4}
}

func (h *host) isDead() bool {
	h.calls++
	return h.diesAt > 0 && h.calls >= h.diesAt
}

func (h *host) Facts() (operation.Facts, error) {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.isDead() {
		return operation.Facts{}, errDead
	}
	return operation.Facts{Now: time.Now(), Term: h.term}, nil
}

func (h *host) Perform(context.Context, operation.Operation) error {
	h.mutex.Lock()
	defer h.mutex.Unlock()
	if h.isDead() {
		return errDead
	}
	if h.refusal == nil {
		h.term++
		h.switchovers++
	}
	return h.refusal
}

func (h *host) open() *Runner {
	log := logrus.New()
	log.SetOutput(io.Discard)
	return Open(h.path, h, logrus.NewEntry(log))
}

func (h *host) submit(r *Runner, o operation.Operation) {
	h.t.Helper()
	if err := r.Submit(o); err != nil {
		h.t.Fatal(err)
	}
}

func (h *host) run(r *Runner, limit time.Duration) {
	ctx, cancel := context.WithTimeout(h.t.Context(), limit)
	defer cancel()
	r.Run(ctx)
}

func (h *host) expect(r *Runner, switchovers int) {
	h.t.Helper()
	if h.switchovers != switchovers || len(r.Operations()) > 0 {
		h.t.Errorf("there were %d switchovers, want %d; open are %+v", h.switchovers, switchovers, r.Operations())
	}
}

func inASecond(id operation.ID) operation.Operation {
	o := operation.New(id, operation.Switchover{Term: 4})
	o.NotBefore = time.Now().Add(time.Second)
	o.Deadline = o.NotBefore.Add(time.Minute)
	return o
}

func TestAnOperationIsDoneOnceWhereverTheAgentDies(t *testing.T) {
	for diesAt, survived := 1, false; !survived; diesAt++ {
		synctest.Test(t, func(t *testing.T) {
			t.Log("the agent dies at call", diesAt)
			h := newHost(t)
			h.diesAt = diesAt
			first := h.open()
			h.submit(first, inASecond("a"))
			h.run(first, 10*time.Second)
			survived = h.calls < diesAt

			h.diesAt = 0
			second := h.open()
			h.run(second, 10*time.Second)
			h.expect(second, 1)
		})
	}
}

func TestAnOperationThatIsSubmittedAgainDoesNotRunAgain(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		for range 2 {
			h.term = 4
			r := h.open()
			h.submit(r, inASecond("a"))
			h.run(r, 10*time.Second)
			h.expect(r, 1)
		}
	})
}

func TestARefusedOperationIsTriedUntilItsDeadline(t *testing.T) {
	for refusedFor, want := range map[time.Duration]int{30 * time.Second: 1, 2 * time.Minute: 0} {
		synctest.Test(t, func(t *testing.T) {
			h := newHost(t)
			h.refusal = errors.New("no standby streams")
			time.AfterFunc(refusedFor, func() {
				h.mutex.Lock()
				defer h.mutex.Unlock()
				h.refusal = nil
			})
			r := h.open()
			h.submit(r, inASecond("a"))
			h.run(r, time.Hour)
			h.expect(r, want)
		})
	}
}

func TestWhatIsWithdrawnOrOverdueIsNotResumed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		r := h.open()
		h.submit(r, inASecond("withdrawn"))
		if err := r.Submit(inASecond("a second one")); !errors.Is(err, ErrBusy) {
			t.Errorf("a second one gives %v", err)
		}
		if !r.Withdraw("withdrawn") {
			t.Error("it could not be withdrawn")
		}
		h.expect(h.open(), 0)

		h.submit(r, inASecond("overdue"))
		time.Sleep(time.Hour)
		r = h.open()
		h.run(r, time.Minute)
		h.expect(r, 0)
	})
}

func TestABadDiskStopsNoOperation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := newHost(t)
		// A directory can be neither read nor replaced as a file.
		if err := os.Mkdir(h.path, 0o700); err != nil {
			t.Fatal(err)
		}
		r := h.open()
		h.submit(r, inASecond("a"))
		h.run(r, time.Minute)
		h.expect(r, 1)
	})
}
