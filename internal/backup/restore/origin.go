package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
)

const (
	originFile   = "howdah_source.json"
	originFormat = 1
	// listingPause is the least time between two listings of all that the source's storage holds.
	listingPause = time.Minute
)

// origin, in the data directory of a standby cluster, names the archive that it came from.
type origin struct {
	Format  int    `json:"format"`
	Archive string `json:"archive"`
}

func writeOrigin(dataDir, archive string) error {
	data, _ := json.Marshal(origin{originFormat, archive}) // no field can fail
	return os.WriteFile(filepath.Join(dataDir, originFile), data, 0o600)
}

// readOrigin gives the zero value for data that did not come from an archive.
func readOrigin(dataDir string) (o origin, err error) {
	data, err := os.ReadFile(filepath.Join(dataDir, originFile))
	if errors.Is(err, fs.ErrNotExist) {
		return o, nil
	}
	if err != nil {
		return o, err
	}
	if json.Unmarshal(data, &o) != nil || o.Format != originFormat {
		return o, fmt.Errorf("%s is damaged, or from a later Howdah", originFile)
	}
	return o, nil
}

// sourceArchives are those of one cluster in the source's storage. Others may have had its name,
// and two sites may even share a storage under one name.
type sourceArchives struct {
	storage *archive.Storage
	// named is the archive that a person has given, and cameFrom the one that made the data. Either may be empty.
	named, cameFrom string
	// own is what the ids of this cluster's own archives begin with.
	own string
	// siblings is the same for the source's, once that is known.
	siblings string

	backup   archive.Backup
	listedAt time.Time
}

func openSource(j job.Job) (*sourceArchives, error) {
	storage, err := archive.Open(*j.Source.Storage)
	if err != nil {
		return nil, err
	}
	followed, err := readOrigin(j.Site.DataDir)
	return &sourceArchives{
		storage:  storage,
		named:    j.Source.Target.Archive,
		cameFrom: followed.Archive,
		own:      job.SiblingsOf(j.Archive),
	}, err
}

// settle finds out which cluster is the source.
func (s *sourceArchives) settle(ctx context.Context) error {
	if s.siblings != "" {
		return nil
	}
	archives, err := s.storage.Archives(ctx, job.SiblingsOf(s.named))
	if err != nil {
		return err
	}
	var clusters []string
	for _, a := range archives {
		if siblings := job.SiblingsOf(a.ID); siblings != s.own && !slices.Contains(clusters, siblings) {
			clusters = append(clusters, siblings)
		}
	}
	switch cameFrom := job.SiblingsOf(s.cameFrom); {
	case len(clusters) == 0:
		return errors.New("the source has archived nothing there; check the prefix, the namespace and the cluster")
	case len(clusters) == 1:
		s.siblings = clusters[0]
	case slices.Contains(clusters, cameFrom):
		s.siblings = cameFrom
	default:
		return errors.New("the storage holds different clusters of the source's name, so target.archive must name one")
	}
	return nil
}

// newest gives the source's newest mark, which a forced promotion or a restore there puts in another archive.
func (s *sourceArchives) newest(ctx context.Context) (in archive.Archive, mark archive.Mark, err error) {
	if err := s.settle(ctx); err != nil {
		return in, mark, err
	}
	archives, err := s.storage.Archives(ctx, s.siblings)
	if err != nil {
		return in, mark, err
	}
	for _, a := range archives {
		other, err := a.Mark(ctx)
		if err != nil {
			return in, mark, err
		}
		if other.End.After(mark.End) {
			in, mark = a, other
		}
	}
	if mark.End.Timeline == 0 {
		return in, mark, errors.New("the source has archived no WAL")
	}
	return in, mark, nil
}

// newestBackup gives the one with which a new copy of the source would begin.
func (s *sourceArchives) newestBackup(ctx context.Context) (archive.Backup, error) {
	if time.Since(s.listedAt) < listingPause {
		return s.backup, nil
	}
	if err := s.settle(ctx); err != nil {
		return archive.Backup{}, err
	}
	catalogs, err := s.storage.Catalogs(ctx, s.siblings)
	if err != nil {
		return archive.Backup{}, err
	}
	plan, err := archive.Choose(catalogs, desired.Target{})
	if err != nil {
		return archive.Backup{}, fmt.Errorf("the source's archive has no backup that leads to its present: %w", err)
	}
	s.backup, s.listedAt = plan.Backup, time.Now()
	return s.backup, nil
}
