package ha_test

import (
	"fmt"
	"slices"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// firstLSN is where the WAL of a story's cluster ends at the beginning.
	firstLSN = 100
	// commitSize is the WAL of one commit. Any other record takes one byte.
	commitSize = 10
	// replayRate is what a standby believes that it replays in a second.
	replayRate = 10 * commitSize
)

// span is the WAL from oldest to the end of wal.
type span struct {
	wal    ha.History
	oldest ha.LSN
}

// stream is a connection to upstream as self.
type stream struct {
	upstream  ha.Upstream
	self      ha.Member
	streaming bool
}

// spool is the WAL that the agent takes while the data is dirty.
type spool struct {
	span
	stream
}

// heldWAL gives the spool's, if there is one.
func (m *member) heldWAL() *span {
	if m.spool != nil {
		return &m.spool.span
	}
	return &m.pg.span
}

// stopAgentsReceiver ends the streams that are not PostgreSQL's own.
func (m *member) stopAgentsReceiver() {
	if m.spool != nil {
		m.spool.stream = stream{self: m.spool.self}
	}
	if m.pg.standIn {
		m.pg.stream = stream{}
		m.pg.standIn = false
	}
}

// files is a data directory.
type files struct {
	systemID    string
	halfWritten bool
	damaged     bool
	shutdown    ha.Shutdown
	span
	replayed ha.LSN
	// consistentAt is how far a rewound copy must replay before it opens.
	consistentAt ha.LSN
	// unacknowledged are commits that wait for standbys, or did when the primary stopped.
	unacknowledged []ha.Position
}

// server is a member's PostgreSQL and its supervisor.
type server struct {
	files
	process
	room ha.LSN
}

// process is what a server forgets when it stops.
type process struct {
	role     ha.Role
	answered ha.Instant
	deadline ha.Instant
	guard    *ha.Guard

	// A standby's stream is taken by its agent if standIn is set.
	stream
	standIn bool
	// lastFollowed keeps a standby's retries out of the output. One that cannot reach its
	// leader fences itself and follows again every few seconds.
	lastFollowed ha.Upstream

	// A primary goes by inForce until it has reloaded its configuration.
	configured, inForce ha.Quorum
	senders             []ha.Sender
	clientAt            ha.Instant
	probes              map[ha.Member]ha.Instant
}

func (s *server) start(role ha.Role) {
	s.process = process{role: role, deadline: ha.Never, probes: map[ha.Member]ha.Instant{}}
	s.shutdown = ha.ShutdownCrashed
}

func (s *server) stop(how ha.Shutdown) {
	if s.role != ha.RoleStopped {
		s.process = process{role: ha.RoleStopped}
		s.shutdown = how
	}
}

func (s *server) open() bool { return s.role == ha.RolePrimary || s.role == ha.RoleStandby }

// fork begins a new timeline where the WAL ends.
func (s *server) fork(timeline ha.Timeline) {
	s.wal = ha.History{
		Forks: append(slices.Clone(s.wal.Forks), s.wal.End),
		End:   ha.Position{Timeline: timeline, LSN: s.wal.End.LSN + 1},
	}
	s.unacknowledged = nil
}

// promoteByHand takes the next timeline, which the record has not reserved.
func (m *member) promoteByHand() {
	m.pg.fork(m.pg.wal.End.Timeline + 1)
	m.pg.start(ha.RolePrimary)
}

// shutDown stops cleanly. A primary writes a last record, and sends it to its standbys.
func (m *member) shutDown() {
	switch {
	case m.holds(activityPostgres):
		m.pg.stop(ha.ShutdownCrashed)
	case m.pg.role == ha.RolePrimary:
		m.pg.wal.End.LSN++
		m.world.replicate()
		m.pg.stop(ha.ShutdownAsPrimary)
	default:
		m.pg.stop(ha.ShutdownAsStandby)
	}
}

func (m *member) observe() ha.Postgres {
	pg, now := &m.pg, m.world.now
	seen := ha.Postgres{
		Blank:             pg.systemID == "",
		SystemID:          pg.systemID,
		Role:              pg.role,
		Shutdown:          pg.shutdown,
		Upstream:          pg.upstream,
		Streaming:         pg.streaming,
		StandsIn:          pg.standIn,
		ClientAt:          pg.clientAt,
		Room:              pg.room,
		Replay:            ha.Replay{At: pg.replayed, Rate: replayRate, Flush: m.flushTime, Paused: m.replayPaused},
		Senders:           slices.Clone(pg.senders),
		Clonable:          pg.role == ha.RolePrimary,
		Relays:            !m.world.source.noHowdah,
		Farewell:          m.farewell(),
		OldestWAL:         pg.oldest,
		LowDisk:           m.lowDisk,
		CollationMismatch: m.collation,
	}
	if !m.holds(activityPostgres) {
		pg.answered = now
	}
	if m.holds(activityDisk) {
		seen.Stalled = now.Sub(m.held[activityDisk])
	}
	if pg.open() {
		seen.Answered = pg.answered
	}
	if pg.open() || pg.standIn || m.spec.Arbiter {
		seen.End = pg.wal.End
	}
	if m.spec.Arbiter && pg.wal.End.LSN <= pg.oldest {
		seen.Replay.At = 0
	}
	if spool := m.spool; spool != nil {
		seen.Upstream, seen.Streaming = spool.upstream, spool.streaming
		seen.End, seen.OldestWAL = spool.wal.End, spool.oldest
	}
	return seen
}

// replay takes no time, unless something holds it up.
func (m *member) replay() {
	heldUp := m.holds(activityReplay) || m.holds(activityQuery) || m.replayPaused
	if m.pg.role != ha.RoleStopped && !heldUp {
		m.pg.replayed = m.pg.wal.End.LSN
	}
}

// tickServer is what PostgreSQL and its supervisor do without the agent.
func (m *member) tickServer() {
	pg, now := &m.pg, m.world.now
	if pg.role == ha.RoleStopped {
		return
	}
	m.replay()
	consistent := pg.replayed >= pg.consistentAt
	if pg.role == ha.RoleStarting && consistent {
		pg.role = ha.RoleStandby
	}
	if !m.holds(activityReload) {
		pg.inForce = pg.configured
	}
	if pg.guard != nil && !m.holds(activityPostgres) {
		pg.guard.Saw(now, pg.sighting())
	}
	switch {
	case now >= pg.deadline:
		m.say("is killed at its deadline")
		pg.stop(ha.ShutdownCrashed)
	case pg.guard != nil && now >= pg.guard.Check(now):
		m.say("is killed by its guard")
		pg.stop(ha.ShutdownCrashed)
	}
}

// confirm starts or renews the guard, and reports whether there is one.
func (m *member) confirm(confirmation ha.Confirmation) bool {
	if m.pg.role == ha.RoleStopped {
		return false
	}
	if m.pg.guard == nil {
		m.pg.guard = ha.NewGuard(m.world.now, confirmation)
	}
	m.pg.guard.Confirm(confirmation)
	return true
}

func (s *server) sighting() ha.Sighting {
	sighting := ha.Sighting{Acks: s.inForce.Acks}
	add := func(from ha.Member, at ha.Instant) {
		sign := ha.Sign{Mark: fmt.Sprint(from, at)}
		if s.inForce.Has(from) {
			sign.Voter = from.Name
		}
		sighting.Signs = append(sighting.Signs, sign)
	}
	for _, sender := range s.senders {
		add(sender.Member, sender.Replied)
	}
	for from, at := range s.probes {
		add(from, at)
	}
	return sighting
}

// replicate lets every standby take WAL, and every primary acknowledge what it can.
func (w *world) replicate() {
	for _, m := range w.members {
		m.receive()
		m.replay()
	}
	for _, m := range w.members {
		if m.pg.role == ha.RolePrimary && !m.holds(activityPostgres) {
			m.acknowledge()
		}
	}
}

func (m *member) receive() {
	pg := &m.pg
	switch {
	case m.spool != nil:
		m.receiveInto(&m.spool.span, &m.spool.stream, true)
	case pg.upstream.Name == ha.Source:
		m.receiveFromSource()
	case pg.standIn:
		m.receiveInto(&pg.span, &pg.stream, true)
	case m.holds(activityPostgres):
	case pg.streaming || pg.replayed >= pg.wal.End.LSN:
		// PostgreSQL starts a receiver only when it has replayed all that it has.
		m.receiveInto(&pg.span, &pg.stream, false)
	}
}

func (m *member) receiveInto(held *span, s *stream, byAgent bool) {
	if s.upstream.Name == "" {
		return
	}
	w := m.world
	from := w.member(s.upstream.Name)
	agentGives := byAgent && from.agent != nil && from.agent.fenced
	postgresGives := from.pg.open() && !from.holds(activityPort)
	s.streaming = w.reaches(trafficWAL, from, m) && (agentGives || postgresGives) && from.canExtend(held.wal.End)
	if !s.streaming || from.holds(activityPostgres) && !agentGives {
		return
	}
	m.takeWAL(held, from.heldWAL().wal)
	if from.pg.role != ha.RolePrimary {
		return
	}
	// A connection that has gone quiet stays on the primary's list, with its last reply.
	reply := ha.Sender{Member: s.self, CaughtUp: true, Flushed: held.wal.End.LSN, Replied: w.now}
	others := slices.DeleteFunc(from.pg.senders, func(s ha.Sender) bool { return s.Member.Name == m.name })
	from.pg.senders = append(others, reply)
}

func (m *member) canExtend(end ha.Position) bool {
	held := m.heldWAL()
	return held.wal.Contains(end) && end.LSN >= held.oldest
}

func (m *member) takeWAL(into *span, from ha.History) {
	switch {
	case m.holds(activityWAL):
	case m.spec.Arbiter:
		into.wal = upTo(from, into.oldest+m.pg.room)
	default:
		into.wal = from
	}
}

// upTo cuts a history off at an offset.
func upTo(history ha.History, end ha.LSN) ha.History {
	for at, fork := range history.Forks {
		if end <= fork.LSN {
			return ha.History{Forks: history.Forks[:at], End: ha.Position{Timeline: fork.Timeline, LSN: end}}
		}
	}
	history.End.LSN = min(history.End.LSN, end)
	return history
}

func (m *member) commit() {
	pg := &m.pg
	if pg.role != ha.RolePrimary {
		abort("%s is no primary", m.name)
	}
	pg.wal.End.LSN += commitSize
	pg.unacknowledged = append(pg.unacknowledged, pg.wal.End)
	m.world.written = append(m.world.written, pg.wal.End)
	m.world.replicate()
	if len(pg.unacknowledged) > 0 {
		m.say("has written %s, which waits for standbys", position(pg.wal.End))
	}
}

func (m *member) acknowledge() {
	w, pg := m.world, &m.pg
	for len(pg.unacknowledged) > 0 {
		commit := pg.unacknowledged[0]
		var holders []ha.Member
		for _, sender := range pg.senders {
			if pg.inForce.Has(sender.Member) && sender.Flushed >= commit.LSN {
				holders = append(holders, sender.Member)
			}
		}
		if len(holders) < pg.inForce.Acks {
			return
		}
		m.say("acknowledges %s, flushed by %s", position(commit), w.log.list(holders))
		pg.unacknowledged = pg.unacknowledged[1:]
		w.acknowledged = append(w.acknowledged, commit)
		w.checkCommits()
	}
}
