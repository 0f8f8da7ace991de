package backup

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// Take streams a backup into the job's one storage, unless its order has one.
func Take(ctx context.Context, j job.Job, meter *job.Meter) error {
	to, err := openArchive(j.Backup.Storages[0], j.Archive)
	if err != nil {
		return err
	}
	catalog, err := to.Catalog(ctx)
	if err != nil {
		return err
	}
	for _, backup := range catalog.Backups {
		if backup.Order == j.Order {
			meter.Finish(backup.Report())
			return nil
		}
	}
	control, err := wal.ReadControl(j.Site.DataDir)
	if err != nil {
		return err
	}
	conn, err := connectForBackup(ctx, j.Site)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	defer context.AfterFunc(ctx, func() { conn.Conn().Close() })()

	backup := archive.Backup{
		Order:       j.Order,
		Version:     j.Site.Version,
		SystemID:    control.SystemID,
		SegmentSize: control.SegmentSize,
		Began:       time.Now().UTC(),
	}
	writer := to.Create(ctx, backup.Began.Format("20060102T150405.000Z"))
	meter.Begin("copying the data")
	if err := receive(conn.Frontend(), writer, &backup, meter); err != nil {
		return fmt.Errorf("take the backup: %w", err)
	}
	// Resources show times to the second, and one that is shown must be restorable.
	backup.Ended = time.Now().UTC().Truncate(time.Second).Add(time.Second)
	if err := writer.Commit(ctx, &backup); err != nil {
		return err
	}
	meter.Finish(backup.Report())
	return nil
}

func connectForBackup(ctx context.Context, site job.Site) (*pgconn.PgConn, error) {
	config, err := site.Config("postgres", job.Application)
	if err != nil {
		return nil, err
	}
	// The server must wait for a storage that is slow.
	config.RuntimeParams["wal_sender_timeout"] = "0"
	config.RuntimeParams["replication"] = "true"
	conn, err := pgconn.ConnectConfig(ctx, &config.Config)
	if err != nil {
		return nil, err
	}
	// This keeps the WAL that goes into the tar, which then needs nothing else.
	slot := fmt.Sprint(layout.BackupSlot, conn.PID())
	if err := conn.Exec(ctx, "CREATE_REPLICATION_SLOT "+slot+" TEMPORARY PHYSICAL (RESERVE_WAL)").Close(); err != nil {
		conn.Close(ctx)
		return nil, fmt.Errorf("make a slot for the backup: %w", err)
	}
	return conn, nil
}

// receive follows the replies to BASE_BACKUP: a row with the start, one for each
// tablespace, the tar and the manifest, and a row with the end.
func receive(server *pgproto3.Frontend, writer *archive.Writer, backup *archive.Backup, meter *job.Meter) error {
	server.Send(&pgproto3.Query{String: "BASE_BACKUP (LABEL 'howdah', CHECKPOINT 'fast', WAL, WAIT false, PROGRESS, " +
		"MANIFEST 'yes', MANIFEST_CHECKSUMS 'CRC32C')"})
	if err := server.Flush(); err != nil {
		return err
	}
	var totalKiB int64
	for {
		message, err := server.Receive()
		if err != nil {
			return err
		}
		switch message := message.(type) {
		case *pgproto3.ErrorResponse:
			err = pgconn.ErrorResponseToPgError(message)
		case *pgproto3.DataRow:
			switch row := message.Values; {
			case len(row) == 2 && backup.Start.LSN == 0:
				backup.Start, err = positionIn(row)
			case len(row) == 2:
				backup.End, err = positionIn(row)
			case row[0] != nil:
				// Only the data directory has no OID.
				err = errors.New("tablespaces are not supported")
			default:
				totalKiB, err = strconv.ParseInt(string(row[2]), 10, 64)
			}
		case *pgproto3.CopyData:
			switch message.Data[0] {
			case 'n':
				writer.Begin(archive.Tar)
			case 'm':
				writer.Begin(archive.Manifest)
			case 'd':
				_, err = writer.Write(message.Data[1:])
				meter.Advance(writer.Size()>>10, totalKiB)
			}
		case *pgproto3.ReadyForQuery:
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func positionIn(row [][]byte) (ha.Position, error) {
	lsn, lsnErr := pgtext.ParseLSN(string(row[0]))
	timeline, timelineErr := strconv.ParseUint(string(row[1]), 10, 32)
	return ha.Position{Timeline: ha.Timeline(timeline), LSN: ha.LSN(lsn)}, errors.Join(lsnErr, timelineErr)
}
