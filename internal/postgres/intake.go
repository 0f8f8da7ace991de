package postgres

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/howdah-pg/howdah/internal/postgres/stream"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/tcp"
	"github.com/howdah-pg/howdah/internal/sys/wake"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// intake is WAL that the agent takes itself: into pg_wal while it stands in for PostgreSQL's
// receiver, or into the spool while the data is being repaired. The zero value takes none.
type intake struct {
	receiver *stream.Receiver
	upstream ha.Upstream
	address  string
	// standIn is nil if the WAL goes into the spool.
	standIn *standIn
	// lasts ends with the intake.
	lasts context.Context
	end   context.CancelFunc
}

// takeWAL starts a receiver under the name and on the slot that PostgreSQL's would have.
// The leader lets only one use that slot, so this member never acknowledges twice.
func (s *Server) takeWAL(task ha.Task, sink stream.Sink, next intake) {
	next.upstream = ha.Upstream{Term: task.Term, Name: task.From}
	next.address = s.address(task.From)
	next.receiver = &stream.Receiver{
		Dial:     s.dialer(task.From, StandbyName(task.Self)),
		Timeline: task.Timeline,
		Slot:     func() string { return SlotName(s.Name) },
		Sink:     sink,
		Changed:  func() { wake.Up(s.changed) },
		Log:      s.Log.WithField("leader", task.From),
	}
	next.lasts, next.end = context.WithCancel(context.Background())
	if task.Follows {
		next.receiver.Timeline = stream.AnyTimeline
	}
	if task.From == ha.Source {
		next.receiver.Dial = s.sourceDialer
		next.receiver.Slot = func() string { return s.currentRoute().slot }
	} else if task.FromFenced || task.Follows {
		next.receiver.Dial = s.fencedDialer(task.From, next.receiver.Dial)
	}
	if next.standIn != nil {
		next.receiver.Applied = s.replayed
		next.receiver.KeepXmin = absenceLimit
	}
	next.receiver.Start()
	s.update(func() { s.intake = next })
}

func (s *Server) currentIntake() intake {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	return s.intake
}

// hangUp returns once the agent takes and acknowledges no more WAL.
func (s *Server) hangUp() {
	last := s.currentIntake()
	last.receiver.Stop()
	if last.end != nil {
		last.end()
	}
	s.update(func() {
		s.intake = intake{}
		if last.standIn != nil {
			s.seen.foundWAL(last.standIn.end())
		}
	})
}

// dialer logs in to a member for replication, under an application's name.
func (s *Server) dialer(member, application string) stream.Dialer {
	return func(ctx context.Context) (*pgconn.PgConn, error) {
		if s.address(member) == "" {
			return nil, fmt.Errorf("the address of %s is not known", member)
		}
		config, err := clientConfig(s.peerConninfo(member))
		if err != nil {
			return nil, err
		}
		config.DialFunc = tcp.Impatient(stream.SilenceLimit).DialContext
		config.RuntimeParams["replication"] = "true"
		config.RuntimeParams["application_name"] = application
		config.RuntimeParams["wal_sender_timeout"] = senderTimeout
		conn, err := pgconn.ConnectConfig(ctx, &config.Config)
		s.noteLogin(ha.CrowdedSenders, err)
		return conn, err
	}
}

// fencedDialer asks a fenced member's agent, which can give WAL whatever its PostgreSQL is doing.
// An arbiter gives it on PostgreSQL's port.
func (s *Server) fencedDialer(member string, onPostgresPort stream.Dialer) stream.Dialer {
	return func(ctx context.Context) (*pgconn.PgConn, error) {
		address := s.agentAddress(member)
		secured, err := s.DialAgent(ctx, address)
		if err != nil {
			return onPostgresPort(ctx)
		}
		// The host is never looked up or dialled, and the agents have already proved who they are.
		config, err := pgconn.ParseConfig("host=127.0.0.1 user=howdah sslmode=disable target_session_attrs=any")
		if err != nil {
			return nil, errors.Join(err, secured.Close())
		}
		config.DialFunc = func(context.Context, string, string) (net.Conn, error) { return secured, nil }
		return pgconn.ConnectConfig(ctx, config)
	}
}

// standIn is the stream.Sink that writes to pg_wal.
type standIn struct {
	dataDir string

	mutex sync.Mutex
	// held is on disk, and may lie inside a record.
	held ha.Position
}

func (in *standIn) end() ha.Position {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	return in.held
}

func (in *standIn) setEnd(end ha.Position) {
	in.mutex.Lock()
	defer in.mutex.Unlock()
	in.held = end
}

// Append implements stream.Sink.
func (in *standIn) Append(origin stream.Origin) (stream.Appender, error) {
	dir, err := wal.Open(in.dataDir)
	if err != nil {
		return nil, err
	}
	held := in.end()
	if err := origin.Continues(dir.Control.SystemID, held); err != nil {
		return nil, err
	}
	if err := dir.Learn(origin.History); err != nil {
		return nil, fmt.Errorf("write the leader's history: %w", err)
	}
	writer, err := dir.Write(held, origin.TimelineAt(held.LSN))
	if err != nil {
		return nil, fmt.Errorf("open pg_wal: %w", err)
	}
	return &standInAppender{Writer: writer, in: in, origin: origin, segmentSize: dir.SegmentSize()}, nil
}

type standInAppender struct {
	*wal.Writer
	in          *standIn
	origin      stream.Origin
	segmentSize ha.LSN
}

func (a *standInAppender) At() ha.LSN { return a.Writer.At().LSN }

func (a *standInAppender) SegmentSize() ha.LSN { return a.segmentSize }

func (a *standInAppender) Write(data []byte) error { return a.check(a.Writer.Write(data)) }

func (a *standInAppender) Commit() error {
	if err := a.check(a.Flush()); err != nil {
		return err
	}
	// A timeline counts only once some of its own WAL is here.
	a.in.setEnd(a.positionOf(a.At()))
	return nil
}

// check has a segment that was lost taken again from its start.
func (a *standInAppender) check(err error) error {
	if errors.Is(err, wal.ErrReplaced) {
		end := a.in.end().LSN
		a.in.setEnd(a.positionOf(end - end%a.segmentSize))
	}
	return err
}

func (a *standInAppender) positionOf(lsn ha.LSN) ha.Position {
	return wal.Until(a.origin.History.End.Timeline, a.origin.History.Forks, lsn).End
}
