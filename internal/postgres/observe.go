package postgres

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/trouble"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// watchSupervisor learns of each start and exit of the postmaster, until ctx ends.
func (s *Server) watchSupervisor(ctx context.Context) {
	// The pause grows by small steps, so that a supervisor that has just started is found soon.
	var pause time.Duration
	for retry.Sleep(ctx, pause) == nil {
		watching, watched := s.beginWatch(ctx)
		err := watched.Watch(watching, func(state supervisor.State) {
			pause = 0
			s.sawProcess(watched, state)
		})
		if watching.Err() != nil {
			continue
		}
		s.mutex.Lock()
		last := s.seen.process
		exiting := s.seen.exiting
		s.mutex.Unlock()
		if ctx.Err() != nil || exiting {
			return
		}
		if last.PID != 0 {
			s.Log.WithError(err).Warn("The supervisor has gone, and PostgreSQL with it")
		}
		s.lostSupervisor(ctx, watched, last)
		pause = min(pause+5*time.Millisecond, 250*time.Millisecond)
	}
}

// lostSupervisor notes that PostgreSQL has ended with its supervisor, and starts
// another supervisor where that is the agent's job.
func (s *Server) lostSupervisor(ctx context.Context, lost supervisor.Client, last supervisor.State) {
	// Before the first supervisor has answered, a postmaster may be running that it will take over.
	mayFindPostmaster := s.StartSupervisor != nil && last.Boot == 0
	if !mayFindPostmaster {
		s.sawProcess(lost, supervisor.State{Boot: last.Boot, Serial: last.Serial + 1})
	}
	if s.StartSupervisor == nil {
		return
	}
	if err := s.StartSupervisor(); err != nil {
		s.Log.WithError(err).Error("Could not start the supervisor")
		_ = retry.Sleep(ctx, time.Second) // the caller sees that ctx has ended
	}
}

// sawProcess takes a state of the supervisor, in whatever order they arrive.
func (s *Server) sawProcess(of supervisor.Client, state supervisor.State) {
	if state.PID == 0 || s.role() == "" {
		// Whether the stop was clean must be known together with the stop.
		s.readDisk()
	}
	s.update(func() {
		if of.RunDir != s.clientOf(s.programs.Programs).RunDir {
			return
		}
		change := s.seen.takeProcess(state)
		// A start on a full volume fails whatever the settings are.
		if change.startFailed && !s.volume.space().low() {
			s.settings.startFailed()
		}
		if change.replaced {
			s.settings.postmasterReplaced()
		}
		if change.exited {
			s.exits.exited()
			go s.learnWhyItExited()
		}
	})
	s.hurry()
}

func (s *Server) readDisk() {
	s.mutex.Lock()
	turn := s.diskTurn
	s.mutex.Unlock()
	// What cannot be read stays zero, as it is for a directory without data.
	data := dataDirectory{blank: isBlank(s.DataDir), major: wal.DataVersion(s.DataDir)}
	data.control, _ = wal.ReadControl(s.DataDir)
	data.written = wal.ControlWritten(s.DataDir)
	data.consistent = wal.IsConsistent(s.DataDir)
	s.update(func() {
		hidden := turn != s.diskTurn || turn%2 == 1 || s.swapIsCutShort
		if !hidden {
			s.seen.data = data
		}
	})
}

// isBlank is false for a directory that cannot be read, since that may hold data.
func isBlank(dir string) bool {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return errors.Is(err, fs.ErrNotExist)
	}
	return len(entries) == 0 || len(entries) == 1 && entries[0].Name() == "lost+found"
}

// hurry makes the next samples come quickly, since something is about to change.
func (s *Server) hurry() {
	s.mutex.Lock()
	s.seen.hurryUntil = clock.Now().Add(hurryTime)
	s.mutex.Unlock()
	wake.Up(s.observeNow)
}

// observe samples the server until ctx ends. It keeps one connection open, which no
// flood of clients can take away.
func (s *Server) observe(ctx context.Context) {
	var conn *pgx.Conn
	connected := func() bool { return conn != nil && !conn.IsClosed() }
	var room roomMaker
	var inspectedAt time.Time
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.observeNow:
		}
		s.mutex.Lock()
		seen := s.seen
		spec := ha.Spec{FailureTimeout: s.state.FailureTimeout}
		awaitsFarewell := s.configuration().awaitsFarewell()
		s.mutex.Unlock()
		pause := seen.samplePause(spec.Heartbeat(), clock.Now())
		timer.Reset(pause)
		if awaitsFarewell {
			timer.Reset(min(pause, farewellPoll))
		}

		hurried := pause < spec.Heartbeat()
		if seen.process.Terminating && !hurried {
			// Any request tells the supervisor that the handover goes on.
			_ = s.supervisor().Signal(ctx, 0)
		}
		if seen.process.PID == 0 {
			s.troubles.observing.End(time.Now(), nil)
			if seen.known && !hurried {
				s.readDisk()
			}
			continue
		}
		s.troubles.observing.Begin(time.Now())
		var err error
		borrowed := false
		if !connected() && wal.Opened(s.DataDir) {
			conn, err = s.enter(ctx, s.connectToObserve)
			borrowed = err == nil && isBorrowed(conn)
		}
		if connected() {
			err = s.look(ctx, conn, &room)
		}
		if isLockedOut(err) {
			err = s.lookElsewhere(ctx, &room)
		}
		s.troubles.observing.End(time.Now(), trouble.Refusal(err))
		if borrowed {
			conn.Close(ctx)
			continue
		}
		justStarted := time.Since(time.Unix(0, seen.process.StartedAt)) < inspectPause
		if !connected() && !justStarted && time.Since(inspectedAt) > inspectPause {
			inspectedAt = time.Now()
			s.observeWithoutSQL(ctx, seen.generation)
		}
	}
}

// look takes a sample, and does the work that must not depend on a further connection.
func (s *Server) look(ctx context.Context, conn *pgx.Conn, room *roomMaker) error {
	if err := s.takeSample(ctx, conn); err != nil {
		return err
	}
	if s.role() == ha.RolePrimary {
		return s.makeRoom(ctx, conn, room)
	}
	if err := s.watchForFarewell(); err != nil {
		s.Log.WithError(err).Debug("Could not read the end of the WAL")
	}
	return s.endConflicts(ctx, conn)
}

// inspectPause keeps the looks at the processes from slowing a start down.
const inspectPause = 100 * time.Millisecond

// observeWithoutSQL is for a standby that takes no connections. That lasts through its crash
// recovery, and for as long as a transaction with very many subtransactions is open on the primary.
func (s *Server) observeWithoutSQL(ctx context.Context, generation uint64) {
	s.readDisk()
	// A supervisor that is too old to say leaves only the last restartpoint to go by.
	work, _ := s.supervisor().Inspect(ctx)
	s.update(func() { s.seen.takeWork(work, generation) })
}

const (
	currentTimeline = `('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int`
	stateQuery      = `SELECT NOT standby,
			current_setting('server_version_num')::int,
			(CASE WHEN standby THEN greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())
				ELSE pg_current_wal_lsn() END - '0/0')::int8,
			coalesce(pg_last_wal_replay_lsn() - '0/0', 0)::int8,
			coalesce(CASE WHEN standby THEN receiver.received_tli ELSE ` + currentTimeline + ` END, 0),
			coalesce(CASE WHEN receiver.status = 'streaming' THEN receiver.pid END, 0),
			CASE WHEN standby THEN pg_last_xact_replay_timestamp() END,
			CASE WHEN standby THEN pg_is_wal_replay_paused() ELSE false END,
			pg_conf_load_time()
		FROM pg_is_in_recovery() standby LEFT JOIN pg_stat_get_wal_receiver() receiver ON true`
	// sendersQuery does without pg_stat_replication, which reads pg_authid.
	sendersQuery = `SELECT pid, application_name, sender.state = 'streaming',
			(flush_lsn - '0/0')::int8, coalesce(replay_lsn - '0/0', 0)::int8, reply_time,
			coalesce(extract(epoch FROM flush_lag - write_lag) * 1000000, 0)::int8
		FROM pg_stat_get_wal_senders() sender JOIN pg_stat_get_activity(NULL) USING (pid)
		WHERE usesysid = to_regrole($1)::oid AND flush_lsn IS NOT NULL AND reply_time IS NOT NULL`
	// clientsQuery gives the seconds since a client on another host last logged in or sent a statement.
	clientsQuery = `SELECT extract(epoch FROM clock_timestamp() - max(greatest(backend_start, query_start)))::float8
		FROM pg_stat_get_activity(NULL) WHERE backend_type = 'client backend'
			AND NOT (client_addr << '127.0.0.0/8' OR client_addr = '::1')`
)

// lastClient gives zero if no client is connected from another host.
func lastClient(ctx context.Context, conn *pgx.Conn) (ha.Instant, error) {
	var seconds *float64
	if err := conn.QueryRow(ctx, clientsQuery).Scan(&seconds); err != nil || seconds == nil {
		return 0, err
	}
	return clock.Now().Add(-time.Duration(*seconds * float64(time.Second))), nil
}

func (s *Server) takeSample(ctx context.Context, conn *pgx.Conn) error {
	s.mutex.Lock()
	previous := s.seen.sample
	generation := s.seen.generation
	hurryUntil := s.seen.hurryUntil
	peers := s.peers
	replicator := pgtext.Identifier(s.state.Replication.Name)
	s.mutex.Unlock()

	var next sqlSample
	var senders []senderRow
	// One round trip, for both of a primary's queries, is a good part of an idle member's work.
	var batch pgx.Batch
	batch.Queue(stateQuery).QueryRow(func(row pgx.Row) error {
		return row.Scan(
			&next.primary, &next.version, &next.end, &next.replayed, &next.timeline,
			&next.receiver, &next.replayedAt, &next.replayPaused, &next.reloadedAt)
	})
	collectSenders := func(rows pgx.Rows) (err error) {
		senders, err = pgx.CollectRows(rows, pgx.RowToStructByPos[senderRow])
		return err
	}
	if previous.primary {
		batch.Queue(sendersQuery, replicator).Query(collectSenders)
	}
	err := conn.SendBatch(ctx, &batch).Close()
	if err != nil {
		return err
	}
	next.at = clock.Now()
	// A receiver that is turned away shows as streaming for a moment, so it must be seen twice.
	next.streaming = next.receiver != 0 && next.receiver == previous.receiver
	if next.replayPaused {
		next.outgrown, err = s.outgrownLimits(ctx, conn)
		if err != nil {
			return err
		}
	}
	if next.primary && !previous.primary {
		rows, _ := conn.Query(ctx, sendersQuery, replicator)
		if err := collectSenders(rows); err != nil {
			return err
		}
	}
	if next.primary {
		next.addSenders(senders, peers, &previous)
	}
	// The first samples of a primary are left out, since its first commits are waiting.
	if previous.primary && len(peers) > 0 && !next.anyReplied() && next.at > hurryUntil {
		next.clientAt, err = lastClient(ctx, conn)
		if err != nil {
			return err
		}
	}
	s.update(func() {
		change := s.seen.takeSample(next, generation)
		if change.newRole {
			s.settings.startSucceeded()
		}
		if generation == s.seen.generation {
			s.exits.answered(time.Now())
		}
		if change.newRole && next.primary {
			// The list is from an earlier time as the primary.
			s.unlogged.forget()
		}
		// A reload may have put an ALTER SYSTEM in force.
		if change.newRole || change.reloaded {
			wake.Up(s.maintainNow)
		}
	})
	return nil
}
