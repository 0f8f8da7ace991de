package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// restorer takes a data directory to a point in an archive.
type restorer struct {
	job   job.Job
	meter *job.Meter
	// thorough has the result of a chain read back.
	thorough bool

	from archive.Archive
	plan archive.Plan
	// created are the tablespaces that have been linked ahead of the replay.
	created []wal.Tablespace
}

// run gives the backup that it has chosen, even if it then fails.
func (r *restorer) run(ctx context.Context) (archive.Backup, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	storage, err := archive.Open(*r.job.Source.Storage)
	if err != nil {
		return archive.Backup{}, err
	}
	begun, err := readProgress(r.job.Site)
	if err != nil {
		return archive.Backup{}, err
	}
	patience := archive.Patience{Waiting: r.meter.Waiting, Renew: r.job.Renew}
	// A storage that has never been reached may be misspelt, which should show at once.
	if begun != nil || r.thorough {
		storage.BePatient(patience)
	}
	r.plan, err = choose(ctx, storage, r.job, begun, r.meter)
	if err != nil {
		return archive.Backup{}, err
	}
	backup := r.plan.Backup
	if begun != nil && !begun.isOf(backup) {
		why := fmt.Errorf("the restore had begun with backup %s, and must begin again with %s", begun.Backup, backup.ID)
		return backup, errors.Join(why, os.Remove(progressPath(r.job.Site)))
	}
	storage.BePatient(patience)
	r.from = storage.Archive(backup.Archive)
	err = r.restore(ctx, begun)
	if err != nil && ctx.Err() == nil {
		err = errors.Join(err, noteFailure(r.job.Site))
	}
	return backup, err
}

func (r *restorer) restore(ctx context.Context, begun *progress) error {
	backup := &r.plan.Backup
	if begun == nil || begun.Layer < len(backup.Layers) {
		r.meter.Begin("restoring backup %s of archive %s", backup.ID, backup.Archive)
		if err := r.extract(ctx, begun); err != nil {
			return err
		}
	}
	r.meter.Begin("replaying the WAL after backup %s of archive %s", backup.ID, backup.Archive)
	feed, err := r.openFeed()
	if err != nil {
		return err
	}
	end, err := replay(ctx, r.job.Site, feed, r.plan, r.meter)
	if err != nil {
		return err
	}
	if err := r.unlinkUnmade(end); err != nil {
		return err
	}
	r.removeUnusedPlaces()
	return feed.removeOwn()
}

// removeUnusedPlaces removes the empty directories that were made beside the tablespaces of a running server.
func (r *restorer) removeUnusedPlaces() {
	if r.job.Tablespaces.Within == "" {
		return
	}
	locations := map[string]string{}
	maps.Copy(locations, r.plan.Backup.Tablespaces)
	for _, t := range r.created {
		locations[t.OID] = t.Location
	}
	for oid, location := range locations {
		_ = os.Remove(r.job.Tablespaces.Place(oid, location)) // it fails for one that is used
	}
}

func (r *restorer) extract(ctx context.Context, begun *progress) error {
	site, backup := r.job.Site, &r.plan.Backup
	if begun == nil {
		if err := makeLinks(r.job, backup); err != nil {
			return err
		}
	}
	to, err := openDestination(site.DataDir, backup)
	if err != nil {
		return err
	}
	defer to.close()
	x := &extractor{from: r.from, backup: backup, site: site, to: to, meter: r.meter}
	if begun != nil {
		x.progress = *begun
		x.progress.Failed = false
	} else {
		x.progress = progress{Restoring: r.job.Restoring(), Archive: backup.Archive, Backup: backup.ID}
		if err := x.prepare(ctx); err != nil {
			return err
		}
	}
	if err := x.run(ctx); err != nil {
		return err
	}
	if r.thorough {
		if err := x.compareBlocks(ctx); err != nil {
			return err
		}
	}
	if r.job.Source.Standby {
		if err := writeOrigin(site.DataDir, backup.Archive); err != nil {
			return err
		}
	}
	if err := syncAll(site.DataDir); err != nil {
		return err
	}
	return x.progress.save(site)
}

func (r *restorer) openFeed() (*feed, error) {
	site, backup := r.job.Site, &r.plan.Backup
	dir, err := wal.Open(site.DataDir)
	if err != nil {
		return nil, err
	}
	redo, err := dir.Redo()
	if err != nil {
		return nil, err
	}
	f := &feed{
		archive:  r.from,
		dataDir:  site.DataDir,
		systemID: backup.SystemID,
		size:     backup.SegmentSize,
		backup:   backup,
		// What an earlier attempt has laid from here on may not have reached the disk.
		next: redo - redo%backup.SegmentSize,
	}
	// A cluster that will follow takes only whole segments, and takes them as they are.
	if !r.job.Source.Standby {
		f.last = true
		f.link = func(t wal.Tablespace) error {
			if t.At < redo {
				return nil
			}
			r.created = append(r.created, t)
			return linkTablespace(r.job, t)
		}
	}
	mark := r.plan.Mark
	if len(mark.Forks) == 0 {
		// An archive with no mark yet leaves the history to the backup.
		mark.Forks, err = dir.Forks(mark.End.Timeline)
		if err != nil {
			return nil, err
		}
	}
	return f, f.follow(mark)
}

// unlinkUnmade removes the links to tablespaces that are made only after the end.
func (r *restorer) unlinkUnmade(end ha.LSN) error {
	links := filepath.Join(r.job.Site.DataDir, tablespacesPath)
	entries, err := os.ReadDir(links)
	for _, entry := range entries {
		link := filepath.Join(links, entry.Name())
		isLater := func(t wal.Tablespace) bool { return t.OID == entry.Name() && t.At >= end }
		unmade := slices.ContainsFunc(r.created, isLater) || !holdsTablespace(link, r.job.Site.Version)
		if unmade && !entry.IsDir() {
			err = errors.Join(err, os.Remove(link))
		}
	}
	return err
}
