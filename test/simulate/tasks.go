package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// job is a task under way. Each of its steps may be the last, if the task is
// cancelled or the agent dies.
type job struct {
	*node
	ha.Task
	owner *agent
	ended bool
}

var jobs = map[ha.TaskKind]func(*job){
	ha.TaskInit:       (*job).initialize,
	ha.TaskRestore:    (*job).restoreData,
	ha.TaskClone:      (*job).copy,
	ha.TaskRecover:    (*job).copy,
	ha.TaskRewind:     (*job).copy,
	ha.TaskKeep:       (*job).keep,
	ha.TaskFollow:     (*job).follow,
	ha.TaskCatchUp:    (*job).catchUp,
	ha.TaskFence:      (*job).fence,
	ha.TaskPromote:    (*job).promote,
	ha.TaskResume:     (*job).resume,
	ha.TaskEnforce:    (*job).enforce,
	ha.TaskCheckpoint: (*job).succeed,
	ha.TaskTrim:       (*job).trim,
	ha.TaskStop:       (*job).stop,
}

func (a *agent) do(task ha.Task) {
	j := &job{node: a.node, Task: task, owner: a}
	a.job = j
	j.then(j.diskLatency(5*time.Millisecond), func() {
		staysFenced := task.Kind == ha.TaskStop || task.Kind == ha.TaskFollow && task.From == ""
		a.fenced = a.fenced && staysFenced
		jobs[task.Kind](j)
		a.seeProcess()
	})
}

func (j *job) then(delay time.Duration, step func()) {
	j.owner.after(delay, func() {
		if !j.ended {
			step()
		}
	})
}

func (j *job) cancel() { j.then(j.upTo(50*time.Millisecond), j.fail) }

func (j *job) end(outcome ha.Outcome) {
	j.ended = true
	if j.story != nil {
		j.tell("%s: %s %s ends with result %d at %s", j.name, j.Kind, j.From, outcome.Result, j.data.wal.End)
	}
	j.owner.machine.TaskDone(j.now, outcome, j.owner.observe())
	j.nudge()
}

func (j *job) succeed() { j.end(ha.Outcome{}) }
func (j *job) fail()    { j.end(ha.Outcome{Result: ha.ResultFailed}) }

func (j *job) follow() {
	j.becomeStandby(j.From)
	j.succeed()
}

// catchUp takes whole segments of what the leader has acknowledged, as its archive has them.
func (j *job) catchUp() {
	j.becomeStandby("")
	leader := j.named(j.From)
	if leader.pg.role != ha.RolePrimary || leader.pg.term != j.Term || j.oneIn(4) {
		j.then(j.latency(time.Second), j.fail)
		return
	}
	archived := directory{wal: leader.data.upTo(segmentStart(min(leader.pg.acknowledged, leader.data.flushed)))}
	var lay func()
	lay = func() {
		next := segmentStart(j.data.wal.End.LSN) + 4*segmentSize
		switch {
		case j.data.wal.End.LSN >= archived.wal.End.LSN:
			j.succeed()
		case j.diskFull() || j.pg.role == ha.RoleStopped:
			j.fail()
		default:
			j.count(walFromArchive, true)
			j.data.wal = archived.upTo(min(next, archived.wal.End.LSN))
			j.data.restored = false
			j.data.flush()
			j.then(j.diskLatency(50*time.Millisecond), lay)
		}
	}
	j.then(j.latency(100*time.Millisecond), lay)
}

func (j *job) becomeStandby(of string) {
	if j.spool != nil {
		j.violate("%s starts on a copy that has not been given its WAL", j.name)
	}
	if !j.pg.recovering() {
		j.stopPostgres(ha.ShutdownCrashed)
		j.startPostgres(ha.RoleStarting, ha.Never)
		j.later(j.diskLatency(200*time.Millisecond), j.beginReplay)
	}
	var upstream ha.Upstream
	if of != "" {
		upstream = ha.Upstream{Term: j.Term, Name: of}
	}
	j.setUpstream(upstream)
	j.pg.self = j.Self
	j.pg.standIn = j.StandIn
	j.owner.seeProcess()
}

func (n *node) beginReplay() {
	if n.pg.role == ha.RoleStarting && n.recover() {
		n.pg.started = true
		n.openIfConsistent()
	}
}

func (j *job) fence() {
	if j.OfSpool {
		j.fenceSpool()
		return
	}
	if j.spool != nil {
		if j.spool.self == j.Self && !j.data.spoiled && j.volume.Data != ha.DataDirty {
			j.takeSpooledWAL()
		}
		j.spool = nil
	}
	if j.flaw != ReceiverLingers {
		j.stopAgentsReceiver()
	}
	switch pg := &j.pg; {
	case pg.role == ha.RolePrimary && j.Grace > 0 && (j.Grace == ha.WhileItProgresses || !j.oneIn(3)):
		// Otherwise the shutdown checkpoint takes longer than the grace.
		j.shutDown()
	case pg.writes() || j.frozen():
		j.stopPostgres(ha.ShutdownCrashed)
	case j.flaw == ReceiverLingers:
		pg.lingersUntil = j.now.Add(j.upTo(3 * time.Second))
	default:
		j.setUpstream(ha.Upstream{})
	}
	j.then(j.diskLatency(10*time.Millisecond), j.readWAL)
}

// readWAL ends a fence. It finds the last complete record, and makes sure that it is on the disk.
func (j *job) readWAL() {
	data := &j.data
	if data.damaged {
		j.count(damagedFence, true)
		j.end(ha.Outcome{Result: ha.ResultDamaged})
		return
	}
	j.count(unflushedWAL, data.flushed < data.wal.End.LSN)
	j.count(unreplayedWAL, j.pg.recovering() && data.replayed < data.flushed)
	j.count(foreignHistory, data.stray != 0 && data.stray == data.wal.End.Timeline)
	if j.flaw != FenceUnflushed {
		data.flush()
	}
	j.owner.fenced = true
	j.owner.view.oldest = data.oldest
	j.owner.view.timeline = data.wal.End.Timeline
	j.end(ha.Outcome{History: data.wal})
}

// shutDown writes a last record, and sends it to the standbys that can take it.
func (j *job) shutDown() {
	switch {
	case j.frozen() || j.diskFull() || j.pg.role == ha.RolePromoting:
		j.stopPostgres(ha.ShutdownCrashed)
	case j.pg.role == ha.RolePrimary:
		j.data.writeRecord()
		for _, standby := range j.nodes {
			if _, s := standby.intake(); s.streaming && s.upstream.Name == j.name && standby.canReceive() {
				standby.receive(receiveRate)
			}
		}
		j.sendToOtherSite()
		j.stopPostgres(ha.ShutdownAsPrimary)
	default:
		j.stopPostgres(ha.ShutdownAsStandby)
	}
}

func (j *job) stop() {
	j.stopAgentsReceiver()
	if j.Farewell && j.pg.role == ha.RolePrimary {
		j.sayFarewell()
	} else {
		j.shutDown()
	}
	j.then(j.latency(50*time.Millisecond), j.succeed)
}

func (j *job) promote() {
	pg := &j.pg
	if pg.role == ha.RoleStopped {
		j.fail()
		return
	}
	if !j.data.wal.Contains(j.data.consistentAt) {
		j.violate("%s is promoted though its copy is not consistent", j.name)
	}
	pg.role = ha.RolePromoting
	pg.deadline = j.Deadline
	j.setUpstream(ha.Upstream{})
	// A promotion ends the queries that hold replay up, and replays all that is on the disk.
	backlog := (j.data.wal.End.LSN - j.data.replayed) / recordSize
	j.open(time.Duration(backlog)*4*time.Millisecond, func() { j.data.fork(j.Timeline) })
}

func (j *job) resume() {
	if j.pg.role != ha.RoleStopped {
		j.fail()
		return
	}
	j.startPostgres(ha.RolePromoting, j.Deadline)
	j.open(0, func() {})
}

// open makes a primary. That goes ahead whatever becomes of the agent.
func (j *job) open(replay time.Duration, prepare func()) {
	j.confirm(j.Confirmation)
	j.owner.seeProcess()
	j.later(replay+j.diskLatency(60*time.Millisecond), func() {
		if !j.recover() {
			return
		}
		prepare()
		pg := &j.pg
		pg.role = ha.RolePrimary
		pg.term = j.Term
		pg.quorums = []ha.Quorum{j.Quorum}
		pg.acknowledged = j.data.wal.End.LSN
		j.data.consistentAt = ha.Position{}
		j.judge.opened(j.node)
	})
	j.awaitPrimary()
}

func (j *job) awaitPrimary() {
	switch j.owner.view.role() {
	case ha.RolePrimary:
		j.succeed()
	case ha.RoleStopped:
		j.fail()
	default:
		j.then(30*time.Millisecond, j.awaitPrimary)
	}
}

func (j *job) enforce() {
	pg := &j.pg
	if pg.role != ha.RolePrimary || j.frozen() {
		j.then(100*time.Millisecond, j.fail)
		return
	}
	pg.quorums = append(pg.quorums, j.Quorum)
	run := pg.run
	proved := j.flaw == QuorumUnproved
	j.later(j.upTo(pick(j.world, 50*time.Millisecond, 2*time.Second)), func() {
		pg.retireQuorumsBefore(j.Quorum)
		proved = true
	})
	var check func()
	check = func() {
		switch {
		case pg.run != run:
			j.fail()
		case proved && !j.frozen() && !j.diskHung():
			j.data.writeRecord()
			j.end(ha.Outcome{Marker: j.data.wal.End.LSN})
		default:
			j.then(100*time.Millisecond, check)
		}
	}
	check()
}

// retireQuorumsBefore is the moment at which every process has taken a quorum up.
func (pg *postgres) retireQuorumsBefore(quorum ha.Quorum) {
	last := len(pg.quorums) - 1
	if pg.quorums[last].Equal(quorum) {
		pg.quorums = pg.quorums[last:]
	} else if at := slices.IndexFunc(pg.quorums, quorum.Equal); at >= 0 {
		pg.quorums = pg.quorums[at:]
	}
}
