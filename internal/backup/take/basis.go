package take

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/operation"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// longChain is the number of layers after which a backup is a full one, unless another is asked for.
	longChain = 20
	// mostAttempts is how many unfinished layers a backup builds on. One that fails each time
	// would otherwise add one for ever.
	mostAttempts = 10
)

// basis is what a backup builds on. With no layers it stores everything.
type basis struct {
	layers []archive.Layer
	parent string
	// stored is what the unfinished attempts among the layers have stored.
	stored  int64
	whyFull string
}

// situation is all on which the basis depends.
type situation struct {
	// next has begun, on a server with this lineage.
	next    archive.Backup
	lineage ha.History
	wish    operation.BackupType
	// drillFailed is when the last drill did, if it did.
	drillFailed time.Time
	// backups are those of the archive, and attempt is the progress of a later, unfinished one, or nil.
	backups []archive.Backup
	attempt *archive.Backup
}

func (t *taker) findBasis(
	ctx context.Context, catalog *archive.Catalog, next archive.Backup, server *session,
) (basis, error) {
	if t.distrust != "" {
		return basis{whyFull: t.distrust}, nil
	}
	attempt, err := t.lastAttempt(ctx, catalog)
	if err != nil {
		return basis{}, err
	}
	chosen := situation{
		next:        next,
		lineage:     server.lineage,
		wish:        t.job.Type,
		drillFailed: t.job.DrillFailed,
		backups:     catalog.Backups,
		attempt:     attempt,
	}.choose()
	err = t.archive.CheckWhole(ctx, chosen.layers)
	if errors.Is(err, archive.ErrIncomplete) {
		return basis{whyFull: err.Error()}, nil
	}
	return chosen, err
}

// lastAttempt gives the newest progress since the last backup, or nil.
func (t *taker) lastAttempt(ctx context.Context, catalog *archive.Catalog) (*archive.Backup, error) {
	for _, id := range slices.Backward(catalog.Unfinished) {
		if n := len(catalog.Backups); n > 0 && id < catalog.Backups[n-1].ID {
			break
		}
		progress, found, err := t.archive.Progress(ctx, id)
		if found || err != nil {
			return &progress, err
		}
	}
	return nil, nil
}

func (s situation) choose() basis {
	chosen := s.chooseParent()
	if !s.resumes(chosen) {
		return chosen
	}
	if s.attempt.Parent != chosen.parent {
		chosen.whyFull = "it went on with a full backup that had been cut off"
	}
	return basis{s.attempt.Layers, s.attempt.Parent, s.attempt.StoredSize, chosen.whyFull}
}

func (s situation) resumes(fresh basis) bool {
	if s.attempt == nil || s.whyNotOn(*s.attempt) != "" {
		return false
	}
	attempts := 0
	for _, layer := range slices.Backward(s.attempt.Layers) {
		if !layer.Unfinished {
			break
		}
		attempts++
	}
	servesWish := s.attempt.Parent == "" || s.attempt.Parent == fresh.parent
	return servesWish && attempts < mostAttempts
}

// chooseParent considers only the newest backup of this history, since retention may remove any other.
func (s situation) chooseParent() basis {
	if s.wish == operation.FullBackup {
		return basis{}
	}
	for _, b := range slices.Backward(s.backups) {
		abandoned := b.End.Timeline < s.lineage.End.Timeline && !s.lineage.Contains(b.End)
		if abandoned {
			continue
		}
		why := s.whyNotOn(b)
		if why == "" && s.wish != operation.IncrementalBackup {
			why = s.whyNewChain(b)
		}
		if why != "" {
			return basis{whyFull: why}
		}
		return basis{layers: b.Layers, parent: b.ID}
	}
	return basis{whyFull: "the archive has no backup to build on"}
}

// whyNotOn says why the next backup cannot build on another, if that is so.
func (s situation) whyNotOn(b archive.Backup) string {
	switch {
	case b.Format != archive.BackupFormat:
		return fmt.Sprintf("backup %s has format %d", b.ID, b.Format)
	case b.SystemID != s.next.SystemID || b.Version != s.next.Version:
		return fmt.Sprintf("backup %s is of other data", b.ID)
	case b.KeyID != s.next.KeyID:
		return fmt.Sprintf("the encryption has changed since backup %s", b.ID)
	case b.Checksums != s.next.Checksums:
		// pg_checksums changes every page, and no LSN.
		return fmt.Sprintf("data checksums have been turned on or off since backup %s", b.ID)
	case !s.lineage.Contains(b.Start) || b.Start.LSN > s.next.Start.LSN:
		// Its pages may have hints about commits that this backup does not reach.
		return fmt.Sprintf("this member has yet to replay up to backup %s", b.ID)
	}
	return ""
}

// whyNewChain keeps restores short, and leaves a chain that may be damaged.
func (s situation) whyNewChain(parent archive.Backup) string {
	var size int64
	for _, layer := range parent.Layers {
		size += layer.Size - layer.WALSize
	}
	switch {
	case !s.drillFailed.IsZero() && parent.Layers[0].ID < archive.BackupID(s.drillFailed):
		return "the last drill failed"
	case len(parent.Layers) >= longChain:
		return fmt.Sprintf("the chain has %d layers", len(parent.Layers))
	case size > parent.Size+parent.Size/2:
		return "the chain is half as large again as the data"
	}
	return ""
}
