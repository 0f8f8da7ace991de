// Package stream speaks both ends of PostgreSQL's physical replication, so that an agent can
// take WAL (receive.go) and give it (send.go) with no server of its own.
package stream

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// SilenceLimit is how long a peer may leave a packet or a question unanswered.
	SilenceLimit = 10 * time.Second

	// The messages of a replication stream begin with these.
	walData         = 'w'
	keepalive       = 'k'
	standbyStatus   = 'r'
	standbyFeedback = 'h'

	walDataHeader = 25
)

// postgresEpoch is what the times in a replication stream count from.
var postgresEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// Dialer logs in to a server for replication.
type Dialer func(context.Context) (*pgconn.PgConn, error)

// Origin says whose WAL a server has.
type Origin struct {
	SystemID string
	// History is whole, and ends where the server's WAL did when it was asked.
	History ha.History
}

// Continues returns nil if a member that holds the given WAL can stream on from the origin.
func (o Origin) Continues(systemID string, end ha.Position) error {
	switch {
	case o.SystemID != systemID:
		return errors.New("it is a member of another cluster")
	case wal.Until(o.History.End.Timeline, o.History.Forks, end.LSN).End != end:
		return fmt.Errorf("its history does not contain %s", end)
	}
	return nil
}

// TimelineAt gives the timeline of the WAL that begins at a position.
func (o Origin) TimelineAt(lsn ha.LSN) ha.Timeline {
	return wal.Until(o.History.End.Timeline, o.History.Forks, lsn+1).End.Timeline
}

// AnyTimeline is for a server that need not have reached a certain one.
const AnyTimeline ha.Timeline = 0

// Identify waits until a server has been promoted to its timeline, and says whose WAL it has.
func Identify(ctx context.Context, conn *pgconn.PgConn, timeline ha.Timeline) (Origin, error) {
	system, err := awaitTimeline(ctx, conn, timeline)
	if err != nil {
		return Origin{}, err
	}
	timeline = ha.Timeline(number(system[1], 10))
	high, low, _ := strings.Cut(system[2], "/")
	end := ha.Position{Timeline: timeline, LSN: ha.LSN(number(high, 16)<<32 | number(low, 16))}
	origin := Origin{SystemID: system[0], History: ha.History{End: end}}
	if timeline == 1 {
		return origin, nil
	}
	file, err := query(ctx, conn, fmt.Sprint("TIMELINE_HISTORY ", timeline), 2)
	if err != nil {
		return Origin{}, err
	}
	origin.History.Forks = wal.ParseHistory([]byte(file[1]))
	return origin, nil
}

// awaitTimeline asks often, since the new leader's first commit may wait for this member.
func awaitTimeline(ctx context.Context, conn *pgconn.PgConn, timeline ha.Timeline) (system []string, err error) {
	began := time.Now()
	for {
		system, err := query(ctx, conn, "IDENTIFY_SYSTEM", 3)
		if err != nil {
			return nil, err
		}
		if timeline == AnyTimeline || system[1] == fmt.Sprint(timeline) {
			return system, nil
		}
		pause := min(2*time.Millisecond+time.Since(began)/20, 50*time.Millisecond)
		if err := retry.Sleep(ctx, pause); err != nil {
			return nil, fmt.Errorf("wait for the leader to reach timeline %d: %w", timeline, err)
		}
	}
}

// ShowBytes reads a setting such as 8192 or 16MB.
func ShowBytes(ctx context.Context, conn *pgconn.PgConn, name string) (ha.LSN, error) {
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

// streamMessage gives what all messages begin with: their kind, places and the time.
func streamMessage(kind byte, places ...ha.LSN) []byte {
	data := []byte{kind}
	for _, place := range places {
		data = binary.BigEndian.AppendUint64(data, uint64(place))
	}
	return binary.BigEndian.AppendUint64(data, uint64(time.Since(postgresEpoch).Microseconds()))
}

func startCopy(ctx context.Context, conn *pgconn.PgConn, command string) error {
	ctx, cancel := context.WithTimeout(ctx, SilenceLimit)
	defer cancel()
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

func number(digits string, base int) uint64 {
	value, _ := strconv.ParseUint(digits, base, 32) // too large a number gives the largest
	return value
}
