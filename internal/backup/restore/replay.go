package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// replay takes a fresh copy to the plan's target, and leaves a stopped standby
// whose WAL ends there.
func replay(ctx context.Context, site job.Site, from *feed, plan archive.Plan, meter *job.Meter) error {
	s, err := newScratch(site)
	if err != nil {
		return err
	}
	defer s.close()
	if err := os.WriteFile(filepath.Join(site.DataDir, "standby.signal"), nil, 0o600); err != nil {
		return err
	}
	r := replayer{scratch: s, feed: from, plan: plan, meter: meter}
	// Otherwise the backup's own copy of a segment could lead past a fork.
	if first := from.next; !from.ended {
		if r.failure = from.advance(ctx); r.failure != nil && from.next == first {
			return r.failure
		}
	}
	end, err := r.run(ctx)
	if err == nil {
		err = s.stop(ctx)
	}
	if err != nil {
		return err
	}
	dir, err := wal.Open(site.DataDir)
	if err != nil {
		return err
	}
	return dir.Cut(from.mark.Lineage(), end)
}

type replayer struct {
	*scratch
	feed  *feed
	plan  archive.Plan
	meter *job.Meter
	// failure is the feed's, which matters only if the target lies beyond it.
	failure error
	// shown is how far the control file says that a closed server has come, since a time.
	shown ha.LSN
	since time.Time
}

func (r *replayer) settings() map[string]string {
	settings := map[string]string{"recovery_target_timeline": fmt.Sprint(r.feed.mark.End.Timeline), "recovery_target_action": "pause"}
	switch {
	case r.plan.LSN != 0:
		settings["recovery_target_lsn"], settings["recovery_target_inclusive"] = r.plan.LSN.String(), "off"
	case !r.plan.Time.IsZero():
		settings["recovery_target_time"] = r.plan.Time.UTC().Format("2006-01-02 15:04:05.999999+00")
	}
	return settings
}

// run gives the end of the last record that was replayed.
func (r *replayer) run(ctx context.Context) (ha.LSN, error) {
	if err := r.start(ctx, r.settings()); err != nil {
		return 0, err
	}
	for last := ha.LSN(0); ; {
		replayed, paused, err := r.look(ctx)
		if (paused || errors.Is(err, errExited)) && r.outgrown() {
			if err == nil {
				err = r.stop(ctx)
			}
			if err == nil || errors.Is(err, errExited) {
				err, paused = r.start(ctx, r.settings()), false
			}
		}
		if err != nil || paused {
			return replayed, err
		}
		starved, stuck := false, false
		switch replayed {
		case 0:
			stuck, err = r.stuck()
		case last:
			starved, err = r.feed.starved(replayed, func() bool {
				now, _, err := r.look(ctx)
				return err == nil && now == replayed
			})
		}
		if err = errors.Join(err, checkRoom(r.DataDir, 0), checkRoom(filepath.Join(r.DataDir, "pg_wal"), 0)); err != nil {
			return 0, err
		}
		last = replayed
		r.meter.Advance(int64(replayed-r.plan.Backup.End.LSN), int64(r.plan.Mark.End.LSN-r.plan.Backup.End.LSN))
		switch more := r.failure == nil && !r.feed.ended; {
		case more && (starved || stuck || r.feed.next < max(replayed, r.plan.Backup.End.LSN)+window):
			r.failure = r.feed.advance(ctx)
		case starved && r.plan.LSN != 0 && replayed >= r.plan.LSN:
			return replayed, nil
		case starved:
			// The mark vouches that no commit before the target is still to come.
			return replayed, r.failure
		default:
			time.Sleep(10 * time.Millisecond)
		}
	}
}

// stuck reports whether a server that has not opened seems to wait for WAL. It
// stays closed while a transaction with very many subtransactions is open.
func (r *replayer) stuck() (bool, error) {
	control, _ := wal.ReadControl(r.DataDir)
	if shown := max(control.Consistent.LSN, control.Checkpoint.LSN); shown != r.shown || r.since.IsZero() {
		r.shown, r.since = shown, time.Now()
	}
	if (r.failure != nil || r.feed.ended) && time.Since(r.since) > 10*time.Minute {
		return true, cmp.Or(r.failure, errUnopened)
	}
	return time.Since(r.since) > 2*time.Second, nil
}

var errUnopened = errors.New("a transaction with very many subtransactions was open from the backup to the target; choose another target")

// look gives no position until the server has opened.
func (r *replayer) look(ctx context.Context) (replayed ha.LSN, paused bool, err error) {
	if open, err := r.opened(ctx); !open {
		return 0, false, err
	}
	err = r.conn.QueryRow(ctx, `SELECT pg_get_wal_replay_pause_state() = 'paused', (pg_last_wal_replay_lsn() - '0/0')::int8`).Scan(&paused, &replayed)
	if err != nil && r.conn.IsClosed() {
		// Replay ends sessions that are in its way.
		return 0, false, nil
	}
	// A server that reaches its target while it is closed cannot pause there.
	if refusal, refused := errors.AsType[*pgconn.PgError](err); refused && refusal.Code == "55000" {
		err = errUnopened
	}
	return replayed, paused, err
}
