// Package restore fills a data directory from an archive or from another server.
//
// WAL is laid into pg_wal of a standby, and never asked for by restore_command. So
// PostgreSQL cannot take a failure for the end of the WAL: only this package says
// that a restore is done, once it has seen the target reached.
package restore

import (
	"context"
	"errors"
	"os"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
)

// Seed carries out a job of that kind. The directories must be empty, or as an earlier attempt
// at the same job left them, or for an import as initdb did.
func Seed(ctx context.Context, j job.Job, meter *job.Meter) (err error) {
	var backup archive.Backup
	switch source := j.Source; {
	case source.Storage != nil:
		backup, err = (&restorer{job: j, meter: meter}).run(ctx)
	case source.Method != nil:
		err = fromMethod(ctx, j, meter)
	case source.Server == nil:
		err = errors.New("the source's Secrets are not there yet")
	default:
		err = fromServer(ctx, j, meter)
	}
	if err != nil {
		return err
	}
	newCluster := j.Cluster == ""
	if newCluster && !j.Source.Import {
		if err := j.Site.DropImportNotice(); err != nil {
			return err
		}
	}
	// A restore in place goes on from here if another member is elected before it takes over.
	if newCluster {
		if err := os.RemoveAll(progressPath(j.Site)); err != nil {
			return err
		}
	}
	if err := syncAll(j.Site.DataDir); err != nil {
		return err
	}
	if backup.ID != "" {
		meter.Finish(backup.Report())
	}
	return nil
}
