package agent

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// ErrStopped is returned by an agent whose Run has returned.
var ErrStopped = errors.New("the agent has stopped")

// loop takes a step whenever anything happens, until the member has left or ctx ends.
func (a *Agent) loop(ctx context.Context) (left bool) {
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return false
		case event := <-a.events:
			event()
		case <-a.engine.Changed():
		case <-timer.C:
		}
		for len(a.events) > 0 {
			event := <-a.events
			event()
		}

		now := clock.Now()
		a.observe(now)
		plan := a.machine.Step(now)
		a.execute(ctx, plan)
		a.publish()
		a.steerSourceWatch()
		a.tellPoolers(plan)
		if plan.Left {
			return true
		}
		timer.Reset(plan.Wake.Sub(now))
	}
}

// observe tells the machine what it is not told by events.
func (a *Agent) observe(now ha.Instant) {
	a.view = a.engine.View()
	a.postmasters.see(a.view)
	a.copied.lastCommit = cmp.Or(a.view.ReplayedAt, a.copied.lastCommit)
	if a.hasObserved() {
		a.machine.Observe(now, a.view.Postgres)
	}
	if a.view.Revision == a.revision {
		a.served = a.state.Server
	}
	if a.view.Terminating {
		a.machine.Leave(now)
	}
	a.watchBacklog(now)
	if a.machine.Status().Record.Standby {
		a.source.lag.advance(a.progress())
	} else {
		a.source.lag = lagMeter{}
	}
	a.restartIfOutgrown(now)
	a.dispatch(now)
	a.steerUpgrade()
	if a.poolers.Drained() {
		a.machine.Drained()
	}
}

// hasObserved is false until the engine has looked at PostgreSQL for the first time.
func (a *Agent) hasObserved() bool { return a.view.Role != "" }

// post runs an event in the loop, unless that has ended.
func (a *Agent) post(event func()) {
	select {
	case a.events <- event:
	case <-a.done:
	}
}

// ask runs a question in the loop, and waits for the answer.
func ask[T any](a *Agent, question func() T) (T, error) {
	answers := make(chan T, 1)
	a.post(func() { answers <- question() })
	select {
	case answer := <-answers:
		return answer, nil
	case <-a.done:
		var none T
		return none, ErrStopped
	}
}
