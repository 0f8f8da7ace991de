package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// These are as in internal/postgres.
const (
	lookInterval   = failureTimeout / 8
	upkeepInterval = 5 * time.Second
)

// believedReplayRate is lower than the true one, so that the model's small backlogs matter.
const believedReplayRate = 20 * recordSize

// view is what an agent knows of its server. As in internal/postgres, it is put together
// from sources that each lag in their own way: the supervisor, a query, and the disk.
type view struct {
	// run and running are what the supervisor has last said of the postmaster.
	run     int
	running bool
	// primary says that the agent has asked for one, which it may not be yet.
	primary  bool
	upstream ha.Upstream

	answer answer
	// timeline stays as it is while no WAL arrives.
	timeline ha.Timeline
	lookAt   ha.Instant
	// late is an answer that is on its way until lateUntil.
	late      *answer
	lateUntil ha.Instant

	oldest   ha.LSN
	upkeepAt ha.Instant
	// stalledSince is when a probe of the primary's health began that has not returned.
	stalledSince ha.Instant
}

// answer is the result of one look through SQL.
type answer struct {
	at            ha.Instant
	primary       bool
	streaming     bool
	end, replayed ha.LSN
	// timeline is zero on a standby that has no WAL receiver.
	timeline ha.Timeline
	senders  []sender
	// seenSenders are the senders as the machine is told of them.
	seenSenders []ha.Sender
}

func (a *agent) observe() ha.Postgres {
	n, v := a.node, &a.view
	n.enforceDeadline()
	if n.arbiter() {
		return n.observeArbiter()
	}
	if v.run != n.pg.run && (n.now >= n.pg.noticedAt || !v.running) {
		a.seeProcess()
	}
	a.look()

	seen := ha.Postgres{
		Blank:     n.data.systemID == "",
		SystemID:  n.data.systemID,
		Shutdown:  n.data.shutdown,
		Role:      v.role(),
		OldestWAL: v.oldest,
		LowDisk:   n.diskLow(),
		Stalled:   a.stalled(),
		Room:      spoolRoom,
		Replay:    ha.Replay{At: segmentStart(n.data.replayed), Rate: believedReplayRate},
		Replaying: v.running && n.pg.started,
		Relays:    n.pair != nil,
		Farewell:  n.farewell(),
	}
	if v.running {
		seen.Upstream = v.upstream
		seen.Streaming = v.answer.streaming
	}
	if v.answer.at != 0 {
		seen.Answered = v.answer.at
		seen.End = ha.Position{Timeline: v.timeline, LSN: v.answer.end}
		seen.Replay.At = v.answer.replayed
	}
	if v.running && n.pg.standIn {
		// What the agent does itself, it knows at once.
		seen.StandsIn = true
		seen.Streaming = n.pg.streaming
		seen.End = n.data.upTo(n.data.flushed).End
	}
	n.observeSpool(&seen)
	if v.answer.primary {
		seen.Senders = v.answer.seenSenders
		seen.Clonable = true
	}
	a.countEffects(&seen)
	return seen
}

func (a *agent) countEffects(seen *ha.Postgres) {
	n := a.node
	n.count(staleRole, seen.Role != ha.RoleStopped && n.pg.role == ha.RoleStopped)
	n.count(staleEnd, seen.Role == ha.RolePrimary && seen.End.LSN < n.data.wal.End.LSN)
	n.count(endInsideRecord, seen.End.LSN%recordSize != 0)
	n.count(stalledPastLease, seen.Stalled > n.spec.LeaseDuration)
	n.count(lowDisk, seen.LowDisk)
	n.count(foreignCluster, seen.SystemID == foreignID)
}

// role lags as the answers do. An agent that has just started takes a primary for one
// that is being promoted, and a standby for one that is starting.
func (v *view) role() ha.Role {
	switch {
	case !v.running:
		return ha.RoleStopped
	case v.answer.primary:
		return ha.RolePrimary
	case v.primary:
		return ha.RolePromoting
	case v.answer.at == 0:
		return ha.RoleStarting
	}
	return ha.RoleStandby
}

// seeProcess takes the supervisor's word on the postmaster, and the role that it was given.
func (a *agent) seeProcess() {
	pg, v := &a.node.pg, &a.view
	if v.run != pg.run {
		v.run = pg.run
		v.running = pg.role != ha.RoleStopped
		v.answer = answer{}
		v.late = nil
	}
	if v.upstream != pg.upstream {
		v.upstream = pg.upstream
		v.answer.streaming = false
		v.late = nil
	}
	v.primary = pg.writes()
}

// look asks the server, if that is due.
func (a *agent) look() {
	n, v := a.node, &a.view
	switch {
	case n.now < v.lateUntil:
	case v.late != nil:
		n.count(lateAnswer, true)
		a.take(*v.late)
		v.late = nil
	case n.now >= v.lookAt && a.getsAnswers():
		a.take(n.query())
	}
}

func (a *agent) getsAnswers() bool {
	n := a.node
	return a.view.run == n.pg.run && n.pg.open() && !n.frozen()
}

// delayAnswer asks the server now, and has the agent read the answer only later.
// The agent gives an answer the time at which it reads it.
func (a *agent) delayAnswer(length time.Duration) bool {
	if a.node.arbiter() || !a.getsAnswers() {
		return false
	}
	late := a.node.query()
	a.view.late = &late
	a.view.lateUntil = a.node.now.Add(length)
	return true
}

// query gives what the server's functions and views show.
func (n *node) query() answer {
	pg, data := &n.pg, &n.data
	if pg.role == ha.RolePrimary {
		end := data.wal.End
		return answer{primary: true, end: end.LSN, timeline: end.Timeline, senders: slices.Clone(pg.senders)}
	}
	// A standby that has just started shows no more than it has replayed.
	result := answer{end: max(pg.received, data.replayed), replayed: data.replayed}
	result.streaming = pg.streaming && !pg.standIn
	if pg.streaming {
		result.timeline = data.wal.End.Timeline
	}
	return result
}

func (a *agent) take(next answer) {
	n, v := a.node, &a.view
	next.at = n.now
	next.seenSenders = make([]ha.Sender, len(next.senders))
	for i, s := range next.senders {
		n.count(catchingUp, !s.CaughtUp)
		// The time in a reply is by the standby's clock, so only its change tells the agent anything.
		next.seenSenders[i] = s.Sender
		next.seenSenders[i].Replied = n.now
		for k, old := range v.answer.senders {
			if old.Member == s.Member && old.Replied == s.Replied {
				next.seenSenders[i].Replied = v.answer.seenSenders[k].Replied
			}
		}
	}
	if n.now >= v.upkeepAt || next.primary != v.answer.primary {
		v.oldest = n.data.oldest
		v.upkeepAt = n.now.Add(upkeepInterval)
	}
	if next.timeline != 0 {
		v.timeline = next.timeline
	} else if v.timeline == 0 {
		v.timeline = n.data.upTo(n.data.replayed).End.Timeline
	}
	v.answer = next
	v.lookAt = n.now.Add(lookInterval)
}

// stalled gives how long a write to the primary's volume, or a new connection to it, has hung.
func (a *agent) stalled() time.Duration {
	n, v := a.node, &a.view
	if !n.diskHung() && !n.frozen() {
		v.stalledSince = 0
	} else if v.stalledSince == 0 && v.running && v.primary {
		v.stalledSince = n.now.Add(n.upTo(n.spec.LeaseDuration / 4))
	}
	if v.stalledSince == 0 {
		return 0
	}
	return max(0, n.now.Sub(v.stalledSince))
}

// nudge makes the agent look at PostgreSQL soon, as it does while it expects a change.
func (n *node) nudge() {
	if a := n.agent; a != nil {
		a.after(n.upTo(5*time.Millisecond), func() { a.view.lookAt = 0 })
	}
}
