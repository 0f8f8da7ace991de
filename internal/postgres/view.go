package postgres

import (
	"time"

	"github.com/howdah-pg/howdah/internal/contract/clock"
	"github.com/howdah-pg/howdah/internal/contract/report"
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

// View gives what is known now. Its Role is empty at first.
func (s *Server) View() View {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	seen := &s.seen
	collations := s.collations.result()
	v := View{
		Postgres: ha.Postgres{
			Role:              seen.role(s.assigned),
			Blank:             seen.data.blank,
			SystemID:          seen.data.control.SystemID,
			Shutdown:          seen.data.control.Shutdown,
			OldestWAL:         seen.oldestWAL,
			Stalled:           s.volume.stalledFor(clock.Now()),
			LowDisk:           s.volume.space().low(),
			CollationMismatch: collations.digest,
			Unlogged:          s.unlogged.list(),
		},
		Terminating:        seen.process.Terminating,
		Rejected:           s.settings.rejected,
		Unarchived:         s.retained.unarchived,
		Notices:            s.notices(collations),
		LogsCancelledWaits: s.findings.canSeeCancelledWaits(),
		CollationsChecked:  seen.process.PID != 0 && collations.checkedStart == seen.process.StartedAt,
	}
	if seen.process.PID != 0 {
		s.describeRunning(&v)
	}
	return v
}

// describeRunning adds what is true only while a postmaster runs. The caller holds s.mutex.
func (s *Server) describeRunning(v *View) {
	latest := &s.seen.sample
	v.StartedAt = time.Unix(0, s.seen.process.StartedAt)
	v.Revision = s.settings.appliedRevision(s.assigned)
	v.PendingRestart = s.settings.pendingRestart
	if latest.primary {
		v.Senders = latest.senders
		v.Lag = latest.lag
		v.Clonable = s.seen.clonable
	}
	// If the leader has moved to another address, the upstream is left out of the view.
	// Package ha then tells this standby to follow it again.
	address := s.peers[s.assigned.Upstream.Name].Address
	if address == s.assigned.Address || address == "" {
		v.Upstream = s.assigned.Upstream
		v.Streaming = latest.streaming
	}
	if latest.at != 0 {
		v.Answered = latest.at
		v.End = ha.Position{Timeline: s.seen.timeline, LSN: latest.end}
		v.Replayed = latest.replayed
		v.Version = latest.version
		v.ReplayedAt = latest.replayedAt.Time
		v.ReplayPaused = latest.replayPaused
	}
}

// notices gives what maintenance and the surveys have found. The caller holds s.mutex.
func (s *Server) notices(collations collationResult) []report.Notice {
	notices := s.findings.durabilityNotices()
	if collations.digest != "" {
		notices = append(notices, collations.notice)
	}
	if tables := s.unlogged.list(); s.seen.sample.primary && tables != "" {
		notices = append(notices, report.UnloggedNotice(tables))
	}
	return append(notices, s.findings.recentlyUndone(time.Now())...)
}

// role is View().Role, for the loops that ask many times a second.
func (s *Server) role() ha.Role {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.seen.role(s.assigned)
}
