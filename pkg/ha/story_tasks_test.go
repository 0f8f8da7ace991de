package ha_test

import (
	"fmt"

	"github.com/howdah-pg/howdah/pkg/ha"
)

var taskKinds = []ha.TaskKind{
	ha.TaskInit, ha.TaskRestore, ha.TaskClone, ha.TaskRecover, ha.TaskRewind, ha.TaskFollow, ha.TaskFence,
	ha.TaskPromote, ha.TaskResume, ha.TaskEnforce, ha.TaskCheckpoint, ha.TaskTrim, ha.TaskStop, ha.TaskKeep,
	ha.TaskReplay, ha.TaskCatchUp, ha.TaskUpgrade, ha.TaskLink, ha.TaskSwapIn,
}

// runningTask has a beginning and an end, and a story can hold either.
type runningTask struct {
	ha.Task
	begun, cancelled bool
	outcome          ha.Outcome
}

func (a *agent) advanceTask() {
	task := a.task
	switch {
	case task == nil:
		return
	case task.cancelled:
		if task.begun {
			a.say("cancels its %s", task.Kind)
		}
		a.endTask(ha.Outcome{Result: ha.ResultFailed})
		return
	case a.holds(activity(task.Kind)):
		return
	case !task.begun && !a.canBegin(task.Task):
		a.say("fails to %s", task.Kind)
		a.endTask(ha.Outcome{Result: ha.ResultUntouched, Failure: "the story says so"})
		return
	case !task.begun:
		task.begun = true
		task.outcome = a.begin(task.Task)
	}

	awaitsReload := task.Kind == ha.TaskEnforce && a.holds(activityReload)
	copies := task.Kind == ha.TaskClone || task.Kind == ha.TaskRewind
	awaitsSpool := copies && a.spool != nil && a.spool.wal.End.LSN < a.pg.consistentAt
	if a.holds(endOf(task.Kind)) || awaitsReload || awaitsSpool {
		return
	}
	switch task.Kind {
	case ha.TaskInit, ha.TaskClone, ha.TaskRewind:
		a.pg.halfWritten = false
	case ha.TaskEnforce:
		a.pg.inForce = a.pg.configured
		a.pg.wal.End.LSN++
		task.outcome.Marker = a.pg.wal.End.LSN
		a.say("enforces %s, with a marker at %s", a.world.log.quorum(task.Quorum), position(a.pg.wal.End))
	}
	a.endTask(task.outcome)
}

func (a *agent) endTask(outcome ha.Outcome) {
	a.task = nil
	a.machine.TaskDone(a.world.now, outcome, a.observe())
}

func (a *agent) canBegin(task ha.Task) bool {
	if a.failing[activity(task.Kind)] {
		return false
	}
	if task.From == ha.Source {
		return task.Kind == ha.TaskFollow || !a.world.source.down
	}
	switch task.Kind {
	case ha.TaskClone, ha.TaskRecover, ha.TaskRewind:
		from := a.world.member(task.From)
		leads := from.pg.role == ha.RolePrimary && from.pg.wal.End.Timeline == task.Timeline
		return leads && a.world.reaches(trafficOther, a.member, from)
	case ha.TaskPromote:
		return a.pg.role != ha.RoleStopped
	case ha.TaskResume:
		return a.pg.role == ha.RoleStopped
	case ha.TaskEnforce:
		return a.pg.role == ha.RolePrimary
	}
	return true
}

func (a *agent) begin(task ha.Task) ha.Outcome {
	stillFenced := task.Kind == ha.TaskFollow && task.From == "" || task.Kind == ha.TaskStop
	a.fenced = task.Kind == ha.TaskFence || a.fenced && stillFenced
	switch task.Kind {
	case ha.TaskInit:
		a.initialize()
	case ha.TaskRestore:
		a.say("swaps in the restored data, which ends at %s", position(a.staged.End))
		a.spool = nil
		systemID := a.world.store.record.SystemID
		a.replaceFiles(files{systemID: systemID, span: span{wal: a.staged}, shutdown: ha.ShutdownAsStandby})
	case ha.TaskClone:
		a.clone(task)
	case ha.TaskRecover:
		a.requireWholeData("recovers")
		a.pg.stop(ha.ShutdownCrashed)
		if task.From != ha.Source {
			a.keepSpooling(task)
		}
	case ha.TaskRewind:
		a.rewind(task)
	case ha.TaskKeep:
		return a.keep(task)
	case ha.TaskReplay:
		return a.replayArchive(task)
	case ha.TaskFollow:
		a.follow(task)
	case ha.TaskFence:
		return a.fence(task)
	case ha.TaskPromote:
		a.promote(task)
	case ha.TaskResume:
		a.resume(task)
	case ha.TaskEnforce:
		a.pg.configured = task.Quorum
	case ha.TaskUpgrade:
		return a.upgrade()
	case ha.TaskLink:
		return a.link(task)
	case ha.TaskSwapIn:
		a.swapIn()
	case ha.TaskCheckpoint:
		a.say("runs a checkpoint")
	case ha.TaskTrim:
		if task.Start > a.pg.oldest {
			a.say("trims its WAL before %d", task.Start)
			a.pg.oldest = task.Start
		}
	case ha.TaskStop:
		a.shutDown()
		a.say("shuts down at %s", position(a.pg.wal.End))
		if task.Farewell && a.pg.shutdown == ha.ShutdownAsPrimary {
			a.say("has said farewell")
			a.world.farewells = append(a.world.farewells, a.pg.wal.End)
		}
	default:
		abort("the stories do not know the task %q", task.Kind)
	}
	return ha.Outcome{}
}

func (m *member) replaceFiles(next files) {
	m.pg.stop(ha.ShutdownCrashed)
	m.pg.files = next
}

func (a *agent) initialize() {
	w := a.world
	if a.spec.Standby || w.fromSource || w.store.record.Standby {
		a.copySource()
		return
	}
	a.say("runs initdb")
	a.replaceFiles(files{
		systemID:    fmt.Sprint(w.random()),
		halfWritten: true,
		span:        span{wal: ha.History{End: ha.Position{Timeline: 1, LSN: commitSize}}},
		shutdown:    ha.ShutdownAsPrimary,
	})
}

func (a *agent) clone(task ha.Task) {
	from := &a.world.member(task.From).pg
	if a.spec.Arbiter {
		a.say("starts empty, at %d in %s's WAL", task.Start, task.From)
		a.replaceFiles(files{systemID: from.systemID, span: span{upTo(from.wal, task.Start), task.Start}})
		return
	}
	a.keepSpooling(task)
	a.say("clones %s", task.From)
	a.copyFrom(from)
}

func (a *agent) rewind(task ha.Task) {
	if task.From == ha.Source {
		a.rewindToSource()
		return
	}
	a.requireWholeData("rewinds")
	from := &a.world.member(task.From).pg
	a.keepSpooling(task)
	a.say("rewinds to %s, where it left %s's history", position(a.pg.wal.Common(from.wal)), task.From)
	a.copyFrom(from)
}

// copyFrom leaves a copy that has no WAL until it gets the spool's.
func (a *agent) copyFrom(from *server) {
	a.replaceFiles(files{
		systemID:     from.systemID,
		halfWritten:  true,
		replayed:     a.spool.oldest,
		consistentAt: from.wal.End.LSN,
	})
}

// keepSpooling begins a spool unless this identity has one, and has it stream.
func (a *agent) keepSpooling(task ha.Task) {
	if a.spool == nil || a.spool.self != task.Self {
		from := &a.world.member(task.From).pg
		a.spool = &spool{span: span{upTo(from.wal, task.Start), task.Start}, stream: stream{self: task.Self}}
		a.say("spools %s's WAL from %d", task.From, task.Start)
	}
	a.spool.upstream = ha.Upstream{Term: task.Term, Name: task.From}
}

// fenceSpool stops the spool, and finds none if it is of an earlier identity.
func (a *agent) fenceSpool(task ha.Task) ha.Outcome {
	a.pg.stop(ha.ShutdownCrashed)
	if a.spool == nil || a.spool.self != task.Self {
		a.spool = nil
		return ha.Outcome{Result: ha.ResultDamaged}
	}
	a.say("fences its spool at %s", position(a.spool.wal.End))
	return ha.Outcome{History: a.spool.wal}
}

func (a *agent) requireWholeData(action string) {
	if a.pg.halfWritten || a.pg.systemID == "" && !a.spec.Arbiter {
		abort("%s %s data that is missing or half written", a.name, action)
	}
}

func (a *agent) follow(task ha.Task) {
	pg := &a.pg
	if pg.role != ha.RoleStandby && pg.role != ha.RoleStarting {
		a.requireWholeData("starts on")
		pg.start(ha.RoleStarting)
	}
	pg.self = task.Self
	pg.streaming = false
	pg.standIn = task.StandIn
	if task.From == "" {
		a.say("starts as a standby of nobody")
		pg.upstream = ha.Upstream{}
		return
	}
	pg.upstream = ha.Upstream{Term: task.Term, Name: task.From}
	switch {
	case pg.upstream == pg.lastFollowed:
	case task.StandIn:
		a.say("follows %s, with its agent standing in", task.From)
	default:
		a.say("follows %s", task.From)
	}
	pg.lastFollowed = pg.upstream
}

func (a *agent) fence(task ha.Task) ha.Outcome {
	pg := &a.pg
	a.stopAgentsReceiver()
	if task.OfSpool {
		return a.fenceSpool(task)
	}
	if a.spool != nil && !pg.halfWritten {
		pg.span = a.spool.span
		a.spool = nil
	}
	leader := ha.Upstream{Term: task.Term, Name: a.machine.Status().Record.Leader.Name}
	reconnects := leader.Name != "" && pg.lastFollowed == leader && !pg.streaming
	switch {
	case pg.role == ha.RolePrimary && task.Grace > 0:
		a.shutDown()
		a.say("shuts down at %s", position(pg.wal.End))
		return ha.Outcome{History: pg.wal}
	case pg.role == ha.RolePrimary || a.holds(activityPostgres):
		pg.stop(ha.ShutdownCrashed)
	default:
		pg.upstream = ha.Upstream{}
		pg.streaming = false
	}
	if pg.damaged {
		a.say("fences, and finds its WAL damaged")
		return ha.Outcome{Result: ha.ResultDamaged}
	}
	if !reconnects {
		a.say("fences at %s", position(pg.wal.End))
	}
	return ha.Outcome{History: pg.wal}
}

func (a *agent) promote(task ha.Task) {
	a.endQuery()
	a.pg.fork(task.Timeline)
	a.say("is promoted to timeline %d", task.Timeline)
	a.openPrimary(task)
}

// resume shows readers the commits that were waiting, so that clients may rely on them.
func (a *agent) resume(task ha.Task) {
	a.requireWholeData("starts on")
	a.say("starts as the primary")
	for _, commit := range a.pg.unacknowledged {
		a.say("shows %s to readers", position(commit))
		a.world.acknowledged = append(a.world.acknowledged, commit)
	}
	a.pg.unacknowledged = nil
	a.openPrimary(task)
}

func (a *agent) openPrimary(task ha.Task) {
	a.pg.start(ha.RolePrimary)
	a.pg.configured, a.pg.inForce = task.Quorum, task.Quorum
	a.pg.deadline = task.Deadline
	a.confirm(task.Confirmation)
	a.world.noteOpened(a.member, task.Term)
}
