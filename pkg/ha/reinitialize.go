package ha

import "errors"

// After these, Reinitialize may succeed if it is repeated in a moment.
var (
	ErrUnconfirmed = errors.New("no healthy leader or source has answered, so this may be the only good copy")
	ErrBusy        = errors.New("another task has not ended")
)

// Reinitialize gives up a standby's data, so that it is cloned again. The leader
// must have been healthy at some time since asked. With force, a copy that is under
// way gives ErrBusy, and a copy that commits rely on is given up too.
func (m *Machine) Reinitialize(asked Instant, force bool) error {
	if err := m.standby.checkReinitialize(asked, force); err != nil {
		return err
	}
	m.markForRepair(byClone)
	return nil
}

func (s *standbyRole) checkReinitialize(asked Instant, force bool) error {
	anotherClusters := s.pg.SystemID != "" && s.record.initialized() && !s.holdsClustersData()
	neededForCommits := s.record.Mode == ModeStrict && !s.dispensable()
	switch {
	case s.record.Standby && !s.record.Paused && !anotherClusters:
		return s.checkNewCopyOfSource(asked)
	case s.record.Leader.Name == s.name:
		return errors.New("this member is the leader; switch over first")
	case s.record.Paused:
		return errors.New("the cluster is paused; resume it first")
	case anotherClusters:
		return errors.New("the data directory is another cluster's; move it away by hand")
	case s.running(TaskClone, TaskRecover, TaskRewind) && !force:
		return errors.New(`a clone or a rewind is under way; "force": true starts again`)
	case neededForCommits && !force:
		return errors.New(`commits rely on this copy, and none could take over until it is made again; ` +
			`"force": true accepts that`)
	case !s.leaderHealthySince(asked) || s.record.Restored || s.pg.Role.writes():
		return ErrUnconfirmed
	case s.work.busy && !s.running(TaskCatchUp):
		return ErrBusy
	}
	return nil
}

// checkNewCopyOfSource lets the leader of a standby cluster go too, since no commit rests on it.
func (s *standbyRole) checkNewCopyOfSource(asked Instant) error {
	switch {
	case s.sourceIsForeign():
		return errors.New("the source is another database; to copy that, make the cluster anew")
	case !s.seesSource() || s.source.look.At < asked:
		return ErrUnconfirmed
	case s.work.busy:
		return ErrBusy
	}
	return nil
}

// leaderHealthySince reports whether the leader's PostgreSQL has answered since the
// given time, and is to stay.
func (s *standbyRole) leaderHealthySince(since Instant) bool {
	leader := s.healthyLeader()
	return leader != nil && !leader.Leaving && leader.confirmedAt.Add(-leader.Quiet) >= since
}
