package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// A restore in place can be undone if the history that it leaves has a backup, and all
// WAL from there to the last commit. CheckUndo sees to what it can while clients are
// still served, and Seal sends the rest once the primary has been fenced.

const (
	// usualLag is more than a storage's mark is behind while the leader keeps up.
	usualLag = 2 * (oldestCommit + markInterval)
	// undoPoll is the least pause between two looks at the storages.
	undoPoll = time.Second
)

// CheckUndo fails if a storage takes no files. With NeedsBackup it also waits until little
// WAL is left to send, and until a backup leads to the present.
func CheckUndo(ctx context.Context, j job.Job, meter *job.Meter) error {
	meter.Begin("checking that the restore can be undone")
	var archives []archive.Archive
	for _, config := range j.Backup.Storages {
		to, err := openArchive(config, j.Archive)
		if err == nil && j.NeedsBackup {
			// The data has been restored by now, which is not to be thrown away for an outage.
			to.BePatient(archive.Patience{Waiting: meter.Waiting, Renew: j.Renew})
		}
		if err == nil {
			err = to.Probe(ctx)
		}
		if err != nil {
			return fmt.Errorf("storage %s cannot take the last WAL, so the restore could not be undone; "+
				"mend it, or take it out of the storages: %w", config.Name, err)
		}
		archives = append(archives, to)
	}
	if !j.NeedsBackup {
		return nil
	}
	if err := awaitBackup(ctx, j, archives, meter); err != nil || !j.Serving {
		return err
	}
	for i, to := range archives {
		if err := awaitBacklog(ctx, j.Backup.Storages[i].Name, to, meter); err != nil {
			return err
		}
	}
	return nil
}

func openArchive(config desired.Storage, id string) (archive.Archive, error) {
	storage, err := archive.Open(config)
	if err != nil {
		return archive.Archive{}, err
	}
	return storage.Archive(id), nil
}

// awaitBackup relies on the operator, which takes a backup whenever none leads to the present.
func awaitBackup(ctx context.Context, j job.Job, archives []archive.Archive, meter *job.Meter) error {
	for {
		began := time.Now()
		var refusal error
		for _, in := range archives {
			catalogs, err := in.Catalogs(ctx, in.ID+"/")
			if err != nil {
				return err
			}
			_, refusal = archive.Choose(catalogs, desired.Target{Archive: in.ID})
			if refusal == nil {
				return nil
			}
		}
		if !j.Serving {
			return fmt.Errorf("no backup leads to the present and there is no primary to take one from, "+
				"so the restore could not be undone; restore into a new cluster: %w", refusal)
		}
		meter.Begin("waiting for a backup of the present data, without which the restore could not be undone")
		// A listing of a large storage is slow, and may cost money.
		if err := retry.Sleep(ctx, max(undoPoll, 10*time.Since(began))); err != nil {
			return err
		}
	}
}

// awaitBacklog lets a leader that is catching up do so while it serves, since nobody is
// served while Seal runs.
func awaitBacklog(ctx context.Context, name string, in archive.Archive, meter *job.Meter) error {
	var last ha.Position
	var markErr error
	movedAt := time.Now()
	err := retry.Until(ctx, retry.Every(undoPoll), func() bool {
		if stalled := time.Since(movedAt) >= markInterval; stalled {
			return true
		}
		var mark archive.Mark
		mark, markErr = in.Mark(ctx)
		if markErr != nil || time.Since(mark.Time) < usualLag {
			return true
		}
		if mark.End != last {
			last = mark.End
			movedAt = time.Now()
			meter.Begin("waiting for storage %s to catch up with the WAL", name)
		}
		return false
	})
	return cmp.Or(markErr, err)
}

// Seal sends a fenced member's WAL up to the job's End to every storage. It calls
// progress, from any goroutine, whenever a storage has taken some.
func Seal(ctx context.Context, j job.Job, progress func()) error {
	if len(j.Backup.Storages) == 0 {
		return errors.New("there is no storage")
	}
	// Clients wait, so one failure ends the work on the other storages.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var group sync.WaitGroup
	for _, storage := range j.Backup.Storages {
		group.Go(func() {
			if err := seal(ctx, j, storage, progress); err != nil {
				fail(fmt.Errorf("storage %s: %w", storage.Name, err))
			}
		})
	}
	group.Wait()
	return context.Cause(ctx)
}

func seal(ctx context.Context, j job.Job, config desired.Storage, progress func()) error {
	to, err := openArchive(config, j.Archive)
	if err != nil {
		return err
	}
	s, err := openSegments(j.Site.DataDir, to, j.End.Timeline)
	if err != nil {
		return err
	}
	mark, err := to.Mark(ctx)
	if err != nil {
		return err
	}
	if mark.End.Timeline > j.End.Timeline {
		return fmt.Errorf("the archive has reached %s, and this member only %s", mark.End, j.End)
	}
	if mark.Contains(j.End) {
		return to.Seal(ctx, archive.Mark{History: mark.History, Time: j.Asked})
	}

	held := s.upTo(j.End.LSN)
	from, last := s.start(mark.Common(held).LSN), s.start(j.End.LSN)
	if mark.End.Timeline == 0 {
		// Nothing was archived here before, so the checkpoint is as good a start as any.
		control, err := wal.ReadControl(j.Site.DataDir)
		if err != nil {
			return err
		}
		from = s.start(control.Redo)
	}
	if err := s.sendHistory(ctx); err != nil {
		return err
	}
	for from < last {
		next := min(last, from+ha.LSN(to.Workers)*s.size)
		if err := s.sendWithoutGap(ctx, from, next); err != nil {
			return err
		}
		progress()
		from = next
	}
	if j.End.LSN > last {
		if err := s.sendPartial(ctx, j.End.LSN); err != nil {
			return err
		}
		progress()
	}
	return to.Seal(ctx, archive.Mark{History: held, Time: j.Asked})
}

// sendWithoutGap passes over a segment that this member lacks only if the archive has it.
func (s *segments) sendWithoutGap(ctx context.Context, from, to ha.LSN) error {
	_, gap, err := s.sendAll(ctx, from, to)
	if err != nil || !gap {
		return err
	}
	for start := from; start < to; start += s.size {
		there, err := s.archive.Has(ctx, archive.WALFile(s.name(start)))
		if err != nil {
			return err
		}
		if !there {
			return fmt.Errorf("segment %s is neither in the archive nor on this member's volume", s.name(start))
		}
	}
	return nil
}
