package archive

import (
	"context"
	"fmt"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
)

// Browse carries out a job of the kind List or Choose, which need nothing but the storage.
func Browse(ctx context.Context, j job.Job, tell func(job.Event)) error {
	if j.Kind == job.List {
		holdings, err := List(ctx, *j.Source.Storage)
		tell(job.Event{Holdings: holdings})
		return err
	}
	storage, err := Open(*j.Source.Storage)
	if err != nil {
		return err
	}
	catalogs, err := storage.CatalogsFor(ctx, j.Source, "")
	if err != nil {
		return err
	}
	plan, err := Choose(catalogs, j.Source.Target)
	if err != nil {
		return err
	}
	backup := plan.Backup
	tell(job.Event{Choice: &job.Choice{
		Backup:    backup.Report(),
		Superuser: backup.Superuser,
		Preload:   backup.Preload,
		Latest:    plan.Mark.Time,
	}})
	return nil
}

// CatalogsFor reads the archive that a source names, or else those whose ids begin with prefix.
// If there is none it says where it looked, since a wrong name is likelier than a lost backup.
func (s *Storage) CatalogsFor(ctx context.Context, source desired.Source, prefix string) ([]Catalog, error) {
	named := source.Target.Archive
	if named != "" {
		prefix = named + "/"
	}
	catalogs, err := s.Catalogs(ctx, prefix)
	switch {
	case err != nil || len(catalogs) > 0:
		return catalogs, err
	case named != "":
		return nil, fmt.Errorf("the storage has no archive %s under %s; without target.archive, a restore chooses one",
			named, s.root)
	}
	return nil, fmt.Errorf("the storage holds no backup under %s; check the prefix, the namespace and the cluster",
		s.root)
}
