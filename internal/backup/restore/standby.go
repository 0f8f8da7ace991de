package restore

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// absenceLimit is how long a standby may show neither a session nor a process that replays.
const absenceLimit = 30 * time.Second

// runningStandby is a member's own server, which is being fed.
type runningStandby struct {
	site job.Site
	size ha.LSN
	// conn is nil while it takes no connections.
	conn *pgx.Conn
	// replayed is the result of the last look, and seenAt when that showed anything.
	replayed ha.LSN
	seenAt   time.Time
}

func (s *runningStandby) close(ctx context.Context) {
	if s.conn != nil {
		_ = s.conn.Close(ctx)
		s.conn = nil
	}
}

// look updates replayed, and reports whether that is exact. Of a server that is not open, and
// that may need more WAL before it is, only the segment is known.
func (s *runningStandby) look(ctx context.Context) (exact bool, err error) {
	if s.conn == nil && wal.Opened(s.site.DataDir) {
		s.conn, _ = s.site.Connect(ctx, "postgres") // its processes are looked at instead
	}
	if s.conn != nil {
		if s.conn.QueryRow(ctx, `SELECT (pg_last_wal_replay_lsn() - '0/0')::int8`).Scan(&s.replayed) == nil {
			s.seenAt = time.Now()
			return true, nil
		}
		s.close(ctx)
	}
	work, err := supervisorOf(s.site).Inspect(ctx)
	if err != nil {
		return false, err
	}
	if start, replays := wal.ParseSegmentName(work.Replaying, s.size); replays {
		s.replayed = start.LSN
		s.seenAt = time.Now()
	}
	if s.seenAt.IsZero() || work.Turns > 0 {
		// A start may take long before its replay begins.
		s.seenAt = time.Now()
	}
	if time.Since(s.seenAt) > absenceLimit {
		return false, errors.New("PostgreSQL is not running")
	}
	return false, nil
}

// keepAhead lays the next segment if the standby will soon need it, and reports whether it has tried.
func (f *feed) keepAhead(ctx context.Context, standby *runningStandby) (bool, error) {
	previous := standby.replayed
	exact, err := standby.look(ctx)
	if err != nil {
		return false, err
	}
	replayed := standby.replayed
	needsWAL := f.next < replayed+window
	if !needsWAL && exact && replayed == previous {
		// One record may be longer than the window.
		needsWAL, err = f.starved(replayed, func() bool {
			exact, _ := standby.look(ctx)
			return exact && standby.replayed == replayed
		})
	}
	if err != nil || !needsWAL {
		return false, err
	}
	return true, f.advance(ctx)
}

// starved reports whether a standby has replayed every whole record that it has.
// It fails if the rest of what was laid cannot be replayed.
//
// The answer holds only if replay has stood still meanwhile. Had it gone on, a restartpoint
// could have removed the segments that were being read, which would look like damage.
func (f *feed) starved(replayed ha.LSN, standsStill func() bool) (bool, error) {
	starved, err := f.endsAt(replayed)
	if (starved || err != nil) && !standsStill() {
		return false, nil
	}
	return starved, err
}

func (f *feed) endsAt(replayed ha.LSN) (bool, error) {
	dir, err := wal.Open(f.dataDir)
	if err != nil {
		return false, err
	}
	held, err := dir.History(replayed)
	if err != nil || held.End.LSN > replayed {
		return false, err
	}
	if replayed < f.whole {
		return true, fmt.Errorf("%s is damaged after %s", archive.WALFile(f.name(replayed)), replayed)
	}
	return true, nil
}
