package simulate

import (
	"slices"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// publish moves the address at which the other site finds this one. That may lag behind an election.
func (w *world) publish() {
	leader := w.store.record.Leader.Name
	if leader != "" && w.named(leader).pg.open() && !w.lags() {
		w.published = w.named(leader)
	}
}

// source gives the server of the other site that answers this member, or nil.
func (n *node) source() *node {
	server := n.other.published
	if server == nil || n.pair.cut || n.off || !server.pg.open() || server.frozen() || server.portClosed() {
		return nil
	}
	return server
}

func (n *node) receiveFromSource(limit ha.LSN) {
	if n.other == nil {
		// It is no Howdah, and never fails.
		n.pg.streaming = true
		if limit != 0 && n.makeRoom(n.data.wal.End.LSN+recordSize) {
			n.data.writeRecord()
			n.pg.received = n.data.flushed
		}
		return
	}
	source := n.source()
	if source == nil || !holds(source.data.wal, n.data.wal) {
		n.pg.streaming = false
		return
	}
	if n.connect(source) {
		n.takeWAL(source, limit)
	}
}

// sendToOtherSite gives a standby cluster the last WAL of a primary that shuts down.
func (n *node) sendToOtherSite() {
	if n.other == nil {
		return
	}
	for _, follower := range n.other.nodes {
		if follower.pg.streaming && follower.pg.upstream.Name == ha.Source && follower.canReceive() {
			follower.receiveFromSource(receiveRate)
		}
	}
}

// keepLooking looks at the source as often as the agent does. The answer takes its time.
func (a *agent) keepLooking() {
	n := a.node
	if !a.spec.Standby && !a.machine.Status().Record.Standby {
		a.after(300*time.Millisecond, a.keepLooking)
		return
	}
	look := n.lookAtSource()
	a.after(n.latency(10*time.Millisecond), func() {
		a.machine.SawSource(look)
		a.after(n.upTo(time.Second), a.keepLooking)
	})
}

func (n *node) lookAtSource() ha.SourceLook {
	look := ha.SourceLook{At: n.now}
	if n.other == nil {
		look.SystemID = sourceID
		look.Primary = true
		look.History = n.data.wal
		return look
	}
	source := n.source()
	if source == nil {
		return look
	}
	look.SystemID = source.data.systemID
	look.Primary = source.pg.role == ha.RolePrimary
	look.HandsOver = true
	look.History = source.data.upTo(source.data.flushed)
	if !n.pg.streaming && !n.data.spoiled && n.spool == nil && !n.pg.writes() {
		look.Held = n.data.wal
		look.Dropped = n.data.wal.End.LSN < source.data.oldest
	}
	return look
}

// farewell gives the end of the member's WAL, if a primary has left its farewell there.
func (n *node) farewell() ha.Position {
	if n.pair != nil && n.data.flushed == n.data.wal.End.LSN && slices.Contains(n.pair.farewells, n.data.wal.End) {
		return n.data.wal.End
	}
	return ha.Position{}
}

// sayFarewell is sometimes heard by the other site alone, and is the host's last act. Then the
// next leader's agent is slow too, so that its primary is open for long enough to take commits.
func (j *job) sayFarewell() {
	isLast := !j.calm && j.oneIn(4)
	if isLast {
		j.partition(false)
	}
	j.shutDown()
	if j.data.shutdown == ha.ShutdownAsPrimary {
		j.tell("%s: has said farewell", j.name)
		j.pair.farewells = append(j.pair.farewells, j.data.wal.End)
	}
	if !isLast {
		return
	}
	j.powerOff()
	j.after(j.upTo(8*time.Second), func() {
		j.reconnect()
		j.boot()
	})
	for _, n := range j.nodes {
		j.when(n.pg.writes, func() { pauseAgent(n, time.Second) })
	}
}

func (j *job) keep() {
	j.stopAgentsReceiver()
	j.stopPostgres(ha.ShutdownAsStandby)
	j.then(j.diskLatency(100*time.Millisecond), func() {
		if j.diskFull() {
			j.fail()
			return
		}
		j.pair.kept = append(j.pair.kept, j.data.wal)
		j.count(divergedWALKept, j.OwnCommits)
		j.end(ha.Outcome{History: j.data.wal})
	})
}

// copySource copies the other site, rewinds to it, or does the recovery before that.
func (j *job) copySource() {
	source := j.source()
	if source == nil {
		j.end(ha.Outcome{Result: ha.ResultUntouched})
		return
	}
	j.stopAgentsReceiver()
	j.stopPostgres(ha.ShutdownCrashed)
	j.spool = nil
	old := j.data
	if j.Kind != ha.TaskInit && old.spoiled {
		j.violate("%s rewinds data that is half written", j.name)
	}
	if j.Kind == ha.TaskRecover {
		j.then(j.upTo(500*time.Millisecond), j.succeed)
		return
	}
	j.pair.erasing(j.node, source)
	j.comesAndGoes = true
	j.data = directory{systemID: source.data.systemID, spoiled: true}
	j.then(j.upTo(time.Second), func() {
		fork := old.wal.Parting(source.data.wal)
		rewindLacksWAL := j.Kind == ha.TaskRewind && fork.LSN < max(old.oldest, source.data.oldest)
		if j.source() != source || j.diskFull() || rewindLacksWAL {
			j.fail()
			return
		}
		j.data = holding(source.data.systemID, source.data.upTo(source.data.flushed), ha.ShutdownAsStandby)
		j.data.oldest = segmentStart(j.data.flushed)
		if j.Kind == ha.TaskRewind {
			j.count(rewoundToOtherSite, true)
			j.data.oldest = segmentStart(fork.LSN)
			j.data.replayed = fork.LSN
			j.data.consistentAt = j.data.wal.End
		}
		j.succeed()
	})
}
