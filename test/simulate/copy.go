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
	return j.linked(j.node, source) && source.pg.role == ha.RolePrimary && source.data.wal.End.Timeline == j.Timeline
}

// copy clones or rewinds.
func (j *job) copy() {
	source := j.named(j.From)
	if !j.canCopy(source) {
		j.end(ha.Outcome{Result: ha.ResultUntouched})
		return
	}
	if j.arbiter() {
		j.startOver(source)
		return
	}
	old := j.data
	if j.Kind == ha.TaskRewind && old.spoiled {
		j.violate("%s rewinds data that is half written", j.name)
	}
	began := source.data.flushed
	j.erase(source, source.data.systemID)
	j.then(j.upTo(700*time.Millisecond), func() {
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

// endClone leaves a copy that has the WAL which was written while it was made, and none from before.
func (j *job) endClone(source *node, began ha.LSN) {
	j.data = holding(source.data.systemID, source.data.upTo(source.data.flushed), ha.ShutdownCrashed)
	j.data.oldest = segmentStart(began)
	j.data.replayed = began
	j.data.consistentAt = j.data.wal.End
	j.succeed()
}

// endRewind leaves a copy that must replay from the fork to the source's next record. pg_rewind
// copies the WAL that the source has, and succeeds even if that begins after the fork.
func (j *job) endRewind(source *node, old *directory) {
	fork := old.wal.Common(source.data.wal)
	if fork == (ha.Position{}) || fork.LSN < old.oldest {
		// pg_rewind reads its target's WAL back to the fork.
		j.fail()
		return
	}
	j.data = holding(source.data.systemID, source.data.upTo(source.data.flushed), ha.ShutdownCrashed)
	if fork.LSN < source.data.oldest {
		j.data = holding(source.data.systemID, cutAt(old.wal, fork), ha.ShutdownCrashed)
		j.data.diverged = old.wal
	}
	source.data.writeRecord()
	j.data.oldest = segmentStart(fork.LSN)
	j.data.replayed = fork.LSN
	j.data.consistentAt = source.data.wal.End
	j.succeed()
}

// measure reads how far a copy can replay. A rewound one shows its old records past the fork,
// unless the source's have overwritten them.
func (j *job) measure() {
	data := &j.data
	switch {
	case data.damaged:
		j.succeed()
	case data.diverged.Contains(data.wal.End):
		j.count(strandedRewind, data.wal.End.LSN < j.Start)
		j.end(ha.Outcome{History: pick(j.world, data.diverged, data.wal)})
	default:
		j.end(ha.Outcome{History: data.wal})
	}
}
