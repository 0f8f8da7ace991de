package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/retry"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// recoverForRewind does the slow work that leaves the data whole.
func (s *Server) recoverForRewind(ctx context.Context, task ha.Task) error {
	if task.From == ha.Source {
		return s.recoverForRejoin(ctx, task)
	}
	if err := s.prepareRepair(ctx, task); err != nil {
		return err
	}
	if err := s.keepWALBeforeSpool(ctx, task); err != nil {
		// The leader may still have it.
		s.Log.WithError(err).Warn("Could not keep the WAL since the last checkpoint")
	}
	return s.recoverPastFork(ctx, task)
}

func (s *Server) recoverPastFork(ctx context.Context, task ha.Task) error {
	if err := s.recoverAlone(ctx); err != nil {
		return err
	}
	// Recovery wrote a checkpoint. If it stopped short of the fork, that is a
	// difference which pg_rewind would not see.
	control, err := wal.ReadControl(s.DataDir)
	if err != nil {
		return err
	}
	if end := control.Checkpoint; task.Lineage.Contains(ha.Position{Timeline: end.Timeline, LSN: end.LSN + 1}) {
		return errors.New("recovery ended before the fork")
	}
	return nil
}

// recoverAlone brings the data to a clean stop, as pg_rewind needs it, without
// recycling the WAL that pg_rewind reads.
func (s *Server) recoverAlone(ctx context.Context) error {
	if err := ignoreAbsent(os.Remove(s.dataFile(standbySignal))); err != nil {
		return err
	}
	if control, err := wal.ReadControl(s.DataDir); err != nil || control.Shutdown == ha.ShutdownAsPrimary {
		return err
	}
	if err := s.checkSettings(ctx, s.wantedSettings()); err != nil {
		return err
	}
	if err := s.assignRole(assignedRole{}); err != nil {
		return err
	}
	_, err := s.supervisor().Run(ctx, "postgres", "--single", "-D", s.DataDir,
		"--config-file="+s.runFile(configFile), "--wal-keep-size=1000000000", "template1")
	return err
}

// keptWALDir holds the member's own segments that a rewound copy replays before it comes to the spool's.
func (s *Server) keptWALDir(self ha.Member) string {
	return filepath.Join(s.spoolRoot(), self.Volume+".kept")
}

// keepWALBeforeSpool copies those segments. pg_rewind replaces them with the leader's,
// which may drop them now that the spool has moved this member's slot on.
func (s *Server) keepWALBeforeSpool(ctx context.Context, task ha.Task) error {
	kept := s.keptWALDir(task.Self)
	if _, err := os.Stat(kept); err == nil {
		return nil
	}
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	// Replay will begin at the last checkpoint before the fork, which is known only if it is the last of all.
	first := dir.Oldest()
	if task.Lineage.Contains(dir.Control.Checkpoint) && dir.Control.Checkpoint != task.Lineage.End {
		first = dir.Control.Redo
	}
	draft := kept + ".new"
	if err := emptyDir(ctx, draft); err != nil {
		return err
	}
	spooledFrom := s.currentSpool().Held().Oldest
	for _, segment := range dir.Segments {
		if segment.LSN+dir.SegmentSize() <= first || segment.LSN >= spooledFrom {
			continue
		}
		path := dir.SegmentPath(segment)
		if err := cmp.Or(ctx.Err(), copyFile(path, filepath.Join(draft, filepath.Base(path)))); err != nil {
			return errors.Join(err, os.RemoveAll(draft))
		}
	}
	return os.Rename(draft, kept)
}

// putBackKeptWAL also replaces the segments that pg_rewind has copied, since the leader may have
// recycled one meanwhile.
func (s *Server) putBackKeptWAL(self ha.Member) error {
	dir, err := wal.Open(s.DataDir)
	if err != nil {
		return err
	}
	return eachName(s.keptWALDir(self), func(name string) error {
		segment, _ := wal.ParseSegmentName(name, dir.SegmentSize())
		return dir.Adopt(segment, filepath.Join(s.keptWALDir(self), name))
	})
}

func (s *Server) rewind(ctx context.Context, task ha.Task) error {
	if task.From == ha.Source {
		return s.rewindToSource(ctx, task)
	}
	if err := s.prepareRepair(ctx, task); err != nil {
		return err
	}
	if err := s.prepareRewind(ctx, task); err != nil {
		return fmt.Errorf("%w: %w", errUntouched, err)
	}
	conn, err := s.connectForRewind(ctx, task)
	if err != nil {
		return fmt.Errorf("%w: check %s: %w", errUntouched, task.From, err)
	}
	defer conn.Close(ctx)
	if err := s.keepDiverged(task.Lineage); err != nil {
		s.Log.WithError(err).Warn("Could not keep all of the diverged WAL")
	}
	if err := s.runRewind(ctx, conn, task); err != nil {
		return err
	}
	if err := s.putBackKeptWAL(task.Self); err != nil {
		return err
	}
	return s.finishCopy(ctx, task)
}

// runRewind gives the session to pg_rewind.
func (s *Server) runRewind(ctx context.Context, conn *pgx.Conn, task ha.Task) error {
	loan, err := lend(ctx, conn.PgConn(), s.RunDir)
	if err != nil {
		return fmt.Errorf("%w: %w", errUntouched, err)
	}
	defer loan.close()
	if err := s.checkRewindable(); err != nil {
		return fmt.Errorf("cloning instead, since pg_rewind would delete what the leader lacks: %w", err)
	}
	if err := s.removeOwnFiles(); err != nil {
		return err
	}
	putBackSlots := s.saveSlots(task.Lineage)
	_, err = s.supervisor().Run(ctx, "pg_rewind",
		"--target-pgdata="+s.DataDir, "--source-server="+loan.conninfo, "--no-ensure-shutdown", "--no-sync")
	if err != nil {
		return err
	}
	return putBackSlots()
}

// prepareRewind notes what a clone would need to know if the rewind failed.
func (s *Server) prepareRewind(ctx context.Context, task ha.Task) error {
	own, err := s.ownPlaces()
	if err != nil {
		return err
	}
	err = s.askLeader(ctx, task, func(conn *pgx.Conn) error {
		if err := checkNotShared(ctx, conn, task.From, s.mayBeShared(own)); err != nil {
			return err
		}
		return showTimeline(ctx, conn, task.Timeline, onPrimary)
	})
	if err != nil {
		return fmt.Errorf("check %s: %w", task.From, err)
	}
	if err := s.notePlaces(own); err != nil {
		return err
	}
	return s.setOwnFilesAside()
}

func (s *Server) checkRewindable() error {
	own, err := s.ownPlaces()
	if err != nil {
		return err
	}
	return own.checkAllData(s.mayBeShared(own))
}

// connectForRewind gets the ordinary connection that pg_rewind needs. While clients
// hold them all, it keeps trying, and the leader's agent makes room.
func (s *Server) connectForRewind(ctx context.Context, task ha.Task) (conn *pgx.Conn, err error) {
	config, err := clientConfig(s.peerConninfo(task.From))
	if err != nil {
		return nil, err
	}
	// The attempt ends in time, so that a limit which no room would lift shows in status.
	began := time.Now()
	waitErr := retry.Until(ctx, retry.Every(10*time.Millisecond), func() bool {
		conn, err = connectToPeer(ctx, config)
		s.noteLogin(ha.CrowdedSessions, err)
		return !isCrowded(err) || time.Since(began) > s.desired().LeaseDuration
	})
	return conn, cmp.Or(err, waitErr)
}

// The servers that a rewind may go by, as conditions in SQL.
const (
	onPrimary   = "NOT pg_is_in_recovery()"
	onAnyServer = "true"
)

// showTimeline makes a server's control file show its timeline, without which pg_rewind
// finds nothing to do. That takes a checkpoint, so one is asked for if need be.
func showTimeline(ctx context.Context, conn *pgx.Conn, timeline ha.Timeline, condition string) error {
	query := "SELECT " + condition + " AND timeline_id = $1 FROM pg_control_checkpoint()"
	for _, before := range []string{"SELECT", "CHECKPOINT"} {
		if err := execute(ctx, conn, before); err != nil {
			return err
		}
		var ready bool
		if err := conn.QueryRow(ctx, query, int32(timeline)).Scan(&ready); err != nil || ready {
			return err
		}
	}
	return fmt.Errorf("it does not lead timeline %d", timeline)
}
