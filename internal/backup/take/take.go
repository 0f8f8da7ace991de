// Package take makes backups. It reads the files of a running server between pg_backup_start
// and pg_backup_stop. That needs no slot: the WAL that is written meanwhile is in the archive,
// or else still on the volume, where the storage's own slot keeps it.
package take

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
)

// Backup takes one into the job's one storage, unless its order has one.
func Backup(ctx context.Context, j job.Job, meter *job.Meter) error {
	storage, err := archive.Open(j.Backup.Storages[0])
	if err != nil {
		return err
	}
	storage.BePatient(archive.Patience{Waiting: meter.Waiting, Renew: j.Renew})
	t := taker{job: j, archive: storage.Archive(j.Archive), meter: meter}
	meter.Begin("looking for a backup to build on")
	err = t.take(ctx)
	if !errors.Is(err, errUnfitLayer) {
		return err
	}
	t.distrust = err.Error()
	return t.take(ctx)
}

type taker struct {
	job     job.Job
	archive archive.Archive
	meter   *job.Meter
	// distrust, unless it is empty, says why nothing in the storage may be built on.
	distrust string
}

func (t *taker) take(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	catalog, err := t.archive.Catalog(ctx)
	if err != nil {
		return err
	}
	for _, backup := range catalog.Backups {
		if backup.Order == t.job.Order {
			t.meter.Finish(backup.Report())
			return nil
		}
	}
	began := time.Now().UTC()
	t.meter.Begin("waiting for a checkpoint")
	server, err := begin(ctx, t.job.Site)
	if err != nil {
		return fmt.Errorf("begin the backup: %w", err)
	}
	defer server.close()
	backup := archive.Backup{
		Order:       t.job.Order,
		Version:     t.job.Site.Version,
		SystemID:    server.control.SystemID,
		SegmentSize: server.control.SegmentSize,
		Checksums:   server.control.Checksums,
		KeyID:       t.archive.KeyID,
		Superuser:   t.job.Site.Superuser,
		Preload:     t.job.Site.Preload,
		Began:       began,
		Start:       server.start,
	}
	basis, err := t.findBasis(ctx, &catalog, backup, server)
	if err != nil {
		return err
	}
	backup.Layers = basis.layers
	backup.Parent = basis.parent
	backup.StoredSize = basis.stored
	t.removeFailures(ctx, &catalog, backup)

	backup, err = t.store(ctx, server, backup)
	if err != nil {
		return err
	}
	result := backup.Report()
	result.WhyFull = basis.whyFull
	t.meter.Finish(result)
	return nil
}

// removeFailures removes what earlier attempts have left, and this one has no use for.
func (t *taker) removeFailures(ctx context.Context, catalog *archive.Catalog, next archive.Backup) {
	if catalog.Unreadable != nil {
		// A description that cannot be read may name any layer.
		return
	}
	needs := append([]archive.Backup{next}, catalog.Backups...)
	for _, id := range archive.WithoutLayersOf(needs, catalog.Unfinished) {
		if err := t.archive.RemoveLayer(ctx, id); err != nil {
			logrus.WithError(err).Warn("Could not remove a failed backup; retention will try again")
			return
		}
	}
}

// store adds a layer to those of a backup that has begun.
func (t *taker) store(ctx context.Context, server *session, backup archive.Backup) (archive.Backup, error) {
	dir, err := openDataDir(t.job.Site, server.control)
	if err != nil {
		return backup, err
	}
	backup.Tablespaces = dir.tablespaces
	writer := t.archive.Create(ctx, archive.BackupID(backup.Began))
	c := newCopier(ctx, t.archive, writer, backup, server.control)
	if backup.Parent == "" {
		t.meter.Begin("copying the data")
	} else {
		t.meter.Begin("copying the changes since backup %s", backup.Parent)
	}
	checkpoint := func() error {
		// What was read from a server that has stopped meanwhile cannot be trusted.
		if err := server.check(ctx); err != nil {
			return err
		}
		writer.Checkpoint(backup)
		return nil
	}
	if err := c.copyAll(dir, t.meter, checkpoint); err != nil {
		return backup, err
	}

	// A standby's control file says how far a restore must replay, so it is read after all others.
	control, err := wal.ReadControlFile(t.job.Site.DataDir)
	if err != nil {
		return backup, err
	}
	label, history, err := server.stop(ctx)
	if err != nil {
		return backup, fmt.Errorf("end the backup: %w", err)
	}
	backup.End = history.End
	// Resources show times to the second, and one that is shown must be restorable.
	backup.Ended = time.Now().UTC().Truncate(time.Second).Add(time.Second)
	if err := c.pages.settle(backup.End.LSN); err != nil {
		return backup, err
	}
	backup.Size = c.size
	tail := ownWAL{archive: t.archive, dataDir: t.job.Site.DataDir, backup: backup, history: history}
	backup.OwnWAL, err = tail.copyTo(ctx, c.out)
	if err != nil {
		return backup, err
	}
	if err := c.out.close(control, label, backup.Start.LSN, history); err != nil {
		return backup, err
	}
	if err := t.checkNotAbandoned(ctx, backup); err != nil {
		return backup, err
	}
	return writer.Commit(ctx, backup)
}

// checkNotAbandoned keeps a member that is past a fork from reporting a backup that leads nowhere.
func (t *taker) checkNotAbandoned(ctx context.Context, backup archive.Backup) error {
	mark, err := t.archive.Mark(ctx)
	if err == nil && mark.End.Timeline > backup.End.Timeline && !mark.Lineage().Contains(backup.End) {
		return fmt.Errorf("the backup ends at %s, which a failover has left behind", backup.End)
	}
	return err
}
