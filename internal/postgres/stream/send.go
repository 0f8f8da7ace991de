package stream

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// messageLimit bounds the memory that a caller can take.
	messageLimit = 8 << 10
	chunkSize    = 128 << 10
)

// Source is the WAL that a member can give.
type Source struct {
	SystemID string
	// History is whole, and ends where the WAL does.
	History             ha.History
	Oldest, SegmentSize ha.LSN
	// File gives the path of the segment that holds a place.
	File func(ha.LSN) string
	// End is nil unless more WAL arrives. It then gives where the WAL ends by now.
	End func() ha.Position
}

// Session is the server's end of a connection.
type Session struct {
	Conn    net.Conn
	Backend *pgproto3.Backend
}

// NewSession reads nothing yet.
func NewSession(conn net.Conn) *Session {
	backend := pgproto3.NewBackend(conn, conn)
	backend.SetMaxBodyLen(messageLimit)
	return &Session{Conn: conn, Backend: backend}
}

// Send writes the messages at once.
func (s *Session) Send(messages ...pgproto3.BackendMessage) error {
	for _, message := range messages {
		s.Backend.Send(message)
	}
	return s.Backend.Flush()
}

// Refuse tells the caller why the session ends, if it still listens.
func (s *Session) Refuse(code string, cause error) {
	_ = s.Send(&pgproto3.ErrorResponse{
		Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: code, Message: cause.Error(),
	})
}

// Give is as much of a WAL sender as a receiver needs. It is for a caller that has logged in.
// It ends with fenced, since the source is true only for that long.
func (s *Session) Give(fenced context.Context, source Source) error {
	defer context.AfterFunc(fenced, func() { s.Conn.Close() })()
	return (&giving{Session: s, source: source, fenced: fenced}).converse()
}

type giving struct {
	*Session
	source Source
	fenced context.Context
}

var (
	historyCommand = regexp.MustCompile(`^TIMELINE_HISTORY (\d+)$`)
	// The slot is passed over: the WAL is there for all members alike.
	startCommand = regexp.MustCompile(
		`^START_REPLICATION (?:SLOT \S+ )?(?:PHYSICAL )?([0-9A-F]+)/([0-9A-F]+) TIMELINE (\d+)$`)
)

func (s *giving) converse() error {
	if err := s.Send(&pgproto3.AuthenticationOk{}); err != nil {
		return err
	}
	for {
		if err := s.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'}); err != nil {
			return err
		}
		message, _ := s.Backend.Receive()
		query, ok := message.(*pgproto3.Query)
		if !ok {
			return nil
		}
		if err := s.answer(query.String); err != nil {
			return err
		}
	}
}

func (s *giving) answer(command string) error {
	history := s.source.History
	if command == "IDENTIFY_SYSTEM" {
		return s.sendRow("IDENTIFY_SYSTEM", "systemid timeline xlogpos dbname",
			s.source.SystemID, fmt.Sprint(history.End.Timeline), history.End.LSN.String(), "")
	}
	if match := historyCommand.FindStringSubmatch(command); match != nil {
		// A standby asks for every number up to ours. One that is no ancestor gets an empty file.
		timeline := ha.Timeline(number(match[1], 10))
		ancestors := history.Forks[:max(0, slices.IndexFunc(steps(history), on(timeline)))]
		return s.sendRow("TIMELINE_HISTORY", "filename content",
			wal.HistoryName(timeline), string(wal.HistoryFile(ancestors)))
	}
	if match := startCommand.FindStringSubmatch(command); match != nil {
		return s.replicate(ha.Position{
			Timeline: ha.Timeline(number(match[3], 10)),
			LSN:      ha.LSN(number(match[1], 16)<<32 | number(match[2], 16)),
		})
	}
	return errors.New("an agent knows only IDENTIFY_SYSTEM, TIMELINE_HISTORY and START_REPLICATION")
}

// steps gives the end of each timeline of a history.
func steps(history ha.History) []ha.Position { return append(slices.Clone(history.Forks), history.End) }

func on(timeline ha.Timeline) func(ha.Position) bool {
	return func(p ha.Position) bool { return p.Timeline == timeline }
}

func (s *giving) sendRow(tag, columns string, values ...string) error {
	var description pgproto3.RowDescription
	var row pgproto3.DataRow
	for i, name := range strings.Fields(columns) {
		description.Fields = append(description.Fields, pgproto3.FieldDescription{
			Name: []byte(name), DataTypeOID: pgtype.TextOID, DataTypeSize: -1, TypeModifier: -1,
		})
		row.Values = append(row.Values, []byte(values[i]))
	}
	return s.Send(&description, &row, &pgproto3.CommandComplete{CommandTag: []byte(tag)})
}

// replicate sends one timeline's WAL, and then names the next timeline if there is one.
func (s *giving) replicate(start ha.Position) error {
	ends := steps(s.source.History)
	at := slices.IndexFunc(ends, on(start.Timeline))
	if at < 0 || start.LSN < s.source.Oldest || start.LSN > ends[at].LSN {
		end := ends[len(ends)-1]
		return fmt.Errorf("this member has WAL from %s to %s, and none at %s", s.source.Oldest, end, start)
	}
	if err := s.Send(&pgproto3.CopyBothResponse{}); err != nil {
		return err
	}
	// Replies mean nothing here, but a caller that cannot send them stops reading.
	done := make(chan error, 1)
	go func() { done <- s.awaitCopyDone() }()
	if err := s.sendWAL(start.LSN, ends[at].LSN); err != nil {
		return err
	}
	last := at == len(ends)-1
	for sent := ends[at]; last && len(done) == 0; {
		var err error
		sent, err = s.sendMore(sent)
		if err != nil {
			return err
		}
	}
	if err := s.Send(&pgproto3.CopyDone{}); err != nil {
		return err
	}
	if err := <-done; err != nil {
		return err
	}
	if !last {
		next := fmt.Sprint(ends[at+1].Timeline)
		if err := s.sendRow("START_STREAMING", "next_tli next_tli_startpos", next, ends[at].LSN.String()); err != nil {
			return err
		}
	}
	return s.Send(&pgproto3.CommandComplete{CommandTag: []byte("START_REPLICATION")})
}

// sendMore sends a sign of life, and what arrives for a while after that. It gives how far it has come.
func (s *giving) sendMore(sent ha.Position) (ha.Position, error) {
	if err := s.Send(&pgproto3.CopyData{Data: append(streamMessage(keepalive, sent.LSN), 0)}); err != nil {
		return sent, err
	}
	const looks = 20
	for range looks {
		time.Sleep(ha.ReplyInterval / looks)
		if s.source.End == nil {
			continue
		}
		end := s.source.End()
		if end.Timeline != sent.Timeline || end.LSN < sent.LSN {
			return sent, errors.New("this member's WAL has gone on to another timeline")
		}
		if err := s.sendWAL(sent.LSN, end.LSN); err != nil {
			return sent, err
		}
		sent = end
	}
	return sent, nil
}

func (s *giving) awaitCopyDone() error {
	for {
		switch message, err := s.Backend.Receive(); message.(type) {
		case *pgproto3.CopyData:
		case *pgproto3.CopyDone:
			return nil
		default:
			return errors.Join(errors.New("the caller left"), err)
		}
	}
}

func (s *giving) sendWAL(from, to ha.LSN) error {
	buffer := make([]byte, walDataHeader+chunkSize)
	for from < to {
		// Chunks are aligned, so none spans two segments.
		message := buffer[:walDataHeader+min(to-from, chunkSize-from%chunkSize)]
		copy(message, streamMessage(walData, from, to))
		file, err := os.Open(s.source.File(from))
		if err != nil {
			return err
		}
		n, err := file.ReadAt(message[walDataHeader:], int64(from%s.source.SegmentSize))
		file.Close()
		if err != nil {
			return err
		}
		// Once the fence has ended, the file may hold another history.
		if err := s.fenced.Err(); err != nil {
			return err
		}
		if err := s.Send(&pgproto3.CopyData{Data: message}); err != nil {
			return err
		}
		from += ha.LSN(n)
	}
	return nil
}
