package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// A primary writes one record in each round. A standby takes and replays at most so many.
const (
	receiveRate = 12 * recordSize
	replayRate  = 16 * recordSize
)

// sender is a primary's end of a standby's connection.
type sender struct {
	ha.Sender
	standby *node
}

// replicate is one round: every primary takes a commit, and every standby some WAL.
func (w *world) replicate() {
	if w.pair != nil {
		w.publish()
	}
	for _, n := range w.nodes {
		n.enforceDeadline()
		if n.pg.role == ha.RolePrimary && !n.frozen() && !n.diskHung() {
			n.commit()
		}
	}
	for _, n := range w.nodes {
		if n.canReceive() {
			n.receive(w.pace(n))
		}
		if n.replays() {
			n.replay()
		}
	}
	for _, n := range w.nodes {
		if n.pg.role == ha.RolePrimary && !n.frozen() {
			n.dropClosedSenders()
			n.acknowledge()
			n.judge.serving(n)
		}
	}
	w.after(w.upTo(120*time.Millisecond), w.replicate)
}

func (n *node) replays() bool { return n.pg.recovering() && n.pg.started && !n.frozen() }

func (n *node) canReceive() bool {
	if n.agentReceives() {
		return n.agentRuns()
	}
	return n.replays()
}

// lags draws whether some step is left for the next round.
func (w *world) lags() bool { return !w.calm && w.oneIn(4) }

// pace draws how much WAL can reach a standby in this round.
func (w *world) pace(standby *node) ha.LSN {
	switch {
	case w.lags():
		return 0
	case w.now < standby.slowUntil:
		return pick(w, 0, recordSize)
	}
	return receiveRate
}

func (n *node) commit() {
	if !n.makeRoom(n.data.wal.End.LSN + recordSize) {
		return
	}
	n.data.wal.End.LSN += recordSize
	if !n.lags() {
		n.data.flush()
	}
	n.recycle()
}

// makeRoom reports whether the WAL can grow to an end. A server that cannot make a segment panics.
func (n *node) makeRoom(end ha.LSN) bool {
	data, stream := n.intake()
	switch {
	case !n.diskFull() || segmentStart(end) <= segmentStart(data.wal.End.LSN):
		return true
	case n.agentReceives():
		stream.streaming = false
	default:
		n.count(crashOnFullDisk, true)
		n.stopPostgres(ha.ShutdownCrashed)
	}
	return false
}

// recycle removes the WAL that replication slots may not hold back any longer.
func (n *node) recycle() {
	needed := n.data.flushed
	if n.pg.recovering() {
		needed = n.data.replayed
	}
	if n.retention != 0 && needed > n.retention {
		n.data.oldest = max(n.data.oldest, segmentStart(needed-n.retention))
	}
}

// receive lets a standby take up to so much WAL.
func (n *node) receive(limit ha.LSN) {
	if n.pg.lingersUntil != 0 && n.now > n.pg.lingersUntil {
		n.setUpstream(ha.Upstream{})
	}
	_, stream := n.intake()
	switch {
	case stream.upstream.Name == "", n.diskHung():
		return
	case stream.upstream.Name == ha.Source:
		n.receiveFromSource(limit)
		return
	}

	source := n.named(stream.upstream.Name)
	silent := source.frozen() || source.portClosed()
	if !n.linked(n, source) || silent && !n.fetchesFromAgentOf(source) {
		// It takes a minute to give up a connection that has gone silent.
		n.count(silentStream, stream.streaming && !source.frozen())
		return
	}
	if n.connect(source) && n.takeWAL(source, limit) {
		source.noteReply(n)
	}
}

func (n *node) setUpstream(upstream ha.Upstream) {
	_, stream := n.intake()
	stream.upstream = upstream
	stream.streaming = false
	n.pg.lingersUntil = 0
}

// fetchesFromAgentOf reports whether one agent gives its WAL to another. Their servers have no part in that.
func (n *node) fetchesFromAgentOf(source *node) bool {
	return n.agentReceives() && !source.arbiter() && source.agentRuns() && source.agent.fenced
}

// connect reports whether the standby streams from a source that it can reach.
func (n *node) connect(source *node) bool {
	data, stream := n.intake()
	supplied, _ := source.intake()
	gives := source.pg.open() && source.spool == nil || n.fetchesFromAgentOf(source)
	connected := stream.streaming && stream.upstreamRun == source.pg.run
	switch {
	case !gives || supplied.systemID != data.systemID || !source.serves(data.wal.End):
		stream.streaming = false
	case connected:
	case data.replayed < data.flushed && !n.agentReceives():
		// PostgreSQL starts a WAL receiver only when it has replayed all that it has.
		n.count(receiverAwaitsReplay, true)
		stream.streaming = false
	default:
		n.count(standInAcknowledges, n.pg.standIn && data.replayed < data.flushed)
		n.count(fetchFromAgent, !source.pg.open())
		n.count(fetchFromSpool, source.spool != nil)
		stream.streaming = true
		stream.upstreamRun = source.pg.run
		source.dropSender(n)
		n.nudge()
	}
	return stream.streaming
}

// serves reports whether a member that ends at p can stream from this one.
func (n *node) serves(p ha.Position) bool {
	data, _ := n.intake()
	// An arbiter gives its WAL only while it is fenced.
	if n.arbiter() && n.pg.upstream.Name != "" || !data.wal.Contains(p) {
		return false
	}
	n.count(recycledWAL, p.LSN < data.oldest)
	return p.LSN >= data.oldest
}

// takeWAL copies what the source has flushed, and reports whether the standby still streams.
func (n *node) takeWAL(source *node, limit ha.LSN) bool {
	data, stream := n.intake()
	supplied, _ := source.intake()
	end := min(supplied.flushed, data.wal.End.LSN+limit)
	if end > data.wal.End.LSN {
		if !n.makeRoom(end) {
			return false
		}
		data.wal = supplied.upTo(end)
		data.restored = false
	}
	if n.lags() {
		return true
	}
	data.flush()
	stream.received = data.flushed
	if data.flushed < supplied.flushed && !n.arbiter() && n.oneIn(2) {
		// WAL is sent in pages, which care nothing for the ends of records.
		stream.received += recordSize / 2
	}
	return true
}

func (n *node) replay() {
	pg, data := &n.pg, &n.data
	switch {
	case n.arbiter():
		data.replayed = data.flushed
		return
	case n.now < pg.replayHeldUntil, n.diskHung(), n.lags():
		return
	}
	data.replayed = min(data.flushed, data.replayed+replayRate)
	n.recycle()
	n.openIfConsistent()
}

func (n *node) openIfConsistent() {
	if n.pg.role == ha.RoleStarting && n.data.consistent() {
		n.pg.role = ha.RoleStandby
		n.data.consistentAt = ha.Position{}
		n.nudge()
	}
}

// noteReply tells a primary how far one of its standbys has flushed.
func (n *node) noteReply(standby *node) {
	pg := &n.pg
	if pg.role != ha.RolePrimary {
		return
	}
	at := slices.IndexFunc(pg.senders, func(s sender) bool { return s.standby == standby })
	if at < 0 {
		at = len(pg.senders)
		pg.senders = append(pg.senders, sender{standby: standby})
	}
	s := &pg.senders[at]
	data, stream := standby.intake()
	s.Member = stream.self
	s.CaughtUp = s.CaughtUp || data.wal.End.LSN >= n.data.flushed
	s.Flushed = max(stream.received, data.flushed)
	s.Replied = n.now
}

func (n *node) dropSender(standby *node) {
	n.pg.senders = slices.DeleteFunc(n.pg.senders, func(s sender) bool { return s.standby == standby })
}

// dropClosedSenders ends the connections of standbys that have hung up, where the network lets that be known.
func (n *node) dropClosedSenders() {
	n.pg.senders = slices.DeleteFunc(n.pg.senders, func(s sender) bool {
		_, stream := s.standby.intake()
		connected := stream.streaming && stream.upstream.Name == n.name
		return !connected && n.linked(n, s.standby)
	})
}

// acknowledge releases the commits that enough standbys have flushed. One that has
// not caught up does not count.
func (n *node) acknowledge() {
	pg := &n.pg
	for _, quorum := range pg.quorums {
		n.judge.relying(n, quorum)
		n.judge.relyingOnSpools(n, quorum)
		var flushed [maxMembers + 1]ha.LSN
		for i, s := range pg.senders {
			if s.CaughtUp && quorum.Has(s.Member) {
				flushed[i] = s.Flushed - s.Flushed%recordSize
			}
		}
		flushed[maxMembers] = n.data.flushed
		slices.Sort(flushed[:])
		if upTo := flushed[maxMembers-quorum.Acks]; upTo > pg.acknowledged {
			pg.acknowledged = upTo
			n.judge.acknowledged(n, ha.Position{Timeline: n.data.wal.End.Timeline, LSN: upTo})
		}
	}
}
