package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// removers is how many files are removed at once.
	removers = 8
	// marksAtOnce bounds the names of marks that are held, and is more than an hour brings.
	marksAtOnce = 50_000
)

// Expire removes the backups before oldest, the layers and the WAL that only they need, and what
// failed backups have left. It removes nothing unless oldest is whole. A locked bucket keeps some
// of that, and the error is then a refusal. Expire gives the oldest backup that may be left.
func (s *Storage) Expire(ctx context.Context, catalogs []Catalog, oldest Backup, current string) (string, error) {
	for _, c := range catalogs {
		if c.Unreadable != nil {
			return "", c.Unreadable
		}
	}
	if err := s.Archive(oldest.Archive).CheckWhole(ctx, oldest.Layers); err != nil {
		return "", err
	}
	left := oldest.ID
	var firstRefusal error
	for _, c := range catalogs {
		e := expiry{Archive: s.Archive(c.ID), catalog: &c, oldest: oldest, current: c.ID == current}
		if err := e.run(ctx); err != nil {
			return "", err
		}
		if len(e.kept) > 0 {
			left = min(left, e.kept[0].ID)
		}
		firstRefusal = cmp.Or(firstRefusal, e.refusal)
	}
	return left, firstRefusal
}

// expiry is the work on one archive.
type expiry struct {
	Archive
	catalog *Catalog
	oldest  Backup
	current bool

	kept []Backup
	// refusal is the first. The work goes on, since other files may be older than their lock.
	refusal error
}

func (e *expiry) unlessRefused(err error) error {
	if IsRefusal(err) {
		e.refusal = cmp.Or(e.refusal, err)
		return nil
	}
	return err
}

func (e *expiry) run(ctx context.Context) error {
	expired, err := e.removeDescriptions(ctx)
	if err != nil {
		return err
	}
	for _, id := range e.unneeded(expired) {
		if err := e.unlessRefused(e.RemoveLayer(ctx, id)); err != nil {
			return err
		}
	}
	if len(e.kept) > 0 {
		// A backup from a standby that lagged may begin before an older one.
		first := slices.MinFunc(e.kept, func(a, b Backup) int { return cmp.Compare(a.Start.LSN, b.Start.LSN) })
		return e.removeWALBefore(ctx, first)
	}
	if e.current || e.catalog.Mark.Time.After(e.oldest.Began) {
		return nil
	}
	for _, folder := range []string{walFolder, pointsFolder, sealsFolder, marksFolder, timelinesFolder} {
		if err := e.unlessRefused(e.removeAll(ctx, folder, everything)); err != nil {
			return err
		}
	}
	return nil
}

// removeDescriptions comes first, so that a backup that is half removed no longer counts.
// One whose description is locked keeps all that it needs.
func (e *expiry) removeDescriptions(ctx context.Context) (expired []string, err error) {
	for _, b := range e.catalog.Backups {
		if b.ID >= e.oldest.ID || len(e.kept) > 0 {
			e.kept = append(e.kept, b)
			continue
		}
		err := e.remove(ctx, e.path(layerFolder(b.ID)+"/"+backupFile))
		if failure := e.unlessRefused(err); failure != nil {
			return nil, failure
		}
		if err != nil {
			e.kept = append(e.kept, b)
		} else {
			expired = append(expired, b.ID)
		}
	}
	return expired, nil
}

// unneeded gives the layers that no kept backup has, and that no running one can be writing.
func (e *expiry) unneeded(expired []string) []string {
	doomed := expired
	for _, id := range e.catalog.Unfinished {
		// One backup runs at a time, so one that a later has overtaken is dead.
		overtaken := len(e.kept) > 0 && id < e.kept[len(e.kept)-1].ID
		abandoned := len(e.kept) == 0 && !e.current
		if overtaken || abandoned {
			doomed = append(doomed, id)
		}
	}
	return WithoutLayersOf(e.kept, doomed)
}

// WithoutLayersOf takes out of ids those that one of the backups needs.
func WithoutLayersOf(backups []Backup, ids []string) []string {
	needed := map[string]bool{}
	for _, b := range backups {
		for _, layer := range b.Layers {
			needed[layer.ID] = true
		}
	}
	return slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return needed[id] })
}

// RemoveLayer removes a folder in backups.
func (a Archive) RemoveLayer(ctx context.Context, id string) error {
	return a.removeAll(ctx, layerFolder(id), everything)
}

// removeWALBefore removes the segments and restore points of every timeline that lie before a
// backup. Their names give a place in hexadecimal of a fixed width, so they compare as text.
func (e *expiry) removeWALBefore(ctx context.Context, first Backup) error {
	const timelineDigits, placeDigits = 8, 16
	firstSegment := wal.SegmentName(ha.History{}, first.Start.LSN, first.SegmentSize)[timelineDigits:]
	firstPoint := fmt.Sprintf("%016X", uint64(first.Start.LSN))
	walErr := e.removeAll(ctx, walFolder, func(name string) bool {
		segment, _, hasSuffix := strings.Cut(name, ".")
		return hasSuffix && len(segment) == timelineDigits+placeDigits && segment[timelineDigits:] < firstSegment
	})
	pointsErr := e.removeAll(ctx, pointsFolder, func(name string) bool {
		const placeAt = timelineDigits + len("-")
		return len(name) > placeAt+placeDigits && name[placeAt:placeAt+placeDigits] < firstPoint
	})
	walErr = e.unlessRefused(walErr)
	return errors.Join(walErr, e.unlessRefused(pointsErr))
}

// RemoveOldMarks leaves the newest. A locked bucket may keep others, which do no harm.
func (a Archive) RemoveOldMarks(ctx context.Context) error {
	newest, err := a.newestMark(ctx)
	if err != nil {
		return err
	}
	var old []string
	err = a.walk(ctx, a.path(marksFolder), func(name string) bool {
		if len(old) == 2*marksAtOnce {
			old = slices.Delete(old, 0, marksAtOnce)
		}
		if name > newest.name() {
			old = append(old, name)
		}
		return true
	})
	if err != nil {
		return err
	}
	// The oldest go first, since their locks are the first to end.
	slices.Sort(old)
	r := a.newRemoval(ctx, marksFolder)
	for _, name := range slices.Backward(old) {
		if !r.remove(name) {
			break
		}
	}
	if err := r.group.Wait(); !IsRefusal(err) {
		return err
	}
	return nil
}

func everything(string) bool { return true }

// removeAll stops at the first file that cannot be removed.
func (a Archive) removeAll(ctx context.Context, folder string, doomed func(name string) bool) error {
	r := a.newRemoval(ctx, folder)
	listErr := a.walk(ctx, a.path(folder), func(name string) bool {
		stays := !doomed(name) || strings.HasSuffix(name, "/")
		return stays || r.remove(name)
	})
	return cmp.Or(r.group.Wait(), listErr)
}

// removal removes files of one folder side by side.
type removal struct {
	archive Archive
	folder  string
	ctx     context.Context
	group   *errgroup.Group
}

func (a Archive) newRemoval(ctx context.Context, folder string) removal {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(removers)
	return removal{archive: a, folder: folder, ctx: ctx, group: group}
}

// remove reports whether all has gone well so far.
func (r removal) remove(name string) bool {
	r.group.Go(func() error { return r.archive.remove(r.ctx, r.archive.path(r.folder+"/"+name)) })
	return r.ctx.Err() == nil
}
