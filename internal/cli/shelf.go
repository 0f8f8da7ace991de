package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/compile"
	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/contract/layout"
	"github.com/howdah-pg/howdah/internal/host/local"
	"github.com/howdah-pg/howdah/internal/migrate/patroni"
	v1 "github.com/howdah-pg/howdah/pkg/apis/howdah/v1"
)

// Shelf is the storages of a cluster that need not exist any more.
type Shelf struct {
	storages []desired.Storage
	// resource has them in the same order. A member's file has none.
	resource *v1.Postgresql
	// superuser and preload are for a backup that does not record them.
	superuser, preload string

	// operated is set if the resource is in Kubernetes, so that there may be pods which reach the storages.
	operated *Kubernetes
	// run is set for howdah local.
	run *local.Running
	// binDir holds PostgreSQL's programs on this machine, if that is known.
	binDir string
}

// ShelfOf gives that of a resource or of a directory of howdah local.
func ShelfOf(ctx context.Context, target Target) (*Shelf, error) {
	switch target := target.(type) {
	case *Kubernetes:
		p, err := target.resource(ctx)
		if err != nil {
			return nil, fmt.Errorf("%w; for a cluster that is gone, give --file or --location", err)
		}
		shelf, err := shelfOfResource(p, target.references(ctx))
		if err == nil {
			shelf.operated = target
		}
		return shelf, err
	case *directory:
		return shelfOfRun(target.Running)
	}
	return nil, refuse("agents keep their storages' credentials to themselves; to list or dump, give a member's file " +
		"with --file, and for a new cluster, give its members' files backup.source")
}

// references are compile's, and say afterwards what they could not find.
type references interface {
	compile.References
	Err() error
}

func shelfOfResource(p *v1.Postgresql, found references) (*Shelf, error) {
	if _, err := storageOf(p, ""); err != nil {
		return nil, err
	}
	shelf := &Shelf{
		storages:  compile.Backup(p, found).Storages,
		resource:  p,
		superuser: desired.SuperuserName,
		preload:   string(p.Spec.Parameters["shared_preload_libraries"]),
	}
	// Another storage may still be of use.
	for i, storage := range shelf.storages {
		if storage.Trouble != "" {
			shelf.storages[i].Trouble = cmp.Or(found.Err(), errors.New(storage.Trouble)).Error()
		}
	}
	return shelf, nil
}

func shelfOfRun(run *local.Running) (*Shelf, error) {
	shelf, err := shelfOfResource(local.InNamespace(run.Resource), &local.References{Dir: run.Dir})
	if err != nil {
		return nil, err
	}
	shelf.run, shelf.binDir = run, run.BinDir
	for i, storage := range shelf.storages {
		if claim, onClaim := local.ClaimOf(storage); onClaim {
			shelf.storages[i].Dir = local.ClaimDir(run.Dir, claim)
		}
	}
	return shelf, nil
}

// ShelfOfFile reads a manifest, whose Secrets are in Kubernetes, or a member's file.
func ShelfOfFile(ctx context.Context, path string, open func() (*Kubernetes, error)) (*Shelf, error) {
	p, err := local.ReadManifest(ctx, path)
	if errors.Is(err, local.ErrNoManifest) {
		return shelfOfMember(ctx, path)
	}
	if err != nil {
		return nil, err
	}
	found := &secrets{ctx: ctx, open: open, namespace: p.Namespace}
	if p.Namespace == "" {
		p.Namespace = "default"
		if k, err := open(); err == nil {
			p.Namespace = k.namespace
		}
	}
	return shelfOfResource(p, found)
}

func shelfOfMember(ctx context.Context, path string) (*Shelf, error) {
	file, findings, err := patroni.NewSource(path).Load(ctx)
	if err != nil {
		return nil, err
	}
	if err := findings.Err(); err != nil {
		return nil, fmt.Errorf("%s is read as a member's file, since it has no kind: %w", path, err)
	}
	if len(file.Backups.State.Storages) == 0 {
		return nil, refuse("%s has no backup.storages", path)
	}
	return &Shelf{storages: file.Backups.State.Storages, superuser: file.Superuser.Name, binDir: file.BinDir}, nil
}

// index gives that of a storage, by default the first.
func (s *Shelf) index(name string) (int, error) {
	var names []string
	for _, storage := range s.storages {
		names = append(names, storage.Name)
	}
	at := slices.Index(names, cmp.Or(name, names[0]))
	if at < 0 {
		return 0, refuse("--storage: there is no %q, only: %s", name, cmp.Or(strings.Join(names, ", "), "--location"))
	}
	return at, nil
}

// browse does a job that only reads a storage. A member's pod does it if there is one, since that has
// the claims, the workload identity and the network.
func (s *Shelf) browse(ctx context.Context, j job.Job, tell func(job.Event)) error {
	storage := *j.Source.Storage
	if storage.Trouble != "" {
		return errors.New(storage.Trouble)
	}
	if s.operated != nil {
		if pod := s.operated.runningMember(ctx, s.resource); pod != "" {
			return s.operated.runArchiver(ctx, pod, layout.AgentContainer, j, tell)
		}
	}
	if claim, onClaim := local.ClaimOf(storage); onClaim {
		return fmt.Errorf("the claim %s can be read only through a member's pod, and none is running; "+
			"where it is mounted, give its path with --location", claim)
	}
	return archive.Browse(ctx, j, tell)
}
