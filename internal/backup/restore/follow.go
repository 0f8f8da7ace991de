package restore

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/howdah-pg/howdah/internal/backup/archive"
	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	originFile   = "howdah_source.json"
	originFormat = 1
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

func readOrigin(dataDir string) (o origin, err error) {
	data, err := os.ReadFile(filepath.Join(dataDir, originFile))
	if err != nil {
		return o, fmt.Errorf("the data did not come from an archive; replace the member: %w", err)
	}
	if json.Unmarshal(data, &o) != nil || o.Format != originFormat {
		return o, fmt.Errorf("%s is damaged, or from a later Howdah", originFile)
	}
	return o, nil
}

// Follow carries out a job of that kind.
func Follow(ctx context.Context, j job.Job, meter *job.Meter) error {
	storage, err := archive.Open(*j.Source.Storage)
	if err != nil {
		return err
	}
	dir, err := wal.Open(j.Site.DataDir)
	if err != nil {
		return err
	}
	followed, err := readOrigin(j.Site.DataDir)
	if err != nil {
		return err
	}
	f := &feed{
		dataDir:  j.Site.DataDir,
		systemID: dir.Control.SystemID,
		size:     dir.SegmentSize(),
		last:     !j.Source.Standby,
		ended:    true,
	}
	// What was laid before may not have reached the disk.
	f.next = dir.Control.Redo - dir.Control.Redo%f.size
	standby := &runningStandby{site: j.Site, size: f.size, replayed: f.next}
	defer standby.close(ctx)
	var announced string
	for {
		if f.ended {
			if err := f.renew(ctx, storage, job.SiblingsOf(followed.Archive), standby); err != nil {
				return err
			}
		}
		tried, err := f.keepAhead(ctx, standby)
		var pause time.Duration
		switch {
		case err != nil:
			return err
		case !tried:
			pause = 100 * time.Millisecond
		case f.ended && f.last:
			return nil
		case f.ended:
			pause = 3 * time.Second
		}
		if announced != f.archive.ID {
			announced = f.archive.ID
			meter.Begin("following archive %s", announced)
		}
		if err := retry.Sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// renew takes the source's newest mark, which a forced promotion or a restore there
// puts in another archive.
func (f *feed) renew(ctx context.Context, storage *archive.Storage, siblings string, standby *runningStandby) error {
	archives, err := storage.Archives(ctx, siblings)
	if err != nil {
		return err
	}
	var mark archive.Mark
	for _, a := range archives {
		other, err := a.Mark(ctx)
		if err != nil {
			return err
		}
		if other.End.Timeline > mark.End.Timeline {
			f.archive, mark = a, other
		}
	}
	dir, err := wal.Open(f.dataDir)
	if err != nil {
		return err
	}
	if mark.End.Timeline == 0 {
		return errors.New("the source has archived no WAL")
	}
	if mark.End.Timeline != f.mark.End.Timeline {
		exact, err := standby.look(ctx)
		if err != nil {
			return err
		}
		var recordEnd ha.LSN
		if exact {
			recordEnd = standby.replayed
		}
		held, err := dir.History(recordEnd)
		if err != nil {
			return err
		}
		if at := (ha.Position{Timeline: held.End.Timeline, LSN: standby.replayed}); !mark.Lineage().Contains(at) {
			return fmt.Errorf("the source has left this member's history before %s; replace the member", at)
		}
	}
	return f.follow(mark)
}
