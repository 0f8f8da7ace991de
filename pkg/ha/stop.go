package ha

// Leave hands over whatever this member holds, and stops PostgreSQL for good.
func (m *Machine) Leave(now Instant) {
	if !m.leaving() {
		m.leavingSince = now
	}
}

// Restart stops PostgreSQL cleanly and starts it again in the same role.
func (m *Machine) Restart(now Instant) {
	if !m.restarting() {
		m.restartingSince = now
	}
}

func (v *view) leaving() bool { return v.leavingSince != 0 }

func (v *view) restarting() bool { return v.restartingSince != 0 }

// stopping reports whether Leave or Restart is being carried out.
func (v *view) stopping() bool { return v.leaving() || v.restarting() }

// endRestart forgets a Restart once the server has stopped, since every role starts
// it again. An election drops it too: a member that is about to stop could not win.
func (a *actor) endRestart() {
	if a.pg.Role == RoleStopped || a.record.Electing() {
		a.restartingSince = 0
	}
}

// shutDown stops PostgreSQL for a Leave or a Restart.
func (a *actor) shutDown() {
	a.explain(ReasonStopping)
	if !a.running(TaskStop, TaskFence) {
		a.cancelTask()
	}
	if a.pg.Role != RoleStopped {
		a.tryRun(Task{Kind: TaskStop})
	}
	a.plan.Left = a.leaving() && a.pg.Role == RoleStopped && !a.work.busy
}
