package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/howdah-pg/howdah/internal/contract/report"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/pkg/ha"
)

const (
	// lostCommitsDir, in the state directory, holds the commits of a demoted cluster that its source
	// lacks. Only a person removes them.
	lostCommitsDir = "lost-commits"
	draftSuffix    = ".new"
)

// keep copies all the WAL that the source lacks, and stops the server. The server serves its readers
// until then, and goes on doing so if the WAL cannot be kept.
func (s *Server) keep(ctx context.Context, task ha.Task) (ha.History, error) {
	held, err := wal.End(s.DataDir, 0)
	if err != nil {
		return ha.History{}, err
	}
	if err := s.copyAfterParting(ctx, held, task); err != nil {
		return ha.History{}, fmt.Errorf("%w; to give that WAL up, use howdah reinit", err)
	}
	if err := s.stop(ctx, 0); err != nil {
		return ha.History{}, err
	}
	present, err := wal.End(s.DataDir, 0)
	if err != nil || present.End != held.End {
		return ha.History{}, errors.Join(errors.New("more WAL has arrived meanwhile"), err)
	}
	return held, nil
}

// copyAfterParting goes on from where an earlier attempt was cut off.
func (s *Server) copyAfterParting(ctx context.Context, held ha.History, task ha.Task) error {
	parting := held.Parting(task.Lineage)
	if parting == (ha.Position{}) {
		return errors.New("it is not known where this member has left the source's history")
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	commits, err := dir.CommitsAfter(ctx, parting.LSN, held)
	if err != nil {
		return fmt.Errorf("not all the WAL after %s can be kept: %w", parting, err)
	}
	root := s.divergedRoot()
	if task.OwnCommits && commits > 0 {
		root = filepath.Join(s.StateDir, lostCommitsDir)
	}
	what := fmt.Sprintf("%d-commits-after-%X-%X", commits, uint32(parting.LSN>>32), uint32(parting.LSN))
	if earlier, _ := os.ReadDir(root); slices.ContainsFunc(earlier, isNamed("Z-"+what)) {
		return nil
	}
	paths := filesAfter(dir, held, parting.LSN)
	if root == s.divergedRoot() {
		if err := s.pruneDiverged(int64(len(paths))*int64(dir.SegmentSize()), dir.SegmentSize()); err != nil {
			return err
		}
	}
	draft := filepath.Join(root, what+draftSuffix)
	if err := s.copyAll(ctx, paths, draft, int64(dir.SegmentSize())); err != nil {
		return err
	}
	target := filepath.Join(root, time.Now().UTC().Format(divergedTime)+"-"+what)
	if err := os.Rename(draft, target); err != nil {
		return err
	}
	s.Log.WithFields(logrus.Fields{"from": parting.String(), "to": held.End.String(), "directory": target}).
		Warnf("Kept the WAL that the source lacks, with %d commits", commits)
	s.measureDisk()
	if err := disk.Flush(root); err != nil {
		return err
	}
	return disk.Flush(s.StateDir)
}

func isNamed(suffix string) func(os.DirEntry) bool {
	return func(entry os.DirEntry) bool { return strings.HasSuffix(entry.Name(), suffix) }
}

// filesAfter gives the segments from a place to the end of a history, and its history file.
func filesAfter(dir *wal.Directory, held ha.History, from ha.LSN) (paths []string) {
	size := dir.SegmentSize()
	for at := from - from%size; at < held.End.LSN; at += size {
		paths = append(paths, dir.SegmentPath(dir.SegmentAlong(held, at)))
	}
	if len(paths) > 0 && len(held.Forks) > 0 {
		paths = append(paths, filepath.Join(filepath.Dir(paths[0]), wal.HistoryName(held.End.Timeline)))
	}
	return paths
}

// copyAll leaves the volume its reserve. No file is larger than size.
func (s *Server) copyAll(ctx context.Context, paths []string, into string, size int64) error {
	if err := os.MkdirAll(into, 0o700); err != nil {
		return err
	}
	missing := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		_, err := os.Stat(filepath.Join(into, filepath.Base(path)))
		return err == nil
	})
	space := s.measureDisk()
	needed := int64(len(missing)) * size
	if space.size > 0 && needed > space.free-space.reserve() {
		return fmt.Errorf("the volume lacks the room to keep %d MiB of WAL; grow it", needed>>20)
	}
	for _, path := range missing {
		draft := filepath.Join(into, "segment"+draftSuffix)
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := copyFile(path, draft); err != nil {
			return err
		}
		if err := os.Rename(draft, filepath.Join(into, filepath.Base(path))); err != nil {
			return err
		}
	}
	return disk.Flush(into)
}

// listLostCommits gives the directories that hold such WAL.
func (s *Server) listLostCommits() (dirs []string) {
	root := filepath.Join(s.StateDir, lostCommitsDir)
	entries, _ := os.ReadDir(root)
	for _, entry := range slices.DeleteFunc(entries, isNamed(draftSuffix)) {
		dirs = append(dirs, filepath.Join(root, entry.Name()))
	}
	return dirs
}

func lostCommitsNotice(member string, dirs []string) report.Notice {
	message := member + " keeps the WAL of commits that this cluster acknowledged, and that its source lacks, in " +
		report.List(dirs)
	return report.Notice{Reason: report.LostCommitsKept, Message: message}
}
