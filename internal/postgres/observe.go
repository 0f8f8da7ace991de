package postgres

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// watchSupervisor learns of each start and exit of the postmaster, until ctx ends.
func (s *Server) watchSupervisor(ctx context.Context) {
	// The pause grows by small steps, so that a supervisor that has just started is found soon.
	var pause time.Duration
	for retry.Sleep(ctx, pause) == nil {
		err := s.supervisor.Watch(ctx, func(state supervisor.State) {
			pause = 0
			s.sawProcess(state)
		})
		s.mutex.Lock()
		last := s.seen.process
		exiting := s.seen.exiting
		s.mutex.Unlock()
		if ctx.Err() != nil || exiting {
			return
		}
		s.Log.WithError(err).Debug("No supervisor")
		s.lostSupervisor(ctx, last)
		pause = min(pause+5*time.Millisecond, 250*time.Millisecond)
	}
}

// lostSupervisor notes that PostgreSQL has ended with its supervisor, and starts
// another supervisor where that is the agent's job.
func (s *Server) lostSupervisor(ctx context.Context, last supervisor.State) {
	// Before the first supervisor has answered, a postmaster may be running that it will take over.
	mayFindPostmaster := s.StartSupervisor != nil && last.Boot == 0
	if !mayFindPostmaster {
		s.sawProcess(supervisor.State{Boot: last.Boot, Serial: last.Serial + 1})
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
func (s *Server) sawProcess(state supervisor.State) {
	if state.PID == 0 || s.role() == "" {
		// Whether the stop was clean must be known together with the stop.
		s.readDisk()
	}
	s.update(func() {
		change := s.seen.takeProcess(state)
		// A start on a full volume fails whatever the settings are.
		if change.startFailed && !s.volume.space().low() {
			s.settings.startFailed()
		}
		if change.replaced {
			s.settings.postmasterReplaced()
		}
	})
	s.hurry()
}

func (s *Server) readDisk() {
	// What cannot be read stays zero, as it is for a directory without data.
	data := dataDirectory{blank: isBlank(s.DataDir)}
	version, _ := os.ReadFile(s.dataFile("PG_VERSION"))
	data.major, _ = strconv.Atoi(string(bytes.TrimSpace(version)))
	data.control, _ = wal.ReadControl(s.DataDir)
	s.update(func() { s.seen.data = data })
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
		s.mutex.Unlock()
		pause := seen.samplePause(spec.Heartbeat(), clock.Now())
		timer.Reset(pause)

		if seen.process.PID == 0 {
			hurried := pause < spec.Heartbeat()
			if seen.known && !hurried {
				s.readDisk()
			}
			continue
		}
		if !connected() && wal.Opened(s.DataDir) {
			conn, _ = s.Connect(ctx, "postgres")
		}
		if !connected() {
			continue
		}
		if err := s.takeSample(ctx, conn); err != nil {
			s.Log.WithError(err).Debug("PostgreSQL did not answer")
		}
	}
}

const (
	stateQuery = `SELECT NOT standby,
			current_setting('server_version_num')::int,
			(CASE WHEN standby THEN greatest(pg_last_wal_receive_lsn(), pg_last_wal_replay_lsn())
				ELSE pg_current_wal_lsn() END - '0/0')::int8,
			coalesce(pg_last_wal_replay_lsn() - '0/0', 0)::int8,
			coalesce(CASE WHEN standby THEN receiver.received_tli
				ELSE ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int END, 0),
			coalesce(CASE WHEN receiver.status = 'streaming' THEN receiver.pid END, 0),
			CASE WHEN standby THEN pg_last_xact_replay_timestamp() END,
			CASE WHEN standby THEN pg_is_wal_replay_paused() ELSE false END,
			pg_conf_load_time()
		FROM pg_is_in_recovery() standby LEFT JOIN pg_stat_wal_receiver receiver ON true`
	sendersQuery = `SELECT application_name, state = 'streaming',
			(flush_lsn - '0/0')::int8, coalesce(replay_lsn - '0/0', 0)::int8, reply_time
		FROM pg_stat_replication WHERE usename = $1 AND flush_lsn IS NOT NULL AND reply_time IS NOT NULL`
)

func (s *Server) takeSample(ctx context.Context, conn *pgx.Conn) error {
	s.mutex.Lock()
	previous := s.seen.sample
	generation := s.seen.generation
	peers := s.peers
	replicator := s.state.Replication.Name
	s.mutex.Unlock()

	var next sqlSample
	err := conn.QueryRow(ctx, stateQuery).Scan(
		&next.primary, &next.version, &next.end, &next.replayed, &next.timeline,
		&next.receiver, &next.replayedAt, &next.replayPaused, &next.reloadedAt)
	if err != nil {
		return err
	}
	next.at = clock.Now()
	// A receiver that is turned away shows as streaming for a moment, so it must be seen twice.
	next.streaming = next.receiver != 0 && next.receiver == previous.receiver
	if next.primary {
		rows, _ := conn.Query(ctx, sendersQuery, replicator)
		senders, err := pgx.CollectRows(rows, pgx.RowToStructByPos[senderRow])
		if err != nil {
			return err
		}
		next.addSenders(senders, peers, &previous)
	}
	s.update(func() {
		change := s.seen.takeSample(next, generation)
		if change.newRole {
			s.settings.startSucceeded()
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
