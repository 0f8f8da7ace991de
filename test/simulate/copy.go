package simulate

import (
	"strconv"
	"time"

	"github.com/howdah-pg/howdah/pkg/ha"
)

// erase begins to overwrite the data directory with a source's data, or with none for initdb.
func (j *job) erase(source *node, systemID string) {
	j.judge.erasing(j.node, source)
	j.stopPostgres(ha.ShutdownCrashed)
	j.data = directory{systemID: systemID, spoiled: true}
}

func (j *job) initialize() {
	if j.pair != nil && (j.copied || j.From == ha.Source) {
		j.copySource()
		return
	}
	j.spool = nil
	j.erase(nil, strconv.FormatUint(j.random.Uint64(), 10))
	j.then(j.upTo(500*time.Millisecond), func() {
		if j.diskFull() {
			j.fail()
			return
		}
		first := ha.History{End: ha.Position{Timeline: 1, LSN: recordSize}}
		j.data = holding(j.data.systemID, first, ha.ShutdownAsPrimary)
		if j.copied {
			j.data = holding(sourceID, first, ha.ShutdownAsStandby)
			j.comesAndGoes = j.comesAndGoes || j.replaced
		}
		j.succeed()
	})
}

// canCopy reports whether the source is the primary that the task names.
func (j *job) canCopy(source *node) bool {
	reached := j.linked(j.node, source) && !source.portClosed()
	return reached && source.pg.role == ha.RolePrimary && source.data.wal.End.Timeline == j.Timeline
}

// copy clones, rewinds, or does the recovery before a rewind.
func (j *job) copy() {
	if j.From == ha.Source {
		j.copySource()
		return
	}
	source := j.named(j.From)
	if !j.canCopy(source) {
		j.end(ha.Outcome{Result: ha.ResultUntouched})
		return
	}
	if j.arbiter() {
		j.startOver(source)
		return
	}
	j.keepSpooling(source)
	old := j.data
	if j.Kind != ha.TaskClone && old.spoiled {
		j.violate("%s rewinds data that is half written", j.name)
	}
	if j.Kind == ha.TaskRecover {
		j.then(j.upTo(pick(j.world, 50*time.Millisecond, 3*time.Second)), j.succeed)
		return
	}
	began := source.data.flushed
	j.erase(source, source.data.systemID)
	j.then(j.upTo(pick(j.world, 700*time.Millisecond, 700*time.Millisecond, 6*time.Second)), func() {
		switch {
		case !j.canCopy(source), j.diskFull(), j.Kind == ha.TaskRewind && old.damaged:
			j.fail()
		case j.Kind == ha.TaskRewind:
			j.endRewind(source, &old)
		default:
			j.endClone(source, began)
		}
	})
}

// endClone leaves a copy that must replay the WAL which was written while it was made.
func (j *job) endClone(source *node, began ha.LSN) {
	j.data.replayed = began
	j.data.consistentAt = source.data.upTo(source.data.flushed).End
	j.awaitSpool()
}

// endRewind leaves a copy that must replay from the fork to the source's next record.
func (j *job) endRewind(source *node, old *directory) {
	fork := old.wal.Common(source.data.wal)
	// pg_rewind reads its target's WAL back to the fork, and the spool must go on from there.
	if fork == (ha.Position{}) || fork.LSN < old.oldest || fork.LSN < j.spool.data.oldest {
		j.fail()
		return
	}
	source.data.writeRecord()
	j.data.replayed = fork.LSN
	j.data.consistentAt = source.data.wal.End
	j.awaitSpool()
}
