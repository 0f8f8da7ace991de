package postgres

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/trouble"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const maintenanceInterval = 5 * time.Second

// maintenance is what one round of maintain leaves for the next. Only that loop uses it.
type maintenance struct {
	conn     *pgx.Conn
	catalogs catalogKeeper
	slots    slotPlanner
	reviewed durabilityInputs
}

// maintain does the work that no election waits for, until ctx ends.
func (s *Server) maintain(ctx context.Context) {
	var work maintenance
	timer := time.NewTimer(0)
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.maintainNow:
		case <-s.Reconfigure:
		}
		timer.Reset(maintenanceInterval)
		view := s.View()
		if view.Role != ha.RolePrimary && view.Role != ha.RoleStandby {
			s.troubles.maintaining.End(time.Now(), nil)
			continue
		}
		wasFailing := s.troubles.maintaining.Failing()
		err := s.maintainOnce(ctx, view, &work)
		s.troubles.maintaining.End(time.Now(), err)
		switch {
		case err != nil && !wasFailing:
			// The first failure is most often a server that is being stopped.
			timer.Reset(maintenanceInterval / 20)
		case view.Role == ha.RolePrimary && !s.View().Clonable:
			timer.Reset(maintenanceInterval / 5)
		}
	}
}

// maintainOnce does each part even if an earlier one fails.
func (s *Server) maintainOnce(ctx context.Context, view View, work *maintenance) (err error) {
	if work.conn == nil || work.conn.Ping(ctx) != nil {
		// The login may depend on a file that has been removed.
		_, filesErr := s.refreshConfiguration(ctx)
		work.conn, err = s.enter(ctx, s.connectForMaintenance)
		if err != nil {
			return errors.Join(trouble.Refusal(err), filesErr)
		}
		if isBorrowed(work.conn) {
			defer work.conn.Close(ctx)
		}
	}
	primary := view.Role == ha.RolePrimary
	s.startDueSurveys(ctx, primary)
	slotsErr := s.keepSlots(ctx, work.conn, view, &work.slots)
	if slotsErr == nil {
		slotsErr = s.removeSupersededWAL(view)
	}
	replicationErr := s.maintainReplication(ctx, view, work)
	settingsErr := s.applySettings(ctx, work.conn)
	reviewErr := s.reviewDurability(ctx, work.conn, primary, &work.reviewed)
	return errors.Join(slotsErr, replicationErr, settingsErr, reviewErr)
}

// removeSupersededWAL keeps many elections on a quiet cluster from filling pg_wal.
func (s *Server) removeSupersededWAL(view View) error {
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	s.mutex.Lock()
	passed := s.retained.passed
	s.mutex.Unlock()
	timeline := view.End.Timeline
	if view.Role != ha.RolePrimary {
		// A standby that restarts aims for at least the timeline of its last restartpoint.
		timeline = dir.Control.Checkpoint.Timeline
	}
	if err := dir.RemoveSuperseded(timeline, passed); err != nil {
		return fmt.Errorf("remove the WAL that later timelines have replaced: %w", err)
	}
	return nil
}

const relaysQuery = `SELECT count(*) > 0 FROM pg_roles
	WHERE rolname = $1 AND rolcanlogin AND (rolreplication OR rolsuper)`

func (s *Server) maintainReplication(ctx context.Context, view View, work *maintenance) error {
	primary := view.Role == ha.RolePrimary
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	s.update(func() {
		s.seen.data.control = dir.Control
		s.seen.oldestWAL = dir.Oldest()
	})
	if primary {
		clonable, err := s.keepCatalogs(ctx, work.conn, &work.catalogs)
		if err != nil {
			return err
		}
		// The server may have stopped meanwhile.
		s.update(func() { s.seen.clonable = clonable && s.seen.sample.primary })
	}
	if s.assignedRole().Follows {
		var relays bool
		if err := work.conn.QueryRow(ctx, relaysQuery, s.desired().Replication.Name).Scan(&relays); err != nil {
			return fmt.Errorf("look for the role of the standbys: %w", err)
		}
		s.update(func() { s.seen.relays = relays })
	}
	if primary || view.Streaming {
		// The member serves again, so the data from before a clone or a restore in place can go.
		if err := removeTree(ctx, s.asideDir()); err != nil {
			return err
		}
		return s.removeBeside(replacedSuffix)
	}
	return nil
}
