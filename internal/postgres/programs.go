package postgres

import (
	"cmp"
	"context"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
)

// Around a major upgrade a member has the programs of two versions. On a host one supervisor
// runs either. In a pod each has a container and a supervisor, of which one is watched.

// activePrograms are those that run the member's data. Server.mutex guards it.
type activePrograms struct {
	desired.Programs
	// endWatch has watchSupervisor begin again.
	endWatch context.CancelFunc
}

func (c Config) clientOf(programs desired.Programs) supervisor.Client {
	return supervisor.Client{
		RunDir:  cmp.Or(programs.RunDir, c.RunDir),
		BinDir:  cmp.Or(programs.BinDir, c.BinDir),
		DataDir: c.DataDir,
	}
}

// supervisor runs the active programs.
func (s *Server) supervisor() supervisor.Client {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.clientOf(s.programs.Programs)
}

// usePrograms takes those of a version, or else the member's usual ones. No postmaster may be running.
func (s *Server) usePrograms(version int) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	next, _ := s.state.ProgramsOf(version)
	if next.RunDir != s.programs.RunDir {
		// The states of two supervisors cannot be put in order.
		s.seen.process = supervisor.State{}
		s.programs.endWatch()
	}
	s.programs.Programs = next
}

// beginWatch gives the supervisor to watch, and a context that ends when that is another.
func (s *Server) beginWatch(ctx context.Context) (context.Context, supervisor.Client) {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.programs.endWatch()
	ctx, s.programs.endWatch = context.WithCancel(ctx)
	return ctx, s.clientOf(s.programs.Programs)
}
