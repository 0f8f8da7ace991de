package postgres

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/supervisor"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/internal/sys/trouble"
)

// A member rehearses what a failover and a repair will need, so that a fault shows before
// it matters. A rehearsal changes nothing, and ends no client's session.

const (
	rehearsalInterval = 15 * time.Second
	// rehearsalRetry is the pause after a failure, and while there is nothing to rehearse with.
	rehearsalRetry = 2 * time.Second
)

// A rehearsal gives the first thing that would fail.
type rehearsal func(context.Context, *Server) error

// keepRehearsing sets no time limit. A login that waits for a lock on a catalog would keep its
// connection after it had been given up, and the tracker tells of one that hangs.
func (s *Server) keepRehearsing(ctx context.Context, tracker *trouble.Tracker, rehearse rehearsal) {
	pause := rehearsalRetry
	for retry.Sleep(ctx, pause) == nil {
		pause = rehearsalRetry
		if !s.serves() {
			tracker.End(time.Now(), nil)
			continue
		}
		tracker.Begin(time.Now())
		err := rehearse(ctx, s)
		tracker.End(time.Now(), err)
		if err == nil {
			pause = rehearsalInterval
		}
	}
}

// serves reports whether the server has answered, and has not been asked to stop.
func (s *Server) serves() bool {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.seen.sample.at != 0 && !s.seen.stopping
}

// logInPolitely gives no session, and no error, if clients hold every connection. The real work
// would make room.
func logInPolitely(
	ctx context.Context, config *pgx.ConnConfig, connect func(context.Context, *pgx.ConnConfig) (*pgx.Conn, error),
) (*pgx.Conn, error) {
	conn, err := connect(ctx, config)
	if isCrowded(err) {
		conn, err = connect(ctx, asSender(config))
	}
	if isCrowded(err) {
		return nil, nil
	}
	return conn, err
}

// provenPrograms notes, by name, the file of each program that has been seen to run.
type provenPrograms map[string]programFile

type programFile struct {
	size     int64
	modified time.Time
}

// check runs a program only if it has changed. In a pod it cannot change, nor be seen from here.
func (p *provenPrograms) check(ctx context.Context, s *Server, program string) error {
	var file programFile
	if !s.InPod {
		path, err := supervisor.ProgramPath(s.supervisor().BinDir, program)
		if err != nil {
			return err
		}
		info, err := os.Stat(path)
		if err != nil {
			return err
		}
		file = programFile{info.Size(), info.ModTime()}
	}
	if proven, known := (*p)[program]; known && proven == file {
		return nil
	}
	output, err := s.supervisor().RunAside(ctx, program, "--version")
	if err != nil {
		return err
	}
	var name, version string
	_, _ = fmt.Sscanf(output, "%s (PostgreSQL) %s", &name, &version)
	if major := s.currentConfiguration().data.major; pgtext.Major(version) != major {
		return fmt.Errorf("the data is of PostgreSQL %d, and the installed program is %s", major, output)
	}
	if *p == nil {
		*p = provenPrograms{}
	}
	(*p)[program] = file
	return nil
}
