package restore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/sys/retry"
)

const (
	// archiveWait is how long a restore in place waits for the leader to archive anything.
	archiveWait = 15 * time.Second
	// backlogWait is how long it waits for each further batch, of a leader that is catching up.
	backlogWait = 2 * time.Minute
)

// awaitLeader fails if the target's meaning depends on WAL that has not arrived.
func awaitLeader(ctx context.Context, storage *archive.Storage, j job.Job, meter *job.Meter) error {
	if !j.Serving {
		return nil
	}
	limit := time.Now().Add(archiveWait)
	var mark archive.Mark
	var markErr error
	caughtUp := func() bool { return !mark.Time.Before(j.Asked) }
	target := j.Source.Target
	meansLatest := target.Time.IsZero() && target.LSN == 0 && target.Archive == ""
	err := retry.Until(ctx, retry.Every(250*time.Millisecond), func() bool {
		last := mark.End
		mark, markErr = storage.Archive(j.Archive).Mark(ctx)
		advanced := last.Timeline != 0 && mark.End.After(last)
		lacksTarget := meansLatest || mark.Time.Before(target.Time) || mark.End.LSN < target.LSN
		if advanced && lacksTarget && !caughtUp() {
			meter.Begin("waiting for the leader to archive its WAL, which it has up to %s", mark.End)
			limit = time.Now().Add(backlogWait)
		}
		return markErr != nil || caughtUp() || time.Now().After(limit)
	})
	if err := cmp.Or(markErr, err); err != nil {
		return err
	}
	if meansLatest && !caughtUp() {
		return fmt.Errorf("the leader has archived only up to %s, so later commits would be lost; give a time",
			mark.Time.Format(time.RFC3339))
	}
	return nil
}

// choose keeps to the backup of an attempt that was cut off, unless that is nil or has failed.
func choose(
	ctx context.Context, storage *archive.Storage, j job.Job, begun *progress, meter *job.Meter,
) (archive.Plan, error) {
	if err := awaitLeader(ctx, storage, j, meter); err != nil {
		return archive.Plan{}, err
	}
	catalogs, err := storage.CatalogsFor(ctx, j.Source, j.Cluster)
	if err != nil {
		return archive.Plan{}, err
	}
	if j.Follows {
		// Two sites may share a storage under one name.
		isOwn := func(c archive.Catalog) bool { return job.SiblingsOf(c.ID) == job.SiblingsOf(j.Archive) }
		catalogs = slices.DeleteFunc(catalogs, isOwn)
	}
	if begun != nil && !begun.Failed {
		keepTo(catalogs, begun)
	}
	plan, err := archive.Choose(catalogs, j.Source.Target)
	switch backup := plan.Backup; {
	case err != nil:
	case backup.Version != j.Site.Version:
		err = fmt.Errorf("the backup is of PostgreSQL %d, and this cluster runs %d; "+
			"restore it into a new cluster of its own version",
			backup.Version, j.Site.Version)
	case j.Cluster != "" && job.SiblingsOf(backup.Archive) != j.Cluster:
		err = fmt.Errorf("archive %s is another cluster's, and can be restored only into a new one", backup.Archive)
	}
	return plan, err
}

// keepTo hides the backups that have come since the one with which a restore began, if that is still there.
func keepTo(catalogs []archive.Catalog, begun *progress) {
	for i := range catalogs {
		c := &catalogs[i]
		if at := slices.IndexFunc(c.Backups, begun.isOf); at >= 0 {
			c.Backups = c.Backups[:at+1]
		}
	}
}
