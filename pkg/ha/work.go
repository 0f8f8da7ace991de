package ha

import (
	"slices"
	"time"
)

const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 10 * time.Second
	// strainedAfter is the number of failures in a row after which other members
	// are preferred, and a fresh copy is given up.
	strainedAfter = 3
)

// workState follows the running task and the failures of recent ones.
type workState struct {
	// task is the one that runs if busy is set, and otherwise the last one.
	task      Task
	busy      bool
	cancelled bool
	// outdated says that the task was for a side that the member has left.
	outdated bool
	// failures counts failed tasks and unasked exits, until PostgreSQL has been
	// up for a while.
	failures int
	// exited says that there is an exit among them.
	exited   bool
	failedAt Instant
	retryAt  Instant
	// copies counts the clones and rewinds since one became consistent. The last ended at copiedAt.
	copies   int
	copiedAt Instant
	// roleSince is when PostgreSQL took its present role.
	roleSince Instant
	// stoppedByHand keeps a paused member from undoing a person's shutdown.
	stoppedByHand bool
}

func (w *workState) started(task Task) {
	w.task = task
	w.busy = true
	w.cancelled = false
	w.outdated = false
}

// failed counts a failure. The first is retried at once, and each later one after
// twice as long as the one before.
func (w *workState) failed(now Instant) {
	w.failures++
	w.failedAt = now
	if w.failures > 1 {
		doublings := min(w.failures-2, 10)
		w.retryAt = now.Add(min(firstRetry<<doublings, longestRetry))
	}
}

func (w *workState) forgetFailures() {
	w.failures = 0
	w.exited = false
}

// copied takes a fresh copy, against which the failures of the data that it replaces do not count.
func (w *workState) copied(now Instant) {
	w.forgetFailures()
	w.copies++
	w.copiedAt = now
}

// followed ends the failures of a standby that could not be set to follow, as when the leader's
// address was not known yet. A server that has exited must first show that it stays up.
func (w *workState) followed() {
	if !w.exited {
		w.forgetFailures()
	}
}

func (w *workState) keepsFailing() bool { return w.failures >= strainedAfter }

// forgiveFailures forgets the failures once PostgreSQL has been up, and nothing has failed, for a lease.
func (a *actor) forgiveFailures() {
	up := a.pg.Role == RolePrimary || a.pg.Role == RoleStandby
	if a.work.failures == 0 || !up {
		return
	}
	steadyAt := max(a.work.roleSince, a.work.failedAt, a.work.retryAt).Add(a.spec.LeaseDuration)
	a.wakeAt(steadyAt)
	if a.reached(steadyAt) {
		a.work.forgetFailures()
	}
}

// running reports whether a task of one of these kinds is under way.
func (v *view) running(kinds ...TaskKind) bool {
	return v.work.busy && slices.Contains(kinds, v.work.task.Kind)
}

// mayRunAt gives the end of the pause after a failure. The pause is for repeating
// what failed and for starting a server, and must not hold up a new election.
func (v *view) mayRunAt(kind TaskKind) Instant {
	otherWork := kind != v.work.task.Kind && v.pg.Role != RoleStopped
	firstFenceOfTerm := kind == TaskFence && v.work.task.Term != v.record.Term
	if otherWork || firstFenceOfTerm {
		return 0
	}
	return v.work.retryAt
}

// tryRun starts a task, and reports whether it could.
func (a *actor) tryRun(task Task) bool {
	// Wait for a pending deadline to reach the supervisor. If it arrived after a
	// restart, it would apply to the new postmaster.
	if a.work.busy || a.lease.busy {
		return false
	}
	if at := a.mayRunAt(task.Kind); !a.reached(at) {
		a.wakeAt(at)
		return false
	}
	task.Term = a.record.Term
	task.Self = a.self()
	a.work.started(task)
	a.plan.Task = &a.work.task
	return true
}

func (a *actor) cancelTask() {
	if a.work.busy && !a.work.cancelled {
		a.work.cancelled = true
		a.plan.Cancel = true
	}
}

// stoppedByPerson reports whether a person has stopped the server during a pause.
// It must then stay stopped.
func (v *view) stoppedByPerson() bool { return v.record.Paused && v.work.stoppedByHand }

// fence stops this member from making or taking WAL, and finds where its WAL ends.
// A primary gets the grace period to shut down cleanly.
func (a *actor) fence(grace time.Duration) {
	switch data := a.volume.Data; {
	case data == DataReady:
		a.tryRun(Task{Kind: TaskFence, Grace: grace, Farewell: a.record.Demoting})
	case data == DataEmpty || a.spec.Arbiter:
		a.term.fence.doneWithoutData()
	case data == DataDirty:
		a.tryRun(Task{Kind: TaskFence, OfSpool: true})
	case a.identitySaved():
		// The spool's WAL moves into the copy, which a crash must not turn dirty again.
		a.tryRun(Task{Kind: TaskFence})
	}
}
