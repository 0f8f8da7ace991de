package restore

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/howdah-pg/howdah/internal/contract/job"
	"github.com/howdah-pg/howdah/internal/sys/pgtext"
)

// Dump carries out a job of that kind. The site's data directory must not exist yet.
func Dump(ctx context.Context, j job.Job, meter *job.Meter, out io.Writer) error {
	if err := os.Mkdir(j.Site.DataDir, 0o700); err != nil {
		return err
	}
	j.Tablespaces = job.Tablespaces{DataDir: j.Site.DataDir, Gathered: true}
	restored, err := (&restorer{job: j, meter: meter}).run(ctx)
	if err != nil {
		return err
	}
	s, err := newScratch(j.Site)
	if err != nil {
		return err
	}
	defer s.close()
	if err := s.openRestored(ctx); err != nil {
		return err
	}
	meter.Begin("dumping the database %s", j.Dump.Database)
	if err := s.dump(ctx, j.Dump, out); err != nil {
		return err
	}
	meter.Finish(restored.Report())
	return nil
}

func (s *scratch) dump(ctx context.Context, what job.DumpOrder, out io.Writer) error {
	var exists bool
	var databases string
	const find = `SELECT bool_or(datname = $1), string_agg(datname, ', ' ORDER BY datname)
		FROM pg_database WHERE datallowconn`
	if err := s.conn.QueryRow(ctx, find, what.Database).Scan(&exists, &databases); err != nil {
		return fmt.Errorf("list the databases: %w", err)
	}
	if !exists {
		return fmt.Errorf("--database: there was no %q at that point, only: %.1000s", what.Database, databases)
	}
	conninfo := s.conninfo(what.Database, s.unlimited())
	tables, err := withChildren(ctx, conninfo, what.Tables)
	if err != nil {
		return err
	}
	args := []string{"--format=custom", "--no-sync", "--no-password", "--dbname=" + conninfo}
	for _, table := range tables {
		// In quotes, the characters of a pattern stand for themselves.
		args = append(args, "--table="+pgtext.Identifier(table.Schema)+"."+pgtext.Identifier(table.Name))
	}
	return s.throughPipe(out, func(pipe string) error {
		return s.runProgram(ctx, "pg_dump", append(args, "--file="+pipe)...)
	})
}

type table struct{ Schema, Name string }

// withChildren reads names as SQL does. It adds the partitions, without which pg_dump would give no rows.
func withChildren(ctx context.Context, conninfo string, names []string) (all []table, err error) {
	conn, err := pgx.Connect(ctx, conninfo)
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	const family = `WITH RECURSIVE family (oid) AS (
			SELECT $1::pg_catalog.text::pg_catalog.regclass::pg_catalog.oid
			UNION SELECT inhrelid FROM pg_catalog.pg_inherits JOIN family ON inhparent = family.oid)
		SELECT nspname, relname FROM family JOIN pg_catalog.pg_class c USING (oid)
		JOIN pg_catalog.pg_namespace n ON n.oid = relnamespace WHERE relkind IN ('r', 'p', 'm', 'v', 'S', 'f')`
	for _, name := range names {
		rows, _ := conn.Query(ctx, family, name)
		found, err := pgx.CollectRows(rows, pgx.RowToStructByPos[table])
		if err == nil && len(found) == 0 {
			err = errors.New("it is not a table")
		}
		if err != nil {
			return nil, fmt.Errorf("--table %s, at that point: %w", name, err)
		}
		all = append(all, found...)
	}
	return all, nil
}

// throughPipe passes on what a program writes to a file, so that this takes no space.
func (s *scratch) throughPipe(out io.Writer, write func(pipe string) error) error {
	pipe := s.file("pipe")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		return fmt.Errorf("make %s: %w", pipe, err)
	}
	// This keeps the reader from an end before the program has begun.
	holder, err := os.OpenFile(pipe, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	reader, err := os.Open(pipe)
	if err != nil {
		return errors.Join(err, holder.Close())
	}
	written := make(chan error, 1)
	go func() {
		err := write(pipe)
		written <- errors.Join(err, holder.Close())
	}()
	_, err = io.Copy(out, reader)
	return errors.Join(err, reader.Close(), <-written)
}
