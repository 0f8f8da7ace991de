package postgres

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// View is all that is known of the server.
type View struct {
	ha.Postgres
	// Lag is how far each standby of a primary is behind in replay.
	Lag map[string]int64
	// ReplayedAt is the time of the last commit that a standby has replayed.
	ReplayedAt   time.Time
	ReplayPaused bool
	// Unarchived is the WAL that each storage's slot holds, by the slot's name.
	Unarchived map[string]int64
	// Version is server_version_num.
	Version   int
	StartedAt time.Time
	// Terminating says that the supervisor waits for a handover.
	Terminating bool
	// Revision is that of the desired state whose settings have been applied.
	Revision       string
	PendingRestart []string
	Rejected       string
	Notices        []report.Notice
	// CollationsChecked is false until the running server's have been compared with the recorded ones.
	CollationsChecked bool
	// LogsCancelledWaits is true if the supervisor can tell them from the server's log.
	LogsCancelledWaits bool
}

// sightings are the facts from which a View is made.
type sightings struct {
	// known is false until the supervisor has been asked for the first time.
	known, exiting bool
	process        supervisor.State

	blank   bool
	major   int
	control wal.Control
	disk    diskHealth

	// generation voids a query that was sent before the server was changed.
	generation uint64
	answer     answer
	timeline   ha.Timeline
	source     bool
	oldest     ha.LSN
	// unarchived and limitSlots are as weighSlots left them.
	unarchived map[string]int64
	limitSlots bool

	// durability holds the notices of the settings in force, and undone those of ALTER SYSTEM.
	durability         []report.Notice
	undone             []undoing
	logsCancelledWaits bool
	collations         collationSurvey
	unlogged           unloggedSurvey

	hurryUntil ha.Instant
	// soughtAt is when a standby last streamed or got a new leader to look for.
	soughtAt   ha.Instant
	soughtTerm ha.Term
}

// answer is the result of one look through SQL.
type answer struct {
	at            ha.Instant
	primary       bool
	version       int
	end, replayed ha.LSN
	replayedAt    pgtype.Timestamptz
	replayPaused  bool
	reloadedAt    time.Time
	receiver      int
	streaming     bool
	senders       []ha.Sender
	replyTimes    map[ha.Member]time.Time
	lag           map[string]int64
}

func (s *sightings) forgetReceiver() {
	s.generation++
	s.answer.receiver, s.answer.streaming = 0, false
}

func (s *sightings) sought(term ha.Term) { s.soughtTerm, s.soughtAt = term, clock.Now() }

// retryInterval is short, since a commit may be waiting for this standby. It
// grows when the leader stays away, which would otherwise flood the log.
func (s *sightings) retryInterval() string {
	if s.soughtTerm != 0 && clock.Now().Sub(s.soughtAt) > 10*time.Second {
		return "500ms"
	}
	return "10ms"
}

// View gives what is known now. Its Role is empty at first.
func (s *Server) View() View {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	seen, a := &s.seen, &s.seen.answer
	v := View{
		Postgres: ha.Postgres{
			Blank: seen.blank, SystemID: seen.control.SystemID, Shutdown: seen.control.Shutdown,
			Stalled: seen.disk.stalled(), LowDisk: seen.disk.low(),
			CollationMismatch: seen.collations.digest, Unlogged: seen.unlogged.tables,
		},
		Terminating: seen.process.Terminating, Rejected: s.settings.rejected, Unarchived: seen.unarchived,
		Notices: seen.notices(), LogsCancelledWaits: seen.logsCancelledWaits,
		CollationsChecked: seen.process.PID != 0 && seen.collations.checkedStart == seen.process.StartedAt,
	}
	switch {
	case !seen.known:
		return v
	case seen.process.PID == 0:
		v.Role = ha.RoleStopped
		return v
	case a.primary:
		v.Role, v.Senders, v.Lag, v.Clonable, v.OldestWAL = ha.RolePrimary, a.senders, a.lag, seen.source, seen.oldest
	case s.posture.Primary:
		v.Role = ha.RolePromoting
	case a.at == 0:
		v.Role = ha.RoleStarting
	default:
		v.Role = ha.RoleStandby
	}
	// When a member moves, its standbys must be told to follow it again.
	if address := s.peers[s.posture.Upstream.Name].Address; address == s.posture.Address || address == "" {
		v.Upstream, v.Streaming = s.posture.Upstream, a.streaming
	}
	if a.at != 0 {
		v.Answered, v.End, v.Replayed, v.Version = a.at, ha.Position{Timeline: seen.timeline, LSN: a.end}, a.replayed, a.version
		v.ReplayedAt, v.ReplayPaused = a.replayedAt.Time, a.replayPaused
	}
	v.StartedAt, v.Revision, v.PendingRestart = time.Unix(0, seen.process.StartedAt), s.appliedRevision(), s.settings.pendingRestart
	return v
}

func (s *Server) watchSupervisor(ctx context.Context) {
	for pause := time.Duration(0); ctx.Err() == nil; pause = min(pause+5*time.Millisecond, 250*time.Millisecond) {
		time.Sleep(pause)
		err := s.supervisor.Watch(ctx, func(state supervisor.State) {
			pause = 0
			s.sawProcess(state)
		})
		s.mutex.Lock()
		gone, exiting := supervisor.State{Boot: s.seen.process.Boot, Serial: s.seen.process.Serial + 1}, s.seen.exiting
		s.mutex.Unlock()
		if ctx.Err() != nil || exiting {
			return
		}
		s.Log.WithError(err).Debug("No supervisor")
		// PostgreSQL does not outlive its supervisor.
		if s.StartSupervisor == nil || gone.Boot != 0 {
			s.sawProcess(gone)
		}
		if s.StartSupervisor != nil {
			if err := s.StartSupervisor(); err != nil {
				s.Log.WithError(err).Error("Could not start the supervisor")
				time.Sleep(time.Second)
			}
		}
	}
}

// sawProcess takes a state of the supervisor, in whatever order they arrive.
func (s *Server) sawProcess(state supervisor.State) {
	if state.PID == 0 || s.View().Role == "" {
		// Whether the stop was clean must be known together with the stop.
		s.readDisk()
	}
	s.update(func() {
		seen := &s.seen
		if !state.After(seen.process) {
			return
		}
		if state.PID != seen.process.PID || state.StartedAt != seen.process.StartedAt {
			if seen.process.PID != 0 && seen.answer.at == 0 && !seen.disk.low() && !s.settings.stopping {
				s.settings.startFailed()
			}
			seen.generation++
			seen.answer, seen.source, s.settings.applied, s.settings.pendingRestart = answer{}, false, "", nil
		}
		seen.process, seen.known = state, true
	})
	s.hurry()
}

func (s *Server) readDisk() {
	entries, err := os.ReadDir(s.DataDir)
	blank := errors.Is(err, fs.ErrNotExist) || err == nil && (len(entries) == 0 || len(entries) == 1 && entries[0].Name() == "lost+found")
	version, _ := os.ReadFile(s.dataFile("PG_VERSION"))
	major, _ := strconv.Atoi(string(bytes.TrimSpace(version)))
	control, _ := wal.ReadControl(s.DataDir)
	s.update(func() { s.seen.blank, s.seen.major, s.seen.control = blank, major, control })
}

// hurry makes the next looks come quickly, since something is about to change.
func (s *Server) hurry() {
	s.mutex.Lock()
	s.seen.hurryUntil = clock.Now().Add(time.Second)
	s.mutex.Unlock()
	wake.Up(s.lookNow)
}

// observe keeps one connection open, which no flood of clients can take away.
func (s *Server) observe(ctx context.Context) {
	var conn *pgx.Conn
	for timer := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.lookNow:
		}
		s.mutex.Lock()
		seen, spec := s.seen, ha.Spec{FailureTimeout: s.state.FailureTimeout}
		s.mutex.Unlock()
		pause := spec.Heartbeat()
		if left := seen.hurryUntil.Sub(clock.Now()); left > 0 {
			pause = min(pause, 4*time.Millisecond+(time.Second-left)/20)
		}
		timer.Reset(pause)

		if seen.process.PID == 0 {
			if seen.known && pause == spec.Heartbeat() {
				s.readDisk()
			}
			continue
		}
		if (conn == nil || conn.IsClosed()) && wal.Opened(s.DataDir) {
			conn, _ = s.Connect(ctx, "postgres")
		}
		if conn != nil && !conn.IsClosed() {
			if err := s.look(ctx, conn); err != nil {
				s.Log.WithError(err).Debug("PostgreSQL did not answer")
			}
		}
	}
}

const (
	stateQuery = `SELECT NOT r, current_setting('server_version_num')::int,
		(CASE WHEN r THEN greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn()) ELSE pg_current_wal_lsn() END - '0/0')::int8,
		coalesce(pg_last_wal_replay_lsn() - '0/0', 0)::int8,
		coalesce(CASE WHEN r THEN w.received_tli ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int END, 0),
		coalesce(CASE WHEN w.status = 'streaming' THEN w.pid END, 0),
		CASE WHEN r THEN pg_last_xact_replay_timestamp() END, CASE WHEN r THEN pg_is_wal_replay_paused() ELSE false END,
		pg_conf_load_time()
		FROM pg_is_in_recovery() r LEFT JOIN pg_stat_wal_receiver w ON true`
	sendersQuery = `SELECT application_name, state = 'streaming', (flush_lsn - '0/0')::int8, coalesce(replay_lsn - '0/0', 0)::int8, reply_time
		FROM pg_stat_replication WHERE usename = $1 AND flush_lsn IS NOT NULL AND reply_time IS NOT NULL`
)

func (s *Server) look(ctx context.Context, conn *pgx.Conn) error {
	s.mutex.Lock()
	before, peers, replicator := s.seen, s.peers, s.state.Replication.Name
	s.mutex.Unlock()
	var a answer
	var timeline ha.Timeline
	err := conn.QueryRow(ctx, stateQuery).Scan(
		&a.primary, &a.version, &a.end, &a.replayed, &timeline, &a.receiver, &a.replayedAt, &a.replayPaused, &a.reloadedAt)
	if err != nil {
		return err
	}
	a.at = clock.Now()
	// A receiver that is turned away shows as streaming for a moment.
	a.streaming = a.receiver != 0 && a.receiver == before.answer.receiver
	if a.primary {
		if err := a.readSenders(ctx, conn, replicator, peers, &before.answer); err != nil {
			return err
		}
	}
	s.update(func() {
		seen := &s.seen
		if seen.generation != before.generation || seen.answer.at > a.at {
			return
		}
		if seen.answer.at == 0 || seen.answer.primary != a.primary {
			s.settings.failedStarts = 0
			if a.primary {
				// The list of an earlier time as the primary no longer holds.
				seen.unlogged.tables, seen.unlogged.next = "", time.Time{}
			}
			wake.Up(s.tendNow)
		}
		if !a.reloadedAt.Equal(seen.answer.reloadedAt) {
			// The reload may have put an ALTER SYSTEM in force.
			wake.Up(s.tendNow)
		}
		if a.streaming {
			seen.soughtAt = a.at
		}
		if seen.answer = a; timeline != 0 {
			seen.timeline = timeline
		} else if seen.timeline == 0 {
			seen.timeline = seen.control.Checkpoint.Timeline
		}
	})
	return nil
}

func (a *answer) readSenders(ctx context.Context, conn *pgx.Conn, replicator string, peers map[string]Peer, before *answer) error {
	a.replyTimes, a.lag = map[ha.Member]time.Time{}, map[string]int64{}
	var application string
	var sender ha.Sender
	var replayed ha.LSN
	var replyTime time.Time
	rows, _ := conn.Query(ctx, sendersQuery, replicator)
	_, err := pgx.ForEachRow(rows, []any{&application, &sender.CaughtUp, &sender.Flushed, &replayed, &replyTime}, func() error {
		for name := range peers {
			volume, found := strings.CutPrefix(application, shortName(name)+"_")
			if !found || strings.Contains(volume, "_") {
				continue
			}
			// The time in a reply is by the standby's clock. Only its change counts.
			sender.Member, sender.Replied = ha.Member{Name: name, Volume: volume}, a.at
			for _, old := range before.senders {
				if old.Member == sender.Member && before.replyTimes[old.Member].Equal(replyTime) {
					sender.Replied = old.Replied
				}
			}
			a.senders, a.replyTimes[sender.Member], a.lag[name] = append(a.senders, sender), replyTime, max(0, int64(a.end-replayed))
		}
		return nil
	})
	return err
}
