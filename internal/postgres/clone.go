package postgres

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/desired"
	"github.com/howdah-pg/howdah/internal/postgres/wal"
	"github.com/howdah-pg/howdah/internal/sys/disk"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
	"github.com/howdah-pg/howdah/pkg/ha"
)

// clonePlan says how a clone is made, and where its parts go.
type clonePlan struct {
	dataDir string
	options desired.Copies
	// archives is set if the leader has archive_mode on.
	archives bool
	// source are the leader's places, and target those of the clone.
	source, target places
}

// place leaves each part where the member has had it, unless its configuration says otherwise.
func (c *clonePlan) place(own places) {
	c.target = places{
		Major:       c.source.Major,
		WAL:         cmp.Or(c.options.WALDir, own.WAL, c.options.InitdbWALDir),
		Tablespaces: map[string]string{},
	}
	for oid, location := range c.source.Tablespaces {
		c.target.Tablespaces[oid] = cmp.Or(c.options.Tablespaces[location], own.Tablespaces[oid], location)
	}
}

// incomingFor gives the directory into which pg_basebackup writes a part.
func (c *clonePlan) incomingFor(dir string) string {
	if inside, isInside := within(c.dataDir, dir); isInside {
		// The copy of the data directory brings this one with it, and must not find it there.
		return filepath.Join(c.dataDir, incoming, inside)
	}
	return filepath.Join(dir, incoming)
}

func (c *clonePlan) arguments() []string {
	// The spool has the WAL. Without any of its own, though, pg_basebackup would wait for archive_command.
	method := "none"
	if c.archives {
		method = "stream"
	}
	args := []string{
		"--pgdata=" + c.dataDir, "--wal-method=" + method,
		"--no-password", "--checkpoint=fast", "--no-manifest", "--no-sync",
	}
	if c.options.MaxRate != "" {
		args = append(args, "--max-rate="+c.options.MaxRate)
	}
	if c.target.WAL != "" {
		args = append(args, "--waldir="+c.incomingFor(c.target.WAL))
	}
	escaped := strings.NewReplacer("=", `\=`).Replace
	for oid, location := range c.target.Tablespaces {
		mapping := escaped(c.source.Tablespaces[oid]) + "=" + escaped(c.incomingFor(location))
		args = append(args, "--tablespace-mapping="+mapping)
	}
	return args
}

// settle moves each part from where pg_basebackup has put it.
func (c *clonePlan) settle() error {
	links := map[string]string{"pg_wal": c.target.WAL}
	for oid, location := range c.target.Tablespaces {
		links[filepath.Join("pg_tblspc", oid)] = location
	}
	for name, dir := range links {
		link := filepath.Join(c.dataDir, name)
		// A tablespace may have been dropped since the plan was made.
		if dir == "" || disk.LinkTarget(link) == "" {
			continue
		}
		if err := moveEntries(c.incomingFor(dir), dir); err != nil {
			return err
		}
		if err := disk.Relink(link, dir); err != nil {
			return err
		}
	}
	return os.RemoveAll(filepath.Join(c.dataDir, incoming))
}

func (s *Server) clone(ctx context.Context, task ha.Task) error {
	if err := s.prepareRepair(ctx, task); err != nil {
		return err
	}
	if err := s.clearForClone(ctx, cmp.Or(task.Version, s.desired().Version)); err != nil {
		return fmt.Errorf("%w: %w", errUntouched, err)
	}
	plan, err := s.planClone(ctx, task)
	if err != nil {
		return fmt.Errorf("%w: %w", errUntouched, err)
	}
	aside := s.asideDir()
	copied, err := s.copyByMethods(ctx, task, plan.options.Methods)
	if err == nil && !copied {
		err = s.copyByBasebackup(ctx, task, plan)
	}
	if err != nil {
		return err
	}
	// The copy is whole, and an election must not wait while the old data goes.
	go func() { _ = removeTree(context.Background(), aside) }()
	return nil
}

// makeRoomForCopy sets the old data aside if it can. Until the copy is whole, that may be the best that survives.
func (s *Server) makeRoomForCopy(ctx context.Context) error {
	if s.canSetAside() {
		_ = os.Rename(s.DataDir, s.asideDir()) // fails if one is there already, or on a mount point
	}
	return s.erase(ctx)
}

func (s *Server) copyByBasebackup(ctx context.Context, task ha.Task, plan *clonePlan) error {
	if err := s.makeRoomForCopy(ctx); err != nil {
		return err
	}
	if err := s.copyLeader(ctx, task, plan); err != nil {
		if s.measureDisk().low() {
			err = errors.Join(err, removeTree(ctx, s.asideDir()))
		}
		return errors.Join(err, s.erase(ctx))
	}
	return nil
}

func (s *Server) copyLeader(ctx context.Context, task ha.Task, plan *clonePlan) error {
	if err := s.notePlaces(plan.target); err != nil {
		return err
	}
	// This removes what an interrupted copy may have left in a place that is new.
	if err := plan.target.erase(ctx); err != nil {
		return err
	}
	args := append(plan.arguments(), "--dbname="+pgtext.Conninfo(s.peerConninfo(task.From)))
	if _, err := s.supervisor().Run(ctx, "pg_basebackup", args...); err != nil {
		return err
	}
	if err := plan.settle(); err != nil {
		return fmt.Errorf("put the WAL and the tablespaces in their places: %w", err)
	}
	return s.finishCopy(ctx, task)
}

const (
	archivesQuery = "SELECT current_setting('archive_mode') <> 'off'"
	// A tablespace that is a directory in pg_tblspc is copied with the data directory.
	tablespacesQuery = `SELECT name, location FROM pg_ls_dir('pg_tblspc', true, false) name,
		pg_tablespace_location(substring(name FROM '^[0-9]+$')::oid) location WHERE starts_with(location, '/')`
)

// planClone changes nothing, and fails for what would stop the clone after the data has been erased.
func (s *Server) planClone(ctx context.Context, task ha.Task) (*clonePlan, error) {
	own, err := s.ownPlaces()
	if err != nil {
		return nil, err
	}
	plan := &clonePlan{dataDir: s.DataDir, options: s.desired().Copies}
	err = s.askLeader(ctx, task, func(conn *pgx.Conn) error {
		if err := plan.readSource(ctx, conn); err != nil {
			return err
		}
		plan.place(own)
		return checkNotShared(ctx, conn, task.From, s.mayBeShared(own, plan.target))
	})
	if err != nil {
		return nil, fmt.Errorf("check %s: %w", task.From, err)
	}
	if err := plan.target.checkFree(own); err != nil {
		return nil, err
	}
	for _, dir := range plan.target.all() {
		if _, isInside := within(s.DataDir, dir); isInside {
			continue
		}
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("make the directory of a tablespace or of the WAL: %w", err)
		}
	}
	return plan, s.setOwnFilesAside()
}

func (c *clonePlan) readSource(ctx context.Context, leader *pgx.Conn) error {
	if err := leader.QueryRow(ctx, archivesQuery).Scan(&c.archives); err != nil {
		return err
	}
	c.source.Major = pgtext.Major(leader.PgConn().ParameterStatus("server_version"))
	c.source.Tablespaces = map[string]string{}
	var oid, location string
	rows, _ := leader.Query(ctx, tablespacesQuery)
	_, err := pgx.ForEachRow(rows, []any{&oid, &location}, func() error {
		c.source.Tablespaces[oid] = location
		return nil
	})
	return err
}

const markQuery = `SELECT count(*) > 0 FROM (
		SELECT 'pg_wal' UNION SELECT 'pg_tblspc/' || pg_ls_dir('pg_tblspc', true, false)) dirs (dir)
	WHERE pg_stat_file(dir || '/' || $1, true) IS DISTINCT FROM NULL`

// checkNotShared leaves a mark in each directory, and has another member look for it. On one
// host, or on shared storage, the same path leads to that member's data.
func checkNotShared(ctx context.Context, conn *pgx.Conn, member string, dirs []string) error {
	for _, dir := range dirs {
		mark := filepath.Join(dir, ".howdah-"+rand.Text())
		err := os.WriteFile(mark, nil, 0o600)
		if ignoreAbsent(err) != nil {
			return fmt.Errorf("write to %s: %w", dir, errors.Unwrap(err))
		}
		var shared bool
		err = conn.QueryRow(ctx, markQuery, filepath.Base(mark)).Scan(&shared)
		_ = os.Remove(mark)
		if err != nil {
			return err
		}
		if shared {
			return fmt.Errorf("%s is the very directory in which %s has a tablespace or its WAL; "+
				"each member needs its own", dir, member)
		}
	}
	return nil
}

func (c Config) asideDir() string { return filepath.Join(c.StateDir, "previous") }

// canSetAside reports whether there is data that one rename would move, and room for a copy beside it.
func (s *Server) canSetAside() bool {
	if _, err := wal.ReadControl(s.DataDir); err != nil {
		return false
	}
	inOnePlace := disk.LinkTarget(s.DataDir) == "" && len(linkedPlaces(s.DataDir).all()) == 0
	return inOnePlace && s.measureDisk().free > 2*disk.TreeSize(s.DataDir)
}
