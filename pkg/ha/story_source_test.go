package ha_test

import (
	"slices"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// sourceID is the system identifier of the data that a standby cluster copies.
const sourceID = "source"

// source is the other site, or whatever else a standby cluster follows.
type source struct {
	span
	systemID string
	primary  bool
	down     bool
	// noHowdah is set on a source that says no farewell.
	noHowdah bool
}

func (w *world) sourceCommands() []command {
	do := func(pattern string, do func()) command { return command{pattern, func([]string) { do() }} }
	return []command{
		do("commit source", w.commitOnSource),
		do("demote source", w.demoteSource),
		do("crash source", func() { w.source.down = true }),
		do("start source", func() { w.source.down = false }),
		do("recycle wal of source", func() { w.source.oldest = w.source.wal.End.LSN }),
		{"promote source to timeline N at POSITION", w.promoteSource},
	}
}

func (w *world) commitOnSource() {
	if !w.source.primary {
		abort("the source is no primary")
	}
	w.source.wal.End.LSN += commitSize
	w.written = append(w.written, w.source.wal.End)
}

func (w *world) demoteSource() {
	w.source.wal.End.LSN++
	w.source.primary = false
	w.farewells = append(w.farewells, w.source.wal.End)
}

// promoteSource has the source go on from a place in the history of the cluster's first member.
func (w *world) promoteSource(args []string) {
	first := &w.members[0].pg
	promoted := server{files: files{span: span{wal: upTo(first.wal, parsePosition(args[1]).LSN)}}}
	promoted.fork(ha.Timeline(number(args[0])))
	w.source = source{span: promoted.span, systemID: first.systemID, primary: true}
}

// farewell gives the end of the member's WAL, if a primary has left its farewell there.
func (m *member) farewell() ha.Position {
	if slices.Contains(m.world.farewells, m.pg.wal.End) {
		return m.pg.wal.End
	}
	return ha.Position{}
}

func (m *member) receiveFromSource() {
	from, pg := &m.world.source, &m.pg
	pg.streaming = !from.down && from.wal.Contains(pg.wal.End) && pg.wal.End.LSN >= from.oldest
	if pg.streaming {
		m.takeWAL(&pg.span, from.wal)
	}
}

func (a *agent) lookAtSource() {
	record, from := &a.machine.Status().Record, &a.world.source
	if !a.spec.Standby && !record.Standby {
		return
	}
	look := ha.SourceLook{At: a.world.now}
	if !from.down {
		look.SystemID = from.systemID
		look.Primary = from.primary
		look.HandsOver = !from.noHowdah
		look.History = from.wal
	}
	if !from.down && !a.pg.streaming && !a.pg.halfWritten {
		look.Held = a.pg.wal
		look.Dropped = a.pg.wal.End.LSN < from.oldest
	}
	a.machine.SawSource(look)
}

func (a *agent) keep(task ha.Task) ha.Outcome {
	a.say("keeps its WAL after %s", position(a.pg.wal.Parting(task.Lineage)))
	a.world.kept = append(a.world.kept, a.pg.wal)
	a.pg.stop(ha.ShutdownAsStandby)
	return ha.Outcome{History: a.pg.wal}
}

// checkKept comes before a member of a standby cluster erases its WAL.
func (a *agent) checkKept() {
	w := a.world
	for _, commit := range w.acknowledged {
		isKept := slices.ContainsFunc(w.kept, func(h ha.History) bool { return h.Contains(commit) })
		if a.pg.wal.Contains(commit) && !w.source.wal.Contains(commit) && !isKept {
			abort("%s erases %s, which the source lacks", a.name, position(commit))
		}
	}
}

func (a *agent) copySource() {
	a.checkKept()
	a.say("copies the source")
	from := &a.world.source
	a.replaceFiles(files{systemID: from.systemID, halfWritten: true, span: from.span, shutdown: ha.ShutdownAsStandby})
}

func (a *agent) rewindToSource() {
	a.requireWholeData("rewinds")
	a.checkKept()
	from := &a.world.source
	a.say("rewinds to %s, where it left the source's history", position(a.pg.wal.Parting(from.wal)))
	a.replaceFiles(files{systemID: from.systemID, halfWritten: true, span: from.span})
}
