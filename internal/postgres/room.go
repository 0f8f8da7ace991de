package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Clients may hold every connection, the superuser's reserve included. Howdah's own work then logs
// in for replication, which has connections of its own and can run SQL too. Only where that does
// not help is a client's session ended.

const (
	tooManyConnections = "53300"
	// crowdedFor is how long a refused login is told to the leader, unless another succeeds.
	crowdedFor = 2 * time.Second
)

func isCrowded(err error) bool { return isRefusal(err, tooManyConnections) }

// isRefusal reports whether the server answered with the given SQLSTATE.
func isRefusal(err error, code string) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return refused && refusal.Code == code
}

// asSender gives a login that takes the place of a WAL sender, which knows only the simple protocol.
func asSender(config *pgx.ConnConfig) *pgx.ConnConfig {
	config = config.Copy()
	config.DefaultQueryExecMode = pgx.QueryExecModeSimpleProtocol
	config.RuntimeParams["replication"] = "database"
	config.RuntimeParams["client_encoding"] = "UTF8"
	return config
}

// logInRegardless fails for lack of connections only if clients take each one that is freed.
func (s *Server) logInRegardless(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	conn, err := pgx.ConnectConfig(ctx, config)
	if !isCrowded(err) {
		return conn, err
	}
	conn, err = pgx.ConnectConfig(ctx, asSender(config))
	if !isCrowded(err) {
		return conn, err
	}
	if evictErr := s.supervisor().Evict(ctx); evictErr != nil {
		return nil, errors.Join(err, evictErr)
	}
	const attempts = 20
	for range attempts {
		conn, err = pgx.ConnectConfig(ctx, config)
		if !isCrowded(err) {
			break
		}
	}
	return conn, err
}

// crowding is the last login to the leader that found no connection free.
type crowding struct {
	kind ha.Crowding
	at   ha.Instant
}

func (c crowding) current(now ha.Instant) ha.Crowding {
	if now.Sub(c.at) > crowdedFor {
		return ""
	}
	return c.kind
}

// noteLogin takes the result of a login to another member.
func (s *Server) noteLogin(kind ha.Crowding, err error) {
	s.update(func() {
		switch {
		case isCrowded(err):
			s.seen.crowding = crowding{kind, clock.Now()}
		case err == nil && s.seen.crowding.kind == kind:
			s.seen.crowding = crowding{}
		}
	})
}

const (
	// pg_rewind needs an ordinary connection, and its role may not take a reserved one.
	endSessionsQuery = `WITH
		sessions AS (SELECT * FROM pg_stat_get_activity(NULL) WHERE backend_type = 'client backend'),
		lack AS (SELECT count(*) + 1 + current_setting('superuser_reserved_connections')::int
			+ coalesce(current_setting('reserved_connections', true)::int, 0)
			- current_setting('max_connections')::int AS lacking FROM sessions)
		SELECT count(pg_terminate_backend(pid)) FROM (
			SELECT pid FROM sessions WHERE NOT starts_with(application_name, 'howdah')
			ORDER BY state IS DISTINCT FROM 'idle', backend_start DESC
			LIMIT (SELECT CASE WHEN lacking > 0 THEN lacking + $1::int ELSE 0 END FROM lack)) chosen`
	endSendersQuery = `WITH senders AS (SELECT * FROM pg_stat_get_activity(NULL) WHERE backend_type = 'walsender')
		SELECT count(pg_terminate_backend(pid)) FROM (
			SELECT pid FROM senders WHERE NOT starts_with(application_name, 'howdah') AND pid <> ALL ($2::int[])
			ORDER BY backend_start DESC
			LIMIT (SELECT CASE WHEN count(*) >= current_setting('max_wal_senders')::int THEN 1 + $1::int ELSE 0 END
				FROM senders)) chosen`
	// mostSpare bounds the sessions that are ended beyond what a member lacks.
	mostSpare = 32
)

// roomMaker is the leader's part. Only the loop of observe.go uses it.
type roomMaker struct {
	// spare grows while clients win the race for the connections that are freed.
	spare  int
	lastAt ha.Instant
}

// makeRoom ends clients' sessions, idle ones first, for a member that has been turned away.
func (s *Server) makeRoom(ctx context.Context, conn *pgx.Conn, maker *roomMaker) error {
	s.mutex.Lock()
	peers := s.peers
	members := s.seen.sample.senderPIDs
	s.mutex.Unlock()
	var name string
	for other, peer := range peers {
		if peer.CrowdedOut != "" {
			name = other
		}
	}
	now := clock.Now()
	if name == "" {
		maker.spare = 0
	}
	// The member needs a moment to log in, and to say that it has.
	if name == "" || now.Sub(maker.lastAt) < crowdedFor/4 {
		return nil
	}

	row := func() pgx.Row {
		if peers[name].CrowdedOut == ha.CrowdedSenders {
			return conn.QueryRow(ctx, endSendersQuery, maker.spare, append([]int{0}, members...))
		}
		return conn.QueryRow(ctx, endSessionsQuery, maker.spare)
	}
	var ended int
	if err := row().Scan(&ended); err != nil {
		return fmt.Errorf("make room for %s: %w", name, err)
	}
	if ended > 0 {
		maker.lastAt = now
		maker.spare = min(2*maker.spare+1, mostSpare)
		s.Log.WithField("for", name).WithField("sessions", ended).
			Warn("Ended clients' sessions, because none was left for a member")
	}
	return nil
}
