package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// guardQuery is what the supervisor's guard asks. It reads shared memory and no table, so
// neither a lock nor a slow disk holds it up.
//
// A voter is known by its volume id, with which both StandbyName and ProbeName
// end. A WAL receiver's sign is its last reply, and a probe's its last command.
const guardQuery = `SELECT coalesce(substring(names FROM '^ANY ([0-9]+) '), '0'),
		CASE WHEN strpos(names, '_' || volume || '"') > 0 THEN volume END, mark
	FROM (
		SELECT CASE WHEN pg_is_in_recovery() THEN '' ELSE current_setting('synchronous_standby_names') END
	) list (names)
	LEFT JOIN (
		SELECT substring(application_name FROM '[^_ ]+$'),
			pid || ' ' || extract(epoch FROM coalesce(reply_time, state_change, backend_start))
		FROM pg_stat_get_wal_senders() JOIN pg_stat_get_activity(NULL) USING (pid)
	) signs (volume, mark) ON true`

// ProbeName is the application_name under which a member probes its leader.
func ProbeName(self ha.Member) string { return "howdah probe " + self.Volume }

// Confirm tells the supervisor's guard that the primary's term stands, and starts
// that guard if need be.
func (s *Server) Confirm(ctx context.Context, confirmation ha.Confirmation) error {
	site := s.runningSite()
	parameters := site.SessionSettings("howdah supervisor")
	parameters["user"] = site.Superuser
	parameters["database"] = OwnDatabase
	// A login that waits for a lock on a catalog keeps its connection after the guard has given it up.
	parameters["lock_timeout"] = "500ms"
	return s.supervisor().Confirm(ctx, confirmation, supervisor.GuardQuery{
		Socket:     s.socket(),
		Parameters: parameters,
		Query:      guardQuery,
	})
}

// startGuard comes before a server is made a primary, which goes ahead even if the
// agent dies. A supervisor without a guard must not keep a member from leading.
func (s *Server) startGuard(ctx context.Context, confirmation ha.Confirmation) error {
	if err := s.Confirm(ctx, confirmation); err != nil && !errors.Is(err, supervisor.ErrOutdated) {
		return fmt.Errorf("have the supervisor guard the primary: %w", err)
	}
	return nil
}

// GuardNotices says so if this member, as a primary, would have no working guard.
func (s *Server) GuardNotices() []report.Notice {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	switch process := s.seen.process; {
	case process.PID == 0:
		return nil
	case !process.CanGuard():
		return []report.Notice{{
			Reason: report.SupervisorOutdated,
			Message: "The supervisor is from an earlier release. If this member is cut off as the primary " +
				"while its agent is down, it goes on answering reads after another has taken over.",
		}}
	case process.Blind && s.seen.servesAsPrimary():
		return []report.Notice{{
			Reason: report.SupervisorBlind,
			Message: "PostgreSQL turns the supervisor away, whose log says why. If the primary is cut off " +
				"while its agent is down, it goes on answering reads after another has taken over.",
			Warning: true,
		}}
	}
	return nil
}
