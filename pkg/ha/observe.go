package ha

// Observe takes the latest state of PostgreSQL. One that was taken before a
// task ended must not be given after it.
func (m *Machine) Observe(now Instant, pg Postgres) {
	if pg.Role != m.pg.Role {
		m.roleChanged(now, &pg)
	}
	walArrived := pg.Streaming && m.pg.Streaming && pg.End.After(m.pg.End)
	if walArrived && !m.record.Standby {
		// The leader sent it at some time since the previous observation.
		m.term.sawLeaderAlive(m.pg.Answered)
		m.sawServing(m.pg.Answered)
	}
	if m.leads() {
		m.term.sawLeaderAlive(pg.Answered)
	}
	m.noteOwnService(&pg)
	if pg.Role == RolePrimary {
		m.written.note(now, pg.End.LSN, m.spec.Heartbeat())
	} else {
		m.written = writtenWAL{}
	}
	m.pg = pg
	m.arbiter.received(pg.End.LSN)
}

// roleChanged counts an exit that no task asked for as a failure.
func (m *Machine) roleChanged(now Instant, pg *Postgres) {
	m.work.roleSince = now
	m.work.stoppedByHand = false

	exited := pg.Role == RoleStopped && m.pg.Role != ""
	wasAskedTo := m.running(
		TaskFence, TaskStop, TaskClone, TaskRecover, TaskRewind, TaskRestore, TaskKeep, TaskReplay, TaskLink,
		TaskConvert)
	if exited && !wasAskedTo {
		m.work.stoppedByHand = pg.Shutdown != ShutdownCrashed
		m.work.exited = true
		m.work.failed(now)
	}
}

// TaskDone ends the Task of a Plan, with an observation made after it.
func (m *Machine) TaskDone(now Instant, outcome Outcome, pg Postgres) {
	m.Observe(now, pg)
	task := &m.work.task
	m.work.busy = false
	if outcome.Result != ResultDone && !m.work.cancelled {
		m.work.failed(now)
	}
	if outcome.Result == ResultDone && task.Kind == TaskFollow && task.From != "" {
		m.work.followed()
	}
	m.noteChangeOfData(now, task, outcome.Result)

	// All else that a task has found or done is true only of its own term and identity.
	if task.Term == m.record.Term && task.Self == m.self() && !m.work.outdated {
		m.passOutcomeToRole(now, task, outcome)
	}
}

// noteChangeOfData takes in what a task has done to the data directory.
func (m *Machine) noteChangeOfData(now Instant, task *Task, result Result) {
	done := result == ResultDone
	switch task.Kind {
	case TaskRecover, TaskClone, TaskRewind:
		if task.Self == m.self() {
			m.repairEnded(now, task.Kind, result)
		}
	case TaskRestore, TaskInit, TaskSwapIn:
		// A founder's data is ready only once the record has accepted it. In a standby
		// cluster that already exists, each member copies the source for itself.
		needsAcceptance := task.Kind == TaskInit && !m.record.Standby
		if done && task.Self == m.self() && !needsAcceptance {
			m.setData(DataReady)
			// The failures of the data that was replaced must not count against the new.
			m.work.forgetFailures()
		}
	}
}

func (m *Machine) passOutcomeToRole(now Instant, task *Task, outcome Outcome) {
	done := outcome.Result == ResultDone
	switch task.Kind {
	case TaskInit:
		m.founder.initEnded(outcome)
	case TaskClone, TaskRewind:
		m.standby.copyEnded(done)
		m.arbiter.emptied()
	case TaskKeep:
		m.relay.keepEnded(outcome.History)
	case TaskUpgrade:
		m.leader.upgradeEnded(now, outcome)
	case TaskLink:
		m.former.linked = done
	case TaskConvert:
		m.aside.conversionEnded(outcome)
	case TaskClose:
		m.leader.closeEnded(now, done)
	case TaskReplay:
		m.candidate.replayEnded(outcome)
	case TaskTrim:
		if done {
			m.arbiter.trimDone(task.Start)
		}
	case TaskCatchUp:
		m.follower.catchUpEnded(done)
	case TaskFollow:
		m.term.streamed(now)
	case TaskFence:
		if done || outcome.Result == ResultDamaged {
			m.term.fence.done(now, outcome.History, m.replay())
		}
	case TaskPromote, TaskResume:
		m.leader.openingEnded(now, task.Quorum, done)
		if done && task.Kind == TaskPromote {
			m.candidate.bid.victory.Promote = now.Sub(m.term.chosenAt)
			m.victory = &m.candidate.bid.victory
		}
	case TaskEnforce:
		m.leader.enforceEnded(task.Quorum, outcome.Marker, done)
	case TaskCheckpoint:
		if !m.work.cancelled {
			m.leader.checkpointEnded(now)
		}
	}
}
