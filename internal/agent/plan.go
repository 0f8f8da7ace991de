package agent

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// killPause keeps a kill that fails at once from being repeated in a tight loop.
const killPause = 50 * time.Millisecond

// inFlight is the work that a plan has started, and that a later one must not repeat or may end.
type inFlight struct {
	cancelTask  context.CancelFunc
	killing     bool
	probing     ha.Probe
	cancelProbe context.CancelFunc
}

// failures has the last error of each kind of work, until that work succeeds.
// The report shows them, and the log shows each once.
type failures struct {
	task, store, save, confirm, source string
}

// execute starts all that a plan asks for. Each part runs in a goroutine of its own,
// and posts its result to the loop.
func (a *Agent) execute(ctx context.Context, plan ha.Plan) {
	if plan.Kill && !a.inFlight.killing {
		a.startKill(ctx)
	}
	if plan.Cancel {
		a.inFlight.cancelTask()
	}
	if plan.Read {
		go a.readRecord(ctx, a.storeTimeout())
	}
	if plan.Swap != nil {
		a.metrics.storeWrites.Inc()
		go a.swapRecord(ctx, a.storeTimeout(), a.lastStore.version, *plan.Swap)
	}
	if plan.Save != nil {
		a.startSave(*plan.Save)
	}
	if plan.Announce {
		a.announce(ctx)
	}
	if plan.Task != nil {
		a.startTask(ctx, *plan.Task)
	}
	if plan.Lease != 0 {
		go a.setLease(ctx, plan.Lease)
	}
	if plan.Confirm != nil {
		go a.confirm(ctx, *plan.Confirm)
	}
	if plan.Probe != a.inFlight.probing {
		a.switchProbe(ctx, plan.Probe)
	}
	if !a.Arbiter() {
		a.server.Hasten(plan.Hasten)
	}
	if plan.Victory != nil {
		a.recordElection(ctx, *plan.Victory)
	}
}

// noteFailure keeps the result of some work in last, and logs it if it is a new failure.
func (a *Agent) noteFailure(last *string, message string, err error) {
	switch {
	case err == nil:
		*last = ""
	case *last != err.Error():
		*last = err.Error()
		a.log(logrus.WarnLevel, message, logrus.Fields{logrus.ErrorKey: err})
	}
}

func (a *Agent) startKill(ctx context.Context) {
	a.inFlight.killing = true
	a.log(logrus.WarnLevel, "Killing a primary that must not run", nil)
	go func() {
		if a.engine.Kill(ctx) != nil {
			time.Sleep(killPause)
		}
		a.post(func() { a.inFlight.killing = false })
	}()
}

func (a *Agent) setLease(ctx context.Context, deadline ha.Instant) {
	err := a.engine.SetDeadline(ctx, deadline)
	a.post(func() { a.machine.LeaseDone(clock.Now(), err == nil) })
}

func (a *Agent) startTask(ctx context.Context, task ha.Task) {
	ctx, cancel := context.WithCancel(ctx)
	a.inFlight.cancelTask = cancel
	a.refreshSpec()
	go func() {
		defer cancel()
		a.runTask(ctx, task)
	}()
}

func (a *Agent) runTask(ctx context.Context, task ha.Task) {
	if task.Kind == ha.TaskFence {
		a.fetchingWAL.Lock()
		defer a.fetchingWAL.Unlock()
	}
	began := time.Now()
	outcome, err := a.engine.Do(ctx, task)
	took := time.Since(began)
	cancelled := ctx.Err() != nil
	a.post(func() {
		a.log(logrus.DebugLevel, "Ended a task", logrus.Fields{
			"task": task.Kind,
			"took": took.String(),
			"from": task.From,
			"end":  outcome.History.End.String(),
		})
		if !cancelled {
			a.noteFailure(&a.failures.task, "Could not "+string(task.Kind), err)
		}
		a.machine.TaskDone(clock.Now(), outcome, a.engine.View().Postgres)
	})
}

// switchProbe ends the probing of one member's PostgreSQL, and begins that of another if one is named.
func (a *Agent) switchProbe(ctx context.Context, probe ha.Probe) {
	if a.inFlight.probing.Member != "" {
		a.inFlight.cancelProbe()
	}
	a.inFlight.probing = probe
	if probe.Member == "" {
		return
	}
	ctx, a.inFlight.cancelProbe = context.WithCancel(ctx)
	spec := ha.Spec{FailureTimeout: a.state.FailureTimeout}
	go a.engine.Probe(ctx, a.machine.Status().Member, probe.Member, spec.Heartbeat(), func(answer ha.ProbeAnswer) {
		a.post(func() {
			if ctx.Err() == nil {
				a.machine.Probed(clock.Now(), probe.Member, answer)
			}
		})
	})
}
