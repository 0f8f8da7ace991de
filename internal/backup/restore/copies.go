package restore

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
)

// lineage is what one storage holds of the cluster whose volume was copied.
type lineage struct {
	name    string
	storage *archive.Storage
	// archives has the one with the latest mark first.
	archives []archive.Archive
	mark     archive.Mark
}

// Replay carries out a job of that kind. It goes by the storages that answer, if one of those knows the cluster.
func Replay(ctx context.Context, j job.Job, meter *job.Meter) error {
	var found []lineage
	var failures []error
	var result job.Replayed
	for _, config := range j.Backup.Storages {
		l, err := readLineage(ctx, config, j.Archive)
		if err != nil {
			failures = append(failures, fmt.Errorf("storage %s: %w", config.Name, err))
		} else if len(l.archives) > 0 {
			found = append(found, l)
		}
		for _, a := range l.archives {
			result.LastEpoch = max(result.LastEpoch, job.EpochOf(a.ID))
		}
	}
	slices.SortStableFunc(found, func(a, b lineage) int { return laterFirst(a.mark, b.mark) })
	switch {
	case j.Backup.SkipsReplay:
		result.Summary = "the archive was not replayed, as the spec says"
	case len(found) == 0 && len(failures) > 0:
		return errors.Join(failures...)
	case len(found) == 0:
		result.Summary = "no storage has an archive of it under this name"
	case !found[0].mark.End.After(j.Held.End):
		result.Summary = "the archive reaches no further"
	default:
		if err := replayFurthest(ctx, found, j, meter); err != nil {
			return err
		}
		result.Summary = "the archive was replayed from " + j.Held.End.String()
	}
	meter.Tell(job.Event{Replayed: &result})
	return nil
}

// laterFirst goes by time as well, since two restores of one copy may have taken the same timeline.
func laterFirst(a, b archive.Mark) int {
	switch {
	case a.End.Timeline == b.End.Timeline && !a.Time.Equal(b.Time):
		return b.Time.Compare(a.Time)
	case a.End.After(b.End):
		return -1
	case b.End.After(a.End):
		return 1
	}
	return 0
}

func readLineage(ctx context.Context, config desired.Storage, of string) (lineage, error) {
	ctx, cancel := context.WithTimeout(ctx, firstAnswerWait)
	defer cancel()
	storage, err := archive.Open(config)
	if err != nil {
		return lineage{}, err
	}
	archives, err := storage.Archives(ctx, job.SiblingsOf(of))
	if err != nil {
		return lineage{}, err
	}
	marks := map[string]archive.Mark{}
	for _, a := range archives {
		marks[a.ID], err = a.Mark(ctx)
		if err != nil {
			return lineage{}, err
		}
	}
	slices.SortFunc(archives, func(a, b archive.Archive) int { return laterFirst(marks[a.ID], marks[b.ID]) })
	l := lineage{name: config.Name, storage: storage, archives: archives}
	if len(archives) > 0 {
		l.mark = marks[archives[0].ID]
	}
	return l, nil
}

// replayFurthest turns to another storage only if that reaches as far.
func replayFurthest(ctx context.Context, found []lineage, j job.Job, meter *job.Meter) error {
	var failures []error
	for _, l := range found {
		if l.mark.End != found[0].mark.End {
			break
		}
		err := l.replay(ctx, j, meter)
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("storage %s reaches to %s, but %w", l.name, l.mark.End, err))
	}
	return errors.Join(failures...)
}

func (l lineage) replay(ctx context.Context, j job.Job, meter *job.Meter) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	held := j.Held.End
	if parting := j.Held.Parting(l.mark.History); parting != held {
		return fmt.Errorf("it has left the history of this copy at %s", parting)
	}
	l.storage.BePatient(archive.Patience{Waiting: meter.Waiting, Renew: j.Renew})
	control, err := wal.ReadControl(j.Site.DataDir)
	if err != nil {
		return err
	}
	size := control.SegmentSize
	first := held.LSN - held.LSN%size
	f := &feed{
		archive:  l.archives[0],
		earlier:  l.archives[1:],
		dataDir:  j.Site.DataDir,
		systemID: control.SystemID,
		size:     size,
		last:     true,
		durable:  true,
		next:     first,
	}
	if err := f.follow(l.mark); err != nil {
		return err
	}
	standby := &runningStandby{site: j.Site, size: size, replayed: control.Redo}
	defer standby.close(ctx)
	meter.Begin("taking WAL from storage %s", l.name)
	err = f.feedUntil(ctx, standby, l.mark.End.LSN, func() bool {
		meter.Advance(int64(f.next-first), int64(max(l.mark.End.LSN, f.next+1)-first))
		return f.ended
	})
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("it lacks %s, which comes next for this copy", archive.WALFile(f.name(f.next)))
	}
	return err
}
