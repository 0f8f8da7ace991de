package postgres

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// errUntouched marks a failure that came before any change to the data.
var errUntouched = errors.New("the data is as it was")

func (s *Server) initialize(ctx context.Context, task ha.Task) error {
	state := s.desired()
	if task.From == ha.Source && state.Source == nil {
		return errors.New("there is no source any more")
	}
	// This is asked before every initdb, so that no crash or change of founder gets past it.
	if state.Backup.GuardsInitdb(state.Source) {
		if err := s.CheckUnused(ctx, state.Backup.Storages); err != nil {
			return err
		}
	}
	if err := s.checkVersion(ctx); err != nil {
		return err
	}
	if err := s.Kill(ctx); err != nil {
		return fmt.Errorf("stop PostgreSQL before initdb: %w", err)
	}
	if err := s.erase(); err != nil {
		return err
	}
	s.fenced = nil
	if state.Source == nil || state.Source.Import {
		if err := s.initdb(ctx, state); err != nil || state.Source == nil {
			return err
		}
	}
	if err := s.Seed(ctx, *state.Source); err != nil {
		return errors.Join(err, s.erase())
	}
	return nil
}

func (s *Server) initdb(ctx context.Context, state desired.State) error {
	// Checksums let pg_rewind work. The rules here apply only to a server that a
	// person starts by hand.
	args := slices.Concat(state.Initdb, s.walOption(), []string{
		"--pgdata=" + s.DataDir, "--username=" + state.Superuser,
		"--data-checksums", "--auth-local=peer", "--auth-host=reject", "--no-sync", "--no-instructions",
	})
	if _, err := s.supervisor.Run(ctx, "initdb", args...); err != nil {
		return err
	}
	return syncTree(s.DataDir)
}

func (s *Server) erase() error {
	if err := emptyDir(s.DataDir); err != nil || s.WALDir == "" {
		return err
	}
	return emptyDir(s.WALDir)
}

func (s *Server) walOption() []string {
	if s.WALDir == "" {
		return nil
	}
	return []string{"--waldir=" + s.WALDir}
}

// checkVersion keeps an image of another major version from making the data.
func (s *Server) checkVersion(ctx context.Context) error {
	want := s.desired().Version
	if want == 0 {
		return nil
	}
	output, err := s.supervisor.Run(ctx, "postgres", "--version")
	if err != nil {
		return err
	}
	if pgtext.Major(strings.TrimPrefix(output, "postgres (PostgreSQL) ")) != want {
		return fmt.Errorf("version %d is wanted, and the programs are those of %s", want, output)
	}
	return nil
}

// checkSource logs in to the leader, and gives the means for a program to do so.
// It also makes the leader's control file show its timeline, without which
// pg_rewind finds nothing to do.
func (s *Server) checkSource(ctx context.Context, task ha.Task) (conninfo string, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%w: check %s: %w", errUntouched, task.From, err)
		}
	}()
	s.files.Lock()
	_, err = s.writeConfiguration()
	s.files.Unlock()
	if err != nil {
		return "", err
	}
	values := s.conninfo(s.desired(), s.address(task.From), copyCredential)
	conn, err := connectToPeer(ctx, values)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	// The control file shows a new timeline only after a checkpoint, so one is asked for if need be.
	const query = "SELECT NOT pg_is_in_recovery() AND timeline_id = $1 FROM pg_control_checkpoint()"
	for _, before := range []string{"SELECT", "CHECKPOINT"} {
		if err := execute(ctx, conn, before); err != nil {
			return "", err
		}
		var ready bool
		if err := conn.QueryRow(ctx, query, int32(task.Timeline)).Scan(&ready); err != nil {
			return "", err
		}
		if ready {
			return pgtext.Conninfo(values), nil
		}
	}
	return "", fmt.Errorf("it is not the primary of timeline %d", task.Timeline)
}

// connectToPeer opens a session that a user's timeout cannot end in a long checkpoint.
func connectToPeer(ctx context.Context, conninfo map[string]string) (*pgx.Conn, error) {
	config, err := clientConfig(conninfo)
	if err != nil {
		return nil, err
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	// A member with no data learns the version only now.
	var statements string
	for name, value := range pgtext.Unlimited(pgtext.Major(conn.PgConn().ParameterStatus("server_version"))) {
		statements += "SET " + name + " = " + value + ";"
	}
	if _, err := conn.Exec(ctx, statements); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

func (s *Server) clone(ctx context.Context, task ha.Task) error {
	conninfo, err := s.checkSource(ctx, task)
	if err != nil {
		return err
	}
	if err := s.Kill(ctx); err != nil {
		return err
	}
	s.fenced = nil
	// Until the copy is whole, the old data may be the best that survives.
	aside := filepath.Join(s.StateDir, "previous")
	if s.canSetAside() {
		_ = os.Rename(s.DataDir, aside) // fails if one is there already, or on a mount point
	}
	if err := s.erase(); err != nil {
		return err
	}
	args := append(s.walOption(),
		"--pgdata="+s.DataDir, "--dbname="+conninfo, "--no-password", "--slot="+SlotName(s.Name),
		"--wal-method=stream", "--checkpoint=fast", "--no-manifest", "--no-sync")
	_, err = s.supervisor.Run(ctx, "pg_basebackup", args...)
	if err != nil {
		if s.measureDisk().low() {
			err = errors.Join(err, os.RemoveAll(aside))
		}
		return errors.Join(err, s.erase())
	}
	if err := syncTree(s.DataDir); err != nil {
		return err
	}
	return os.RemoveAll(aside)
}

// canSetAside reports whether there is data that one rename would move, and room for a copy beside it.
func (s *Server) canSetAside() bool {
	if _, err := wal.ReadControl(s.DataDir); err != nil {
		return false
	}
	_, err := os.Readlink(s.DataDir)
	isLink := err == nil
	return !isLink && s.WALDir == "" && s.measureDisk().free > 2*treeSize(s.DataDir)
}

func (s *Server) rewind(ctx context.Context, task ha.Task) error {
	conninfo, err := s.checkSource(ctx, task)
	if err != nil {
		return err
	}
	if err := s.Kill(ctx); err != nil {
		return err
	}
	s.fenced = nil
	if err := s.keepDiverged(task.Lineage); err != nil {
		s.Log.WithError(err).Warn("Could not keep all of the diverged WAL")
	}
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
	putBack := s.saveArchiveSlots(task.Lineage)
	args := []string{"--target-pgdata=" + s.DataDir, "--source-server=" + conninfo, "--no-ensure-shutdown", "--no-sync"}
	if _, err := s.supervisor.Run(ctx, "pg_rewind", args...); err != nil {
		return err
	}
	if err := s.makeSourceWrite(ctx, task); err != nil {
		// This is not worth a clone. A leader that is too busy for it writes WAL by itself.
		s.Log.WithError(err).
			Warn("Could not make the leader write WAL, so the rewound data may wait for its next write")
	}
	if err := putBack(); err != nil {
		return err
	}
	return syncTree(s.DataDir)
}

// makeSourceWrite has the leader write one WAL record. A rewound copy is consistent once it
// has replayed up to where the leader would have written next. At the start of a page, that
// is past the end of the last record, and an idle leader stands there after archive_timeout.
func (s *Server) makeSourceWrite(ctx context.Context, task ha.Task) error {
	conn, err := connectToPeer(ctx, s.conninfo(s.desired(), s.address(task.From), copyCredential))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	// A transaction that has an id and no changes writes a commit record, and waits for no standby.
	return execute(ctx, conn, "SELECT pg_current_xact_id()")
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
	if err := s.checkSettings(ctx); err != nil {
		return err
	}
	if err := s.assignRole(assignedRole{}); err != nil {
		return err
	}
	_, err := s.supervisor.Run(ctx, "postgres", "--single", "-F", "-D", s.DataDir,
		"--config-file="+s.runFile(configFile), "--wal-keep-size=1000000000", "template1")
	return err
}
