package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// replay takes a copy to the plan's target, and leaves a stopped standby whose WAL ends there.
// The server never opens: one that is not consistent yet cannot, and neither can one that
// meets a transaction with very many subtransactions.
func replay(ctx context.Context, site job.Site, from *feed, plan archive.Plan, meter *job.Meter) (ha.LSN, error) {
	s, err := newScratch(site)
	if err != nil {
		return 0, err
	}
	defer s.close()
	if err := os.WriteFile(filepath.Join(site.DataDir, "standby.signal"), nil, 0o600); err != nil {
		return 0, err
	}
	r := replayer{scratch: s, feed: from, plan: plan, meter: meter}
	r.reading = reading{file: s.file("segment"), furthest: from.next}
	if err := r.run(ctx); err != nil {
		return 0, err
	}
	if !wal.IsConsistent(site.DataDir) {
		return 0, cmp.Or(r.failure, r.stuck())
	}
	dir, err := wal.Open(site.DataDir)
	if err != nil {
		return 0, err
	}
	end, err := r.findEnd(dir)
	if err != nil {
		return 0, err
	}
	return end, dir.Cut(from.mark.Lineage(), end)
}

type replayer struct {
	*scratch
	feed  *feed
	plan  archive.Plan
	meter *job.Meter
	// failure is the feed's, which matters only if the target lies beyond it.
	failure error
	reading reading
}

func (r *replayer) settings() map[string]string {
	settings := map[string]string{
		"hot_standby":              "off",
		"recovery_target_timeline": fmt.Sprint(r.feed.mark.End.Timeline),
		"recovery_target_action":   "shutdown",
		"restore_command":          r.reading.command(),
		// A replay that is cut off goes on from its last restartpoint, which also frees the WAL before it.
		"fsync":                        "on",
		"recovery_init_sync_method":    "syncfs",
		"checkpoint_completion_target": "0",
	}
	switch {
	case r.plan.LSN != 0:
		settings["recovery_target_lsn"] = r.plan.LSN.String()
		settings["recovery_target_inclusive"] = "off"
	case !r.plan.Time.IsZero():
		settings["recovery_target_time"] = r.plan.Time.UTC().Format("2006-01-02 15:04:05.999999+00")
	}
	return settings
}

func (r *replayer) feedHasMore() bool { return r.failure == nil && !r.feed.ended }

// run returns when the server has stopped, at the target or with no more WAL that it can replay.
func (r *replayer) run(ctx context.Context) error {
	if err := r.start(ctx, r.settings()); err != nil {
		return err
	}
	for {
		exited, err := r.hasExited(ctx)
		r.reading.look(r.feed.size)
		// A volume that is nearly full is named too, since it may be the cause.
		dataRoomErr := checkRoom(r.DataDir, 0)
		walRoomErr := checkRoom(filepath.Join(r.DataDir, "pg_wal"), 0)
		if err := errors.Join(err, dataRoomErr, walRoomErr); err != nil || exited {
			return err
		}
		start := r.plan.Backup.Start.LSN
		r.meter.Advance(int64(r.reading.furthest-start), int64(cmp.Or(r.plan.LSN, r.plan.Mark.End.LSN)-start))

		switch {
		case r.feedHasMore() && r.feed.next <= r.reading.furthest+window:
			r.failure = r.feed.advance(ctx)
			r.reading.forget()
		case r.reading.waits():
			return r.stop(ctx)
		default:
			if err := retry.Sleep(ctx, 10*time.Millisecond); err != nil {
				return err
			}
		}
	}
}

// hasExited starts the server again if it failed because the WAL raised a limit, such as
// max_prepared_transactions.
func (r *replayer) hasExited(ctx context.Context) (bool, error) {
	select {
	case err := <-r.exited:
		if err == nil {
			return true, nil
		}
		if !r.limitsRaised() {
			return true, errors.Join(errExited, err)
		}
		r.reading.forget()
		return false, r.start(ctx, r.settings())
	default:
		return false, nil
	}
}

func (r *replayer) stuck() error {
	segment := archive.WALFile(r.feed.name(r.reading.furthest))
	return fmt.Errorf("replay does not get past %s, so that is damaged, or the segment before it", segment)
}

// findEnd gives the end of the last record that was replayed, if that is the target.
func (r *replayer) findEnd(dir *wal.Directory) (ha.LSN, error) {
	end, atTarget, err := dir.EndBefore(r.feed.mark.Lineage(), wal.Target{Time: r.plan.Time, LSN: r.plan.LSN})
	switch {
	case err != nil:
		return 0, err
	case r.reading.furthest+r.feed.size < end:
		return 0, r.stuck()
	case atTarget, r.plan.LSN != 0 && end >= r.plan.LSN:
		return end, nil
	case end < r.feed.whole || r.feedHasMore():
		return 0, fmt.Errorf("%s is damaged after %s", archive.WALFile(r.feed.name(end)), end)
	}
	// The mark vouches that no commit before the target is still to come.
	return end, r.failure
}
