package agent

import (
	"context"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// lanes is the work that runs beside the loop.
type lanes struct {
	cancelTask  context.CancelFunc
	killing     bool
	probing     string
	cancelProbe context.CancelFunc
	// The last failure of each, which the report shows and the log shows once.
	taskFailure, storeFailure, saveFailure, confirmFailure string
}

func (a *Agent) carryOut(ctx context.Context, plan ha.Plan) {
	l := &a.lanes
	if plan.Kill && !l.killing {
		l.killing = true
		a.log(logrus.WarnLevel, "Killing a primary that must not run", nil)
		go func() {
			if a.engine.Kill(ctx) != nil {
				time.Sleep(50 * time.Millisecond)
			}
			a.post(func() { l.killing = false })
		}()
	}
	if plan.Cancel {
		l.cancelTask()
	}
	if plan.Read {
		go a.readRecord(ctx, a.storeTimeout())
	}
	if plan.Swap != nil {
		a.metrics.storeWrites.Inc()
		go a.swapRecord(ctx, a.storeTimeout(), a.version, *plan.Swap)
	}
	if plan.Save != nil {
		a.save(*plan.Save)
	}
	if plan.Announce {
		a.announce(ctx)
	}
	if plan.Task != nil {
		a.startTask(ctx, *plan.Task)
	}
	if plan.Lease != 0 {
		go func() {
			err := a.engine.SetDeadline(ctx, plan.Lease)
			a.post(func() { a.machine.LeaseDone(clock.Now(), err == nil) })
		}()
	}
	if plan.Confirm != nil {
		a.confirm(ctx, *plan.Confirm)
	}
	if plan.Probe != l.probing {
		a.probe(ctx, plan.Probe)
	}
	if plan.Victory != nil {
		a.celebrate(ctx, *plan.Victory)
	}
}

func (a *Agent) noteFailure(last *string, message string, err error) {
	switch {
	case err == nil:
		*last = ""
	case *last != err.Error():
		*last = err.Error()
		a.log(logrus.WarnLevel, message, logrus.Fields{logrus.ErrorKey: err})
	}
}

func (a *Agent) startTask(ctx context.Context, task ha.Task) {
	ctx, cancel := context.WithCancel(ctx)
	a.lanes.cancelTask = cancel
	a.refreshSpec()
	go func() {
		defer cancel()
		if task.Kind == ha.TaskFence {
			a.feeding.Lock()
			defer a.feeding.Unlock()
		}
		began := time.Now()
		outcome, err := a.engine.Do(ctx, task)
		took, cancelled := time.Since(began), ctx.Err() != nil
		a.post(func() {
			a.log(logrus.DebugLevel, "Ended a task", logrus.Fields{"task": task.Kind, "took": took.String(), "from": task.From, "end": outcome.History.End.String()})
			if !cancelled {
				a.noteFailure(&a.lanes.taskFailure, "Could not "+string(task.Kind), err)
			}
			a.machine.TaskDone(clock.Now(), outcome, a.engine.View().Postgres)
		})
	}()
}

func (a *Agent) probe(ctx context.Context, member string) {
	l := &a.lanes
	if l.probing != "" {
		l.cancelProbe()
	}
	if l.probing = member; member == "" {
		return
	}
	ctx, l.cancelProbe = context.WithCancel(ctx)
	spec := ha.Spec{FailureTimeout: a.state.FailureTimeout}
	go a.engine.Probe(ctx, a.machine.Status().Member, member, spec.Heartbeat(), func(primary bool) {
		a.post(func() {
			if ctx.Err() == nil {
				a.machine.Probed(clock.Now(), member, primary)
			}
		})
	})
}
