// Package runner keeps a member's own ledger of operations, and has its agent carry them
// out. Outside Kubernetes it does for that member what the operator does for a cluster.
package runner

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
)

const (
	// factsPoll is how often the facts are looked at while the ledger holds an operation.
	factsPoll = 250 * time.Millisecond
	// retryPause is the time between two attempts at one operation.
	retryPause = time.Second
)

// Member is what a Runner needs of an agent.
type Member interface {
	Facts() (operation.Facts, error)
	// Perform returns once the operation is achieved, or cannot begin now, or ctx has ended.
	Perform(ctx context.Context, o operation.Operation) error
}

// Runner holds at most one operation of each kind, until that has ended.
type Runner struct {
	path   string
	member Member
	log    *logrus.Entry

	// mutex guards ledger, and is held while that is written to disk.
	mutex  sync.Mutex
	ledger operation.Ledger
	// open is a copy of the ledger's operations, for readers that must not wait for a disk.
	open atomic.Pointer[[]operation.Operation]

	due, changed chan struct{}
}

// Open reads the ledger at path. One that cannot be read is begun anew, since a lost
// schedule is better than a member that does not start.
func Open(path string, member Member, log *logrus.Entry) *Runner {
	r := &Runner{
		path:    path,
		member:  member,
		log:     log,
		due:     make(chan struct{}, 1),
		changed: make(chan struct{}, 1),
	}
	ledger, err := read(path)
	if err != nil {
		log.WithError(err).Warn("Could not read the scheduled operations, which are dropped")
		ledger = operation.NewLedger()
	}
	r.ledger = ledger
	r.publish()
	return r
}

func read(path string) (operation.Ledger, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return operation.Ledger{}, err
	}
	return operation.ReadLedger(data)
}

// ErrBusy is why an operation is refused while another of its kind has not ended.
var ErrBusy = errors.New("another operation of this kind has not ended")

// Submit stores an operation, which Run then sees through. If one with the same ID has been
// submitted before, it does nothing, so a caller that has crashed may submit it again.
func (r *Runner) Submit(o operation.Operation) error {
	var refusal error
	r.change(func(ledger *operation.Ledger) {
		source := string(o.Kind())
		isRival := func(other operation.Operation) bool { return other.Kind() == o.Kind() }
		switch {
		case ledger.Remembers(source, string(o.ID)):
		case slices.ContainsFunc(ledger.Operations, isRival):
			refusal = ErrBusy
		default:
			ledger.Remember(source, string(o.ID))
			ledger.Admit(o)
		}
	})
	wake.Up(r.due)
	return refusal
}

// Withdraw takes back an operation that is not running yet, and reports whether there was one.
func (r *Runner) Withdraw(id operation.ID) (withdrawn bool) {
	r.change(func(ledger *operation.Ledger) {
		o, _ := ledger.Get(id)
		withdrawn = o.Phase == operation.Pending && ledger.Withdraw(id)
	})
	return withdrawn
}

// Operations gives those that have not ended. The caller must not change them.
func (r *Runner) Operations() []operation.Operation { return *r.open.Load() }

// Changed signals that Operations may give something else.
func (r *Runner) Changed() <-chan struct{} { return r.changed }

// change edits the ledger, drops what has ended, and stores the result.
func (r *Runner) change(edit func(*operation.Ledger)) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	before := r.ledger.Encode()
	edit(&r.ledger)
	r.ledger.Retain(func(o operation.Operation) bool {
		if o.Ended() {
			r.logEnd(o)
		}
		return !o.Ended()
	})
	after := r.ledger.Encode()
	if bytes.Equal(before, after) {
		return
	}
	// A full disk must not keep a leader from handing over. The operation goes on from memory,
	// and what it is bound to keeps an older copy of the ledger from running it twice.
	if err := disk.Keep(r.path, after); err != nil {
		r.log.WithError(err).Warn("Could not store the scheduled operations")
	}
	r.publish()
}

func (r *Runner) publish() {
	r.open.Store(new(slices.Clone(r.ledger.Operations)))
	wake.Up(r.changed)
}

func (r *Runner) logOf(o operation.Operation) *logrus.Entry {
	return r.log.WithFields(logrus.Fields{"operation": o.ID, "kind": o.Kind()})
}

func (r *Runner) logEnd(o operation.Operation) {
	if o.Phase == operation.Completed || o.Message == operation.Withdrawn {
		r.logOf(o).WithField("phase", o.Phase).Info("A scheduled operation has ended")
		return
	}
	r.logOf(o).WithField("phase", o.Phase).Warn("A scheduled operation was not done: " + o.Message)
}

// Run advances the ledger, and performs what runs, until ctx ends or the member has stopped.
func (r *Runner) Run(ctx context.Context) {
	var performers sync.WaitGroup
	defer performers.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	performing := map[operation.ID]context.CancelFunc{}
	for {
		running, err := r.advance()
		if err != nil {
			return
		}
		for id, stop := range performing {
			if !slices.ContainsFunc(running, func(o operation.Operation) bool { return o.ID == id }) {
				stop()
				delete(performing, id)
			}
		}
		for _, o := range running {
			if performing[o.ID] == nil {
				ctx, stop := context.WithCancel(ctx)
				performing[o.ID] = stop
				performers.Go(func() { r.perform(ctx, o) })
			}
		}

		var poll <-chan time.Time
		if len(r.Operations()) > 0 {
			poll = time.After(factsPoll)
		}
		select {
		case <-ctx.Done():
			return
		case <-r.due:
		case <-poll:
		}
	}
}

// advance gives the operations that run, once the ledger that says so has been stored.
func (r *Runner) advance() (running []operation.Operation, err error) {
	r.change(func(ledger *operation.Ledger) {
		// The facts are read within the change, so that they are no older than any operation.
		var facts operation.Facts
		facts, err = r.member.Facts()
		if err == nil {
			ledger.Advance(facts)
			running = ledger.Running()
		}
	})
	return running, err
}

// perform tries until the ledger ends the operation. An agent that has just started
// refuses much for a moment, because it has yet to hear the other members.
func (r *Runner) perform(ctx context.Context, o operation.Operation) {
	lastFailure := ""
	_ = retry.Do(ctx, retry.Every(retryPause), func() error {
		err := r.member.Perform(ctx, o)
		if err != nil && ctx.Err() == nil && err.Error() != lastFailure {
			lastFailure = err.Error()
			r.logOf(o).WithError(err).Warn("A scheduled operation cannot begin yet")
		}
		return err
	})
}
