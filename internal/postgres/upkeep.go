package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
	"github.com/howdah-pg/howdah/pkg/users"
	"github.com/howdah-pg/howdah/pkg/users/syncer"
)

const upkeepInterval = 5 * time.Second

// upkeep is the work that no election waits for.
type upkeep struct {
	// replicator is the login that has been set up on this primary.
	replicator string
	// idleSince is when each slot with an xmin was first seen without its standby.
	idleSince map[string]time.Time
	failure   string
}

func (s *Server) tend(ctx context.Context) {
	work := upkeep{idleSince: map[string]time.Time{}}
	var conn *pgx.Conn
	for timer := time.NewTimer(0); ; {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.tendNow:
		}
		timer.Reset(upkeepInterval)
		view := s.View()
		if view.Role != ha.RolePrimary && view.Role != ha.RoleStandby {
			continue
		}
		var err error
		if conn == nil || conn.Ping(ctx) != nil {
			conn, err = s.connectForUpkeep(ctx)
		}
		if err == nil {
			s.startDueSurveys(ctx, view.Role == ha.RolePrimary)
			err = s.tendOnce(ctx, conn, view, &work)
		}
		if err == nil {
			work.failure = ""
			continue
		}
		// The first failure is most often a server that is being stopped.
		if work.failure == "" {
			timer.Reset(upkeepInterval / 20)
			work.failure = "once"
		} else if work.failure != err.Error() {
			s.Log.WithError(err).Warn("Could not apply settings or keep slots")
			work.failure = err.Error()
		}
	}
}

// tendOnce does each part even if an earlier one fails.
func (s *Server) tendOnce(ctx context.Context, conn *pgx.Conn, view View, work *upkeep) error {
	replicationErr := s.tendReplication(ctx, conn, view, work)
	settingsErr := s.applySettings(ctx, conn)
	reviewErr := s.reviewDurability(ctx, conn, view.Role == ha.RolePrimary)
	return errors.Join(replicationErr, settingsErr, reviewErr)
}

func (s *Server) tendReplication(ctx context.Context, conn *pgx.Conn, view View, work *upkeep) error {
	primary := view.Role == ha.RolePrimary
	slotsErr := s.keepSlots(ctx, conn, view, work)
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	s.update(func() { s.seen.control, s.seen.oldest = dir.Control, dir.Oldest() })
	if login := s.desired().Replication; primary && (!view.Clonable || work.replicator != login.Name+"\x00"+login.Password) {
		if err := s.admitReplicator(ctx, conn); err != nil {
			return errors.Join(slotsErr, err)
		}
		work.replicator = login.Name + "\x00" + login.Password
		s.update(func() { s.seen.source = s.seen.answer.primary })
	}
	if primary || view.Streaming {
		slotsErr = errors.Join(slotsErr, s.removeBeside(replacedSuffix))
	}
	return slotsErr
}

// admitReplicator makes the role of the standbys, with the rights that pg_rewind
// needs. Replication can read every file already.
func (s *Server) admitReplicator(ctx context.Context, conn *pgx.Conn) error {
	state := s.desired()
	role := users.Role{Name: state.Replication.Name, Attributes: users.Attributes{Login: true, Replication: true, Superuser: state.Replication.Name == state.Superuser}}
	var granted bool
	err := conn.QueryRow(ctx, `SELECT coalesce(rolpassword, ''), pg_has_role(oid, 'pg_checkpoint', 'USAGE') FROM pg_authid WHERE rolname = $1`, role.Name).Scan(&role.Verifier, &granted)
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return err
	}
	if password := state.Replication.Password; password != "" && !pgtext.VerifierMatches(role.Verifier, password) {
		if role.Verifier, err = pgtext.Verifier(password, []byte(rand.Text())); err != nil {
			return err
		}
	}
	if err := syncer.SyncRole(ctx, conn, role); err != nil || granted {
		return err
	}
	name := pgtext.Identifier(role.Name)
	return execute(ctx, conn, `GRANT EXECUTE ON FUNCTION pg_ls_dir(text, boolean, boolean), pg_stat_file(text, boolean),
		pg_read_binary_file(text), pg_read_binary_file(text, bigint, bigint, boolean) TO `+name+`; GRANT pg_checkpoint TO `+name)
}
