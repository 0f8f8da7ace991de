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
	conn, err := j.Site.Connect(ctx, "postgres")
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	f := &feed{dataDir: j.Site.DataDir, systemID: dir.Control.SystemID, size: dir.SegmentSize(), last: !j.Source.Standby, ended: true}
	// What was laid before may not have reached the disk.
	f.next = dir.Control.Redo - dir.Control.Redo%f.size
	position := func() (replayed ha.LSN, err error) {
		err = conn.QueryRow(ctx, `SELECT (pg_last_wal_replay_lsn() - '0/0')::int8`).Scan(&replayed)
		return replayed, err
	}
	for last, told := ha.LSN(0), ""; ; {
		replayed, err := position()
		if err != nil {
			return err
		}
		if f.ended {
			if err := f.renew(ctx, storage, job.SiblingsOf(followed.Archive), replayed); err != nil {
				return err
			}
		}
		hungry := f.next < replayed+window
		if !hungry && replayed == last {
			standsStill := func() bool {
				now, err := position()
				return err == nil && now == replayed
			}
			if hungry, err = f.starved(replayed, standsStill); err != nil {
				return err
			}
		}
		pause := 100 * time.Millisecond
		if last = replayed; hungry {
			if err := f.advance(ctx); err != nil || f.ended && f.last {
				return err
			}
			if pause = 0; f.ended {
				pause = 3 * time.Second
			}
		}
		if told != f.archive.ID {
			told = f.archive.ID
			meter.Begin("following archive %s", told)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
}

// renew takes the source's newest mark, which a forced promotion or a restore there
// puts in another archive.
func (f *feed) renew(ctx context.Context, storage *archive.Storage, siblings string, replayed ha.LSN) error {
	archives, err := storage.Archives(ctx, siblings)
	if err != nil {
		return err
	}
	var mark archive.Mark
	for _, a := range archives {
		if other, err := a.Mark(ctx); err != nil {
			return err
		} else if other.End.Timeline > mark.End.Timeline {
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
		held, err := dir.History(replayed)
		if err != nil {
			return err
		}
		if at := (ha.Position{Timeline: held.End.Timeline, LSN: replayed}); !mark.Lineage().Contains(at) {
			return fmt.Errorf("the source has left this member's history before %s; replace the member", at)
		}
	}
	return f.aim(mark)
}
