package simulate

import (
	"slices"
	"strconv"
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

func (a *agent) do(task ha.Task) {
	j := &job{node: a.node, Task: task, owner: a}
	a.cancel = func() { j.then(j.upTo(50*time.Millisecond), func() { j.end(ha.Outcome{Result: ha.ResultFailed}) }) }
	j.then(j.diskLatency(5*time.Millisecond), map[ha.TaskKind]func(){
		ha.TaskInit: j.initialize, ha.TaskClone: j.copy, ha.TaskRewind: j.copy, ha.TaskFollow: j.follow, ha.TaskFence: j.fence,
		ha.TaskPromote: j.promote, ha.TaskResume: j.resume, ha.TaskEnforce: j.enforce, ha.TaskCheckpoint: j.succeed, ha.TaskStop: j.stop, ha.TaskRestore: j.restoreData,
		ha.TaskTrim: j.trim, ha.TaskMeasure: j.measure,
	}[task.Kind])
}

func (j *job) then(delay time.Duration, step func()) {
	j.owner.after(delay, func() {
		if !j.ended {
			step()
		}
	})
}

func (j *job) end(outcome ha.Outcome) {
	j.ended = true
	j.tell("%s: %s %s ends with result %d at %s", j.name, j.Kind, j.From, outcome.Result, j.pg.wal.End)
	j.owner.machine.TaskDone(j.now, outcome, j.observe())
}

func (j *job) succeed() { j.end(ha.Outcome{}) }
func (j *job) fail()    { j.end(ha.Outcome{Result: ha.ResultFailed}) }

func (j *job) initialize() {
	j.judge.erasing(j.node, nil)
	j.pg.systemID, j.pg.spoiled = strconv.FormatUint(j.random.Uint64(), 10), true
	j.then(j.upTo(500*time.Millisecond), func() {
		j.pg.spoiled, j.pg.shutdown, j.pg.wal = false, ha.ShutdownAsPrimary, ha.History{End: ha.Position{Timeline: 1, LSN: 16}}
		if j.copied {
			j.pg.systemID, j.pg.shutdown = sourceID, ha.ShutdownAsStandby
			j.comesAndGoes = j.comesAndGoes || j.replaced
		}
		j.succeed()
	})
}

func (j *job) copy() {
	source := j.named(j.From)
	serves := func() bool {
		return j.linked(j.node, source) && source.pg.role == ha.RolePrimary && source.pg.wal.End.Timeline == j.Timeline
	}
	if !serves() {
		j.end(ha.Outcome{Result: ha.ResultUntouched})
		return
	}
	if j.arbiter() {
		j.startOver(source)
		return
	}
	if j.Kind == ha.TaskRewind && j.pg.spoiled {
		j.violate("%s rewinds data that is half written", j.name)
	}
	j.judge.erasing(j.node, source)
	j.stopPostgres(ha.ShutdownCrashed)
	j.pg.systemID, j.pg.spoiled, j.pg.wal = source.pg.systemID, true, ha.History{}
	j.then(j.upTo(700*time.Millisecond), func() {
		if !serves() {
			j.fail()
			return
		}
		j.pg.spoiled, j.pg.shutdown, j.pg.wal = false, ha.ShutdownCrashed, source.pg.wal
		j.succeed()
	})
}

func (j *job) follow() {
	if j.pg.role != ha.RoleStandby && j.pg.role != ha.RoleStarting {
		j.stopPostgres(ha.ShutdownCrashed)
		j.startPostgres(ha.RoleStarting, ha.Never)
		j.later(j.latency(200*time.Millisecond), func() {
			if j.pg.role == ha.RoleStarting {
				j.pg.role = ha.RoleStandby
			}
		})
	}
	j.pg.upstream, j.pg.self, j.pg.streaming, j.pg.linger = ha.Upstream{}, j.Self, false, 0
	if j.From != "" {
		j.pg.upstream = ha.Upstream{Term: j.Term, Name: j.From}
	}
	j.succeed()
}

func (j *job) fence() {
	switch pg := &j.pg; {
	case pg.role == ha.RolePrimary && j.Grace > 0:
		j.shutDown()
	case pg.role == ha.RolePrimary || pg.role == ha.RolePromoting || j.frozen():
		j.stopPostgres(ha.ShutdownCrashed)
	case j.flaw == ReceiverLingers:
		pg.linger = j.now.Add(j.upTo(3 * time.Second))
	default:
		pg.upstream, pg.streaming = ha.Upstream{}, false
	}
	j.then(j.latency(10*time.Millisecond), func() { j.end(ha.Outcome{History: j.pg.wal}) })
}

func (j *job) measure() { j.end(ha.Outcome{History: j.pg.wal}) }

// shutDown writes a last record, and sends it to the standbys that can take it.
func (j *job) shutDown() {
	switch {
	case j.frozen() || j.pg.role == ha.RolePromoting:
		j.stopPostgres(ha.ShutdownCrashed)
	case j.pg.role == ha.RolePrimary:
		j.pg.wal.End.LSN += 16
		for _, standby := range j.nodes {
			if standby.pg.upstream.Name == j.name {
				standby.receive(true)
			}
		}
		j.stopPostgres(ha.ShutdownAsPrimary)
	default:
		j.stopPostgres(ha.ShutdownAsStandby)
	}
}

func (j *job) stop() {
	j.shutDown()
	j.then(j.latency(50*time.Millisecond), j.succeed)
}

func (j *job) promote() {
	pg := &j.pg
	if pg.role == ha.RoleStopped {
		j.fail()
		return
	}
	pg.role, pg.deadline, pg.upstream = ha.RolePromoting, j.Deadline, ha.Upstream{}
	j.confirm(j.Confirmation)
	j.open(func() {
		pg.wal = ha.History{Forks: append(slices.Clone(pg.wal.Forks), pg.wal.End), End: ha.Position{Timeline: j.Timeline, LSN: pg.wal.End.LSN + 16}}
	})
}

func (j *job) resume() {
	if j.pg.role != ha.RoleStopped {
		j.fail()
		return
	}
	j.startPostgres(ha.RolePromoting, j.Deadline)
	j.confirm(j.Confirmation)
	j.open(func() {})
}

// open makes a primary. That goes ahead whatever becomes of the agent.
func (j *job) open(prepare func()) {
	j.later(j.latency(60*time.Millisecond), func() {
		prepare()
		pg := &j.pg
		pg.role, pg.term, pg.quorums, pg.acknowledged = ha.RolePrimary, j.Term, []ha.Quorum{j.Quorum}, pg.wal.End.LSN
		j.judge.opened(j.node)
	})
	var check func()
	check = func() {
		switch j.pg.role {
		case ha.RolePrimary:
			j.succeed()
		case ha.RolePromoting:
			j.then(30*time.Millisecond, check)
		default:
			j.fail()
		}
	}
	check()
}

func (j *job) enforce() {
	pg := &j.pg
	if pg.role != ha.RolePrimary || j.frozen() {
		j.then(100*time.Millisecond, j.fail)
		return
	}
	pg.quorums = append(pg.quorums, j.Quorum)
	run, proved := pg.run, j.flaw == QuorumUnproved
	j.later(j.upTo([]time.Duration{50 * time.Millisecond, 2 * time.Second}[j.random.IntN(2)]), func() {
		if at := slices.IndexFunc(pg.quorums, j.Quorum.Equal); at >= 0 {
			pg.quorums = pg.quorums[at:]
		}
		if pg.quorums[len(pg.quorums)-1].Equal(j.Quorum) {
			pg.quorums = pg.quorums[len(pg.quorums)-1:]
		}
		proved = true
	})
	var check func()
	check = func() {
		switch {
		case pg.run != run:
			j.fail()
		case proved && !j.frozen():
			pg.wal.End.LSN += 16
			j.end(ha.Outcome{Marker: pg.wal.End.LSN})
		default:
			j.then(100*time.Millisecond, check)
		}
	}
	check()
}
