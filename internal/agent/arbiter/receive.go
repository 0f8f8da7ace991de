package arbiter

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/internal/postgres"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// silenceLimit is how long a peer may leave a packet or a question unanswered.
	silenceLimit = 10 * time.Second
	// backlog is how many messages, of at most 128 KiB, may wait for the disk.
	backlog = 16

	// The messages of a replication stream begin with these.
	walData       = 'w'
	keepalive     = 'k'
	standbyStatus = 'r'

	walDataHeader = 25
)

// postgresEpoch is what the times in a replication stream count from.
var postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// receive takes the leader's WAL until ctx ends. It tries again quickly at first,
// since a commit may be waiting.
func (a *Arbiter) receive(ctx context.Context, task ha.Task) {
	lostAt := time.Now()
	var logged string
	var pause time.Duration
	for retry.Sleep(ctx, pause) == nil {
		before := a.store.held().end
		err := a.stream(ctx, task)
		a.update(func() { a.streaming = false })
		if progressed := a.store.held().end != before; progressed {
			lostAt = time.Now()
			logged = ""
		}
		if err == nil {
			// A timeline has ended, and the next can be asked for at once.
			pause = 0
			continue
		}
		lostFor := time.Since(lostAt)
		if lostFor > time.Second && err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			a.log.WithError(err).WithField("leader", task.From).Warn("Could not take the leader's WAL")
		}
		pause = min(10*time.Millisecond+lostFor/20, 500*time.Millisecond)
	}
}

// stream takes the WAL of one timeline, and returns nil at the end of that.
func (a *Arbiter) stream(ctx context.Context, task ha.Task) error {
	opening, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	conn, err := a.dialer(task.From, postgres.StandbyName(task.Self))(opening)
	if err != nil {
		return err
	}
	socket := conn.Conn()
	defer socket.Close()
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	leader, err := identify(opening, conn, task.Timeline)
	if err != nil {
		return err
	}
	if err := a.store.followHistory(leader); err != nil {
		return err
	}
	out, err := a.store.appender()
	if err != nil {
		return err
	}
	defer func() { out.file.Close() }()

	timeline, stop := leader.Timeline, ^ha.LSN(0)
	if ahead := wal.Until(leader.Timeline, leader.Forks, out.at+1); ahead.End.Timeline != timeline {
		timeline, stop = ahead.End.Timeline, leader.Forks[len(ahead.Forks)].LSN
	}
	command := fmt.Sprintf("START_REPLICATION SLOT %s PHYSICAL %s TIMELINE %d",
		postgres.SlotName(a.name), out.at, timeline)
	if err := startCopy(opening, conn, command); err != nil {
		return err
	}
	return a.copy(ctx, conn, out, stop)
}

// copy acknowledges WAL once it is on disk. What arrives during one flush shares the next.
func (a *Arbiter) copy(ctx context.Context, conn *pgconn.PgConn, out *appender, stop ha.LSN) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	messages := make(chan []byte, backlog)
	go func() {
		defer close(messages)
		end(readCopy(ctx, conn.Frontend(), messages))
	}()
	idle := time.NewTicker(ha.ReplyInterval)
	defer idle.Stop()
	// The first reply asks for one, which shows that the leader has not turned us away.
	for streaming := false; out.at < stop; {
		if err := acknowledge(conn, out.at, !streaming); err != nil {
			return err
		}
		before := out.at
		select {
		case <-idle.C:
			continue
		case message, open := <-messages:
			if !open {
				return context.Cause(ctx)
			}
			err := take(out, message, stop)
			for waiting := len(messages); waiting > 0 && err == nil; waiting-- {
				err = take(out, <-messages, stop)
			}
			if err != nil {
				return err
			}
		}
		if err := out.commit(); err != nil {
			return err
		}
		if !streaming || before/out.span.SegmentSize != out.at/out.span.SegmentSize {
			streaming = true
			a.update(func() { a.streaming = true })
		}
	}
	return nil
}

func readCopy(ctx context.Context, from *pgproto3.Frontend, into chan<- []byte) error {
	for {
		message, err := from.Receive()
		switch message := message.(type) {
		case nil:
			return err
		case *pgproto3.CopyData:
			select {
			case into <- bytes.Clone(message.Data):
			case <-ctx.Done():
				return nil
			}
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyDone, *pgproto3.CommandComplete:
			return errors.New("the leader ended the stream")
		}
	}
}

// take writes the WAL in a message, if it has any before stop.
func take(out *appender, message []byte, stop ha.LSN) error {
	if len(message) < walDataHeader || message[0] != walData || out.at == stop {
		return nil
	}
	if start := ha.LSN(binary.BigEndian.Uint64(message[1:])); start != out.at {
		return fmt.Errorf("got WAL from %s where %s was due", start, out.at)
	}
	data := message[walDataHeader:]
	return out.write(data[:min(ha.LSN(len(data)), stop-out.at)])
}

// acknowledge calls the WAL applied too, since there is nothing more to do with it.
func acknowledge(conn *pgconn.PgConn, flushed ha.LSN, askReply bool) error {
	data := append(streamMessage(standbyStatus, flushed, flushed, flushed), 0)
	if askReply {
		data[len(data)-1] = 1
	}
	encoded, err := (&pgproto3.CopyData{Data: data}).Encode(nil)
	if err == nil {
		_, err = conn.Conn().Write(encoded)
	}
	return err
}

// streamMessage gives what all messages begin with: their kind, places and the time.
func streamMessage(kind byte, places ...ha.LSN) []byte {
	data := []byte{kind}
	for _, place := range places {
		data = binary.BigEndian.AppendUint64(data, uint64(place))
	}
	return binary.BigEndian.AppendUint64(data, uint64(time.Since(postgresEpoch).Microseconds()))
}

func startCopy(ctx context.Context, conn *pgconn.PgConn, command string) error {
	conn.Frontend().Send(&pgproto3.Query{String: command})
	if err := conn.Frontend().Flush(); err != nil {
		return err
	}
	for {
		message, err := conn.ReceiveMessage(ctx)
		switch message := message.(type) {
		case nil:
			return err
		case *pgproto3.ErrorResponse:
			return pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyBothResponse:
			return nil
		}
	}
}

// identify waits until a leader has been promoted to its timeline, and says whose WAL it has.
func identify(ctx context.Context, conn *pgconn.PgConn, timeline ha.Timeline) (label, error) {
	systemID, err := awaitTimeline(ctx, conn, timeline)
	if err != nil {
		return label{}, err
	}
	leader := label{SystemID: systemID, Timeline: timeline}
	if timeline == 1 {
		return leader, nil
	}
	file, err := query(ctx, conn, fmt.Sprint("TIMELINE_HISTORY ", timeline), 2)
	if err != nil {
		return label{}, err
	}
	leader.Forks = wal.ParseHistory([]byte(file[1]))
	return leader, nil
}

// awaitTimeline asks often, since the new leader's first commit may wait for this member.
func awaitTimeline(ctx context.Context, conn *pgconn.PgConn, timeline ha.Timeline) (systemID string, err error) {
	began := time.Now()
	for {
		system, err := query(ctx, conn, "IDENTIFY_SYSTEM", 2)
		if err != nil {
			return "", err
		}
		if system[1] == fmt.Sprint(timeline) {
			return system[0], nil
		}
		pause := min(2*time.Millisecond+time.Since(began)/20, 50*time.Millisecond)
		if err := retry.Sleep(ctx, pause); err != nil {
			return "", fmt.Errorf("wait for the leader to reach timeline %d: %w", timeline, err)
		}
	}
}

// showBytes reads a setting such as 8192 or 16MB.
func showBytes(ctx context.Context, conn *pgconn.PgConn, name string) (ha.LSN, error) {
	row, err := query(ctx, conn, "SHOW "+name, 1)
	if err != nil {
		return 0, err
	}
	digits := strings.TrimRight(row[0], "MGB")
	unit := row[0][len(digits):]
	number, err := strconv.ParseUint(digits, 10, 32)
	if err != nil {
		return 0, fmt.Errorf("read %s: %w", name, err)
	}
	return ha.LSN(number) << map[string]int{"MB": 20, "GB": 30}[unit], nil
}

// query gives the first columns of a command's one row.
func query(ctx context.Context, conn *pgconn.PgConn, command string, columns int) (row []string, err error) {
	results, err := conn.Exec(ctx, command).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", command, err)
	}
	if len(results) != 1 || len(results[0].Rows) != 1 || len(results[0].Rows[0]) < columns {
		return nil, fmt.Errorf("%s did not give one row of %d columns", command, columns)
	}
	for _, value := range results[0].Rows[0][:columns] {
		row = append(row, string(value))
	}
	return row, nil
}
