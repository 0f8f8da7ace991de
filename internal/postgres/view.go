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
	// Replayed is the end of a record that a standby has said it replayed, and
	// ReplayedAt the time of the last commit among those.
	Replayed   ha.LSN
	ReplayedAt time.Time
	// Filling and DataBytes are as in a report.
	Filling   report.Filling
	DataBytes int64
	// Outgrown names the settings that a standby must restart for, because its primary has raised them.
	Outgrown []string
	// StartFailure says why PostgreSQL keeps exiting, and Unobserved why the agent cannot see one that runs.
	StartFailure, Unobserved string
	// LacksTablespace says that the data is not whole, so that the member must not lead.
	LacksTablespace bool
	// CommitsHeld says that commits wait, though they are to wait for no standby.
	CommitsHeld bool
	// Unarchived is the WAL that each storage's slot holds, by the slot's name.
	Unarchived map[string]int64
	// Version is server_version_num, and DataVersion the major version of the data directory.
	Version, DataVersion int
	StartedAt            time.Time
	// Terminating says that the supervisor waits for a handover.
	Terminating bool
	// CanUpgrade says that it can run the programs of another version.
	CanUpgrade bool
	// Revision is that of the desired state whose settings have been applied.
	Revision       string
	PendingRestart []string
	Rejected       string
	WithoutRules   bool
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
			NextXID:           seen.data.control.NextXID,
			OldestWAL:         seen.oldestWAL,
			Stalled:           s.volume.stalledFor(clock.Now()),
			LowDisk:           s.volume.space().low(),
			CollationMismatch: collations.digest,
			Unlogged:          s.unlogged.list(),
			Room:              ha.LSN(s.volume.space().walFree / 4),
			Consistent:        seen.data.consistent,
			LastAlive:         seen.lastAlive,
			CrowdedOut:        seen.crowding.current(clock.Now()),
			Replay:            ha.Replay{At: seen.replayed(), Rate: seen.pace.rate(), Flush: s.volume.flushTime()},
		},
		Filling:            report.Filling{Data: s.volume.space().fillingSize(), WAL: s.volume.space().walFilling},
		DataBytes:          s.dataBytes.Load(),
		Terminating:        seen.process.Terminating,
		CanUpgrade:         seen.process.CanUpgrade(),
		DataVersion:        seen.data.major,
		StartFailure:       s.exits.failure(),
		LacksTablespace:    s.lostTablespace != "",
		Rejected:           s.settings.rejected,
		WithoutRules:       s.settings.dropsAllRules(),
		Unarchived:         s.retained.unarchived,
		Notices:            s.notices(collations),
		LogsCancelledWaits: s.findings.canSeeCancelledWaits(),
		CollationsChecked:  seen.process.PID != 0 && collations.checkedStart == seen.process.StartedAt,
	}
	if seen.process.PID != 0 {
		s.describeRunning(&v)
	} else if s.spool != nil {
		s.describeSpool(&v)
	}
	v.Farewell = seen.farewell.at(v.End.LSN)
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
		v.FlushTimes = latest.flushTimes
		v.ClientAt = latest.clientAt
		v.CommitsHeld = s.seen.commitsHeld
	}
	v.Relays = s.seen.relays && !latest.primary
	v.SiteSlots = s.seen.siteSlots
	v.Replaying = s.seen.hasBegunReplay()
	v.End = s.end()
	// A server that takes no connections shows only its segment, and in the last one has little left.
	segment := s.seen.replaying.LSN
	inLastSegment := segment != 0 && v.End.LSN-segment <= s.seen.data.control.SegmentSize
	if latest.at == 0 && inLastSegment {
		v.Replay.At = v.End.LSN
	}
	switch {
	case s.intake.standIn != nil:
		v.StandsIn = true
		s.describeIntake(v)
	case s.stillAt(s.assigned.Upstream.Name, s.assigned.Address):
		v.Upstream = s.assigned.ownUpstream()
		v.Streaming = latest.streaming
	}
	if latest.at != 0 {
		v.Answered = latest.at
		v.Replayed = latest.replayed
		v.Version = latest.version
		v.ReplayedAt = latest.replayedAt.Time
		v.Replay.Paused = latest.replayPaused
		v.Outgrown = latest.outgrown
	}
	v.Unobserved = s.troubles.observing.Cause(time.Now())
	if v.Unobserved != "" {
		v.Lag = nil
	}
}

// describeSpool is for a member whose data is being repaired. The caller holds s.mutex.
func (s *Server) describeSpool(v *View) {
	held := s.spool.Held()
	v.End = held.History().End
	v.OldestWAL = held.Oldest
	s.describeIntake(v)
}

func (s *Server) describeIntake(v *View) {
	if s.stillAt(s.intake.upstream.Name, s.intake.address) {
		v.Upstream = s.intake.upstream
		v.Streaming = s.intake.receiver.Streaming()
	}
}

// stillAt is false of a member that has moved to another address. It is then left out of the
// view, and package ha tells this standby to follow it again. The caller holds s.mutex.
func (s *Server) stillAt(member, address string) bool {
	present := s.peers[member].Address
	return present == address || present == ""
}

// end gives the WAL that a running server has written or been given. The caller holds s.mutex.
func (s *Server) end() ha.Position {
	switch {
	case s.intake.standIn != nil:
		return s.intake.standIn.end()
	case s.seen.sample.at == 0 || s.seen.onDisk.LSN > s.seen.sample.end:
		return s.seen.onDisk
	}
	return ha.Position{Timeline: s.seen.timeline, LSN: s.seen.sample.end}
}

// replayed is View().Replay.At.
func (s *Server) replayed() ha.LSN {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.seen.replayed()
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
	if s.lostTablespace != "" {
		notices = append(notices, lostTablespaceNotice(s.Name, s.lostTablespace))
	}
	if dirs := s.volume.space().lostCommits; len(dirs) > 0 {
		notices = append(notices, lostCommitsNotice(s.Name, dirs))
	}
	notices = append(notices, s.troubleNotices(time.Now())...)
	return append(notices, s.undoneNotices(time.Now())...)
}

// role is View().Role, for the loops that ask many times a second.
func (s *Server) role() ha.Role {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.seen.role(s.assigned)
}
