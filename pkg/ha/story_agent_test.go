package ha_test

import (
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// member is a host. Its volume and its PostgreSQL outlive its agent.
type member struct {
	world   *world
	name    string
	spec    ha.Spec
	powered bool
	agent   *agent
	volume  ha.Volume
	pg      server
	// snapshot is what "roll back" returns the data directory to.
	snapshot *files
	// copied is what "put on a copy" returns the whole volume to.
	copied *volumeCopy
	// staged is the WAL of the data that lies ready for a restore in place.
	staged ha.History
	// upgraded is the new version's data, which an upgrade has made beside the member's.
	upgraded  *files
	collation string
	lowDisk   bool
	// flushTime is what its disk takes, and replayPaused what a person has done.
	flushTime    time.Duration
	replayPaused bool
	// spool is nil unless the member is being repaired.
	spool *spool

	// held gives the time since when each activity has been held, and waiting what
	// is to happen on its release.
	held    map[activity]ha.Instant
	waiting map[activity][]func()
	failing map[activity]bool
	// losesWrite is set until the next write, which is then kept in lostWrite.
	losesWrite bool
	lostWrite  func()

	started map[ha.TaskKind]int
	// lastReason is the last one that the output has given.
	lastReason string
}

// activity is something that a story can hold up, or make fail. Each kind of task is one too.
type activity string

const (
	activitySave     activity = "save"
	activityRead     activity = "read"
	activityWrite    activity = "write"
	activityReply    activity = "reply"
	activityDeadline activity = "deadline"
	activityDrain    activity = "drain"
	activityArchive  activity = "archive"
	activityReload   activity = "reload"
	activityWAL      activity = "wal"
	activityPostgres activity = "postgres"
	activityReplay   activity = "replay"
	activityQuery    activity = "query"
	activityPort     activity = "port"
	activityDisk     activity = "disk"
)

func endOf(kind ha.TaskKind) activity { return activity("end of " + kind) }

func (m *member) holds(what activity) bool {
	_, held := m.held[what]
	return held
}

// unlessHeld lets something happen at once, or else when the activity is released.
func (m *member) unlessHeld(what activity, event func()) {
	if m.holds(what) {
		m.waiting[what] = append(m.waiting[what], event)
		return
	}
	m.world.soon(event)
}

func (m *member) release(what activity) {
	if !m.holds(what) && !m.failing[what] {
		abort("%s's %s is neither held nor failing", m.name, what)
	}
	m.world.queue = append(m.world.queue, m.waiting[what]...)
	delete(m.held, what)
	delete(m.waiting, what)
	delete(m.failing, what)
}

func (m *member) say(format string, args ...any) {
	m.world.log.add(m.world.now, m.name, fmt.Sprintf(format, args...))
}

// machine is for commands and conditions that need a running agent.
func (m *member) machine() *ha.Machine {
	if m.agent == nil {
		abort("%s's agent is not running", m.name)
	}
	return m.agent.machine
}

// agent is one run of a member's agent. It carries out the plans of the code under test.
type agent struct {
	*member
	machine *ha.Machine
	// version is the store's, as last read or written.
	version uint64
	task    *runningTask

	probing string
	// fenced lets the agent give its WAL to others.
	fenced             bool
	draining, suspects bool
}

func (m *member) start() {
	if m.agent != nil {
		abort("%s's agent is running already", m.name)
	}
	w := m.world
	m.powered = true
	m.agent = &agent{member: m, machine: ha.New(w.now, m.name, m.spec, m.volume, w.random)}
	m.agent.deliver(func() {})
}

// killAgent closes the agent's connections, which the peers that it reaches notice.
func (m *member) killAgent() {
	m.agent = nil
	m.stopAgentsReceiver()
	if m.spec.Arbiter {
		m.pg.stop(ha.ShutdownCrashed)
	}
	for _, other := range m.world.members {
		if peer := other.agent; peer != nil && m.world.reaches(trafficMessages, m, other) {
			peer.deliver(func() { peer.machine.Lose(m.name) })
		}
	}
}

// crash cuts the power, so peers notice only silence.
func (m *member) crash() {
	m.powered = false
	m.killAgent()
	m.pg.stop(ha.ShutdownCrashed)
}

func (a *agent) alive() bool { return a.agent == a }

// deliver tells the machine of an event and lets it decide, unless the agent has died by then.
func (a *agent) deliver(event func()) {
	a.world.soon(func() {
		if a.alive() {
			event()
			a.step()
		}
	})
}

func (a *agent) tick() {
	a.advanceTask()
	a.archive()
	a.probe()
	a.lookAtSource()
	if a.draining && !a.holds(activityDrain) {
		a.machine.Drained()
	}
}

func (a *agent) step() {
	now := a.world.now
	a.machine.Observe(now, a.observe())
	plan := a.machine.Step(now)
	a.noteChanges(plan)
	a.probing = plan.Probe.Member
	if plan.Hasten {
		a.endQuery()
	}
	if plan.Kill && a.pg.role == ha.RolePrimary {
		a.say("kills its primary")
		a.pg.stop(ha.ShutdownCrashed)
	}
	if plan.Cancel && a.task != nil {
		a.task.cancelled = true
	}
	if plan.Task != nil {
		a.task = &runningTask{Task: *plan.Task}
		a.started[plan.Task.Kind]++
	}
	if plan.Read {
		a.read()
	}
	if plan.Swap != nil {
		a.swap(*plan.Swap)
	}
	if plan.Save != nil {
		a.save(*plan.Save)
	}
	if plan.Lease != 0 {
		a.setDeadline(plan.Lease)
	}
	if plan.Confirm != nil {
		a.machine.ConfirmDone(a.confirm(*plan.Confirm))
	}
	if plan.Announce {
		a.announce()
	}
	if plan.Left {
		a.say("has left")
		a.killAgent()
	}
}

func (a *agent) noteChanges(plan ha.Plan) {
	status := a.machine.Status()
	suspects := status.Suspects && !status.Record.Electing()
	if suspects && !a.suspects {
		a.say("suspects %s", status.Record.Leader.Name)
	}
	if plan.Drain && !a.draining {
		a.say("asks poolers to hold their clients")
	}
	a.suspects, a.draining = suspects, plan.Drain
}

func (a *agent) save(volume ha.Volume) {
	a.unlessHeld(activitySave, func() {
		a.deliver(func() {
			ok := !a.failing[activitySave]
			if ok {
				a.noteSaved(volume)
				a.volume = volume
			}
			a.machine.SaveDone(a.world.now, ok)
		})
	})
}

func (a *agent) noteSaved(next ha.Volume) {
	identity := a.world.log.identity(ha.Member{Name: a.name, Volume: next.ID})
	switch {
	case next.ID != a.volume.ID && identity != a.name:
		a.say("becomes %s, with %s data", identity, next.Data)
	case next.Data != a.volume.Data && next.Data != ha.DataEmpty:
		a.say("marks its data %s", next.Data)
	}
}

func (a *agent) setDeadline(deadline ha.Instant) {
	a.deliver(func() {
		ok := a.pg.role != ha.RoleStopped && !a.failing[activityDeadline]
		if ok && (a.pg.deadline == ha.Never) != (deadline == ha.Never) {
			if deadline == ha.Never {
				a.say("lifts its deadline")
			} else {
				a.say("arms a deadline")
			}
		}
		if ok {
			a.pg.deadline = deadline
		}
		a.machine.LeaseDone(a.world.now, ok)
	})
}

func (a *agent) announce() {
	w := a.world
	for _, other := range w.members {
		peer := other.agent
		if peer == nil || peer == a || !w.reaches(trafficMessages, a.member, other) {
			continue
		}
		message := a.machine.Message(other.name)
		peer.deliver(func() { peer.machine.Hear(w.now, &message) })
	}
}

func (a *agent) probe() {
	if a.probing == "" {
		return
	}
	w := a.world
	target := w.member(a.probing)
	if !w.reaches(trafficOther, a.member, target) || target.holds(activityPostgres) || target.holds(activityPort) {
		return
	}
	answer := ha.ProbeRefused
	switch target.pg.role {
	case ha.RolePrimary:
		answer = ha.ProbePrimary
		target.pg.probes[a.machine.Status().Member] = w.now
	case ha.RoleStandby:
		answer = ha.ProbeStandby
	}
	a.machine.Probed(w.now, target.name, answer)
}

// endQuery ends one that holds up replay.
func (a *agent) endQuery() {
	if a.holds(activityQuery) {
		a.say("ends the query that holds up its replay")
		a.release(activityQuery)
	}
}

func (a *agent) archive() {
	work := a.machine.Archival()
	if !work.Pending() {
		return
	}
	term := a.machine.Status().Record.Term
	if a.failing[activityArchive] {
		a.say("fails to archive")
		a.machine.Archived(term, work.End, "the storage is down")
		return
	}
	a.say("archives up to %s", position(work.End))
	a.world.archived = append(a.world.archived, upTo(a.pg.wal, work.End.LSN))
	a.machine.Archived(term, work.End, "")
}
