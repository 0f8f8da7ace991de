package archive

import (
	"context"
	"slices"
	"strings"
)

// Found names the newest backups of one archive.
type Found struct {
	Archive string
	// Backups are ids, newest first. More says that there are older ones.
	Backups []string
	More    bool
}

// FindBackups names up to limit whole backups of each archive that has any, with the
// archive of the newest first. It reads no backup, so one that is of a later format
// or has another key counts too.
func (s *Storage) FindBackups(ctx context.Context, limit int) (all []Found, err error) {
	archives, err := s.Archives(ctx, "")
	if err != nil {
		return nil, err
	}
	for _, a := range archives {
		found, err := a.findBackups(ctx, limit)
		if err != nil {
			return nil, err
		}
		if len(found.Backups) > 0 {
			all = append(all, found)
		}
	}
	slices.SortFunc(all, func(a, b Found) int { return strings.Compare(b.Backups[0], a.Backups[0]) })
	return all, nil
}

func (a Archive) findBackups(ctx context.Context, limit int) (Found, error) {
	found := Found{Archive: a.ID}
	folders, err := a.list(ctx, backupsFolder)
	if err != nil {
		return found, err
	}
	for _, folder := range slices.Backward(folders) {
		id, isFolder := strings.CutSuffix(folder, "/")
		if !isFolder {
			continue
		}
		finished, err := a.exists(ctx, a.path(layerFolder(id)+"/"+backupFile))
		switch {
		case err != nil:
			return found, err
		case !finished:
		case len(found.Backups) == limit:
			found.More = true
			return found, nil
		default:
			found.Backups = append(found.Backups, id)
		}
	}
	return found, nil
}
