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
	conn, err := j.Site.Connect(ctx, "postgres")
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	f := &feed{
		dataDir:  j.Site.DataDir,
		systemID: dir.Control.SystemID,
		size:     dir.SegmentSize(),
		last:     !j.Source.Standby,
		ended:    true,
	}
	// What was laid before may not have reached the disk.
	f.next = dir.Control.Redo - dir.Control.Redo%f.size
	position := func() (replayed ha.LSN, err error) {
		err = conn.QueryRow(ctx, `SELECT (pg_last_wal_replay_lsn() - '0/0')::int8`).Scan(&replayed)
		return replayed, err
	}
	var previous ha.LSN
	var announced string
	for {
		replayed, err := position()
		if err != nil {
			return err
		}
		if f.ended {
			if err := f.renew(ctx, storage, job.SiblingsOf(followed.Archive), replayed); err != nil {
				return err
			}
		}
		needsWAL := f.next < replayed+window
		if !needsWAL && replayed == previous {
			// One record may be longer than the window.
			needsWAL, err = f.starved(replayed, func() bool {
				now, err := position()
				return err == nil && now == replayed
			})
			if err != nil {
				return err
			}
		}
		previous = replayed
		pause := 100 * time.Millisecond
		if needsWAL {
			if err := f.advance(ctx); err != nil {
				return err
			}
			switch {
			case !f.ended:
				pause = 0
			case f.last:
				return nil
			default:
				pause = 3 * time.Second
			}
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
func (f *feed) renew(ctx context.Context, storage *archive.Storage, siblings string, replayed ha.LSN) error {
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
		held, err := dir.History(replayed)
		if err != nil {
			return err
		}
		if at := (ha.Position{Timeline: held.End.Timeline, LSN: replayed}); !mark.Lineage().Contains(at) {
			return fmt.Errorf("the source has left this member's history before %s; replace the member", at)
		}
	}
	return f.follow(mark)
}

// starved reports whether a standby has replayed every whole record that it has.
// It fails if the rest of what was laid cannot be replayed.
//
// The answer holds only if replay has stood still meanwhile. Had it gone on, a restartpoint
// could have removed the segments that were being read, which would look like damage.
func (f *feed) starved(replayed ha.LSN, standsStill func() bool) (bool, error) {
	starved, err := f.endsAt(replayed)
	if (starved || err != nil) && !standsStill() {
		return false, nil
	}
	return starved, err
}

func (f *feed) endsAt(replayed ha.LSN) (bool, error) {
	dir, err := wal.Open(f.dataDir)
	if err != nil {
		return false, err
	}
	held, err := dir.History(replayed)
	if err != nil || held.End.LSN > replayed {
		return false, err
	}
	if replayed < f.whole {
		return true, fmt.Errorf("%s is damaged after %s", archive.WALFile(f.name(replayed)), replayed)
	}
	return true, nil
}
