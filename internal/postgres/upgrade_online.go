package postgres

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/mirror"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// SetAside says whether the member is on the side of an online upgrade that does not serve.
func (s *Server) SetAside(aside bool) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	if s.aside != aside {
		s.aside = aside
		wake.Up(s.maintainNow)
	}
}

// convert carries out a TaskConvert. Nothing else counts on the data, so no step needs to be undone.
func (s *Server) convert(ctx context.Context, task ha.Task) (outcome ha.Outcome, err error) {
	held, err := s.fence(ctx, task)
	if err != nil {
		return outcome, err
	}
	if s.role() == ha.RoleStopped {
		return outcome, errExited
	}
	task.Timeline = held.End.Timeline + 1
	if err := s.promote(ctx, task); err != nil {
		return outcome, fmt.Errorf("promote it: %w", err)
	}
	outcome, err = s.upgradeOwnPrimary(ctx, task)
	outcome.Marker = held.End.LSN
	return outcome, err
}

func (s *Server) upgradeOwnPrimary(ctx context.Context, task ha.Task) (outcome ha.Outcome, err error) {
	s.upgrading.Lock()
	defer s.upgrading.Unlock()
	tools, err := s.upgradeTools(ctx, task.Version, "upgrade")
	if err != nil {
		return outcome, err
	}
	dirs := s.upgradeDirs()
	if err := tools.Prepare(ctx, dirs); err != nil {
		return outcome, err
	}
	if err := s.stop(ctx, ha.WhileItProgresses); err != nil {
		return outcome, err
	}
	outcome, err = s.stageUpgraded(ctx, tools, func() error { return nil })
	if err != nil {
		return outcome, err
	}
	if err := s.swapInUpgradedLocked(outcome.SystemID); err != nil {
		return outcome, err
	}
	return outcome, dirs.RemoveFormer()
}

// close carries out a TaskClose.
func (s *Server) close(ctx context.Context) error {
	return s.session(ctx, func(conn *pgx.Conn) error {
		if err := s.closeToClients(ctx, conn, s.desired().FailureTimeout/2); err != nil {
			return err
		}
		// An ANALYZE that ended later would pass for a client's transaction.
		return execute(ctx, conn, `SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(NULL)
			WHERE backend_type = 'autovacuum worker'`)
	})
}

// Publish has the primary keep its changes for an online upgrade to a version. See mirror.Publish.
func (s *Server) Publish(ctx context.Context, to int) (ha.LSN, error) {
	survey, err := s.surveyForUpgrade(ctx)
	if err != nil {
		return 0, err
	}
	obstacles := survey.NotOnline
	if !strings.EqualFold(survey.Settings["wal_level"], "logical") {
		obstacles = append(obstacles, "wal_level must be logical")
	}
	if to <= survey.Version {
		obstacles = append(obstacles, fmt.Sprintf("%d is not a later version", to))
	}
	if len(obstacles) > 0 {
		return 0, &mirror.BrokenError{Cause: strings.Join(obstacles, "; "), Final: true}
	}
	if err := mirror.Unsubscribe(ctx, s.LocalConfig); err != nil {
		return 0, err
	}
	return mirror.Publish(ctx, s.LocalConfig)
}

// RemoteConfig is LocalConfig for another member's server, whose agent passes the session on with LendSession.
func (s *Server) RemoteConfig(
	member string, version int, dial func(ctx context.Context, address string) (net.Conn, error),
) mirror.Server {
	return func(database string) (*pgx.ConnConfig, error) {
		site := s.Site()
		site.Version = version
		config, err := site.Config(database, "howdah")
		if err != nil {
			return nil, err
		}
		config.DialFunc = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dial(ctx, s.agentAddress(member))
		}
		return config, nil
	}
}

// LendSession connects another member to this server's socket, until either hangs up.
func (s *Server) LendSession(caller net.Conn) {
	server, err := net.Dial("unix", s.socket())
	if err != nil {
		return
	}
	defer server.Close()
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, caller)
	}()
	_, _ = io.Copy(caller, server)
}
