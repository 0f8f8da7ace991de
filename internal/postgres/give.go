package postgres

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/internal/postgres/stream"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// fenceResult is the result of a fence, while no WAL has arrived since.
type fenceResult struct {
	// source is the WAL that other members may fetch, for as long as lasts has not ended.
	source stream.Source
	lasts  context.Context
	end    context.CancelFunc
}

// holdFence notes what a fence has found.
func (s *Server) holdFence(source stream.Source) {
	s.liftFence()
	lasts, end := context.WithCancel(context.Background())
	s.fenced.Store(&fenceResult{source: source, lasts: lasts, end: end})
}

// liftFence comes before any change of the WAL. It gives what the fence had found, or nil if none held.
func (s *Server) liftFence() *ha.History {
	last := s.fenced.Swap(nil)
	if last == nil {
		return nil
	}
	last.end()
	return &last.source.History
}

// GiveWAL serves another member's agent, which has proved who it is, and closes the connection.
func (s *Server) GiveWAL(conn net.Conn) {
	defer conn.Close()
	session := stream.NewSession(conn)
	_ = conn.SetDeadline(time.Now().Add(stream.SilenceLimit))
	greeting, _ := session.Backend.ReceiveStartupMessage()
	if _, greeted := greeting.(*pgproto3.StartupMessage); !greeted {
		return
	}
	given, err := s.walToGive()
	if err != nil {
		session.Refuse("57P03", err)
		return
	}
	_ = conn.SetDeadline(time.Time{})
	if err := session.Give(given.lasts, given.source); err != nil {
		session.Refuse("55000", err)
	}
}

// walToGive also lets a delayed standby cluster's leader pass on the WAL that its agent takes.
// PostgreSQL would pass on only what it has replayed.
func (s *Server) walToGive() (*fenceResult, error) {
	if fenced := s.fenced.Load(); fenced != nil {
		return fenced, nil
	}
	current := s.currentIntake()
	if current.standIn == nil || current.upstream.Name != ha.Source {
		return nil, errors.New("an agent gives its WAL only while it is fenced, or takes the source's")
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return nil, err
	}
	source, err := givenWAL(dir, current.standIn.end())
	source.End = current.standIn.end
	return &fenceResult{source: source, lasts: current.lasts}, err
}

// givenWAL describes the WAL on disk, up to an end.
func givenWAL(dir *wal.Directory, end ha.Position) (stream.Source, error) {
	forks, err := dir.Forks(end.Timeline)
	whole := ha.History{Forks: forks, End: end}
	return stream.Source{
		SystemID:    dir.Control.SystemID,
		History:     whole,
		Oldest:      dir.Oldest(),
		SegmentSize: dir.SegmentSize(),
		File:        func(lsn ha.LSN) string { return dir.SegmentPath(dir.SegmentAlong(whole, lsn)) },
	}, err
}
