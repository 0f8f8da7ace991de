package ha

import "time"

const (
	firstRetry   = 50 * time.Millisecond
	longestRetry = 10 * time.Second
	// strainedAfter is the number of failures in a row after which other members
	// are preferred, and a fresh copy is given up.
	strainedAfter = 3
)

// work tracks the running task and the failures of recent ones.
type work struct {
	task            Task
	busy, cancelled bool
	// failures counts failed tasks and unasked exits, until PostgreSQL has been
	// up for a while.
	failures int
	retryAt  Instant
	// roleSince is when PostgreSQL took its present role.
	roleSince Instant
	// stoppedByHand keeps a paused member from undoing a person's shutdown.
	stoppedByHand bool
}

// Observe takes the latest state of PostgreSQL. One that was taken before a
// task ended must not be given after it.
func (m *Machine) Observe(now Instant, pg Postgres) {
	if pg.Role != m.pg.Role {
		m.work.roleSince, m.work.stoppedByHand = now, false
		if pg.Role == RoleStopped && m.pg.Role != "" && !m.running(TaskFence, TaskStop, TaskClone, TaskRewind, TaskRestore) {
			m.work.stoppedByHand = pg.Shutdown != ShutdownCrashed
			m.fail(now)
		}
	}
	if pg.Streaming && m.pg.Streaming && pg.End.After(m.pg.End) && m.pg.Upstream.Name != Source {
		// The WAL arrived at some time since the last look.
		m.term.leaderAlive = max(m.term.leaderAlive, m.pg.Answered)
	}
	m.pg, m.term.reached = pg, max(m.term.reached, pg.End.LSN)
}

// TaskDone ends the Task of a Plan, with an observation made after it.
func (m *Machine) TaskDone(now Instant, outcome Outcome, pg Postgres) {
	m.Observe(now, pg)
	task, done := m.work.task, outcome.Result == ResultDone
	m.work.busy = false
	if !done && !m.work.cancelled {
		m.fail(now)
	}
	if task.Kind == TaskClone || task.Kind == TaskRewind {
		m.rewindable = m.rewindable && outcome.Result == ResultUntouched
		if done {
			m.setData(DataRecovering)
			m.work.failures = 0
		}
	}
	if done && task.Self == m.self() && (task.Kind == TaskRestore || task.Kind == TaskInit && m.record.Standby) {
		m.setData(DataReady)
	}
	if task.Term != m.record.Term || task.Self != m.self() {
		return
	}
	switch t := &m.term; task.Kind {
	case TaskInit:
		t.initialized = done
	case TaskClone, TaskRewind:
		t.copied, t.reached, t.trimmed = done, 0, 0
	case TaskTrim:
		if done {
			t.trimmed = task.Start + 1
		}
	case TaskFollow:
		t.streamedAt = now
	case TaskFence:
		if done || outcome.Result == ResultDamaged {
			t.report, t.detached, t.fencedAt = &outcome.History, true, now
		}
	case TaskMeasure:
		if done {
			t.reach = reachOf(outcome.History, m.record, task.Start)
		}
	case TaskPromote, TaskResume:
		t.servingSince, t.enforced, t.inForce, t.marker = now, done, task.Quorum, 0
		if done && task.Kind == TaskPromote {
			t.victory.Promote = now.Sub(t.chosenAt)
			m.victory = &t.victory
		}
	case TaskEnforce:
		t.enforced, t.inForce, t.marker = done, task.Quorum, outcome.Marker
	case TaskCheckpoint:
		t.checkpointedAt = now
	}
}

func (m *Machine) fail(now Instant) {
	m.work.failures++
	if m.work.failures > 1 {
		m.work.retryAt = now.Add(min(firstRetry<<min(m.work.failures-2, 10), longestRetry))
	}
}

func (m *Machine) forgiveFailures() {
	steady := m.pg.Role == RolePrimary || m.pg.Role == RoleStandby
	if m.work.failures > 0 && steady && m.due(max(m.work.roleSince, m.work.retryAt).Add(m.spec.LeaseDuration)) {
		m.work.failures = 0
	}
}

// run starts a task if none is running and no pause after a failure is due.
func (m *Machine) run(task Task) bool {
	// A late lease must not land on the next postmaster.
	if m.work.busy || m.lease.busy {
		return false
	}
	retryAt := m.work.retryAt
	if task.Kind != m.work.task.Kind && m.pg.Role != RoleStopped || task.Kind == TaskFence && m.work.task.Term != m.record.Term {
		retryAt = 0
	}
	if !m.due(retryAt) {
		return false
	}
	task.Term, task.Self = m.record.Term, m.self()
	m.work.task, m.work.busy, m.work.cancelled = task, true, false
	m.plan.Task = &m.work.task
	return true
}

func (m *Machine) running(kinds ...TaskKind) bool {
	for _, kind := range kinds {
		if m.work.busy && m.work.task.Kind == kind {
			return true
		}
	}
	return false
}

func (m *Machine) cancel() {
	if m.work.busy && !m.work.cancelled {
		m.work.cancelled, m.plan.Cancel = true, true
	}
}

// mayStart is false for a server that a person stopped during a pause.
func (m *Machine) mayStart() bool {
	if m.record.Paused && m.work.stoppedByHand {
		m.explain(ReasonPaused)
		return false
	}
	return true
}
