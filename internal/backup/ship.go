package backup

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// oldestCommit is how long a commit waits for its segment to fill.
	oldestCommit = 45 * time.Second
	// leadersHeadStart is how long a standby leaves a segment to the leader.
	leadersHeadStart = 30 * time.Second
	markInterval     = 30 * time.Second
	// batch is the number of segments after which progress is saved.
	batch = 64
)

// Ship archives a running server's WAL in each storage, until ctx ends.
func Ship(ctx context.Context, j job.Job, tell func(job.Event)) error {
	var group sync.WaitGroup
	for _, storage := range j.Backup.Storages {
		s := &shipper{
			job:     j,
			storage: storage,
			tell:    tell,
			status:  report.Archive{Storage: storage.Name, ID: j.Archive},
		}
		group.Go(func() { s.run(ctx) })
	}
	group.Wait()
	return nil
}

// shipper serves one storage.
type shipper struct {
	job     job.Job
	storage desired.Storage
	tell    func(job.Event)
	conn    *pgx.Conn
	*segments
	// cursor is the first segment that is not known to be archived.
	cursor ha.LSN

	// As a primary.
	coverage coverage
	mark     archive.Mark
	markedAt time.Time
	// wroteMark says that mark is this shipper's own.
	wroteMark bool
	surveys   surveyor
	// In a standby cluster. partEnd is the end of what has been sent of the last segment, at partAt.
	sender  *pgconn.PgConn
	partEnd ha.LSN
	partAt  time.Time

	// As a standby.
	missingSince time.Time

	// status is for the agent's report, and told is what the agent was last given.
	status, told report.Archive
}

func (s *shipper) run(ctx context.Context) {
	failures := 0
	for {
		pause, err := s.step(ctx)
		if err == nil || errors.Is(err, wal.ErrCutShort) {
			failures = 0
		} else {
			failures++
		}
		s.status.Failure = ""
		// The first failure is most often a server that is being stopped.
		if failures > 1 {
			s.status.Failure = err.Error()
			pause = 5 * time.Second
		}
		if s.status.Failure != "" && s.told.Failure == "" {
			logrus.WithError(err).WithField("storage", s.storage.Name).Warn("Could not archive WAL")
		}
		// One failure is no news, and must not pass for a success either.
		if failures != 1 && !reflect.DeepEqual(s.status, s.told) {
			s.told = s.status
			s.tell(job.Event{Archive: &s.told})
		}
		if retry.Sleep(ctx, pause) != nil {
			return
		}
	}
}

// position is a look at the server.
type position struct {
	primary  bool
	timeline ha.Timeline
	// slot is where the storage's slot holds the WAL from, and safe is the end of
	// what no failover can take back.
	slot, safe ha.LSN
	sample
}

// A primary sends only what its voters hold, so that a cluster that follows the
// archive never gets WAL that a failover then discards.
const positionSQL = `SELECT NOT standby,
		coalesce(CASE WHEN standby THEN received_tli
			ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int END, 0),
		coalesce((SELECT restart_lsn - '0/0' FROM pg_replication_slots WHERE slot_name = $1), 0)::int8,
		coalesce(CASE
			WHEN standby THEN least(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())
			WHEN acks IS NULL THEN pg_current_wal_flush_lsn()
			ELSE (SELECT flush_lsn FROM pg_stat_get_wal_senders() WHERE sync_priority > 0
				ORDER BY 1 DESC NULLS LAST OFFSET acks::int - 1 LIMIT 1)
			END - '0/0', 0)::int8,
		statement_timestamp(),
		pg_current_snapshot()::text,
		CASE WHEN standby THEN 0 ELSE pg_current_wal_insert_lsn() - '0/0' END::int8
	FROM pg_is_in_recovery() standby
	CROSS JOIN substring(current_setting('synchronous_standby_names'), '^ANY (\d+)') acks
	LEFT JOIN pg_stat_wal_receiver ON true`

func (s *shipper) look(ctx context.Context) (p position, err error) {
	if s.conn == nil || s.conn.IsClosed() {
		s.conn, err = s.job.Site.Connect(ctx, "postgres")
		if err != nil {
			return p, err
		}
	}
	row := s.conn.QueryRow(ctx, positionSQL, layout.ArchiveSlot(s.storage.Name))
	err = row.Scan(&p.primary, &p.timeline, &p.slot, &p.safe, &p.at, &p.snapshot, &p.lsn)
	p.at = p.at.UTC().Truncate(time.Millisecond)
	if err == nil && s.job.Follows && !p.primary {
		err = s.lookAsFollower(ctx, &p)
	}
	return p, err
}

// step does what is due, and says how long to wait.
func (s *shipper) step(ctx context.Context) (pause time.Duration, err error) {
	p, err := s.look(ctx)
	if err != nil {
		return time.Second, err
	}
	// A standby that has lost its leader names no timeline, and may hold the only copy.
	lostLeader := p.timeline == 0 && s.segments != nil && !s.job.Follows
	onTimeline := p.timeline != 0 && p.timeline == s.job.Timeline || lostLeader
	hasSlot := p.slot != 0
	if !onTimeline || !hasSlot {
		return time.Second, nil
	}
	if s.segments == nil {
		if err := s.open(ctx, p); err != nil {
			return time.Second, err
		}
	}
	if from := s.start(p.slot); from > s.cursor {
		// The slot was given up, and made again.
		s.cursor = from
		s.surveys.hurry()
	}
	began := s.cursor
	pause = time.Second
	switch {
	case p.primary:
		err = s.shipAsPrimary(ctx, p)
	case s.job.Leads:
		err = s.shipAsFollower(ctx, p)
	default:
		pause = 5 * time.Second
		err = s.shipAsStandby(ctx, p)
	}
	// What was archived before a failure is released all the same.
	if s.cursor > p.slot {
		_, slotErr := s.conn.Exec(ctx, "SELECT pg_replication_slot_advance($1, $2::text::pg_lsn)",
			layout.ArchiveSlot(s.storage.Name), s.cursor.String())
		err = errors.Join(err, slotErr)
	}
	if err == nil && s.cursor > began {
		pause = 0
	}
	return pause, err
}

func (s *shipper) open(ctx context.Context, p position) error {
	to, err := openArchive(s.storage, s.job.Archive)
	if err != nil {
		return err
	}
	segments, err := openSegments(s.job.Site.DataDir, to, s.job.Timeline)
	if err != nil {
		return err
	}
	if p.primary || s.job.Leads {
		s.mark, err = to.Mark(ctx)
		if err != nil {
			return err
		}
		if err := segments.sendHistory(ctx); err != nil {
			return err
		}
	}
	s.segments = segments
	return nil
}

func (s *shipper) shipAsPrimary(ctx context.Context, p position) error {
	// Right after a switch, the next record's place is behind the segment's header.
	const segmentHeader = 40
	if p.lsn%s.size <= segmentHeader {
		p.lsn = s.start(p.lsn)
	}
	justStarted := s.coverage.empty()
	s.coverage.add(p.sample)
	overdue := s.coverage.waitsSince(p.at.Add(-oldestCommit), s.start(p.lsn))
	if justStarted || overdue {
		if _, err := s.conn.Exec(ctx, "SELECT pg_switch_wal()"); err != nil {
			return err
		}
	}
	return s.account(ctx, s.sendBatch(ctx, p))
}

// archivedEnd is where the WAL ends that has been sent.
func (s *shipper) archivedEnd() ha.LSN { return max(s.cursor, s.partEnd) }

// account leaves a mark for what has been sent. The segments that were sent before a failure count.
func (s *shipper) account(ctx context.Context, sendErr error) error {
	s.coverage.archived(s.archivedEnd())
	markErr := s.leaveMark(ctx)
	if err := errors.Join(sendErr, markErr); err != nil {
		return err
	}
	s.status.Through = s.archivedEnd()
	if !s.coverage.reached.IsZero() {
		s.surveys.collect(&s.status)
		s.surveys.startIfDue(ctx, &s.job, s.archive, s.upTo(s.cursor))
	}
	return nil
}

// batchEnd gives the end of the segments that may be sent next.
func (s *shipper) batchEnd(p position) ha.LSN { return min(s.start(p.safe), s.cursor+batch*s.size) }

func (s *shipper) sendBatch(ctx context.Context, p position) error {
	end := s.batchEnd(p)
	if end <= s.cursor {
		return nil
	}
	reached, gap, err := s.sendAll(ctx, s.cursor, end)
	s.cursor = reached
	if gap {
		s.surveys.hurry()
	}
	return err
}

// leaveMark also shows, on a quiet cluster, whether the storage still works.
func (s *shipper) leaveMark(ctx context.Context) error {
	next := archive.Mark{History: s.upTo(s.archivedEnd()), Time: s.coverage.reached}
	if next.Time.IsZero() {
		next.Time = s.mark.Time
	}
	if !s.markIsDue(next) {
		return nil
	}
	if err := s.noticeSwap(ctx); err != nil {
		return err
	}
	if err := s.writeMark(ctx, next); err != nil {
		return err
	}
	s.mark = next
	s.markedAt = time.Now()
	s.status.Reached = next.Time
	s.status.Changed = s.coverage.covered.at.Truncate(time.Minute)
	return nil
}

// noticeSwap begins anew in a storage that has lost the last mark, as one has that was emptied,
// unmounted or mounted again. What is known of its backups and its WAL no longer holds.
func (s *shipper) noticeSwap(ctx context.Context) error {
	if !s.wroteMark {
		return nil
	}
	there, err := s.archive.HasMark(ctx, s.mark)
	if err != nil || there {
		return err
	}
	if err := s.sendHistory(ctx); err != nil {
		return err
	}
	logrus.WithField("storage", s.storage.Name).Warn("The storage has lost what was last written to it")
	s.mark, s.wroteMark = archive.Mark{}, false
	s.surveys.hurry()
	return nil
}

func (s *shipper) writeMark(ctx context.Context, next archive.Mark) error {
	if next.End == s.mark.End && next.Time.Equal(s.mark.Time) {
		return nil
	}
	if next.End.Timeline != s.mark.End.Timeline {
		if err := s.archive.BeginTimeline(ctx, next); err != nil {
			return err
		}
	}
	if err := s.archive.SetMark(ctx, next); err != nil {
		return err
	}
	s.wroteMark = true
	return nil
}

// markIsDue never lets a mark go back, or name a timeline of which no WAL is archived.
func (s *shipper) markIsDue(next archive.Mark) bool {
	goesBack := s.mark.End.After(next.End)
	beforeFork := len(next.Forks) > 0 && next.End.LSN <= next.Forks[len(next.Forks)-1].LSN
	if goesBack || beforeFork {
		return false
	}
	hasNews := next.End.After(s.mark.End) || s.markedAt.IsZero() && next.Time.After(s.mark.Time)
	return hasNews || time.Since(s.markedAt) >= markInterval
}

// shipAsStandby lets go of what the leader has archived, and sends what it has not.
func (s *shipper) shipAsStandby(ctx context.Context, p position) error {
	for end := s.batchEnd(p); s.cursor < end; s.cursor += s.size {
		switch there, err := s.archive.Has(ctx, archive.WALFile(s.name(s.cursor))); {
		case err != nil:
			return err
		case there:
			s.missingSince = time.Time{}
		case s.missingSince.IsZero():
			s.missingSince = time.Now()
			return nil
		case time.Since(s.missingSince) < leadersHeadStart:
			return nil
		default:
			if err := s.send(ctx, s.cursor); err != nil && !errors.Is(err, errGone) {
				return err
			}
		}
	}
	if s.cursor >= s.start(p.safe) {
		s.missingSince = time.Time{}
	}
	return nil
}

// Flush sends all the WAL of a primary that has stopped cleanly. It calls progress,
// from any goroutine, whenever a storage has taken some.
func Flush(ctx context.Context, j job.Job, progress func()) error {
	dir, err := wal.Open(j.Site.DataDir)
	if err != nil {
		return err
	}
	history, err := dir.History(0)
	if err != nil || history.End.Timeline != j.Timeline {
		return err
	}
	failures := make([]error, len(j.Backup.Storages))
	var group sync.WaitGroup
	for i, storage := range j.Backup.Storages {
		group.Go(func() {
			if err := flush(ctx, j, storage, dir.Oldest(), history.End, progress); err != nil {
				failures[i] = fmt.Errorf("storage %s: %w", storage.Name, err)
			}
		})
	}
	group.Wait()
	return errors.Join(failures...)
}

func flush(
	ctx context.Context, j job.Job, config desired.Storage, oldest ha.LSN, end ha.Position, progress func(),
) error {
	to, err := openArchive(config, j.Archive)
	if err != nil {
		return err
	}
	s, err := openSegments(j.Site.DataDir, to, j.Timeline)
	if err != nil {
		return err
	}
	s.sent = progress
	mark, err := to.Mark(ctx)
	if err != nil || !end.After(mark.End) {
		return err
	}
	last := s.start(end.LSN)
	first := min(max(s.start(mark.End.LSN), oldest), last)
	_, _, sendErr := s.sendAll(ctx, first, last)
	if sendErr == nil && end.LSN > last {
		sendErr = s.sendPartial(ctx, end.LSN)
	}
	// The history file goes even after a failure, since no segment of its timeline is of use without it.
	historyErr := s.sendHistory(ctx)
	if err := errors.Join(sendErr, historyErr); err != nil {
		return err
	}
	mark = archive.Mark{History: s.upTo(end.LSN), Time: j.Asked}
	if err := to.BeginTimeline(ctx, mark); err != nil {
		return err
	}
	return to.SetMark(ctx, mark)
}
