package ha

// A standby whose next WAL the leader has dropped takes that from the archive, and keeps its data.
// It is cloned only if that brings it no further, or if commits would have to wait for it.

// mayCatchUp is asked of a fenced member that holds WAL up to a place on the leader's history.
func (f *followerRole) mayCatchUp(held Position) bool {
	cameFurther := held != f.term.caughtUpFrom
	return f.spec.Archives && f.volume.Data == DataReady && cameFurther && f.commitsGoOnWithout()
}

// commitsGoOnWithout reports whether the leader can do without this member for a long time.
// If not, a clone is better, since its spool acknowledges commits at once.
func (f *followerRole) commitsGoOnWithout() bool {
	if f.record.Mode != ModeStrict {
		return true
	}
	others := 0
	for _, voter := range f.record.Quorum.Voters {
		p := f.peer(voter.Name)
		if voter.Name != f.name && f.hearsInTerm(p) && !f.leaderHasDropped(p.End.LSN) {
			others++
		}
	}
	return others >= f.record.Quorum.Acks
}

func (f *followerRole) catchUp(held Position) {
	f.explain(ReasonCatchingUp)
	task := f.taskFromLeader(TaskCatchUp)
	task.Start = f.healthyLeader().OldestWAL
	if f.termSaved() && f.tryRun(task) {
		f.term.catchesUpFrom(held)
		f.term.fence.lift()
	}
}

func (f *followerRole) keepCatchingUp() {
	f.explain(ReasonCatchingUp)
	if !f.commitsGoOnWithout() {
		f.cancelTask()
	}
}

// catchUpEnded lets an attempt be repeated that has lost its server, since the archive was not at fault.
func (f *followerRole) catchUpEnded(done bool) {
	if !done && f.pg.Role == RoleStopped && !f.work.keepsFailing() {
		f.term.catchesUpFrom(Position{})
	}
}
