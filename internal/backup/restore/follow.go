package restore

import (
	"context"
	"errors"
	"io/fs"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// lookPause is the time between two looks at the source's archive, and lastLookPause the
	// same while a promotion waits for it.
	lookPause     = 3 * time.Second
	lastLookPause = 500 * time.Millisecond
	feedPause     = 100 * time.Millisecond
)

// follower feeds a member of a standby cluster from its source's archive.
type follower struct {
	job     job.Job
	meter   *job.Meter
	source  *sourceArchives
	feed    *feed
	standby *runningStandby
	// held is where the member's WAL ended when the feed took its present timeline.
	held ha.Position
	// failure is why the feed does not go on.
	failure error
}

// Follow carries out a job of that kind.
func Follow(ctx context.Context, j job.Job, meter *job.Meter) error {
	source, err := openSource(j)
	if err != nil {
		return err
	}
	control, err := wal.ReadControl(j.Site.DataDir)
	if err != nil {
		return err
	}
	size := control.SegmentSize
	f := &follower{
		job:     j,
		meter:   meter,
		source:  source,
		feed:    &feed{dataDir: j.Site.DataDir, systemID: control.SystemID, size: size, ended: true},
		standby: &runningStandby{site: j.Site, size: size, replayed: control.Redo},
	}
	defer f.standby.close(ctx)
	pause := lookPause
	if !j.Source.Standby {
		pause = lastLookPause
	}
	for ctx.Err() == nil {
		nextLook := time.Now().Add(pause)
		if err := f.look(ctx); err != nil {
			return err
		}
		f.layUntil(ctx, nextLook)
	}
	return ctx.Err()
}

// layUntil keeps the standby fed. It returns early only if ctx ends.
func (f *follower) layUntil(ctx context.Context, limit time.Time) {
	for time.Now().Before(limit) && ctx.Err() == nil {
		tried := false
		if !f.feed.ended {
			tried, f.failure = f.feed.keepAhead(ctx, f.standby)
			f.feed.ended = f.feed.ended || f.failure != nil
		}
		if !tried {
			_ = retry.Sleep(ctx, feedPause)
		}
	}
}

// look tells the agent what the archive holds, and has the feed go on with that if it can.
func (f *follower) look(ctx context.Context) error {
	look := job.Look{SourceLook: ha.SourceLook{At: clock.Now(), HandsOver: true, SystemID: f.feed.systemID}}
	in, mark, err := f.source.newest(ctx)
	if err != nil {
		return err
	}
	look.History, look.Reached = wal.Shorten(mark.History), mark.Time
	look.Arrived = min(f.feed.next, mark.End.LSN)
	if f.feed.ended && f.failure == nil && f.feed.mark.End == mark.End {
		look.Arrived = mark.End.LSN
	}
	sameTimeline := mark.End.Timeline == f.feed.mark.End.Timeline
	if !sameTimeline || f.failure != nil {
		look.Held, err = f.readHeld(ctx)
		if err != nil {
			return err
		}
	}
	parting := look.Held.Parting(look.History)
	hasParted := look.Held.End != ha.Position{} && parting != look.Held.End && parting != mark.End
	if hasParted || f.failure != nil {
		return f.tellOfTrouble(ctx, look, hasParted)
	}
	f.meter.Tell(job.Event{Look: &look})
	if in.ID != f.feed.archive.ID {
		f.meter.Begin("following archive %s", in.ID)
	}
	f.feed.archive = in
	if !sameTimeline {
		f.beginTimeline(look.Held)
	}
	return f.renew(mark)
}

func (f *follower) readHeld(ctx context.Context) (ha.History, error) {
	exact, err := f.standby.look(ctx)
	if err != nil {
		return ha.History{}, err
	}
	if !exact {
		return wal.End(f.job.Site.DataDir, 0)
	}
	return wal.End(f.job.Site.DataDir, f.standby.replayed)
}

// beginTimeline goes back to where replay is. What an earlier process has laid beyond that
// may not have reached the disk.
func (f *follower) beginTimeline(held ha.History) {
	f.held = held.End
	if f.feed.next == 0 {
		f.feed.next = f.standby.replayed - f.standby.replayed%f.feed.size
	}
}

// renew leaves the feed alone while the archive has nothing beyond the member's own WAL, as when
// it is that of a site which has followed this one.
func (f *follower) renew(mark archive.Mark) error {
	isBusy := !f.feed.ended && mark.End.Timeline == f.feed.mark.End.Timeline
	if isBusy || !mark.End.After(f.held) {
		return nil
	}
	// The part of a segment may be WAL that the source's next leader will lack, so it is taken only for a promotion.
	f.feed.last = !f.job.Source.Standby
	if hasAll := f.feed.last && f.feed.ended && f.feed.mark.End == mark.End; hasAll {
		return nil
	}
	return f.feed.follow(mark)
}

// tellOfTrouble gives a look on which the member's data may be replaced. So it first makes sure that
// there is a backup to replace it with, and finds out whose that is.
func (f *follower) tellOfTrouble(ctx context.Context, look job.Look, hasParted bool) error {
	backup, err := f.source.newestBackup(ctx)
	if err != nil {
		return errors.Join(f.failure, err)
	}
	look.SystemID = backup.SystemID
	look.Dropped = errors.Is(f.failure, fs.ErrNotExist) && backup.Start.LSN > look.Held.End.LSN
	f.meter.Tell(job.Event{Look: &look})
	if hasParted || look.Dropped || look.SystemID != f.feed.systemID {
		return nil
	}
	return f.failure
}

// LookAt carries out a job of that kind.
func LookAt(ctx context.Context, j job.Job, tell func(job.Event)) error {
	source, err := openSource(j)
	if err != nil {
		return err
	}
	backup, err := source.newestBackup(ctx)
	if err != nil {
		return err
	}
	look := job.Look{SourceLook: ha.SourceLook{At: clock.Now(), HandsOver: true, SystemID: backup.SystemID}}
	_, mark, err := source.newest(ctx)
	if err != nil {
		return err
	}
	look.History, look.Reached = wal.Shorten(mark.History), mark.Time
	tell(job.Event{Look: &look})
	return nil
}
