package backup

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/stream"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// The leader of a standby cluster archives what it has replayed. It cannot end a segment, so
// where the source does not, it sends the part that there is.

// partInterval is how long WAL waits for its segment to fill. Each part holds the whole segment so far.
const partInterval = 5 * time.Minute

// replayedSQL gives a time before which all the source's commits have been replayed.
const replayedSQL = `SELECT coalesce(greatest(
		pg_last_xact_replay_timestamp(),
		(SELECT last_msg_send_time FROM pg_stat_wal_receiver WHERE pg_last_wal_replay_lsn() >= latest_end_lsn)),
	(pg_control_checkpoint()).checkpoint_time)`

// lookAsFollower adds what only a server of a standby cluster must be asked for. The time is read
// before the position, so that it vouches for no more than that.
func (s *shipper) lookAsFollower(ctx context.Context, p *position) error {
	if err := s.conn.QueryRow(ctx, replayedSQL).Scan(&p.at); err != nil {
		return err
	}
	p.at = p.at.UTC().Truncate(time.Millisecond)
	// The timeline is that of replay, which may be an earlier one than the receiver's.
	before, err := s.replayTimeline(ctx)
	if err != nil {
		return err
	}
	if err := s.conn.QueryRow(ctx, "SELECT (pg_last_wal_replay_lsn() - '0/0')::int8").Scan(&p.safe); err != nil {
		return err
	}
	p.timeline, err = s.replayTimeline(ctx)
	if err != nil || p.timeline != before {
		p.timeline = 0
		return err
	}
	p.lsn, p.snapshot = p.safe, p.safe.String()
	if p.timeline != s.job.Timeline {
		s.job.Timeline = p.timeline
		s.segments = nil
	}
	return nil
}

func (s *shipper) replayTimeline(ctx context.Context) (ha.Timeline, error) {
	if s.sender == nil || s.sender.IsClosed() {
		config, err := s.job.Site.Config("postgres", job.Application)
		if err != nil {
			return 0, err
		}
		config.RuntimeParams["replication"] = "true"
		s.sender, err = pgconn.ConnectConfig(ctx, &config.Config)
		if err != nil {
			return 0, err
		}
	}
	origin, err := stream.Identify(ctx, s.sender, stream.AnyTimeline)
	return origin.History.End.Timeline, err
}

// shipAsFollower sends a part at its start too, which is how the last WAL of a demoted primary gets there.
func (s *shipper) shipAsFollower(ctx context.Context, p position) error {
	s.coverage.add(p.sample)
	sendErr := s.sendBatch(ctx, p)
	onlyPartLeft := s.cursor == s.start(p.safe) && p.safe > max(s.cursor, s.partEnd)
	if s.cursor > s.partEnd && !s.partAt.IsZero() {
		s.partEnd, s.partAt = s.cursor, time.Now()
	}
	if sendErr == nil && onlyPartLeft && time.Since(s.partAt) >= partInterval {
		sendErr = s.sendPartial(ctx, p.safe)
		if sendErr == nil {
			s.partEnd, s.partAt = p.safe, time.Now()
		}
	}
	return s.account(ctx, sendErr)
}
