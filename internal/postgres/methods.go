package postgres

import (
	"context"
	"os"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// copyByMethods tries the user's own ways to make a copy, and reports whether one has worked.
func (s *Server) copyByMethods(ctx context.Context, task ha.Task, methods []desired.Method) (bool, error) {
	for _, method := range methods {
		if !method.KeepsData {
			if err := s.makeRoomForCopy(ctx); err != nil {
				return false, err
			}
		}
		err := s.copyByMethod(ctx, task, method)
		if err == nil || ctx.Err() != nil {
			return err == nil, err
		}
		s.Log.WithError(err).WithField("method", method.Name).Warn("Could not make a copy, so the next method is tried")
	}
	return false, nil
}

func (s *Server) copyByMethod(ctx context.Context, task ha.Task, method desired.Method) error {
	// A tool that mends the data in place takes this for a server that runs.
	if err := ignoreAbsent(os.Remove(s.dataFile("postmaster.pid"))); err != nil {
		return err
	}
	if err := os.MkdirAll(s.DataDir, 0o700); err != nil {
		return err
	}
	leader := pgtext.Conninfo(s.peerConninfo(task.From))
	method = method.With("--role=replica", "--datadir="+s.DataDir, "--connstring="+leader)
	if command := s.desired().Parameters["restore_command"]; command != "" {
		method.Recovery = map[string]string{"restore_command": command}
	}
	spooled := s.currentSpool().Held()
	err := s.RunJob(ctx, job.Job{
		Kind:     job.Replicate,
		Site:     s.Site(),
		Source:   desired.Source{Method: &method},
		SystemID: spooled.SystemID,
		History:  spooled.History(),
		Oldest:   spooled.Oldest,
		Upstream: leader,
	})
	if err != nil {
		return err
	}
	return s.finishCopy(ctx, task)
}
