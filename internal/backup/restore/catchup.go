package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// firstAnswerWait is how long a storage may be away before the next one is tried, or a clone.
	firstAnswerWait = 30 * time.Second
	// releaseInterval is how often the storages' slots are moved on.
	releaseInterval = time.Second
)

// CatchUp carries out a job of that kind, from the first storage that has the WAL.
func CatchUp(ctx context.Context, j job.Job, meter *job.Meter) error {
	var failures []error
	for _, storage := range j.Backup.Storages {
		err := catchUpFrom(ctx, storage, j, meter)
		if err == nil {
			return nil
		}
		failures = append(failures, fmt.Errorf("storage %s: %w", storage.Name, err))
	}
	return errors.Join(failures...)
}

// catchUpFrom goes as far as the archive reaches at the start. By then the leader may have dropped more.
func catchUpFrom(ctx context.Context, config desired.Storage, j job.Job, meter *job.Meter) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	storage, err := archive.Open(config)
	if err != nil {
		return err
	}
	in := storage.Archive(j.Archive)
	mark, err := awaitReach(ctx, in, j)
	if err != nil {
		return err
	}
	storage.BePatient(archive.Patience{Waiting: meter.Waiting, Renew: j.Renew})
	control, err := wal.ReadControl(j.Site.DataDir)
	if err != nil {
		return err
	}
	size := control.SegmentSize
	first := j.End.LSN - j.End.LSN%size
	f := &feed{archive: in, dataDir: j.Site.DataDir, systemID: control.SystemID, size: size, durable: true, next: first}
	if err := f.follow(mark); err != nil {
		return err
	}
	standby := &runningStandby{site: j.Site, size: size, replayed: control.Redo}
	defer standby.close(ctx)
	meter.Begin("taking WAL from storage %s", config.Name)
	err = f.feedUntil(ctx, standby, j.Oldest, func() bool {
		meter.Advance(int64(f.next-first), int64(max(mark.End.LSN, f.next+1)-first))
		return f.next+size > mark.End.LSN
	})
	if err != nil {
		return err
	}
	if f.next == first {
		return fmt.Errorf("its WAL ends at %s", mark.End)
	}
	return nil
}

// feedUntil keeps a standby fed until it is done, and lets it remove the WAL before a place that is archived.
func (f *feed) feedUntil(ctx context.Context, standby *runningStandby, archived ha.LSN, done func() bool) error {
	var releasedAt time.Time
	for !done() {
		laid, err := f.keepAhead(ctx, standby)
		if err == nil && time.Since(releasedAt) > releaseInterval {
			releasedAt = time.Now()
			err = standby.release(ctx, archived)
		}
		if err == nil && !laid {
			err = retry.Sleep(ctx, 50*time.Millisecond)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func awaitReach(ctx context.Context, in archive.Archive, j job.Job) (mark archive.Mark, err error) {
	limit := time.Now().Add(firstAnswerWait)
	_ = retry.Until(ctx, retry.Every(time.Second), func() bool {
		mark, err = reach(ctx, in, j)
		return err == nil || archive.IsRefusal(err) || time.Now().After(limit)
	})
	return mark, err
}

// reach gives the part of the leader's history that an archive has.
//
// A new leader leaves no mark until it has archived the backlog of the timeline before, which may
// take hours, and an older mark may name a branch that was abandoned. But the leader sends
// its history file first, and drops no WAL that a storage still waits for.
func reach(ctx context.Context, in archive.Archive, j job.Job) (archive.Mark, error) {
	mark, err := in.Mark(ctx)
	if err != nil || mark.End.Timeline == j.Timeline {
		return mark, err
	}
	forks, err := in.Forks(ctx, j.Timeline)
	if err != nil {
		return mark, fmt.Errorf("it has no WAL of timeline %d: %w", j.Timeline, err)
	}
	var leaders archive.Mark
	leaders.Forks = forks
	leaders.End.Timeline = j.Timeline
	marked := leaders.Lineage().Common(mark.History)
	leaders.End.LSN = max(marked.LSN, j.Oldest)
	return leaders, nil
}

// release lets the standby remove what it has replayed of the WAL before a place. The leader
// has dropped that, which it does only once no storage waits for it.
func (s *runningStandby) release(ctx context.Context, dropped ha.LSN) error {
	if s.conn == nil {
		return nil
	}
	const advance = `SELECT pg_replication_slot_advance(slot_name, target)
		FROM pg_replication_slots, least($2::text::pg_lsn, pg_last_wal_replay_lsn()) target
		WHERE starts_with(slot_name, $1) AND NOT active AND restart_lsn < target`
	_, err := s.conn.Exec(ctx, advance, layout.ArchiveSlots, dropped.String())
	if s.conn.IsClosed() {
		// Replay ends sessions that are in its way.
		return nil
	}
	return err
}
