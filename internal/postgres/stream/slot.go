package stream

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	duplicateObject = "42710"
	undefinedFile   = "58P01"
)

func isRefusal(err error, code string) bool {
	refusal, refused := errors.AsType[*pgconn.PgError](err)
	return refused && refusal.Code == code
}

// hasSlot spares the server's log the error of a command that is not needed.
func hasSlot(ctx context.Context, conn *pgconn.PgConn, name string) (bool, error) {
	row, err := query(ctx, conn, "READ_REPLICATION_SLOT "+name, 1)
	return err == nil && row[0] != "", err
}

// MakeSlot makes a physical slot that retains WAL at once, unless it is there.
func MakeSlot(ctx context.Context, conn *pgconn.PgConn, name string) error {
	if has, err := hasSlot(ctx, conn, name); has || err != nil {
		return err
	}
	err := conn.Exec(ctx, "CREATE_REPLICATION_SLOT "+name+" PHYSICAL RESERVE_WAL").Close()
	if isRefusal(err, duplicateObject) {
		return nil
	}
	return err
}

// DropSlot drops a slot, if it is there.
func DropSlot(ctx context.Context, conn *pgconn.PgConn, name string) error {
	if has, err := hasSlot(ctx, conn, name); !has {
		return err
	}
	return conn.Exec(ctx, "DROP_REPLICATION_SLOT "+name).Close()
}

// HasWAL reports whether a server can still send the WAL from a place before its end.
// The connection can only be closed afterwards.
func HasWAL(ctx context.Context, conn *pgconn.PgConn, origin Origin, start, segmentSize ha.LSN) (bool, error) {
	from, _ := nextStretch(origin.History, start, segmentSize)
	err := startCopy(ctx, conn, fmt.Sprintf("START_REPLICATION PHYSICAL %s TIMELINE %d", from.LSN, from.Timeline))
	for err == nil {
		var message pgproto3.BackendMessage
		message, err = conn.ReceiveMessage(ctx)
		switch message := message.(type) {
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.CopyData:
			if len(message.Data) > 0 && message.Data[0] == walData {
				return true, nil
			}
		}
	}
	if isRefusal(err, undefinedFile) {
		return false, nil
	}
	return false, fmt.Errorf("ask for the WAL at %s: %w", start, err)
}
