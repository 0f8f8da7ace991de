package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/agent/runner"
	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// ledgerFile holds the member's own ledger of operations, in the state directory.
	ledgerFile = "operations.json"
	// achievedPoll is how often a caller of Perform looks for the operation's effect.
	achievedPoll = 20 * time.Millisecond
	// confirmLimit is how long a leader may take to show that it is healthy, and confirmPoll
	// how often that is looked for.
	confirmLimit = 10 * time.Second
	confirmPoll  = 50 * time.Millisecond
)

// ErrUnfit wraps the cause for which a change of leader is refused.
var ErrUnfit = errors.New("cannot change the leader")

// operations are those that the agent carries out now. They belong to the loop.
type operations struct {
	// assigned come from the desired state.
	assigned []operation.Operation
	// awaited each have a caller of Perform.
	awaited []*operation.Operation
}

func (o operations) all() []operation.Operation {
	all := slices.Clone(o.assigned)
	for _, awaited := range o.awaited {
		all = append(all, *awaited)
	}
	return all
}

// dispatch acts on every operation, before each step of the machine. That may be repeated
// freely, since each names the state that it is to end. It runs in the loop, and does no I/O.
func (a *Agent) dispatch(now ha.Instant) {
	all := a.operations.all()
	a.machine.Ask(operation.LeaderChange(all...))
	for _, o := range all {
		switch p := o.Parameters.(type) {
		case operation.Restart:
			if p.Member == a.config.Name && p.Ends(started(a.view)) {
				a.machine.Restart(now)
			}
		case operation.Backup, operation.Restore:
			// These are jobs of the archiver, which jobFacts finds among the assigned operations.
		}
	}
}

// ownRestore gives the restore in place that this member is to carry out, if there is one.
func (a *Agent) ownRestore() (operation.Restore, bool) {
	o, restore, found := operation.Find[operation.Restore](a.operations.assigned)
	return restore, found && o.Member == a.config.Name
}

func (a *Agent) reinitializes() bool {
	_, _, found := operation.Find[operation.Reinitialize](a.operations.all())
	return found
}

// Runner holds the operations that this member has stored for itself.
func (a *Agent) Runner() *runner.Runner { return a.runner }

// Facts gives what this member knows of itself.
func (a *Agent) Facts() (operation.Facts, error) {
	cluster, err := ask(a, a.describeCluster)
	return operation.OwnFacts(cluster, time.Now()), err
}

// Perform carries an operation out, and returns once it is achieved. It fails at once if the
// operation cannot begin now. If ctx ends first, the operation is withdrawn.
func (a *Agent) Perform(ctx context.Context, o operation.Operation) error {
	if a.config.Performing == nil {
		return a.perform(ctx, o)
	}
	return a.config.Performing(o, func() error { return a.perform(ctx, o) })
}

func (a *Agent) perform(ctx context.Context, o operation.Operation) error {
	refusal, stopped := ask(a, func() error { return a.accept(&o) })
	if err := cmp.Or(stopped, refusal); err != nil {
		return err
	}
	defer a.post(func() { a.release(&o) })
	if reinitialize, ok := o.Parameters.(operation.Reinitialize); ok {
		if err := a.giveUpData(ctx, reinitialize.Force); err != nil {
			return err
		}
	}
	err := retry.Until(ctx, retry.Every(achievedPoll), func() bool {
		refusal, _ = ask(a, func() error { return a.checkProgress(o) })
		var facts operation.Facts
		facts, stopped = a.Facts()
		return stopped != nil || refusal != nil || o.Achieved(facts)
	})
	return cmp.Or(stopped, refusal, err)
}

// checkProgress says why an operation that has begun will not be achieved, or returns nil.
func (a *Agent) checkProgress(o operation.Operation) error {
	if _, switches := o.Parameters.(operation.Switchover); !switches {
		return nil
	}
	if err := a.machine.CheckProgress(); err != nil {
		return fmt.Errorf("%w: %w", ErrUnfit, err)
	}
	return nil
}

// accept runs in the loop.
func (a *Agent) accept(o *operation.Operation) error {
	if err := a.check(*o); err != nil {
		return err
	}
	a.operations.awaited = append(a.operations.awaited, o)
	a.dispatch(clock.Now())
	return nil
}

func (a *Agent) release(o *operation.Operation) {
	isIt := func(other *operation.Operation) bool { return other == o }
	a.operations.awaited = slices.DeleteFunc(a.operations.awaited, isIt)
}

// check says why an operation cannot begin now, or returns nil.
func (a *Agent) check(o operation.Operation) error {
	switch p := o.Parameters.(type) {
	case operation.Switchover, operation.ForcePromote:
		request := operation.LeaderChange(o)
		if request.Term != a.reported.Term {
			return fmt.Errorf("%w: the term has changed", ErrUnfit)
		}
		if err := a.machine.Check(request); err != nil {
			return fmt.Errorf("%w: %w", ErrUnfit, err)
		}
	case operation.Restart:
		if !a.reported.Serves() {
			return fmt.Errorf("PostgreSQL is not running: %s", cmp.Or(a.reported.Message, "this member has none"))
		}
	case operation.Reinitialize:
		if p.Volume != a.reported.Volume {
			return errors.New("this member's data has been replaced meanwhile")
		}
	default:
		return fmt.Errorf("a %s is the operator's work", o.Kind())
	}
	return nil
}

// giveUpData has a standby clone the leader again. Unlike other operations it is not left
// to dispatch, because the machine wants the leader to be confirmed after the request was made.
func (a *Agent) giveUpData(ctx context.Context, force bool) error {
	ctx, cancel := context.WithTimeout(ctx, confirmLimit)
	defer cancel()
	asked := clock.Now()
	attempt := func() error {
		err := a.machine.Reinitialize(asked, force)
		switch {
		case err == nil:
			a.log(logrus.WarnLevel, "Giving up the data, as asked", nil)
		case force && errors.Is(err, ha.ErrBusy):
			a.inFlight.cancelTask()
		}
		return err
	}
	var refusal, stopped error
	// When the time is up, the last refusal says more than the context's error would.
	_ = retry.Until(ctx, retry.Every(confirmPoll), func() bool {
		refusal, stopped = ask(a, attempt)
		mayPass := errors.Is(refusal, ha.ErrUnconfirmed) || errors.Is(refusal, ha.ErrBusy)
		return !mayPass
	})
	return cmp.Or(stopped, refusal)
}
