package arbiter

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// sessionLimit and messageLimit bound the memory that callers can take.
	sessionLimit = 64
	messageLimit = 8 << 10
	chunkSize    = 128 << 10
)

func listen(hosts string, port int) (all []net.Listener, err error) {
	for host := range strings.SplitSeq(hosts, ",") {
		listener, err := net.Listen("tcp", net.JoinHostPort(strings.Trim(host, " *"), strconv.Itoa(port)))
		if err != nil {
			return nil, err
		}
		all = append(all, listener)
	}
	return all, nil
}

func (a *Arbiter) accept(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { listener.Close() })
	for places := make(chan struct{}, sessionLimit); ctx.Err() == nil; {
		conn, err := listener.Accept()
		if err != nil {
			_ = retry.Sleep(ctx, 100*time.Millisecond) // the loop sees that ctx has ended
			continue
		}
		select {
		case places <- struct{}{}:
			go func() {
				a.serve(conn)
				<-places
			}()
		default:
			conn.Close()
		}
	}
}

// session is as much of a WAL sender as PostgreSQL's receiver needs.
type session struct {
	conn    net.Conn
	backend *pgproto3.Backend
	// held stays true for as long as fenced lasts.
	held   contents
	fenced context.Context
}

func (s *session) use(conn net.Conn) {
	s.conn, s.backend = conn, pgproto3.NewBackend(conn, conn)
	s.backend.SetMaxBodyLen(messageLimit)
}

func (s *session) send(messages ...pgproto3.BackendMessage) error {
	for _, message := range messages {
		s.backend.Send(message)
	}
	return s.backend.Flush()
}

func (a *Arbiter) serve(conn net.Conn) {
	defer conn.Close()
	s := &session{}
	s.use(conn)
	refuse := func(code string, err error) {
		a.log.WithError(err).Debug("Ended a caller's session")
		_ = s.send(&pgproto3.ErrorResponse{
			Severity: "FATAL", SeverityUnlocalized: "FATAL", Code: code, Message: err.Error(),
		})
	}
	_ = conn.SetDeadline(time.Now().Add(silenceLimit))
	if err := s.logIn(a.desired()); err != nil {
		refuse("28000", err)
		return
	}
	a.mutex.Lock()
	s.fenced = a.fenced
	a.mutex.Unlock()
	s.held = a.store.held()
	if s.fenced == nil {
		refuse("57P03", errors.New("an arbiter gives its WAL only while it is fenced"))
		return
	}
	_ = conn.SetDeadline(time.Time{})
	defer context.AfterFunc(s.fenced, func() { conn.Close() })()
	if err := s.converse(); err != nil {
		refuse("55000", err)
	}
}

var (
	historyCommand = regexp.MustCompile(`^TIMELINE_HISTORY (\d+)$`)
	// The slot is passed over: an arbiter keeps WAL for all members alike.
	startCommand = regexp.MustCompile(
		`^START_REPLICATION (?:SLOT \S+ )?(?:PHYSICAL )?([0-9A-F]+)/([0-9A-F]+) TIMELINE (\d+)$`)
)

func (s *session) converse() error {
	if err := s.send(&pgproto3.AuthenticationOk{}); err != nil {
		return err
	}
	for {
		if err := s.send(&pgproto3.ReadyForQuery{TxStatus: 'I'}); err != nil {
			return err
		}
		message, _ := s.backend.Receive()
		query, ok := message.(*pgproto3.Query)
		if !ok {
			return nil
		}
		if err := s.answer(query.String); err != nil {
			return err
		}
	}
}

func (s *session) answer(command string) error {
	history := s.held.history()
	if command == "IDENTIFY_SYSTEM" {
		return s.sendRow("IDENTIFY_SYSTEM", "systemid timeline xlogpos dbname",
			s.held.SystemID, fmt.Sprint(history.End.Timeline), history.End.LSN.String(), "")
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
	return errors.New("an arbiter knows only IDENTIFY_SYSTEM, TIMELINE_HISTORY and START_REPLICATION")
}

func number(digits string, base int) uint64 {
	value, _ := strconv.ParseUint(digits, base, 32) // too large a number gives the largest
	return value
}

// steps gives the end of each timeline of a history.
func steps(history ha.History) []ha.Position { return append(slices.Clone(history.Forks), history.End) }

func on(timeline ha.Timeline) func(ha.Position) bool {
	return func(p ha.Position) bool { return p.Timeline == timeline }
}

func (s *session) sendRow(tag, columns string, values ...string) error {
	var description pgproto3.RowDescription
	var row pgproto3.DataRow
	for i, name := range strings.Fields(columns) {
		description.Fields = append(description.Fields, pgproto3.FieldDescription{
			Name: []byte(name), DataTypeOID: pgtype.TextOID, DataTypeSize: -1, TypeModifier: -1,
		})
		row.Values = append(row.Values, []byte(values[i]))
	}
	return s.send(&description, &row, &pgproto3.CommandComplete{CommandTag: []byte(tag)})
}

// replicate sends one timeline's WAL, and then names the next timeline if there is one.
func (s *session) replicate(start ha.Position) error {
	ends := steps(s.held.history())
	at := slices.IndexFunc(ends, on(start.Timeline))
	if at < 0 || start.LSN < s.held.oldest || start.LSN > ends[at].LSN {
		return fmt.Errorf("the arbiter has WAL from %s to %s, and none at %s", s.held.oldest, ends[len(ends)-1], start)
	}
	if err := s.send(&pgproto3.CopyBothResponse{}); err != nil {
		return err
	}
	// Replies mean nothing here, but a caller that cannot send them stops reading.
	done := make(chan error, 1)
	go func() { done <- s.awaitCopyDone() }()
	if err := s.sendWAL(start.LSN, ends[at].LSN); err != nil {
		return err
	}
	last := at == len(ends)-1
	for last && len(done) == 0 {
		if err := s.send(&pgproto3.CopyData{Data: append(streamMessage(keepalive, ends[at].LSN), 0)}); err != nil {
			return err
		}
		time.Sleep(ha.ReplyInterval)
	}
	if err := s.send(&pgproto3.CopyDone{}); err != nil {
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
	return s.send(&pgproto3.CommandComplete{CommandTag: []byte("START_REPLICATION")})
}

func (s *session) awaitCopyDone() error {
	for {
		switch message, err := s.backend.Receive(); message.(type) {
		case *pgproto3.CopyData:
		case *pgproto3.CopyDone:
			return nil
		default:
			return errors.Join(errors.New("the caller left"), err)
		}
	}
}

func (s *session) sendWAL(from, to ha.LSN) error {
	buffer := make([]byte, walDataHeader+chunkSize)
	for from < to {
		// Chunks are aligned, so none spans two segments.
		message := buffer[:walDataHeader+min(to-from, chunkSize-from%chunkSize)]
		copy(message, streamMessage(walData, from, to))
		file, err := os.Open(s.held.span.File(from))
		if err != nil {
			return err
		}
		n, err := file.ReadAt(message[walDataHeader:], int64(from%s.held.SegmentSize))
		file.Close()
		if err != nil {
			return err
		}
		// Once the fence has ended, the file may hold another history.
		if err := s.fenced.Err(); err != nil {
			return err
		}
		if err := s.send(&pgproto3.CopyData{Data: message}); err != nil {
			return err
		}
		from += ha.LSN(n)
	}
	return nil
}
