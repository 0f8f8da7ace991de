package postgres

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// observation holds the facts from which a View is made. Its methods do no I/O and are
// given the time. Server.mutex guards it.
type observation struct {
	// known is false until the supervisor has been asked for the first time.
	known   bool
	process supervisor.State
	// stopping is set from a request to stop until the next start. An exit in that time is no failure.
	stopping bool
	// exiting is set once the supervisor itself has been told to end.
	exiting bool

	data dataDirectory
	// oldestWAL is where the WAL on this member's disk begins.
	oldestWAL ha.LSN
	// onDisk is where a fence or the agent's own writing has last left its end.
	onDisk ha.Position
	// controlAtStart is when the control file had last been written as the postmaster was started.
	controlAtStart time.Time
	// startedFor is the newest timeline that a standby could know of at its start. It is zero if another
	// agent has started it.
	startedFor ha.Timeline
	// replaying is the start of the segment to which a server that takes no connections has come.
	replaying ha.Position
	pace      replayPace
	crowding  crowding
	// commitsHeld is set while commits wait that should wait for nobody.
	commitsHeld bool
	lastAlive   ha.Instant

	// generation rises whenever the postmaster or its upstream changes. The result of a
	// query that was sent in an earlier generation is thrown away.
	generation uint64
	sample     sqlSample
	timeline   ha.Timeline
	// clonable is set once this primary has the role that standbys log in as.
	clonable bool
	// relays is the same for a standby, and siteSlots is as in ha.Postgres.
	relays    bool
	siteSlots map[string]ha.LSN
	farewell  farewellWatch

	// hurryUntil is the end of a time in which samples are taken quickly.
	hurryUntil ha.Instant
	// upstreamTerm is that of the newest leader that this standby has been given. waitingSince
	// is when that was, or when the standby last streamed, whichever is later.
	upstreamTerm ha.Term
	waitingSince ha.Instant
}

// dataDirectory is what the files say, whether or not PostgreSQL runs.
type dataDirectory struct {
	blank   bool
	major   int
	control wal.Control
	// written is when the control file last changed.
	written    time.Time
	consistent bool
}

// sqlSample is what the running server said of itself at one time.
type sqlSample struct {
	// at is zero until the present postmaster has answered.
	at      ha.Instant
	primary bool
	version int
	// timeline is zero for a standby without a WAL receiver.
	timeline      ha.Timeline
	end, replayed ha.LSN
	replayedAt    pgtype.Timestamptz
	replayPaused  bool
	reloadedAt    time.Time
	// outgrown names the settings for whose sake replay has paused itself.
	outgrown []string
	// receiver is the process id of a WAL receiver that streams.
	receiver   int
	streaming  bool
	senders    []ha.Sender
	senderPIDs []int
	links      map[ha.Member]link
	lag        map[string]int64
	flushTimes map[string]time.Duration
	// clientAt is zero unless no standby replies.
	clientAt ha.Instant
}

// link is what a primary's samples have shown of one standby.
type link struct {
	sender ha.Sender
	row    senderRow
	// seenAt is that of the last sample with its row.
	seenAt  ha.Instant
	flushes flushTimes
	// measuredAt is when the last of those was added.
	measuredAt ha.Instant
}

const (
	// reconnectTime is how long a standby counts as connected after its sender has gone. It
	// connects anew when its PostgreSQL takes over from its agent.
	reconnectTime = 400 * time.Millisecond
	// flushMemory is how long a measurement of a standby's disk counts when no other follows.
	flushMemory = time.Minute
)

// foundWAL notes where the WAL of a server that is no primary ends.
func (o *observation) foundWAL(end ha.Position) {
	o.onDisk = end
	o.timeline = end.Timeline
}

func (o *observation) stopRequested() { o.stopping = true }
func (o *observation) exitRequested() { o.exiting = true }

func (o *observation) startRequested() {
	o.stopping = false
	o.controlAtStart = o.data.written
}

// role is empty until the supervisor has been asked.
func (o *observation) role(assigned assignedRole) ha.Role {
	switch {
	case !o.known:
		return ""
	case o.process.PID == 0:
		return ha.RoleStopped
	case o.sample.primary:
		return ha.RolePrimary
	case assigned.Primary:
		return ha.RolePromoting
	case o.sample.at == 0:
		return ha.RoleStarting
	}
	return ha.RoleStandby
}

// replayed gives how far replay is known to have come, or where it would begin.
func (o *observation) replayed() ha.LSN {
	if o.sample.at != 0 && !o.sample.primary {
		return o.sample.replayed
	}
	return cmp.Or(o.replaying.LSN, o.data.control.Redo)
}

// hasBegunReplay goes by the control file, which a server writes once it has chosen its timeline.
func (o *observation) hasBegunReplay() bool { return !o.data.written.Equal(o.controlAtStart) }

// course says whether a standby's replay heads for the timeline on which its WAL ends.
type course int

const (
	// courseUnknown is that of a server that may not have heard of the timeline.
	courseUnknown course = iota
	// courseUnset is that of a server that is starting, and will find the timeline.
	courseUnset
	courseSet
)

func (o *observation) course(held ha.History) course {
	var lastFork ha.LSN
	if count := len(held.Forks); count > 0 {
		lastFork = held.Forks[count-1].LSN
	}
	startedForIt := o.startedFor == held.End.Timeline
	switch {
	case startedForIt && o.sample.at == 0 && !o.hasBegunReplay():
		return courseUnset
	case startedForIt, o.replayed() > lastFork, o.replaying.Timeline == held.End.Timeline:
		return courseSet
	}
	return courseUnknown
}

// servesAsPrimary is false from the moment at which a stop is asked for.
func (o *observation) servesAsPrimary() bool {
	return o.sample.primary && !o.stopping
}

// processChange is what a state of the supervisor means for the postmaster that was known.
type processChange struct {
	// replaced is set if a postmaster has started or ended.
	replaced bool
	// exited is set if one ended though nobody had asked it to stop, and startFailed if it had never answered.
	exited, startFailed bool
}

// takeProcess takes the states of the supervisor in whatever order they arrive.
func (o *observation) takeProcess(state supervisor.State) (change processChange) {
	if !state.After(o.process) {
		return change
	}
	change.replaced = state.PID != o.process.PID || state.StartedAt != o.process.StartedAt
	if change.replaced {
		change.exited = o.process.PID != 0 && !o.stopping
		change.startFailed = change.exited && o.sample.at == 0
		o.generation++
		o.sample = sqlSample{}
		o.clonable = false
		o.siteSlots = nil
		o.replaying = ha.Position{}
	}
	o.process = state
	o.known = true
	return change
}

// sampleChange is how a sample differs from the one before it.
type sampleChange struct {
	// newRole is set for a postmaster's first answer, and for its first as a primary.
	newRole bool
	// reloaded is set if the server has read its configuration again.
	reloaded bool
}

// takeSample takes the result of queries that were sent in the given generation.
func (o *observation) takeSample(next sqlSample, generation uint64) sampleChange {
	if generation != o.generation || next.at < o.sample.at {
		return sampleChange{}
	}
	change := sampleChange{
		newRole:  o.sample.at == 0 || o.sample.primary != next.primary,
		reloaded: !next.reloadedAt.Equal(o.sample.reloadedAt),
	}
	if next.streaming {
		o.waitingSince = next.at
	}
	o.pace.note(&o.sample, &next)
	if next.primary {
		o.onDisk = ha.Position{}
		o.farewell = farewellWatch{}
	}
	o.sample = next
	o.timeline = cmp.Or(next.timeline, o.timeline, o.data.control.Checkpoint.Timeline)
	return change
}

// takeWork takes what the processes of a standby showed in the given generation.
func (o *observation) takeWork(work supervisor.Work, generation uint64) {
	if generation != o.generation || o.sample.at != 0 {
		return
	}
	if segment, ok := wal.ParseSegmentName(work.Replaying, o.data.control.SegmentSize); ok {
		o.replaying = segment
	}
	o.sample.streaming = work.Received != 0
	o.onDisk.LSN = max(o.onDisk.LSN, work.Received)
}

// upstreamAssigned forgets a WAL receiver that streams from the previous upstream.
func (o *observation) upstreamAssigned(previous, next ha.Upstream, now ha.Instant) {
	if next != previous {
		o.generation++
		o.sample.receiver = 0
		o.sample.streaming = false
	}
	if next.Term > o.upstreamTerm {
		o.upstreamTerm = next.Term
		o.waitingSince = now
	}
}

// retryInterval gives wal_retrieve_retry_interval. It is short, since a commit may be waiting
// for this standby. It grows when the leader stays away, which would otherwise flood the log.
func (o *observation) retryInterval(now ha.Instant) string {
	if o.upstreamTerm != 0 && now.Sub(o.waitingSince) > 10*time.Second {
		return "500ms"
	}
	return "10ms"
}

// hurryTime is how long samples come quickly once a change is expected.
const hurryTime = time.Second

// samplePause gives the time until the next sample. In a hurry it grows from 4 ms to about 50 ms.
func (o *observation) samplePause(heartbeat time.Duration, now ha.Instant) time.Duration {
	left := o.hurryUntil.Sub(now)
	if left <= 0 {
		return heartbeat
	}
	return min(heartbeat, 4*time.Millisecond+(hurryTime-left)/20)
}

// senderRow is a row of pg_stat_replication.
type senderRow struct {
	PID               int
	Application       string
	CaughtUp          bool
	Flushed, Replayed ha.LSN
	// ReplyTime is by the standby's clock, so only a change in it means anything.
	ReplyTime time.Time
	// FlushMicros is how much longer recent WAL took to be flushed than written. It is zero on an idle primary.
	FlushMicros int64
}

// addSenders keeps the rows that belong to peers.
func (s *sqlSample) addSenders(rows []senderRow, peers map[string]Peer, previous *sqlSample) {
	s.links = map[ha.Member]link{}
	for member, old := range previous.links {
		if s.at.Sub(old.seenAt) < reconnectTime {
			s.links[member] = old
		}
	}
	for _, row := range rows {
		for name := range peers {
			volume, found := strings.CutPrefix(row.Application, shortName(name)+"_")
			if !found || strings.Contains(volume, "_") {
				continue
			}
			member := ha.Member{Name: name, Volume: volume}
			s.links[member] = previous.links[member].with(member, row, s.at)
			s.senderPIDs = append(s.senderPIDs, row.PID)
		}
	}

	s.lag = map[string]int64{}
	s.flushTimes = map[string]time.Duration{}
	byName := func(a, b ha.Member) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Volume, b.Volume)) }
	for _, member := range slices.SortedFunc(maps.Keys(s.links), byName) {
		link := s.links[member]
		s.senders = append(s.senders, link.sender)
		s.lag[member.Name] = max(0, int64(s.end-link.row.Replayed))
		if s.at.Sub(link.measuredAt) < flushMemory {
			s.flushTimes[member.Name] = link.flushes.typical()
		}
	}
}

// with gives the link after a sample.
func (l link) with(member ha.Member, row senderRow, at ha.Instant) link {
	replied := at
	if l.row.ReplyTime.Equal(row.ReplyTime) {
		replied = l.sender.Replied
	}
	if row.FlushMicros > 0 && row.FlushMicros != l.row.FlushMicros {
		l.flushes = l.flushes.with(time.Duration(row.FlushMicros) * time.Microsecond)
		l.measuredAt = at
	}
	l.sender = ha.Sender{Member: member, CaughtUp: row.CaughtUp, Flushed: row.Flushed, Replied: replied}
	l.row = row
	l.seenAt = at
	return l
}

// anyReplied reports whether some standby has been heard within the time that an idle one may take.
func (s *sqlSample) anyReplied() bool {
	return slices.ContainsFunc(s.senders, func(sender ha.Sender) bool {
		return s.at.Sub(sender.Replied) < 3*ha.ReplyInterval/2
	})
}
